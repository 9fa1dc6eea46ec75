"""Pools that a controller outside Cluster API writes."""

import pytest

from pools.status.state.replica_owners import other_manager, replica_owners
from tests.support.health import summary_of, written
from tests.support.objects import Fleet, annotate, put
from tests.support.planning import add_topology, guard, levels, plan_for, set_value, verdict_on
from topology.providers import ProfileError, load_profiles
from topology.records import keys, read


def owned_by(api_version, kind, controller=True):
    owner = {"apiVersion": api_version, "kind": kind, "name": "source", "uid": "1", "controller": controller}
    return lambda pool: pool["metadata"]["ownerReferences"].append(owner)


def applied_by_rancher(pool):
    annotate(pool, "objectset.rio.cattle.io/owner-gvk", "provisioning.cattle.io/v1, Kind=Cluster")
    annotate(pool, "objectset.rio.cattle.io/owner-name", "source")


def managed_by(manager, fields=None):
    return lambda raw: written(raw, fields or {"f:replicas": {}}, manager, hours=1)


def made_from_a_node_pool(pool):
    annotate(pool, "hypershift.openshift.io/nodePool", "clusters/web")
    for bound in (keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX):
        annotate(pool, keys.CORE_GROUP + bound, "0")


def pool_after(arrange):
    fleet = Fleet()
    fleet.control_plane()
    pool = fleet.deployment(replicas=5)
    arrange(pool)
    return fleet, pool


@pytest.mark.parametrize(
    ("arrange", "who"),
    [
        (
            owned_by("provisioning.cattle.io/v1", "Cluster"),
            "Rancher generates this pool from its Cluster source",
        ),
        (applied_by_rancher, "Rancher generates this pool from its Cluster source"),
        (owned_by("platform.example/v1", "NodeGroup"), "from its NodeGroup source (platform.example)"),
        (made_from_a_node_pool, "HyperShift generates this pool from its NodePool clusters/web, and"),
        (managed_by("eks-a-controller"), "EKS Anywhere generates this pool from its Cluster, and"),
        (managed_by("provider-kubernetes/web"), "Crossplane generates this pool from its Object"),
        (managed_by("Terraform"), "may undo an edit at its next apply"),
    ],
)
def test_the_owner_is_named_and_what_it_would_undo_warns(arrange, who):
    fleet, pool = pool_after(arrange)
    (owner,) = replica_owners(fleet.records(pool))
    assert who in owner.sentence
    machine = fleet.machines(pool)[0]
    for plan in (
        plan_for(fleet, "scale", pool, replicas=6),
        plan_for(fleet, "scale", pool, replicas=4),
        plan_for(fleet, "remove", machine),
        plan_for(fleet, "upgrade", pool, version="v1.33.9"),
        plan_for(fleet, "pause", pool),
        plan_for(fleet, "set-strategy", pool, max_surge="2"),
    ):
        assert levels(plan) == {"generated": "warn"}
        assert who in guard(plan, "generated").message
    assert levels(plan_for(fleet, "replace", machine)) == {}


@pytest.mark.parametrize(
    "arrange",
    [
        owned_by("cluster.x-k8s.io/v1beta2", "Cluster"),
        owned_by("controlplane.cluster.x-k8s.io/v1beta2", "SomeControlPlane"),
        owned_by("platform.example/v1", "Backup", controller=False),
        lambda pool: annotate(pool, "objectset.rio.cattle.io/owner-gvk", "nonsense"),
        *map(managed_by, ("kubectl-edit", "clusterctl", "manager", "capi-topology", "capi-dashboard")),
        managed_by("labeller", {"f:minReadySeconds": {}}),
    ],
)
def test_other_owners_write_nothing(arrange):
    fleet, pool = pool_after(arrange)
    assert [each.kind for each in replica_owners(fleet.records(pool))] == ["pool"]
    assert levels(plan_for(fleet, "scale", pool, replicas=6)) == {}


def test_karpenter_is_an_autoscaler():
    fleet, pool = pool_after(
        lambda pool: pool["metadata"]["labels"].update({"node.cluster.x-k8s.io/karpenter-member": ""})
    )
    assert (
        "Karpenter sizes this pool" in guard(plan_for(fleet, "scale", pool, replicas=6), "autoscaler").message
    )


def test_a_removal_that_rancher_turns_into_a_replacement_is_diverged():
    fleet, pool = pool_after(applied_by_rancher)
    machine = fleet.machines(pool)[0]
    plan = plan_for(fleet, "remove", machine)
    fleet.objects.remove(machine)
    assert verdict_on(fleet, plan).state == "diverged"
    set_value(pool, plan.writes[-1].changes[0])
    assert verdict_on(fleet, plan).state == "succeeded"


@pytest.mark.parametrize(
    ("fields", "warned"),
    [
        ({"f:replicas": {}}, "scale"),
        ({"f:template": {"f:spec": {"f:version": {}}}}, "upgrade"),
        ({"f:rollout": {"f:after": {}}}, "rollout"),
        ({"f:rollout": {"f:strategy": {}}}, "set-strategy"),
        ({"f:paused": {}}, "pause"),
    ],
)
def test_an_unknown_manager_warns_only_the_action_that_writes_its_field(fields, warned):
    fleet, pool = pool_after(managed_by("acme-operator", fields))
    params = {"scale": {"replicas": 6}, "upgrade": {"version": "v1.33.9"}, "set-strategy": {"max_surge": "2"}}
    for action in ("scale", "upgrade", "rollout", "set-strategy", "pause"):
        plan = plan_for(fleet, action, pool, **params.get(action, {}))
        assert levels(plan) == ({"other-writer": "warn"} if action == warned else {})
        assert all("“acme-operator”" in each.message for each in plan.guards)
    assert ("acme-operator" in replica_owners(fleet.records(pool))[0].sentence) == (warned == "scale")


def test_a_gitops_tool_is_not_also_an_unknown_manager():
    fleet, pool = pool_after(managed_by("argocd-controller"))
    assert levels(plan_for(fleet, "scale", pool, replicas=6)) == {"other-writer": "warn"}
    annotate(pool, "argocd.argoproj.io/tracking-id", "shop:x")
    assert levels(plan_for(fleet, "scale", pool, replicas=6)) == {"gitops": "warn"}


@pytest.mark.parametrize(
    ("arrange", "code"),
    [
        (lambda cluster: annotate(cluster, "operator-sdk/primary-resource", "teams/shop"), "generated"),
        (managed_by("acme", {"f:topology": {"f:version": {}, "f:workers": {}}}), "other-writer"),
    ],
)
def test_whatever_writes_a_topology_writes_its_pools(arrange, code):
    fleet, pool = pool_after(lambda pool: None)
    add_topology(fleet, pool, replicas=5)
    arrange(fleet.cluster)
    assert "Cluster shop" in guard(plan_for(fleet, "scale", pool, replicas=6), code).message
    assert levels(plan_for(fleet, "upgrade", fleet.cluster, version="v1.33.9"))[code] == "warn"


def test_an_openshift_release_is_not_compared_with_its_kubelets():
    fleet, pool = pool_after(made_from_a_node_pool)
    for raw in (pool, fleet.find("MachineSet", "web-a")):
        put(raw, "spec.template.spec.version", "4.19.3")
    for machine in fleet.machines(pool):
        put(machine, "spec.version", "4.19.3")
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.findings, summary.progress.state) == ("healthy", (), "idle")


def test_users_add_writers_and_overrule_ours(tmp_path):
    (path := tmp_path / "profiles.yaml").write_text(
        "- {writer: Acme, source: Group, annotations: acme.example/group}\n"
        "- {writer: Once, role: harmless, managers: [Terra*]}\n"
    )
    profiles = load_profiles(path)
    _, pool = pool_after(managed_by("Terraform"))
    record = read(pool, profiles=profiles)
    assert (record.sizer, record.writers[0].foreign) == (None, False)
    annotate(pool, "acme.example/group", "web")
    assert read(pool, profiles=profiles).sizer.source == "its Group web"
    annotate(pool, "acme.example/group", '{"password": "hunter2"}')
    assert read(pool, profiles=profiles).sizer.source == "its Group"


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("{writer: Acme}", r"\(Acme\): a writer needs"),
        ("{writer: Acme, role: boss, labels: a}", "`role` must be one of"),
        ("{writer: Acme, role: harmless, labels: a}", "needs `managers`"),
        ("{writer: Acme, owner_groups: Acme}", "such as example.com"),
    ],
)
def test_a_mistake_in_a_writer_is_explained(tmp_path, entry, complaint):
    (path := tmp_path / "profiles.yaml").write_text(entry)
    with pytest.raises(ProfileError, match=complaint):
        load_profiles(path)


@pytest.mark.parametrize(("field", "warns"), [("f:dataSecretName", False), ("f:configRef", True)])
def test_cluster_api_under_another_name_is_no_writer_of_a_template(field, warns):
    pool = Fleet().machine_pool()
    template = {"f:spec": {"f:bootstrap": {field: {}}}}
    written(pool, {"f:providerIDList": {}, "f:template": template}, "core", hours=1)
    assert bool(other_manager(read(pool), "version", "template")) is warns


@pytest.mark.parametrize("generated", [False, True])
def test_whatever_replaces_karpenters_machines_points_to_the_node_claim(generated):
    fleet = Fleet()
    fleet.control_plane()
    pool = fleet.deployment(replicas=5)
    pool["metadata"]["labels"]["node.cluster.x-k8s.io/karpenter-member"] = ""
    if generated:
        annotate(pool, "operator-sdk/primary-resource", "pools/web")
    plans = [
        plan_for(fleet, "replace", fleet.machines(pool)[0]),
        plan_for(fleet, "rollout", pool),
        plan_for(fleet, "upgrade", pool, version="v1.33.9"),
    ]
    add_topology(fleet, pool)
    plans.append(plan_for(fleet, "upgrade", fleet.cluster, version="v1.33.9"))
    for plan in plans:
        assert levels(plan)["autoscaler"] == "warn"
        assert guard(plan, "autoscaler").message.count("web") == (plan is plans[-1])
        assert "delete its NodeClaim" in guard(plan, "autoscaler").message


@pytest.mark.parametrize(("low", "high"), [("5", "2"), ("-1", "4"), ("few", "4"), ("1", "-4"), ("1", "")])
def test_bounds_that_the_autoscaler_rejects_stop_no_scale(low, high):
    fleet = Fleet()
    pool = fleet.deployment()
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MIN, low)
    annotate(pool, keys.CORE_GROUP + keys.AUTOSCALER_MAX, high)
    assert levels(plan_for(fleet, "scale", pool, replicas=6)) == {}
