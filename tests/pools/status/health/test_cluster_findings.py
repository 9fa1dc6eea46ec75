import pytest

from tests.support.health import cluster_summary_of, codes, delete, finding, unseen
from tests.support.objects import CORE, INFRA, Fleet, ago, own, ref_to, set_condition
from topology.records import keys


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    infra = fleet.add(INFRA, "DockerCluster", "shop")
    infra["status"]["ready"] = True
    fleet.cluster["spec"]["infrastructureRef"] = ref_to(infra)
    return fleet


def test_a_settled_cluster_has_no_findings(fleet):
    summary = cluster_summary_of(fleet)
    assert (summary.version, summary.findings, summary.needs_attention) == ("v1.33.4", (), False)


def test_an_infrastructure_error_is_shown(fleet):
    set_condition(fleet.find("DockerCluster", "shop"), "Ready", "False", "VpcFailed", "VPC limit reached")
    assert "VPC limit reached" in finding(cluster_summary_of(fleet), "cluster-infrastructure").message


def test_what_a_deleted_pool_left_behind_is_one_orphan(fleet):
    fleet.objects.remove(fleet.deployment())
    (orphan,) = cluster_summary_of(fleet).findings
    assert (orphan.code, orphan.subject.kind) == ("orphan", "MachineSet")


def test_nothing_is_an_orphan_while_its_owner_cannot_be_seen(fleet):
    fleet.objects.remove(fleet.deployment())
    summary = cluster_summary_of(fleet, unseen(CORE, "MachineDeployment"))
    assert (codes(summary), summary.needs_attention) == (["kind-not-visible"], True)


def test_a_machine_that_belongs_to_its_cluster_is_no_orphan(fleet):
    fleet.machine(fleet.cluster, "bastion", {})
    assert cluster_summary_of(fleet).findings == ()


def test_objects_that_own_each_other_are_still_orphans(fleet):
    first, second = (fleet.add(CORE, "Machine", name) for name in "ab")
    own(first, second)
    own(second, first)
    assert codes(cluster_summary_of(fleet)) == ["orphan"]


def test_an_unreadable_pool_is_reported_and_its_machines_are_not_orphans(fleet):
    fleet.deployment()["spec"]["replicas"] = "three"
    (only,) = cluster_summary_of(fleet).findings
    assert only.code == "unreadable-object"
    assert "MachineDeployment web cannot be read: spec.replicas" in only.message


def test_a_feature_that_is_not_installed_is_no_finding(fleet):
    assert cluster_summary_of(fleet, unseen(CORE, "MachinePool", "not installed")).findings == ()


def test_a_missing_infrastructure_cluster_is_dangling_only_if_its_kind_is_visible(fleet):
    fleet.objects.remove(fleet.find("DockerCluster", "shop"))
    assert codes(cluster_summary_of(fleet)) == ["missing-reference"]
    assert codes(cluster_summary_of(fleet, unseen(INFRA, "DockerCluster"))) == ["kind-not-visible"]


def test_a_topology_that_keeps_failing(fleet):
    set_condition(
        fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", "bad patch", ago(seconds=1)
    )
    assert not cluster_summary_of(fleet).needs_attention
    late = cluster_summary_of(fleet, minutes=5)
    assert late.needs_attention
    assert "bad patch" in finding(late, "topology-not-reconciled").message


def test_a_topology_upgrade_is_only_a_notice(fleet):
    message = "Cluster is upgrading to v1.34.1\n  * MachineDeployment web pending upgrade"
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ClusterUpgrading", message)
    pending = finding(cluster_summary_of(fleet), "topology-pending")
    assert (pending.level, pending.details) == ("notice", ("MachineDeployment web pending upgrade",))


@pytest.mark.parametrize("applied_here", [True, False])
def test_a_resource_set_fails_only_for_the_clusters_that_lack_it(fleet, applied_here):
    resource = {"kind": "ConfigMap", "name": "csi"}
    resource_set = fleet.add(keys.ADDONS_GROUP, "ClusterResourceSet", "base", {"resources": [resource]})
    set_condition(resource_set, "ResourcesApplied", "False", "ApplyFailed", "no such kind")
    binding = {"clusterResourceSetName": "base", "resources": [resource | {"applied": applied_here}]}
    fleet.add(keys.ADDONS_GROUP, "ClusterResourceSetBinding", "shop", {"bindings": [binding]})
    assert codes(cluster_summary_of(fleet)) == ([] if applied_here else ["resource-set-failed"])


def test_a_stuck_deletion_shows_what_waits_for_what(fleet):
    delete(fleet.machine_pool(), finalizer="machinepool.cluster.x-k8s.io", minutes=1)
    delete(fleet.cluster, finalizer="cluster.cluster.x-k8s.io", minutes=1)
    assert codes(cluster_summary_of(fleet)) == ["cluster-deleting"]
    stuck = finding(cluster_summary_of(fleet, hours=1), "cluster-deletion-stuck")
    assert stuck.subject.kind == "MachinePool"
    assert "held by the finalizer machinepool.cluster.x-k8s.io" in stuck.details[1]
