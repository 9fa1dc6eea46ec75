"""No action succeeds because someone later asked for less."""

import pytest

from pools.actions.planning.outcomes import judge
from pools.actions.planning.plan import Setback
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


def autoscale(pool, least):
    for bound, size in (("min", least), ("max", 5)):
        annotate(pool, f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{bound}-size", str(size))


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
        autoscale(pool, least=1)
    resized = ago(minutes=9 if how == "well before the end" else 0)
    entry = {"manager": "kubectl", "time": resized, "fieldsV1": {"f:spec": {"f:replicas": {}}}}
    pool["metadata"]["managedFields"] = [entry]
    situation = situation_of(fleet.objects, plan.request, NOW, plan.pool)
    setbacks = [Setback(pool["metadata"]["uid"], setback, replicas=3, updated=2)] if setback else []
    outcome = judge(plan, situation, overdue=False, setbacks=setbacks)
    assert outcome.state == state
    assert "3 machines replaced" not in outcome.message


@pytest.mark.parametrize(("least", "state"), [(0, "succeeded"), (1, "diverged"), (None, "diverged")])
def test_only_an_autoscaler_may_empty_a_pool_during_its_upgrade(fleet, least, state):
    pool = fleet.deployment()
    if least is not None:
        autoscale(pool, least)
    plan = plan_for(fleet, "upgrade", pool, version=NEWER)
    write_to(fleet, *plan.writes)
    rolled_to(fleet, pool, 0)
    outcome = verdict_on(fleet, plan)
    assert (outcome.state, "to 0 in the meantime" in outcome.message) == (state, True)


@pytest.mark.parametrize(
    ("replicas", "updated", "autoscaled", "stands"),
    [(5, 1, False, True), (5, 2, False, False), (4, 2, False, True), (4, 1, True, True), (4, 2, True, False)],
)
def test_a_fault_has_passed_once_another_machine_is_ready(fleet, replicas, updated, autoscaled, stands):
    pool = fleet.deployment(replicas=5)
    if autoscaled:
        autoscale(pool, least=1)
    plan = plan_for(fleet, "upgrade", pool, version=NEWER)
    write_to(fleet, *plan.writes)
    pool["spec"]["replicas"] = replicas
    fleet.machine_set(pool, "web-b", updated, revision=2)
    fault = Setback(pool["metadata"]["uid"], "No cores left.", replicas=5, updated=1)
    situation = situation_of(fleet.objects, plan.request, NOW, plan.pool)
    assert judge(plan, situation, overdue=False, setbacks=[fault]).setbacks == (fault,) * stands


@pytest.mark.parametrize(
    ("how", "state", "words"),
    [
        ("upgraded", "succeeded", "Every pool"),
        ("deferred once upgraded", "succeeded", "Every pool"),
        ("deferred", "diverged", "web was deferred"),
        ("removed", "diverged", "web was removed"),
        ("shrunk", "diverged", "web was scaled from 3 to 1"),
        ("emptied by its autoscaler", "succeeded", "Every pool"),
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
        rolled_to(fleet, pool, {"shrunk": 1, "emptied": 0}.get(how.split()[0], 3))
    if how.endswith("autoscaler"):
        autoscale(pool, least=0)
    if how.startswith("deferred"):
        entry["metadata"] = {"annotations": {keys.DEFER_UPGRADE: ""}}
    outcome = verdict_on(fleet, plan)
    assert (outcome.state, words in outcome.message) == (state, True)
