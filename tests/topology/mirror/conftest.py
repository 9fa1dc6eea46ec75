import contextlib
import math
import threading

import pytest
import redis as redis_py

from tests.support.mirroring import differences
from tests.support.objects import NOW, Fleet
from tests.support.waiting import wait_for
from topology.graph.joined import ClusterRecords
from topology.kube.client import Client
from topology.kube.config import load_connections
from topology.mirror import feed, freshness, running, stream
from topology.mirror.commit import Snapshot
from topology.mirror.leases import Lease
from topology.mirror.reader import MirrorReader
from topology.mirror.running import Mirror
from topology.mirror.status import Report
from topology.mirror.writer import Writer
from topology.providers import BUILT_IN
from topology.records import read


def count_machines(records, now):
    return len(records.machines)


def judge_with(summarise, every=math.inf):
    """A cluster's summary is its number of pools. A pool has a bucket for each Machine, with its name."""

    def judge(records, now, live, earlier):
        if isinstance(records, ClusterRecords):
            return Snapshot(records, len(records.pools))
        names = tuple(each.name for each in records.machines)
        return Snapshot(records, summarise(records, now), names, changes_at=now.timestamp() + every)

    return judge


class DefaultingWriter(Writer):
    def commit(self, now, report=Report(), *, contact_age=0):  # noqa: B008 (frozen)
        super().commit(now, report, contact_age=contact_age)


@pytest.fixture
def redis(redis_url):
    with redis_py.from_url(redis_url) as client:
        yield client


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    fleet.deployment("web", 3)
    fleet.machine_pool("workers", replicas=2)
    return fleet


@pytest.fixture
def reader(redis):
    return MirrorReader(redis, ["east", "west"])


@pytest.fixture
def writing(redis, patient_mirror):
    """A writer that has taken the lease and committed these fleets. A summary is a count of machines."""

    def start(*fleets, name="east", summarise=count_machines, every=math.inf):
        lease = Lease(redis, name)
        redis.delete(lease.keys.lease)
        assert lease.acquire()
        writer = DefaultingWriter(lease, judge_with(summarise, every))
        if fleets:
            writer.apply(read(raw) for fleet in fleets for raw in fleet.objects)
            writer.commit(NOW)
        return writer

    return start


class Running:
    def __init__(self, redis, server, kubeconfig, namespaces, name, timeout):
        self.reader = MirrorReader(redis, [name])
        self._compare = lambda: differences(redis, name, server.client, namespaces)
        lease, client = Lease(redis, name), Client(load_connections(kubeconfig)[0]).with_timeout(timeout)
        assert lease.acquire()
        mirror = Mirror(
            lambda: client,
            Writer(lease, judge_with(count_machines)),
            profiles=BUILT_IN,
            namespaces=namespaces,
            before_commit=lambda: None,
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, args=[mirror])
        self._thread.start()

    def _run(self, mirror):
        with mirror:
            mirror.run(self._stop)

    def status(self):
        return self.reader.statuses()[0]

    def machines(self):
        """How many each pool has, by the pool's name."""
        return {key.name: count for key, count in self.reader.summaries(int)[0].pools.items()}

    def unseen(self):
        return {record.unseen_kind: record.reason for record in self.status().unseen}

    def becomes(self, state, saying=""):
        return wait_for(lambda: (s := self.status()).state == state and saying in s.message and s)

    def equals_a_fresh_list(self):
        wait_for(lambda: self.status().state == "live" and not self.unseen() and not self._compare())

    def stop(self):
        self._stop.set()
        self._thread.join()


@pytest.fixture
def mirroring(redis):
    """Starts a real mirror of a real server, through `kubeconfig` if one is given."""
    with contextlib.ExitStack() as cleanup:

        def start(server, *namespaces, kubeconfig=None, name="east", redis=redis, timeout=30):
            mirror = Running(redis, server, kubeconfig or server.kubeconfig, namespaces, name, timeout)
            cleanup.callback(mirror.stop)
            return mirror

        yield start


@pytest.fixture
def quickly(monkeypatch):
    """The same logic with shorter waits. The soak tests meet these faults with the real ones."""
    monkeypatch.setattr(stream, "FIRST_DELAY", 0.1)
    monkeypatch.setattr(stream, "LONGEST_DELAY", 1.0)
    monkeypatch.setattr(freshness, "BLIP", 0.2)
    monkeypatch.setattr(freshness, "GIVE_UP_WAITING", 0.5)
    monkeypatch.setattr(feed, "KEEP_WHEN_NOT_INSTALLED", 1.0)
    monkeypatch.setattr(running, "RETRY_REDIS_AFTER", 0.1)
