"""No action succeeds because someone later asked for less."""

import pytest

from pools.actions.planning.outcomes import judge
from tests.support.objects import NOW, Fleet, ago, annotate, put
from tests.support.planning import add_topology, health_check, plan_for, situation_of, verdict_on, write_to
from topology.records import keys

NEWER = "v1.33.9"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


def remove(fleet, *machines):
    for machine in machines:
        fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)


def resize(fleet, pool, replicas):
    for raw in fleet.objects:
        if raw is pool or raw["kind"] == "MachineSet":
            raw["spec"]["replicas"] = replicas


def rolled_to(fleet, pool, replicas):
    """Every old machine has gone, and the pool has so many new ones."""
    remove(fleet, *fleet.machines(pool))
    resize(fleet, pool, 0)
    pool["spec"]["replicas"] = replicas
    fleet.machine_set(pool, "web-b", replicas, revision=2)


@pytest.mark.parametrize("replicas", [2, 0])
@pytest.mark.parametrize(
    ("kind", "action"),
    [("deployment", "replace"), ("deployment", "remediate"), ("machine_pool", "replace")],
)
def test_a_machine_that_nothing_replaced_is_not_replaced(fleet, kind, action, replicas):
    pool = getattr(fleet, kind)()
    health_check(fleet)
    machines = fleet.machines(pool)
    plan = plan_for(fleet, action, machines[0])
    remove(fleet, *machines[: 3 - replicas])
    resize(fleet, pool, replicas)
    outcome = verdict_on(fleet, plan)
    assert outcome.state == "diverged"
    assert "nothing came in its place" in outcome.message
    assert f"scaled from 3 to {replicas}" in outcome.message


def test_a_replacement_that_did_come_is_not_spoilt_by_a_scale_down(fleet):
    pool = fleet.deployment()
    target, other, _ = fleet.machines(pool)
    plan = plan_for(fleet, "replace", target)
    remove(fleet, target, other)
    resize(fleet, pool, 2)
    labels = {keys.DEPLOYMENT_LABEL: "web", keys.SET_LABEL: "web-a"}
    fleet.machine(fleet.find("MachineSet", "web-a"), "web-new", labels)
    assert verdict_on(fleet, plan).state == "succeeded"


@pytest.mark.parametrize(("action", "params"), [("rollout", {}), ("upgrade", {"version": NEWER})])
@pytest.mark.parametrize(
    ("how", "setback", "state"),
    [
        ("by hand", "", "diverged"),
        ("by an autoscaler", "", "succeeded"),
        ("by an autoscaler", "No cores left.", "diverged"),
        ("well before the end", "", "succeeded"),
        ("well before the end", "No cores left.", "diverged"),
    ],
)
def test_a_rollout_of_a_pool_that_shrank_succeeds_only_if_that_did_not_end_it(
    fleet, action, params, how, setback, state
):
    pool = fleet.deployment()
    plan = plan_for(fleet, action, pool, **params)
    write_to(fleet, *plan.writes)
    rolled_to(fleet, pool, 2)
    for machine in (fleet.find("MachineSet", "web-b"), *fleet.machines(pool)):
        machine["metadata"]["creationTimestamp"] = ago(seconds=1)
    if how == "by an autoscaler":
        for bound, size in (("min", "1"), ("max", "5")):
            annotate(pool, f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{bound}-size", size)
    resized = ago(minutes=9 if how == "well before the end" else 0)
    entry = {"manager": "kubectl", "time": resized, "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    pool["metadata"]["managedFields"] = [entry]
    situation = situation_of(fleet.objects, plan.request, NOW, plan.pool)
    outcome = judge(plan, situation, overdue=False, setback=setback)
    assert outcome.state == state
    assert "3 machines replaced" not in outcome.message


@pytest.mark.parametrize(
    ("how", "state", "words"),
    [
        ("upgraded", "succeeded", "Every pool"),
        ("deferred once upgraded", "succeeded", "Every pool"),
        ("deferred", "diverged", "web was deferred"),
        ("removed", "diverged", "web was removed"),
        ("shrunk", "diverged", "web was scaled from 3 to 1"),
        ("emptied", "diverged", "web was scaled from 3 to 0"),
    ],
)
def test_a_topology_is_not_upgraded_by_letting_a_pool_off(fleet, how, state, words):
    pool = fleet.deployment()
    add_topology(fleet, fleet.plane)
    entry = add_topology(fleet, pool)
    plan = plan_for(fleet, "upgrade", fleet.cluster, version=NEWER)
    write_to(fleet, *plan.writes)
    for raw in (fleet.plane, *fleet.machines(fleet.plane)):
        raw["spec"]["version"] = NEWER
        put(raw, "status.version" if raw is fleet.plane else "status.nodeInfo.kubeletVersion", NEWER)
    assert verdict_on(fleet, plan).state == "verifying"
    if how == "removed":
        put(fleet.cluster, "spec.topology.workers.machineDeployments", [])
    elif how != "deferred":
        put(pool, "spec.template.spec.version", NEWER)
        rolled_to(fleet, pool, {"shrunk": 1, "emptied": 0}.get(how, 3))
    if how.startswith("deferred"):
        entry["metadata"] = {"annotations": {keys.DEFER_UPGRADE: ""}}
    outcome = verdict_on(fleet, plan)
    assert (outcome.state, words in outcome.message) == (state, True)
