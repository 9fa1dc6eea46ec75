"""Real workers keep problems through a database outage, a flushed Redis, a takeover and a crash."""

import contextlib
import os
import signal
from datetime import UTC, datetime

from tests.support.objects import Fleet, set_condition
from tests.support.rolling import stamp
from tests.support.waiting import wait_for
from tests.support.workers import workers_for

TOLD = "SELECT kind FROM timeline_historyentry WHERE kind LIKE 'problem%' ORDER BY id"


def test_no_fault_repeats_or_loses_a_transition(database, api_server, namespace, tmp_path):
    fleet = Fleet(namespace=namespace)
    machines = fleet.machines(fleet.deployment(replicas=4))
    api_server.load(fleet.objects)

    def rows(query):
        with contextlib.closing(database.connect()) as connection:
            return [each for (each,) in connection.execute(query).fetchall()]

    def set_ready(number, status):
        machine = machines[number]
        for type in ("Ready", "NodeReady", "NodeHealthy"):
            set_condition(machine, type, status, "Kubelet", since=stamp(datetime.now(UTC)))
        api_server.patch(
            "Machine", namespace, machine["metadata"]["name"], {"status": machine["status"]}, status=True
        )

    with workers_for(tmp_path, {"local": api_server.kubeconfig}, namespace) as workers:
        first = workers.start("first", **database.settings)
        workers.match("local", api_server)
        wait_for(lambda: rows("SELECT id FROM timeline_historyentry"))
        with database.away():
            for status in ("Unknown", "True", "Unknown"):
                set_ready(0, status)
                workers.match("local", api_server)
        wait_for(lambda: len(rows(TOLD)) == 3)

        workers.redis.flushdb()
        workers.match("local", api_server)
        os.kill(first.pid, signal.SIGSTOP)
        set_ready(1, "Unknown")
        second = workers.start("second", **database.settings)
        wait_for(lambda: len(rows(TOLD)) == 4, 60)
        os.kill(first.pid, signal.SIGCONT)
        wait_for(lambda: "taken over" in (tmp_path / "first.log").read_text())
        first.stop()

        os.kill(second.pid, signal.SIGKILL)
        set_ready(0, "True")
        set_ready(1, "True")
        workers.start("third", **database.settings)
        wait_for(lambda: len(rows(TOLD)) == 5, 60)

    assert rows(TOLD) == [
        f"problem-{each}" for each in ("opened", "closed", "reopened", "worsened", "closed")
    ]
    assert rows("SELECT closed_after IS NOT NULL FROM timeline_occurrence WHERE valid_until IS NULL") == [
        True,
        True,
    ]
