"""Real workers tell of a problem once, through a database outage, a flushed Redis and crashes."""

import contextlib
import os
import signal
from datetime import UTC, datetime

from tests.support.objects import Fleet, set_condition
from tests.support.receiver import receiving, routes_file
from tests.support.rolling import stamp
from tests.support.waiting import wait_for
from tests.support.workers import workers_for


def test_no_fault_repeats_or_loses_a_message(database, api_server, namespace, tmp_path):
    fleet = Fleet(namespace=namespace)
    machine = fleet.machines(fleet.deployment(replicas=4))[0]
    api_server.load(fleet.objects)

    def rows(query):
        with contextlib.closing(database.connect()) as connection:
            return connection.execute(query).fetchall()

    def set_ready(status):
        for type in ("Ready", "NodeReady", "NodeHealthy"):
            set_condition(machine, type, status, "Kubelet", since=stamp(datetime.now(UTC)))
        name = machine["metadata"]["name"]
        api_server.patch("Machine", namespace, name, {"status": machine["status"]}, status=True)

    def delivered(count):
        return len(rows("SELECT id FROM webhooks_delivery WHERE delivered_at IS NOT NULL")) >= count

    with receiving() as hooks, workers_for(tmp_path, {"local": api_server.kubeconfig}, namespace) as workers:
        routes = routes_file(tmp_path, {"name": "team", "json": f"{hooks.url}/planted-token"})
        settings = database.settings | {"NOTIFICATION_ROUTES": str(routes)}
        first = workers.start("first", **settings)
        workers.match("local", api_server)
        wait_for(lambda: rows("SELECT id FROM timeline_historyentry"))
        with database.away():
            set_ready("Unknown")
            workers.match("local", api_server)
        wait_for(lambda: delivered(1))

        workers.redis.flushdb()
        os.kill(first.pid, signal.SIGKILL)
        for name in ("second", "third"):
            workers.start(name, **settings)
        workers.match("local", api_server)
        set_ready("True")
        wait_for(lambda: delivered(2) and not rows("SELECT due FROM webhooks_followedproblem"), 120)

    assert [each.body["event"] for each in hooks.received] == ["problem.opened", "problem.closed"]
    logs = "".join(path.read_text() for path in tmp_path.glob("*.log"))
    assert "planted-token" not in logs + str(rows("SELECT * FROM webhooks_delivery"))
