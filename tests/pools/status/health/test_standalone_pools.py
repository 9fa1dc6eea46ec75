import pytest

from pools.status.buckets import pool_buckets
from tests.support.health import cluster_summary_of, codes, finding, start_over, stop_kubelet, summary_at
from tests.support.objects import NOW, Fleet, annotate, set_condition
from tests.support.standalone import etcd_cluster, lone_machines, lone_set
from tests.support.status import status_at
from topology.graph.index import Index
from topology.graph.tree import pool_tree
from topology.records import ClusterKey, PoolKey, keys, read

MAKERS = [lone_set, lone_machines, etcd_cluster]


@pytest.fixture
def fleet():
    return Fleet()


def judged(fleet, key):
    return summary_at(fleet.index().pool(key), NOW)


@pytest.mark.parametrize("make", MAKERS)
def test_they_are_a_healthy_pool_and_no_orphans(fleet, make):
    key = make(fleet)
    summary = judged(fleet, key)
    assert fleet.index().pool_keys() == [key]
    assert (summary.health, summary.ready, summary.desired, summary.provider) == ("healthy", 3, 3, "Docker")
    assert (summary.findings, summary.progress.under_way) == ((), False)
    assert [pool.key for pool in fleet.cluster_records().pools] == [key]
    assert (fleet.cluster_records().orphans, cluster_summary_of(fleet).findings) == ((), ())


@pytest.mark.parametrize("make", [lone_set, lone_machines])
def test_a_dead_node_degrades_the_pool_in_the_controllers_words(fleet, make):
    key = make(fleet)
    stop_kubelet(fleet.find("Machine", "lone-1"), hours=1)
    summary = judged(fleet, key)
    assert (summary.health, summary.ready) == ("degraded", 2)
    assert "Kubelet stopped posting node status" in finding(summary, "node-not-ready").details[0]


def test_only_the_stuck_member_of_an_external_etcd_is_at_fault(fleet):
    key = etcd_cluster(fleet)
    stuck = fleet.find("Machine", "lone-2")
    start_over(fleet, stuck, provisioned=True, days=1)
    set_condition(stuck, "Ready", "True")
    stuck["status"]["phase"] = "Provisioned"
    summary = judged(fleet, key)
    (only,) = summary.findings
    assert (summary.kind, summary.health, summary.ready) == ("EtcdadmCluster", "degraded", 2)
    assert only.subject.name == "lone-2" and "phase is still Provisioned" in only.message


def test_a_paused_set_is_a_paused_pool(fleet):
    key = lone_set(fleet)
    annotate(fleet.find("MachineSet", "lone"), keys.PAUSED)
    assert (judged(fleet, key).health, codes(judged(fleet, key))) == ("paused", ["pool-paused"])


def test_a_new_version_on_a_set_waits_for_someone_to_delete_its_machines(fleet):
    key = lone_set(fleet)
    fleet.find("MachineSet", "lone")["spec"]["template"]["spec"]["version"] = "v1.34.1"
    assert "only when someone deletes" in finding(judged(fleet, key), "rollout-needs-you").message


@pytest.mark.parametrize("make", MAKERS)
def test_they_join_again_from_their_own_records_and_are_drawn_and_found(fleet, make):
    key = make(fleet)
    records = fleet.index().pool(key)
    assert Index(records.records()).pool(key) == records
    cluster = fleet.cluster_records()
    assert Index(cluster.records()).cluster(cluster.key) == cluster
    drawn = [vertex.id for vertex in pool_tree(records).walk()]
    assert len(drawn) == len(set(drawn)) and "Machine/default/lone-2" in drawn
    (bucket,) = pool_buckets("local", status_at(records, NOW), None, ())
    assert [each.name for each in (*bucket.others, *bucket.rows)] == [key.name, "lone-0", "lone-1", "lone-2"]


def test_machines_stand_alone_once_the_pool_that_their_label_names_has_gone(fleet):
    pool = fleet.machine_pool()
    for machine in fleet.machines(pool):
        del machine["metadata"]["ownerReferences"]
    index, alone = fleet.index(), PoolKey("default", "machines", "shop")
    assert [key.kind for key in index.pool_keys()] == ["machinepool"]
    index.take_changed()
    index.remove(read(pool).ref)
    assert alone in index.take_changed()[0]
    assert len(index.pool(alone).machines) == 3

    index.put(read(pool))
    assert alone in index.take_changed()[0] and index.pool(alone) is None


def test_the_pool_goes_with_its_last_machine_if_its_owner_cannot_be_read(fleet):
    key = etcd_cluster(fleet, readable=False)
    index = fleet.index()
    for machine in index.pool(key).machines:
        index.take_changed()
        index.remove(machine.ref)
        assert key in index.take_changed()[0]
    assert index.pool(key) is None and index.cluster(ClusterKey("default", "shop")).pools == ()


def test_an_owner_that_could_not_be_in_a_url_makes_no_pool(fleet):
    etcd_cluster(fleet, name="a/b", readable=False)
    assert fleet.index().pool_keys() == []
    assert codes(cluster_summary_of(fleet)) == ["orphan"]
