from pools.actions.execution.pool_rollout.next_step import decide
from tests.support.health import stop_kubelet
from tests.support.objects import NOW, VERSION, Fleet, annotate, put
from topology.records import keys


def test_a_pool_rollout_waits_for_a_topology_that_is_about_to_resize_the_pool():
    fleet = Fleet()
    pool = fleet.machine_pool(replicas=3)
    pool["metadata"]["labels"] |= {keys.TOPOLOGY_OWNED_LABEL: "", keys.TOPOLOGY_POOL_LABEL: "burst"}
    entry = {"name": "burst", "replicas": 3}
    put(fleet.cluster, "spec.topology", {"version": VERSION, "workers": {"machinePools": [entry]}})
    outdated = [machine.uid for machine in fleet.records(pool).machines]
    assert decide(fleet.records(pool), outdated, 1, NOW).next == "delete"
    entry["replicas"] = 2
    assert decide(fleet.records(pool), outdated, 1, NOW).next == "wait"


def test_a_pool_rollout_passes_over_a_paused_machine_and_waits_for_it_at_the_end():
    fleet = Fleet()
    pool = fleet.machine_pool(replicas=3)
    annotate(fleet.machines(pool)[0], keys.PAUSED)
    records = fleet.records(pool)
    outdated = [machine.uid for machine in records.machines]
    assert [machine.name for machine in decide(records, outdated, 3, NOW).batch] == ["workers-1", "workers-2"]
    last = decide(records, outdated[:1], 3, NOW)
    assert last.next == "hold" and "workers-0 is paused" in last.message


def test_a_paused_machine_that_is_down_counts_against_the_limit():
    fleet = Fleet()
    pool = fleet.machine_pool(replicas=3)
    annotate(fleet.machines(pool)[0], keys.PAUSED)
    stop_kubelet(fleet.machines(pool)[0], hours=1)
    records = fleet.records(pool)
    outdated = [machine.uid for machine in records.machines]
    assert decide(records, outdated, 1, NOW).next == "hold"
    assert [machine.name for machine in decide(records, outdated, 2, NOW).batch] == ["workers-1"]
