"""Several worker processes under `serve` and under `worker`, on one SQLite file."""

import contextlib
import json
import os
import signal
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from redis import Redis

from capi_dashboard.local.process import free_port
from tests.support.commands import Caller
from tests.support.objects import Fleet
from tests.support.receiver import receiving, routes_file
from tests.support.serving import processes, serving, workers_under
from tests.support.timeline import kill_node
from tests.support.waiting import wait_for
from tests.support.workers import live_since, workers_for
from topology.mirror import leases
from topology.mirror.reader import MirrorReader

pytestmark = pytest.mark.server


def loads(redis, names):
    """How many management clusters each worker has, once all have one."""
    holders = leases.holders(redis, list(names)).values()
    return sorted(Counter(holders).values()) if all(holders) else None


@contextlib.contextmanager
def states_seen(reader):
    seen, stop = set(), threading.Event()

    def look():
        while not stop.wait(0.02):
            seen.update((each.state, each.message) for each in reader.statuses())

    thread = threading.Thread(target=look)
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def test_serve_spreads_the_mirrors_and_again_after_a_death_and_tells_each_fault_once(
    api_server, namespace, tmp_path
):
    fleet, names = Fleet(namespace=namespace), ["a", "b", "c", "d"]
    kill_node(fleet.machines(fleet.deployment("web", 2))[0], datetime.now(UTC) - timedelta(hours=1))
    api_server.load(fleet.objects)
    with contextlib.ExitStack() as stack:
        receiver = stack.enter_context(receiving())
        routes = routes_file(tmp_path, {"name": "all", "json": f"{receiver.url}/all"})
        settings = {"NAMESPACES": namespace, "NOTIFICATION_ROUTES": routes, "WEB_PROCESSES": 1}
        servers = dict.fromkeys(names, api_server)
        site = stack.enter_context(serving(tmp_path, servers, WORKER_PROCESSES=3, **settings))
        url = json.loads((tmp_path / "data" / "running.json").read_text())["REDIS_URL"]
        redis = stack.enter_context(Redis.from_url(url))

        def told():
            return [
                (each["event"], fault["id"])
                for each in receiver.at("/all")
                for fault in each["data"]["faults"]
            ]

        assert (loads(redis, names), site.log.read_text().count("Mirroring ")) == ([1, 1, 2], 4)
        wait_for(lambda: len(told()) >= 4, 120)
        first_told, first = told(), workers_under(site.process)

        # Each replacement is held back until the others have taken over.
        victim = min(first)
        os.kill(victim, signal.SIGKILL)
        (replacement,) = wait_for(lambda: workers_under(site.process) - first)
        os.kill(replacement, signal.SIGSTOP)
        wait_for(lambda: loads(redis, names) == [2, 2], 120)
        reader, taken_at = MirrorReader(redis, names), datetime.now(UTC)
        wait_for(lambda: live_since(reader, taken_at), 120)

        with states_seen(reader) as states:
            os.kill(replacement, signal.SIGCONT)
            wait_for(lambda: loads(redis, names) == [1, 1, 2], 120)
            inherited_at = datetime.now(UTC)
            wait_for(lambda: live_since(reader, inherited_at), 120)
            api_server.delete("MachineDeployment", namespace, "web")
            wait_for(lambda: all(each["name"] != "web" for each in site.operator.api("pools")["items"]))
        assert (states, site.log.read_text().count("Handing over")) == ({("live", "")}, 1)
        assert told()[:4] == first_told and len(set(told())) == len(told())
        assert [event for event, _ in told()].count("problem.opened") <= 4
        last = workers_under(site.process)
    assert "Traceback" not in site.log.read_text()
    assert len(last) == 3 and not last & processes().keys()


def test_worker_answers_the_probes_for_its_processes_replaces_them_and_stops_them(
    api_server, namespace, tmp_path
):
    names, port = ["a", "b"], free_port()
    with workers_for(tmp_path, dict.fromkeys(names, api_server.kubeconfig), namespace) as workers:
        parent = workers.start("parent", WORKER_PROCESSES=2, PROBE_PORT=port)
        wait_for(lambda: loads(workers.redis, names) == [1, 1], 120)
        assert [Caller(f"http://127.0.0.1:{port}").status(each) for each in ("/healthz", "/readyz")] == [
            200
        ] * 2

        first, holders = workers_under(parent), leases.holders(workers.redis, names)
        os.kill(min(first), signal.SIGKILL)
        wait_for(
            lambda: leases.holders(workers.redis, names) != holders and loads(workers.redis, names) == [1, 1],
            120,
        )
        last = workers_under(parent)
        assert (len(last), first & last) == (2, {max(first)})

        os.kill(parent.pid, signal.SIGTERM)
        wait_for(lambda: not parent.running)
        assert not last & processes().keys()
        assert leases.holders(workers.redis, names) == dict.fromkeys(names)
        assert "Traceback" not in parent.log.read_text()
