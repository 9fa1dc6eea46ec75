"""The summary, the machine list, rollout counts and a plan all read one status for each machine."""

from random import Random

import pytest

from pools.status.buckets import pool_buckets
from pools.status.state.target import NO_MEMORY, RolloutMemory, target_of
from tests.support.health import BUDGET_MESSAGE, delete, start_over, stop_kubelet
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import plan_for
from tests.support.status import status_at
from topology.records import keys


def instance(state):
    return lambda fleet, machine: fleet.infra(machine)["status"].update(instanceState=state)


# Each change, and whether a machine with only that change still counts as ready.
CHANGES = [
    (True, lambda fleet, machine: None),
    (True, lambda fleet, machine: put(machine, "status.nodeInfo.kubeletVersion", "v1.32.0")),
    (True, instance("running")),
    (False, instance("stopped")),
    (False, instance("terminated")),
    (False, lambda fleet, machine: stop_kubelet(machine, minutes=3)),
    (False, lambda fleet, machine: start_over(fleet, machine, minutes=2)),
    (False, lambda fleet, machine: delete(machine, "DrainingNode", BUDGET_MESSAGE, minutes=1)),
    (False, lambda fleet, machine: set_condition(machine, "NodeHealthy", "False", since=ago(minutes=1))),
    (False, lambda fleet, machine: fleet.infra(machine)["status"].update(failureMessage="gone")),
    (False, lambda fleet, machine: annotate(machine, keys.PAUSED)),
    (False, lambda fleet, machine: annotate(fleet.infra(machine), keys.PAUSED)),
]


@pytest.mark.parametrize("seed", range(4))
def test_every_view_of_a_pool_counts_the_same_machines_as_ready(seed):
    random, planned, remembered = Random(seed), 0, 0
    for _ in range(30):
        fleet = Fleet()
        pool = random.choice([fleet.deployment, fleet.machine_pool, fleet.control_plane])(replicas=5)
        # An edit in place, of which only the memory of its rollout tells.
        before = fleet.records(pool)
        old_ids = frozenset(random.sample(before.provider_ids, len(before.provider_ids) // 2))
        memory = RolloutMemory(target_of(before), NOW, old_ids, goal=5) if old_ids else NO_MEMORY
        expected = set()
        for machine in fleet.machines(pool):
            ready, change = random.choice(CHANGES) if random.random() < 0.4 else CHANGES[0]
            change(fleet, machine)
            if ready:
                expected.add(machine["metadata"]["name"])
        status = status_at(fleet.records(pool), NOW, memory)
        summary, counts, members = status.summary, status.counts, status.members.by_key.values()
        rows = [row for bucket in pool_buckets("local", status, None, ()) for row in bucket.rows]
        assert {row.name for row in rows if row.state.ready} == expected
        assert {row.provider_id for row in rows if row.status.up_to_date is False} >= old_ids
        assert counts.old == sum(row.status.up_to_date is False for row in rows)
        assert summary.progress.old == counts.old or not summary.progress.under_way
        remembered += bool(old_ids)

        assert {each.name for each in members if each.ready} == expected
        assert summary.ready == counts.ready == len(expected)
        assert summary.ready_verified == all(each.refreshed for each in members)
        assert counts.old == sum(each.up_to_date is False for each in members)
        assert counts.updated == sum(bool(each.ready) and each.up_to_date is not False for each in members)
        assert summary.health != "healthy" or len(expected) == 5
        if capacity := plan_for(fleet, "scale", pool, replicas=7).capacity:
            assert capacity.ready == len(expected)
            planned += 1
    assert planned > 20 and remembered > 3
