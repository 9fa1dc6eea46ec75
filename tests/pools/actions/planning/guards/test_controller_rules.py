"""Guards and victims that follow from the rules of controllers and providers."""

import pytest

from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import add_topology, guard, levels, names, plan_for
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


@pytest.mark.parametrize(
    "condemn",
    [
        lambda machine: annotate(machine, keys.REMEDIATE),
        lambda machine: set_condition(machine, "OwnerRemediated", "False", "WaitingForRemediation"),
    ],
    ids=["asked for", "flagged"],
)
def test_a_sibling_about_to_be_remediated_would_absorb_a_removal(fleet, condemn):
    first, second, _ = fleet.machines(fleet.deployment())
    condemn(first)
    block = guard(plan_for(fleet, "remove", second), "wrong-victim")
    assert first["metadata"]["name"] in block.message
    assert plan_for(fleet, "remove", first).allowed


@pytest.mark.parametrize("make", [Fleet.deployment, Fleet.control_plane])
def test_replacing_is_blocked_while_the_template_is_missing(fleet, make):
    pool = make(fleet, "pool")
    fleet.objects.remove(fleet.find("DockerMachineTemplate", "pool"))
    assert levels(plan_for(fleet, "replace", fleet.machines(pool)[0])).get("no-replacement") == "block"


def test_replacing_warns_where_kubeadm_cannot_join_the_new_machine(fleet):
    control, pool = fleet.control_plane(), fleet.deployment()
    config = {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfigTemplate", "name": "web"}
    for raw in (pool, fleet.find("MachineSet", "web-a")):
        put(raw, "spec.template.spec.bootstrap.configRef", config)
    machine = fleet.machines(pool)[0]
    assert levels(plan_for(fleet, "replace", machine)) == {}
    control["spec"]["version"] = "v1.34.0"
    assert levels(plan_for(fleet, "replace", machine)) == {"no-replacement": "warn"}


@pytest.mark.parametrize(("replicas", "allowed"), [(2, False), (3, True), (5, False), (7, False), (9, True)])
def test_a_regional_node_pool_scales_by_one_machine_in_each_zone(fleet, replicas, allowed):
    spec = {"scaling": {"enableAutoscaling": False}}
    pool = fleet.machine_pool(kind="GCPManagedMachinePool", replicas=6, spec=spec)
    pool["spec"]["providerIDList"] = [f"gce://shop/europe-west1-{zone}/n{n}" for zone in "bcd" for n in "12"]
    assert plan_for(fleet, "scale", pool, replicas=replicas).allowed is allowed


def test_a_pending_upgrade_does_not_hide_the_outdated_machine_that_would_go_first(fleet):
    fleet.control_plane()
    pool = fleet.machine_pool(replicas=5)
    add_topology(fleet, pool)
    machines = fleet.machines(pool)
    put(fleet.cluster, "spec.topology.version", "v1.34.0")
    assert names(plan_for(fleet, "remove", machines[0]).removes) == ["workers-0"]
    machines[4]["spec"]["version"] = machines[4]["status"]["nodeInfo"]["kubeletVersion"] = "v1.33.1"
    blocked = levels(plan_for(fleet, "remove", machines[0]))
    assert blocked == {"wrong-victim": "block", "rollout-under-way": "block"}


def test_a_provider_knows_nothing_of_the_dashboards_own_rollout(fleet):
    pool = fleet.machine_pool(replicas=5)
    annotate(pool, keys.OUR_PREFIX + "rollout-after", ago(hours=1))
    machines = fleet.machines(pool)
    for machine in machines[:4]:
        put(machine, "metadata.creationTimestamp", ago(minutes=30))
    annotate(machines[0], keys.MARK)
    assert names(plan_for(fleet, "scale", pool, replicas=4).removes) == ["workers-0"]
