"""The endless task that mirrors one management cluster."""

import contextlib
import functools
import logging
import threading

from celery import shared_task
from django.conf import settings

from pools.fleet.connections import client_for, management_names, profiles, redis_client
from pools.fleet.workloads import workload_nodes
from pools.history.recorder import Recorder
from pools.worker import supervisor
from pools.worker.controller_memory import StoredControllerMemory
from pools.worker.judging import judge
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


def run_mirror(lease: Lease, stop: threading.Event, *, sharing_with: int) -> None:
    management = lease.keys.management
    with contextlib.ExitStack() as cleanup:
        writer, recorder = writer_and_recorder(lease)
        writer.sharing_with = sharing_with
        recorder.start(lease.redis)
        cleanup.callback(recorder.stop)
        memory = StoredControllerMemory(management)
        memory.start()
        cleanup.callback(memory.stop)
        if workloads := workload_nodes(management):
            cleanup.callback(workloads.stop)

        def add_nodes() -> None:
            if workloads:
                workloads.sync(writer.index)

        Mirror(
            functools.partial(client_for, management),
            writer,
            profiles=profiles(),
            namespaces=settings.NAMESPACES,
            before_commit=add_nodes,
            controller_memory=memory,
        ).run(stop)


def writer_and_recorder(lease: Lease) -> tuple[Writer, Recorder]:
    writer = Writer(lease, lambda *arguments: judge(recorder, *arguments))
    recorder = Recorder(lease.keys.management, writer.apply, writer.judge_again)
    writer.listeners.append(recorder.on_commit)
    return writer, recorder
