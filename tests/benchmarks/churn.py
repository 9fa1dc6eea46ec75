"""Changes Machines through the API server at a steady rate: Nodes fail and recover, machines are replaced."""

import collections
import contextlib
import itertools
import queue
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec

from tests.support.objects import set_condition

RATE = 50
REPLACE_EVERY = 100
BROKEN_AT_ONCE = 20
SENDERS = 4
# The API server closes a connection that has been idle for 90.
IDLE_SECONDS = 60


def with_dead_node(machine):
    """Dead for long enough to be an alarm, so that the pool's health and the fleet page change too."""
    since = f"{datetime.now(UTC) - timedelta(minutes=20):%Y-%m-%dT%H:%M:%SZ}"
    for type in ("NodeReady", "NodeHealthy", "Ready", "Available"):
        set_condition(
            machine, type, "False", "NodeNotReady", "* Node.Ready: container runtime is down", since
        )
    return machine


class Churn:
    """`pools` names those that change. It may be set while the churn runs."""

    def __init__(self, server):
        self._server = server
        self._random = random.Random(0)
        self._broken = collections.deque()
        self._jobs = queue.Queue(RATE // 2)  # so that a brief stall does not lower the rate
        self._stop = threading.Event()
        self._paused = False
        self._local = threading.local()
        # Replacements keep to their own pools, so that no change is sent to a machine that has gone.
        self._replaceable = [pool for pool in server.machines if pool.endswith("-batch")]
        self.everywhere = [pool for pool in server.machines if pool not in self._replaceable]
        self.pools = self.everywhere
        self.changes = 0

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(1 + SENDERS) as threads:
            work = [threads.submit(self._pace), *(threads.submit(self._send) for _ in range(SENDERS))]
            try:
                yield self
            finally:
                self._stop.set()
                for each in work:
                    each.result()

    @contextlib.contextmanager
    def paused(self):
        self._paused = True
        time.sleep(2)  # for the last changes to reach the pages
        try:
            yield
        finally:
            self._paused = False

    def set_version(self, pool, version):
        target = {"kind": "MachinePool", "metadata": pool._asdict()}
        self._request("PATCH", target, {"spec": {"template": {"spec": {"version": version}}}})

    def rename_node(self, pool, name, node):
        """A change that the API shows, and that no other change undoes."""
        machine = msgspec.json.decode(self._server.machines[pool][name])
        self._request("PATCH", machine, {"status": {"nodeRef": {"name": node}}}, "/status")

    def kill_node(self, pool, name):
        self._set_conditions(with_dead_node(msgspec.json.decode(self._server.machines[pool][name])))

    def revive_node(self, pool, name):
        self._set_conditions(msgspec.json.decode(self._server.machines[pool][name]))

    def relabel(self, pool, name):
        machine = msgspec.json.decode(self._server.machines[pool][name])
        self._request("PATCH", machine, {"metadata": {"labels": {"note": uuid.uuid4().hex}}})

    def _pace(self):
        due = time.monotonic()
        for number in itertools.count(1):
            # After a stall it carries on at the same rate, and does not send a burst.
            due = max(due + 1 / RATE, time.monotonic() - 0.5)
            if self._stop.wait(due - time.monotonic()):
                return
            if self._paused or self._jobs.full():
                continue
            if number % REPLACE_EVERY == 0 and self.pools is self.everywhere:
                self._jobs.put((self._replace, self._random.choice(self._replaceable)))
            else:
                self._jobs.put((self._set_conditions, self._next_machine()))

    def _next_machine(self):
        if len(self._broken) >= BROKEN_AT_ONCE:
            return msgspec.json.decode(self._broken.popleft())
        pools = [self._server.machines[pool] for pool in self.pools]
        (machines,) = self._random.choices(pools, map(len, pools))
        self._broken.append(self._random.choice(list(machines.values())))
        return with_dead_node(msgspec.json.decode(self._broken[-1]))

    def _send(self):
        while not self._stop.is_set():
            with contextlib.suppress(queue.Empty):
                job, subject = self._jobs.get(timeout=0.5)
                job(subject)
                self.changes += 1

    def _set_conditions(self, machine):
        self._request(
            "PATCH", machine, {"status": {"conditions": machine["status"]["conditions"]}}, "/status"
        )

    def _replace(self, pool):
        """New names and UIDs keep arriving, which is what would show a leak."""
        machines, infra_machines = self._server.machines[pool], self._server.infra_machines
        old, new = next(iter(machines)), f"{pool}-{uuid.uuid4().hex[:8]}"
        pair = b"[%s,%s]" % (machines.pop(old), infra_machines.pop(old))
        for obj in msgspec.json.decode(pair):
            self._request("PATCH", obj, {"metadata": {"finalizers": None}})
            self._request("DELETE", obj)
            pair = pair.replace(obj["metadata"]["uid"].encode(), str(uuid.uuid4()).encode())
        objects = msgspec.json.decode(pair.replace(f'"{old}"'.encode(), f'"{new}"'.encode()))
        self._server.cluster.load(objects)
        machines[new], infra_machines[new] = map(msgspec.json.encode, objects)

    def _request(self, method, obj, body=None, subresource=""):
        if time.monotonic() > getattr(self._local, "good_until", 0):
            self._local.connection = self._server.connect()
        self._local.good_until = time.monotonic() + IDLE_SECONDS
        connection, meta = self._local.connection, obj["metadata"]
        path = self._server.cluster.path(obj["kind"], meta["namespace"], meta["name"]) + subresource
        headers = {"Content-Type": "application/merge-patch+json"} if body else {}
        connection.request(method, path, body and msgspec.json.encode(body), headers)
        response = connection.getresponse()
        answer = response.read()
        assert response.status < 300, answer
