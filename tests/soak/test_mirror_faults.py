"""Every fault of the mirror, with real workers and the product's real timings, while objects change.

Takes about ten minutes. With `-s` it prints how long each fault took to show, and to heal.
"""

import contextlib
import http.client
import itertools
import os
import signal
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.errors import Refused
from pools.status.summary import PoolSummary
from tests.support.cluster import RBAC, running_cluster
from tests.support.gateway import gateway_to
from tests.support.objects import Fleet
from tests.support.waiting import wait_for
from tests.support.workers import live_since, workers_for
from topology.mirror.keys import Keys

# What the documentation promises, in seconds.
DEAD_WORKER_SHOWS = TAKEOVER = 15
SILENCE_SHOWS = 90
READ_EVERYTHING = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}


class Churn(threading.Thread):
    """Creates, changes and deletes Machines, except while `paused` is held."""

    def __init__(self, server, fleet):
        super().__init__(daemon=True)
        self.paused, self.stopped = threading.Lock(), threading.Event()
        self._server, self._fleet = server, fleet

    def run(self):
        namespace, model = self._fleet.namespace, self._fleet.find("Machine", "web-a-0")
        for number in itertools.count():
            if self.stopped.wait(0.2):
                return
            copy = model | {"metadata": model["metadata"] | {"name": f"new-{number}", "uid": f"uid-{number}"}}
            labels = {"metadata": {"labels": {"turn": str(number)}}}
            with self.paused, contextlib.suppress(OSError, Refused, http.client.HTTPException):
                self._server.load([copy])
                self._server.patch("Machine", namespace, "web-a-1", labels)
                self._server.delete("Machine", namespace, f"new-{number - 10}")


class Rig:
    """The management cluster "east" is reached through a gateway, and "west" directly."""

    def __init__(self, folder, stack):
        self.server = stack.enter_context(running_cluster())
        self.namespace = self.server.new_namespace()
        self.fleet = Fleet(namespace=self.namespace)
        self.fleet.deployment("web", 50)
        self.fleet.machine_pool("workers", replicas=50)
        self.server.load(self.fleet.objects)
        self.account = self.server.user("dashboard", [READ_EVERYTHING], self.namespace)
        self.gateway = stack.enter_context(gateway_to(self.account, folder))
        self.kubeconfigs = {"east": self.gateway.kubeconfig, "west": self.server.kubeconfig}
        self.workers = stack.enter_context(workers_for(folder, self.kubeconfigs, self.namespace))
        self.running = [self.workers.start("worker-0")]
        self._numbers = itertools.count(1)
        self.churn = Churn(self.server, self.fleet)
        self.churn.start()
        stack.callback(self.churn.stopped.set)

    def add_worker(self):
        """Returns once each of the two workers has one management cluster."""
        worker = self.workers.start(f"worker-{next(self._numbers)}")
        self.running.append(worker)
        wait_for(lambda: "Mirroring" in worker.log.read_text(), 120)
        self.heals()

    def lease(self, name):
        return self.workers.redis.get(Keys(name).lease)

    def within(self, seconds, what, condition):
        started = time.monotonic()
        wait_for(lambda: self._never_empty() and condition(), seconds)
        print(f"\n    {what}: {time.monotonic() - started:.1f} s", end="")

    def goes_stale(self, within=SILENCE_SHOWS):
        self.within(within, "stale", lambda: self.workers.state("east") == "stale")

    def stays_stale(self, seconds):
        """Returns the number of requests that each stream made meanwhile, at most."""
        since, end = len(self.gateway.requests), time.monotonic() + seconds
        while time.monotonic() < end:
            assert self._never_empty()
            assert self.workers.state("east") == "stale"
            time.sleep(0.2)
        paths = Counter(
            seen.path.partition("?")[0] for seen in self.gateway.requests[since:] if "?" in seen.path
        )
        return max(paths.values(), default=0)

    def heals(self):
        self.within(120, "live", lambda: {self.workers.state(name) for name in self.kubeconfigs} == {"live"})
        with self.churn.paused:
            for name in self.kubeconfigs:
                self.workers.match(name, self.server)

    def _never_empty(self):
        for each in self.workers.reader.summaries(PoolSummary):
            assert len(each.pools) == (2 if each.status.has_data else 0)
        return True


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        rig = Rig(tmp_path_factory.mktemp("soak"), stack)
        rig.heals()
        yield rig


@pytest.fixture
def rig(shared_rig):
    yield shared_rig
    shared_rig.gateway.heal()
    shared_rig.heals()


def test_a_lone_frozen_worker_shows_as_stale_and_carries_on_when_it_wakes(rig):
    os.kill(rig.running[0].pid, signal.SIGSTOP)
    try:
        rig.goes_stale(within=DEAD_WORKER_SHOWS)
        rig.stays_stale(10)
    finally:
        os.kill(rig.running[0].pid, signal.SIGCONT)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda s: s.name)
def test_a_standby_takes_over(rig, fault):
    rig.add_worker()
    victim = rig.running.pop(0)
    before = {name: rig.lease(name) for name in rig.kubeconfigs}

    def taken_over():
        now = {name: rig.lease(name) for name in before}
        return all(now.values()) and now != before and live_since(rig.workers.reader, struck_at)

    os.kill(victim.pid, fault)
    struck_at = datetime.now(UTC)
    rig.within(TAKEOVER, "taken over", taken_over)
    if fault == signal.SIGSTOP:
        os.kill(victim.pid, signal.SIGCONT)
        wait_for(lambda: "has taken over" in victim.log.read_text())
        rig.heals()
    victim.stop()


def test_redis_is_flushed_again_and_again(rig):
    for _ in range(5):
        rig.workers.redis.flushall()
        rig.heals()


def test_redis_is_down_for_longer_than_a_lease(rig):
    rig.workers.redis_server.stop()
    time.sleep(20)
    rig.workers.redis_server.start()
    rig.heals()
    # Its Celery consumer must be back too, or it could never take a management cluster again.
    rig.workers.redis.set(Keys("east").lease, "another worker", px=3000)
    wait_for(lambda: rig.lease("east") not in (None, b"another worker"))


def test_the_api_server_is_restarted(rig):
    rig.server.stop()
    try:
        rig.goes_stale(within=DEAD_WORKER_SHOWS)
        rig.stays_stale(20)
    finally:
        rig.server.start()


@pytest.mark.parametrize("fault", [429, 500, "drop", "expire"])
def test_a_failing_server_is_not_hammered(rig, fault):
    rig.gateway.fail(fault, where="watch=" if fault == "expire" else "?")
    rig.goes_stale()
    time.sleep(10)
    assert rig.stays_stale(20) <= 8
    assert rig.workers.state("west") == "live"


def test_a_black_hole(rig):
    rig.gateway.fail("silence")
    rig.goes_stale()
    rig.stays_stale(30)
    assert rig.workers.state("west") == "live"


def test_credentials_are_rotated(rig):
    rig.gateway.token = "rotated"
    rig.goes_stale()
    access = {"cluster": {"server": rig.gateway.url}, "user": {"token": "rotated"}}
    write_kubeconfig(rig.gateway.kubeconfig, {"local": access})
    rig.workers.use(rig.kubeconfigs)


def test_a_permission_is_revoked(rig):
    role = f"{RBAC}/clusterroles/{rig.account.name}"
    rig.server.request("PATCH", role, {"rules": []})
    try:
        rig.goes_stale()
        rig.stays_stale(60)
    finally:
        rig.server.request("PATCH", role, {"rules": [READ_EVERYTHING]})


def test_a_crd_is_removed_and_reinstalled(rig):
    kind = KINDS["DockerMachine"]
    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind.plural}.{kind.group}"

    def unseen():
        return [record.unseen_kind for record in rig.workers.reader.status("east").unseen]

    rig.server.request("DELETE", crd)
    rig.within(SILENCE_SHOWS, "reported", lambda: unseen() == [kind.name])
    wait_for(lambda: not rig.server.server.serves(crd))
    rig.server.install(kind)
    rig.server.load(raw for raw in rig.fleet.objects if raw["kind"] == kind.name)
    rig.within(60, "found again", lambda: not unseen())
