import pytest

from pools.status.state.conditions import is_quiet
from pools.status.state.replica_owners import replica_owners
from tests.support.health import codes, put_in_topology, scale, stop_kubelet, summary_of, written
from tests.support.objects import CORE, Fleet, annotate
from topology.records import Bounds, Condition, keys

FLUX = {"kustomize.toolkit.fluxcd.io/name": "pools", "kustomize.toolkit.fluxcd.io/namespace": "flux"}


@pytest.fixture
def fleet():
    return Fleet()


def controllers(fleet, pool):
    return [(each.kind, each.name, each.bounds) for each in replica_owners(fleet.records(pool))]


def test_a_plain_pool_controls_itself(fleet):
    assert controllers(fleet, fleet.deployment()) == [("pool", "web", None)]


def test_a_topology_controls_only_entries_that_set_replicas(fleet):
    pool = fleet.deployment()
    put_in_topology(fleet, pool)
    assert controllers(fleet, pool) == [("pool", "web", None)]
    put_in_topology(fleet, pool, replicas=0)
    assert controllers(fleet, pool) == [("topology", "shop", None)]


def test_the_autoscaler_is_named_with_its_bounds(fleet):
    pool = fleet.deployment()
    annotate(pool, CORE + keys.AUTOSCALER_MAX, "9")
    assert controllers(fleet, pool) == [("autoscaler", "cluster autoscaler", Bounds(0, 9))]


def test_gke_autoscales_unless_told_not_to(fleet):
    on = fleet.machine_pool("on", "GCPManagedMachinePool", spec={"scaling": {"minCount": 1, "maxCount": 5}})
    off = fleet.machine_pool("off", "GCPManagedMachinePool", spec={"scaling": {"enableAutoscaling": False}})
    assert controllers(fleet, on) == [("cloud", "GCP", Bounds(1, 5))]
    assert controllers(fleet, off) == [("pool", "off", None)]


@pytest.mark.parametrize(
    ("value", "kind"), [("", "cloud"), ("external-autoscaler", "cloud"), ("false", "pool")]
)
def test_replicas_managed_by(fleet, value, kind):
    pool = fleet.machine_pool()
    annotate(pool, keys.REPLICAS_MANAGED_BY, value)
    assert controllers(fleet, pool)[0][0] == kind


@pytest.mark.parametrize(
    ("section", "marks", "name"),
    [
        ("labels", FLUX, "Flux Kustomization flux/pools"),
        ("annotations", {"argocd.argoproj.io/tracking-id": "shop:x/y:z"}, "Argo CD Application shop"),
        ("annotations", {"meta.helm.sh/release-name": "nodes"}, "Helm release nodes"),
    ],
)
def test_gitops_tools_are_named(fleet, section, marks, name):
    pool = fleet.deployment()
    pool["metadata"].setdefault(section, {}).update(marks)
    assert controllers(fleet, pool) == [("gitops", name, None)]


def test_a_manifest_that_leaves_replicas_out_does_not_control_them(fleet):
    pool = fleet.deployment()
    pool["metadata"]["labels"] |= FLUX
    written(pool, {"f:template": {}}, "kustomize-controller", days=1)
    assert controllers(fleet, pool)[0][0] == "pool"
    scale(pool, 4, minutes=1)  # by hand, which would have taken the field from the tool
    assert controllers(fleet, pool)[0][0] == "gitops"


def test_gitops_reaches_a_generated_pool_through_its_cluster(fleet):
    pool = fleet.deployment()
    put_in_topology(fleet, pool, replicas=3)
    fleet.cluster["metadata"]["labels"] |= FLUX
    assert [kind for kind, _, _ in controllers(fleet, pool)] == ["topology", "gitops"]


@pytest.mark.parametrize(
    ("kind", "pause", "code", "carries_on"),
    [
        ("deployment", lambda f, p: f.cluster["spec"].update(paused=True), "cluster-paused", "on resume"),
        ("deployment", lambda f, p: annotate(f.cluster, keys.PAUSED), "topology-paused", "still scale"),
        ("deployment", lambda f, p: annotate(p, keys.PAUSED), "pool-paused", "MachineSets still replace"),
        ("deployment", lambda f, p: p["spec"].update(paused=True), "rollout-paused", "Scaling carries on"),
        ("machine_pool", lambda f, p: annotate(p, keys.PAUSED), "pool-paused", "provider is not paused"),
        ("machine_pool", lambda f, p: annotate(f.infra(p), keys.PAUSED), "provider-paused", "cloud's own"),
    ],
)
def test_each_pause_says_what_it_does_not_stop(fleet, kind, pause, code, carries_on):
    pool = getattr(fleet, kind)()
    put_in_topology(fleet, pool)
    pause(fleet, pool)
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("paused", [code])
    assert carries_on in summary.findings[0].message


def test_the_annotation_on_a_cluster_does_not_pause_a_pool_outside_its_topology(fleet):
    annotate(fleet.cluster, keys.PAUSED)
    assert summary_of(fleet, fleet.deployment()).health == "healthy"


def test_a_paused_machine_is_noted(fleet):
    pool = fleet.deployment()
    annotate(fleet.machines(pool)[0], keys.PAUSED)
    assert codes(summary_of(fleet, pool)) == ["machine-paused"]


def test_a_pause_explains_a_shortfall_and_does_not_hide_a_dead_node(fleet):
    pool = fleet.deployment()
    annotate(pool, keys.PAUSED)
    scale(pool, 5, days=1)
    assert summary_of(fleet, pool).health == "paused"
    stop_kubelet(fleet.machines(pool)[0], minutes=1)
    assert summary_of(fleet, pool).health == "degraded"


@pytest.mark.parametrize(
    ("type", "status", "quiet"),
    [
        ("Ready", "True", True),
        ("Ready", "Unknown", False),
        ("Paused", "False", True),
        ("RollingOut", "True", False),
        ("NeverHeardOf", "False", False),
        ("OnFire", "False", True),
        ("OnFire", "True", False),
    ],
)
def test_conditions_are_quiet_by_their_polarity(fleet, type, status, quiet):
    pool = fleet.deployment()
    fleet.machines(pool)[0]["spec"]["readinessGates"] = [{"conditionType": "OnFire", "polarity": "Negative"}]
    assert is_quiet(Condition(type, status), fleet.records(pool).machines[0]) == quiet
