"""Shows a fleet to the recorder through the real writer, with no Redis and no threads."""

import sys
import threading
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from pools.history.models import HistoryEntry, MachineLife
from pools.history.recorder import logger
from pools.worker.mirroring import writer_and_recorder
from tests.support.objects import NOW, set_condition
from tests.support.recordings import is_mirrored
from tests.support.rolling import Scene, stamp
from topology.mirror.keys import Keys
from topology.mirror.status import Report
from topology.records import BaseRecord, read
from topology.records.repeats import PoolRepeats


class _NoStore:
    pending = False

    def __init__(self, lease):
        pass

    def inherited(self):
        return []

    def save(self, *arguments, **options):
        return True

    drop = save_class = commit = save


class Worker:
    """Its SQL runs in the test's thread. With `database=False` that waits until `store()`."""

    def __init__(self, management="local", now=NOW, database=True):
        self.now, self.database = now, database
        self.writer, self.recorder = writer_and_recorder(mock.Mock(keys=Keys(management)))
        if database:
            self.store()

    def see(self, objects, seconds=1, **report):
        """Commits exactly these raw objects or records, `seconds` after the last commit."""
        kept = [each for each in objects if isinstance(each, BaseRecord) or is_mirrored(each)]
        records = [each if isinstance(each, BaseRecord) else read(each) for each in kept]
        self.writer.apply(
            records, [each.ref for each in self.writer.records() if not isinstance(each, PoolRepeats)]
        )
        return self.commit(self.now + timedelta(seconds=seconds), Report(**report))

    def wait(self, seconds):
        """Keeps watching, while nothing changes."""
        for _ in range(0, seconds, 10):
            self.commit(self.now + timedelta(seconds=10))
        return self

    def commit(self, now, report=Report()):  # noqa: B008 (frozen)
        self.now = now
        with without_redis(), _raising():
            self.writer.commit(now, report, contact_age=0)
        return self.store() if self.database else self

    def store(self):
        store(self.recorder)
        return self


def store(recorder):
    """Does in this thread what the recorder's own would: loads history, and saves all that was seen."""
    recorder.save()
    with _raising():
        recorder.flush()
    recorder.save()


@contextmanager
def _raising():
    """The recorder only logs a detector's error."""
    errors, thread = [], threading.current_thread()

    def note(*arguments, log=logger.exception):
        errors.append(sys.exception()) if threading.current_thread() is thread else log(*arguments)

    with mock.patch.object(logger, "exception", note):
        yield
    if errors:
        raise errors[0]


@contextmanager
def without_redis():
    with (
        mock.patch("topology.mirror.writer.Store", _NoStore),
        mock.patch("topology.mirror.writer.JUDGE_AGAIN_BUDGET", 60),
    ):
        yield


def gone():
    """By name."""
    return {each.name: each for each in MachineLife.objects.exclude(gone_at=None).order_by("gone_at")}


def kinds_of(name):
    return list(
        HistoryEntry.objects.filter(machine__name=name).order_by("at", "id").values_list("kind", flat=True)
    )


def start_deleting(raw, now):
    raw["metadata"].setdefault("deletionTimestamp", stamp(now))


def kill_node(machine, now):
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, type, "Unknown", "NodeStatusUnknown", since=stamp(now))


def remediate(machine, now):
    set_condition(machine, "HealthCheckSucceeded", "False", "UnhealthyNode", since=stamp(now))
    set_condition(machine, "OwnerRemediated", "False", "MachineDeleting", since=stamp(now))
    start_deleting(machine, now)


class Night(Scene):
    """The Node of workers-a-0 died, a health check removed it, and new-1 took its place and its address."""

    INSTANCE, NODE, ADDRESS = "i-0a1b2c3d4e5f60718", "ip-10-9-8-7.eu-west-1.compute.internal", "10.9.8.7"
    PROVIDER_ID = f"aws:///eu-west-1a/{INSTANCE}"

    def __init__(self, now=NOW):
        super().__init__("MachineDeployment", 3, now)
        machine, worker, objects = self.old[0], Worker(now=now), self.fleet.objects
        self.fleet.cluster["metadata"]["labels"]["team"] = "ml"
        machine["spec"]["providerID"] = self.PROVIDER_ID
        addresses = [{"type": "InternalIP", "address": self.ADDRESS}]
        machine["status"] |= {"nodeRef": {"name": self.NODE}, "addresses": addresses}
        kill_node(machine, worker.see(objects).now)
        remediate(machine, worker.see(objects).wait(300).now)
        set_condition(machine, "Deleting", "True", "DrainingNode")
        worker.see(objects)
        self.drop(machine)
        self.now = worker.see(objects, 20).now
        worker.wait(120)
        self.add()["status"]["addresses"] = addresses
        worker.see(objects).wait(30)
