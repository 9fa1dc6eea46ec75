"""Findings that need memory reach a pool's health, and outlast the worker that saw their events."""

from datetime import timedelta

import msgspec
import pytest

from pools.history.problems.models import Fault
from tests.support.health import codes, finding
from tests.support.problems import revive
from tests.support.rolling import Scene, stamp
from tests.support.timeline import Worker, kill_node, remediate
from topology.records import Record

pytestmark = pytest.mark.django_db


class Watched(Scene):
    def __init__(self):
        super().__init__("MachineDeployment", 4)
        self.restart()

    def restart(self):
        self.worker = Worker(now=self.now)
        self.worker.writer.listeners.append(self._note)
        return self.go(0)

    def _note(self, commit):
        for change in commit.pools.values():
            self.snapshot, self.summary = change.after, change.after.summary

    def go(self, seconds=30):
        self.now = self.worker.see(self.fleet.objects).wait(seconds).now
        return self

    def lose(self, *machines):
        """A health check removes them. Returns their replacements."""
        for machine in machines:
            kill_node(machine, self.now)
            remediate(machine, self.now)
        self.go()
        for machine in machines:
            self.drop(machine)
        new = [self.add() for _ in machines]
        self.go(120)
        return new

    def set_replicas(self, replicas, manager):
        self.pool["spec"]["replicas"] = replicas
        fields = {"f:spec": {"f:replicas": {}}}
        self.pool["metadata"]["managedFields"] = [
            {"manager": manager, "operation": "Update", "time": stamp(self.now), "fieldsV1": fields}
        ]
        self.go()


def test_replacements_that_join_and_then_die_are_a_loop_until_one_lasts():
    pool = Watched()
    machines = pool.lose(*pool.lose(pool.old[0]))
    assert pool.summary.health == "healthy"
    pool.lose(*machines)
    assert (pool.summary.health, codes(pool.summary)) == ("degraded", ["replacement-loop"])
    assert "3 in a row" in finding(pool.summary, "replacement-loop").message
    assert codes(pool.restart().summary) == ["replacement-loop"]
    assert pool.go(600).summary.health == "healthy"


def test_machines_that_die_together_or_one_after_another_are_no_loop():
    pool = Watched()
    pool.lose(*pool.old[:2])
    pool.lose(pool.old[2])
    pool.lose(pool.old[3])
    assert pool.summary.health == "healthy"


def test_a_node_that_flaps_is_one_problem_while_it_is_ready_too():
    pool = Watched()
    for times in range(1, 5):
        kill_node(pool.old[0], pool.now)
        pool.go()
        assert Fault.objects.filter(closed_at=None).count() == 1
        revive(pool.old[0], pool.now)
        assert pool.go().summary.health == ("degraded" if times >= 3 else "healthy")
    assert "4 times" in finding(pool.summary, "node-flapping").message
    assert codes(pool.restart().summary) == ["node-flapping"]
    row = Fault.objects.get(closed_at=None)
    assert (row.sighting.finding.code, row.reopenings) == ("node-flapping", 2) and Fault.objects.count() == 1
    memory = pool.snapshot.records.related.memory
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(memory), type=Record) == memory
    pool.now += timedelta(hours=1)
    assert pool.restart().summary.health == "healthy"


@pytest.mark.parametrize("rival", ["kustomize-controller", "cluster-autoscaler"])
def test_only_two_writers_that_undo_each_other_are_a_fight(rival):
    pool = Watched()
    for _ in range(2):
        assert "replicas-conflict" not in codes(pool.summary)
        pool.set_replicas(6, "cluster-autoscaler")
        pool.set_replicas(4, rival)
    if rival == "cluster-autoscaler":
        assert pool.summary.health == "healthy"
    else:
        assert pool.restart().summary.health == "degraded"
        message = finding(pool.summary, "replicas-conflict").message
        assert "sets replicas to 6" in message and "sets them to 4" in message
