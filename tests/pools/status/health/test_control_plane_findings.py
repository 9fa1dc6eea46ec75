import pytest

from tests.support.health import codes, finding, stop_kubelet, summary_of
from tests.support.objects import Fleet, ago, put, ref_to, set_condition


@pytest.fixture
def fleet():
    return Fleet()


def test_a_control_plane_with_most_members_down_has_lost_quorum(fleet):
    pool = fleet.control_plane()
    first, second, _ = fleet.machines(pool)
    stop_kubelet(first, minutes=3)
    assert summary_of(fleet, pool).health == "degraded"
    set_condition(second, "Ready", "False")
    set_condition(second, "EtcdMemberHealthy", "False", "NotHealthy", "alarm NOSPACE")
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == (
        "failed",
        ["quorum-lost", "component-unhealthy", "node-not-ready"],
    )


def test_external_etcd_that_cannot_be_inspected_is_no_alarm(fleet):
    pool = fleet.control_plane()
    put(pool, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["https://etcd"]})
    set_condition(pool, "EtcdClusterHealthy", "Unknown", "InspectionFailed")
    assert summary_of(fleet, pool).health == "healthy"


def test_unhealthy_etcd_behind_ready_machines_is_shown(fleet):
    pool = fleet.control_plane()
    set_condition(pool, "EtcdClusterHealthy", "False", "NotHealthy", "member old-1 has no Machine")
    assert "old-1" in finding(summary_of(fleet, pool), "control-plane-not-ready").message


@pytest.mark.parametrize(
    ("kind", "spec", "ready"),
    [("AWSManagedControlPlane", {}, None), ("KamajiControlPlane", {"replicas": 2}, 2)],
)
def test_a_hosted_control_plane_is_judged_by_its_provider_and_the_probe(fleet, kind, spec, ready):
    pool = fleet.add("controlplane.cluster.x-k8s.io", kind, "hosted", {"version": "v1.33", **spec})
    pool["status"] |= {"ready": True, "replicas": ready, "readyReplicas": ready}
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(pool)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.desired, summary.ready) == ("healthy", ready, ready)
    set_condition(pool, "Ready", "False", "Updating", "upgrade in progress", since=ago(minutes=1))
    assert summary_of(fleet, pool).health == "progressing"
    assert codes(summary_of(fleet, pool, hours=1)) == ["control-plane-not-ready"]
    set_condition(pool, "Ready", "False", "ReconciliationFailed", "role is missing", since=ago(minutes=1))
    assert "role is missing" in finding(summary_of(fleet, pool), "control-plane-not-ready").message


def test_another_kind_of_control_plane_is_judged_by_its_machines(fleet):
    pool = fleet.control_plane()
    pool["kind"] = "TalosControlPlane"
    pool["spec"]["infrastructureTemplate"] = pool["spec"].pop("machineTemplate")["spec"]["infrastructureRef"]
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(pool)
    assert summary_of(fleet, pool).health == "healthy"
    stop_kubelet(fleet.machines(pool)[0], minutes=1)
    assert summary_of(fleet, pool).health == "degraded"
