"""Real workers keep the timeline through a crash, a takeover, a flushed Redis and a database outage."""

import contextlib
import os
import signal

from pools.history.spool import Spool
from tests.support.objects import Fleet
from tests.support.waiting import wait_for
from tests.support.workers import workers_for
from topology.mirror.keys import WORKERS, Keys

DEPARTURES = """SELECT name, gone_because, gone_after IS NOT NULL FROM timeline_historyentry
JOIN timeline_machinelife life ON life.id = machine_id WHERE kind = 'gone' ORDER BY name"""
ENTRIES = "SELECT machine_id, pool_id, text FROM timeline_historyentry"


def test_no_fault_repeats_or_loses_an_entry(database, api_server, namespace, tmp_path):
    fleet = Fleet(namespace=namespace)
    fleet.deployment(replicas=5)
    api_server.load(fleet.objects)

    def rows(query):
        with contextlib.closing(database.connect()) as connection:
            return connection.execute(query).fetchall()

    def delete(number):
        api_server.delete("Machine", namespace, f"web-a-{number}")

    with workers_for(tmp_path, {"local": api_server.kubeconfig}, namespace) as workers:

        def seen():
            workers.match("local", api_server)

        first = workers.start("first", **database.settings)
        seen()
        wait_for(lambda: rows(ENTRIES))
        with database.away():
            api_server.patch("MachineDeployment", namespace, "web", {"metadata": {"labels": {"a": "b"}}})
            seen()
            delete(0)
            seen()
        wait_for(lambda: rows(DEPARTURES))

        workers.redis.flushdb()
        seen()
        delete(1)
        wait_for(lambda: len(rows(DEPARTURES)) == 2)

        os.kill(first.pid, signal.SIGSTOP)
        delete(2)
        second = workers.start("second", **database.settings)
        wait_for(lambda: len(rows(DEPARTURES)) == 3, 60)
        os.kill(first.pid, signal.SIGCONT)
        wait_for(lambda: "taken over" in (tmp_path / "first.log").read_text())
        first.stop()

        os.kill(second.pid, signal.SIGKILL)
        delete(3)
        workers.start("third", **database.settings)
        wait_for(lambda: len(rows(DEPARTURES)) == 4, 60)

    assert rows(DEPARTURES) == [
        ("web-a-0", "deleted", False),
        ("web-a-1", "deleted", False),
        ("web-a-2", "unknown", True),
        ("web-a-3", "unknown", True),
    ]
    assert len(rows(ENTRIES)) == len(set(rows(ENTRIES)))


def test_what_waits_for_the_database_outlasts_a_kill_and_a_restart(database, api_server, namespace, tmp_path):
    fleet = Fleet(namespace=namespace)
    fleet.deployment(replicas=5)
    api_server.load(fleet.objects)

    def rows(query):
        with contextlib.closing(database.connect()) as connection:
            return connection.execute(query).fetchall()

    with workers_for(tmp_path, {"local": api_server.kubeconfig}, namespace) as workers:

        def is_spooled(name):
            spool = Spool(workers.redis, "local")
            lives = [life for batch in spool.adopt() for _, life in batch.machines.values()]
            return spool.remembered() and any(life.name == name and life.gone_at for life in lives)

        first = workers.start("first", **database.settings)
        workers.match("local", api_server)
        wait_for(lambda: rows(ENTRIES))
        second = workers.start("second", **database.settings)
        wait_for(lambda: workers.redis.zcard(WORKERS) == 2)
        with database.away():
            api_server.delete("Machine", namespace, "web-a-0")
            wait_for(lambda: is_spooled("web-a-0"))
            os.kill(first.pid, signal.SIGKILL)
            wait_for(lambda: "Mirroring local" in (tmp_path / "second.log").read_text())
            # Redis can match only once the second worker has committed.
            api_server.patch("MachineDeployment", namespace, "web", {"metadata": {"labels": {"a": "b"}}})
            workers.match("local", api_server)
            api_server.delete("Machine", namespace, "web-a-1")
            workers.match("local", api_server)
            second.stop()
        workers.start("third", **database.settings)
        wait_for(lambda: len(rows(DEPARTURES)) == 2 and not workers.redis.exists(Keys("local").unsaved))

    assert rows(DEPARTURES) == [("web-a-0", "deleted", False), ("web-a-1", "deleted", False)]
    assert len(rows(ENTRIES)) == len(set(rows(ENTRIES)))
