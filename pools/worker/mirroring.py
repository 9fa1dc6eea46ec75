"""The endless task that mirrors one management cluster."""

import contextlib
import functools
import logging
import threading
from datetime import datetime

from celery import shared_task
from django.conf import settings

from pools.fleet.connections import client_for, management_names, profiles, redis_client
from pools.fleet.workloads import workload_nodes
from pools.history.machines.recorder import TimelineRecorder
from pools.history.problems.recorder import ProblemRecorder
from pools.history.rollouts.recorder import RolloutRecorder
from pools.status.machine_rows import machine_rows
from pools.status.summary import summarise_cluster
from pools.worker import supervisor
from topology.mirror.leases import Lease
from topology.mirror.running import Mirror
from topology.mirror.writer import Writer

log = logging.getLogger(__name__)


@shared_task(name=supervisor.MIRROR_TASK)  # type: ignore[untyped-decorator]
def mirror_management(management: str) -> None:
    """Mirrors a management cluster if it can take the lease, so a duplicate message returns at once."""
    if management not in management_names():
        return
    with supervisor.slots.claim(management) as stop:
        if stop and (lease := Lease(redis_client(), management)).acquire():
            log.info("Mirroring %s", management)
            run_mirror(lease, stop, sharing_with=len(management_names()) - 1)


def run_mirror(lease: Lease, stop: threading.Event, *, sharing_with: int = 0) -> None:
    management = lease.keys.management
    with contextlib.ExitStack() as cleanup:
        rollouts, timeline = RolloutRecorder(management), TimelineRecorder(management)
        writer = writer_for(lease, rollouts)
        writer.sharing_with = sharing_with
        problems = ProblemRecorder(management, writer.apply)
        for recorder in (rollouts, timeline, problems):
            recorder.start()
            cleanup.callback(recorder.stop)
        writer.listeners += (timeline.on_commit, problems.on_commit)
        if workloads := workload_nodes(management):
            cleanup.callback(workloads.stop)

        def add_nodes(now: datetime, live: bool) -> None:
            if workloads:
                workloads.sync(writer.index)

        client = functools.partial(client_for, management)
        namespaces = settings.NAMESPACES
        Mirror(client, writer, profiles=profiles(), namespaces=namespaces, each_tick=add_nodes).run(stop)


def writer_for(lease: Lease, tracker: RolloutRecorder) -> Writer:
    list_machines = functools.partial(machine_rows, lease.keys.management)
    writer = Writer(lease, tracker.summarise, summarise_cluster, tracker.summarise_stale, list_machines)
    writer.listeners.append(tracker.on_commit)
    return writer
