import pytest
import yaml

from pools.access.roles import Role
from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import add_topology, changes, guard, levels, names, plan_for
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


def give_ages(fleet, pool):
    """The last machine is the oldest."""
    for days, machine in enumerate(fleet.machines(pool), 1):
        for raw in (machine, fleet.infra(machine)):
            raw["metadata"]["creationTimestamp"] = ago(days=days)


def test_scaling_up_is_open_to_on_call_and_destroys_nothing(fleet):
    plan = plan_for(fleet, "scale", fleet.deployment(), replicas=4)
    assert changes(plan) == {("MachineDeployment", "spec.replicas"): 4}
    assert (plan.role, plan.destructive, plan.exempt) == (Role.ON_CALL, False, True)


def test_scaling_down_names_the_machines_that_go(fleet):
    pool = fleet.deployment(replicas=5)
    give_ages(fleet, pool)
    put(fleet.find("MachineSet", "web-a"), "spec.deletion.order", "Oldest")
    plan = plan_for(fleet, "scale", pool, replicas=3)
    assert (names(plan.removes), plan.may_remove) == (["web-a-3", "web-a-4"], ())
    assert plan.sentence == "Scale web from 5 to 3. web-a-3 and web-a-4 will go."
    assert (plan.role, plan.destructive, plan.exempt) == (Role.OPERATOR, True, False)
    assert (plan.capacity.ready, plan.capacity.ready_after) == (5, 3)


def test_a_tie_is_one_of_these(fleet):
    pool = fleet.deployment()
    put(fleet.find("MachineSet", "web-a"), "spec.deletion.order", "Newest")
    plan = plan_for(fleet, "scale", pool, replicas=2)
    assert (plan.removes, len(plan.may_remove), plan.capacity.ready_after) == ((), 3, 2)
    assert "One of these will go" in plan.sentence


def test_with_two_sets_either_may_shrink(fleet):
    pool = fleet.deployment()
    fleet.machine_set(pool, "web-b", 2, revision=2)
    pool["spec"]["replicas"] = 5
    plan = plan_for(fleet, "scale", pool, replicas=4)
    assert (plan.removes, names(plan.may_remove)) == ((), ["web-a-0", "web-b-0"])


def test_a_scale_set_takes_its_oldest_and_warns_of_a_tie(fleet):
    spec = {"strategy": {"rollingUpdate": {"deletePolicy": "Oldest"}}}
    pool = fleet.machine_pool(kind="AzureMachinePool", spec=spec)
    assert levels(plan_for(fleet, "scale", pool, replicas=2)) == {"may-pick-again": "warn"}
    give_ages(fleet, pool)
    plan = plan_for(fleet, "scale", pool, replicas=2)
    assert (names(plan.removes), plan.guards) == (["workers-2"], ())


def test_the_preview_says_when_a_broken_machine_outlives_a_ready_one(fleet):
    spec = {"strategy": {"rollingUpdate": {"deletePolicy": "Oldest"}}}
    pool = fleet.machine_pool(kind="AzureMachinePool", spec=spec)
    give_ages(fleet, pool)
    assert plan_for(fleet, "scale", pool, replicas=2).notes == ()
    for type in ("NodeReady", "NodeHealthy", "Ready"):
        set_condition(fleet.machines(pool)[0], type, "False", "NodeNotReady", since=ago(hours=1))
    plan = plan_for(fleet, "scale", pool, replicas=2)
    assert names(plan.removes) == ["workers-2"]
    assert plan.notes[0].startswith("workers-0 is not ready, and will stay.")
    assert plan_for(fleet, "scale", pool, replicas=0).notes == ()


@pytest.mark.parametrize(
    ("kind", "drain"), [("AWSMachinePool", "Nothing drains"), ("AzureManagedMachinePool", "It drains")]
)
def test_where_the_cloud_chooses_the_preview_says_whether_it_drains(fleet, kind, drain):
    plan = plan_for(fleet, "scale", fleet.machine_pool(kind=kind), replicas=2)
    assert drain in guard(plan, "cloud-chooses").message
    assert "chooses" in plan.sentence
    assert (plan.removes, plan.capacity.ready) == ((), None)


def test_a_group_is_not_scaled_past_its_own_limit(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"minSize": 1, "maxSize": 4})
    assert plan_for(fleet, "scale", pool, replicas=4).allowed
    assert "at most 4" in guard(plan_for(fleet, "scale", pool, replicas=5), "outside-bounds").message


def test_a_pool_that_something_else_sizes_is_blocked_and_the_owner_named(fleet):
    pool = fleet.machine_pool(kind="AzureManagedMachinePool")
    annotate(pool, keys.REPLICAS_MANAGED_BY, "aks-autoscaler")
    assert "aks-autoscaler" in plan_for(fleet, "scale", pool, replicas=4).blocks[0].message
    annotate(pool, keys.REPLICAS_MANAGED_BY, "false")
    assert plan_for(fleet, "scale", pool, replicas=4).allowed


def test_a_topology_is_scaled_in_its_entry_only_if_that_sets_replicas(fleet):
    free, fixed = fleet.deployment("free"), fleet.deployment("fixed")
    add_topology(fleet, free)
    add_topology(fleet, fixed, replicas=3)
    assert changes(plan_for(fleet, "scale", free, replicas=4)) == {("MachineDeployment", "spec.replicas"): 4}
    path = "spec.topology.workers.machineDeployments[fixed].replicas"
    assert changes(plan_for(fleet, "scale", fixed, replicas=4)) == {("Cluster", path): 4}


def test_shrinking_while_machines_start_warns_and_names_the_victim(fleet):
    pool = fleet.deployment(replicas=5)
    for machine in fleet.machines(pool)[2:]:
        machine["metadata"]["creationTimestamp"] = ago(seconds=20)
        machine["status"] = {"phase": "Provisioning"}
    plan = plan_for(fleet, "scale", pool, replicas=4)
    assert (levels(plan), names(plan.removes)) == ({"unsettled": "warn"}, ["web-a-2"])


@pytest.mark.parametrize(
    ("before", "after", "warns"), [(3, 30, True), (1, 10, True), (3, 9, False), (0, 3, False)]
)
def test_ten_times_the_size_warns(fleet, before, after, warns):
    plan = plan_for(fleet, "scale", fleet.deployment(replicas=before), replicas=after)
    assert levels(plan) == ({"large-jump": "warn"} if warns else {})


def test_scaling_to_zero_takes_every_machine(fleet):
    plan = plan_for(fleet, "scale", fleet.machine_pool(), replicas=0)
    assert (len(plan.removes), levels(plan)) == (3, {"low-capacity": "warn"})


def test_the_present_size_is_blocked(fleet):
    assert levels(plan_for(fleet, "scale", fleet.deployment(), replicas=3)) == {"no-change": "block"}


def test_a_hosted_control_plane_has_nothing_to_scale(fleet):
    plane = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks", {"version": "v1.33"})
    assert levels(plan_for(fleet, "scale", plane, replicas=3)) == {"unsupported": "block"}


def test_external_etcd_allows_an_even_control_plane(fleet):
    plane = fleet.control_plane()
    put(plane, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["etcd"]})
    assert plan_for(fleet, "scale", plane, replicas=2).allowed


def test_a_gitops_warning_shows_the_change_to_commit(fleet):
    pool = fleet.deployment()
    add_topology(fleet, pool, replicas=3)
    annotate(fleet.cluster, "argocd.argoproj.io/tracking-id", "fleet:cluster.x-k8s.io/Cluster:default/shop")
    warning = guard(plan_for(fleet, "scale", pool, replicas=4), "gitops")
    assert "Argo CD Application fleet" in warning.message
    assert yaml.safe_load(warning.snippet) == {
        "apiVersion": "cluster.x-k8s.io/v1beta2",
        "kind": "Cluster",
        "metadata": {"name": "shop", "namespace": "default"},
        "spec": {"topology": {"workers": {"machineDeployments": [{"name": "web", "replicas": 4}]}}},
    }
