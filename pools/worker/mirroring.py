"""The endless task that mirrors one management cluster."""

import contextlib
import functools
import logging
import threading

from celery import shared_task
from django.conf import settings
from redis import RedisError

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

# An heir has no list to wait for. It gives history this long, so that rollouts and starts carry straight on.
WAIT_FOR_HISTORY = 2.0


@shared_task(name=supervisor.MIRROR_TASK)  # type: ignore[untyped-decorator]
def mirror_management(management: str) -> None:
    """Mirrors a management cluster if it can take the lease, so a duplicate message returns at once."""
    if management not in management_names():
        return
    slots = supervisor.slots
    with slots.claim(management) as stop:
        lease = Lease(redis_client(), management, slots.worker)
        if stop and ((held := lease.acquire()) or management in slots.to_inherit):
            run_mirror(lease, stop, held=held)


def run_mirror(lease: Lease, stop: threading.Event, *, held: bool = True) -> None:
    """If the lease is not `held` yet, it lists first, and then has the lease handed over."""
    management, slots = lease.keys.management, supervisor.slots
    log.info("Mirroring %s" if held else "Preparing to take over %s", management)
    with contextlib.ExitStack() as cleanup:
        # Last of all, so that an heir finds our history stored.
        cleanup.callback(_release_if_asked, lease)
        writer, recorder = writer_and_recorder(lease)
        memory = StoredControllerMemory(management)
        memory.start()
        cleanup.callback(memory.stop)
        if workloads := workload_nodes(management):
            cleanup.callback(workloads.stop)

        def before_commit() -> None:
            writer.sharing_with = max(len(slots.running()) - 1, 0)
            if workloads:
                workloads.sync(writer.index)

        mirror = Mirror(
            functools.partial(client_for, management),
            writer,
            profiles=profiles(),
            namespaces=settings.NAMESPACES,
            before_commit=before_commit,
            controller_memory=memory,
        )
        with mirror:
            if not held and not mirror.inherit(
                stop,
                wanted=lambda: management in slots.to_inherit,
                ready=lambda: not workloads or workloads.all_tried(),
            ):
                return
            recorder.start(lease.redis)
            cleanup.callback(recorder.stop)
            if not held:
                log.info("Mirroring %s", management)
                recorder.loaded.wait(WAIT_FOR_HISTORY)
            mirror.run(stop)


def _release_if_asked(lease: Lease) -> None:
    if lease.is_asked_for:
        with contextlib.suppress(RedisError):
            lease.release()


def writer_and_recorder(lease: Lease) -> tuple[Writer, Recorder]:
    writer = Writer(lease, lambda *arguments: judge(recorder, *arguments))
    recorder = Recorder(lease.keys.management, writer.apply, writer.judge_again)
    writer.listeners.append(recorder.on_commit)
    return writer, recorder
