"""Standalone Machines are counted against their owner's replicas, and never against what is left of them."""

import pytest

from tests.support.health import codes, delete, finding, summary_at
from tests.support.objects import NOW, Fleet, put, ref_to, set_condition
from tests.support.standalone import ETCD_ENDPOINTS, etcd_cluster
from topology.records import ClusterKey, PoolKey, keys, read
from topology.records.owners import read_machine_owner


@pytest.fixture
def fleet():
    return Fleet()


def judged(fleet, key, *records):
    return summary_at(fleet.index(*records).pool(key), NOW)


def lose(fleet, count):
    gone = {f"lone-{number}" for number in range(count)}
    fleet.objects[:] = [each for each in fleet.objects if each["metadata"]["name"] not in gone]


def owner(fleet):
    return fleet.find("EtcdadmCluster", "etcd")


def list_endpoints(fleet):
    path = "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external.endpoints"
    control = fleet.control_plane()
    put(control, path, ETCD_ENDPOINTS)
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(control)


@pytest.mark.parametrize("reachable", [True, False])
@pytest.mark.parametrize("gone", [2, 3])
def test_with_most_machines_gone_it_has_lost_its_quorum(fleet, gone, reachable):
    key = etcd_cluster(fleet)
    lose(fleet, gone)
    set_condition(fleet.cluster, "RemoteConnectionProbe", str(reachable))
    summary = judged(fleet, key)
    assert (summary.health, summary.total, summary.desired) == ("failed", 3 - gone, 3)
    assert summary.findings[0].code == "quorum-lost"
    assert [pool.key for pool in fleet.cluster_records().pools] == [key]


def test_with_one_machine_gone_it_is_short(fleet):
    key = etcd_cluster(fleet)
    lose(fleet, 1)
    summary = judged(fleet, key)
    assert (summary.health, summary.ready, summary.desired, codes(summary)) == ("degraded", 2, 3, ["too-few"])


@pytest.mark.parametrize(
    ("healthy", "health"), [(3, "healthy"), (2, "degraded"), (1, "failed"), (0, "failed")]
)
def test_a_running_machine_is_not_ready_if_its_owner_finds_etcd_down(fleet, healthy, health):
    key = etcd_cluster(fleet)
    owner(fleet)["status"] |= {"ready": False, "replicas": healthy or None}
    summary = judged(fleet, key)
    assert (summary.health, summary.ready) == (health, healthy)
    assert codes(summary) == ["etcd-unhealthy"] * (healthy < 3)


@pytest.mark.parametrize("work", ["forming", "growing", "shrinking", "deleting", "cluster deleting"])
def test_routine_work_is_no_lost_quorum(fleet, work):
    key = etcd_cluster(fleet)
    lose(fleet, 2)
    owner(fleet)["status"] |= {"ready": False, "replicas": 1}
    if work == "forming":
        owner(fleet)["status"] |= {"creationComplete": False, "endpoints": ""}
    elif work == "growing":
        owner(fleet)["status"]["endpoints"] = ETCD_ENDPOINTS[0]
    elif work == "shrinking":
        owner(fleet)["spec"]["replicas"] = 1
    else:
        delete(owner(fleet) if work == "deleting" else fleet.cluster, seconds=5)
    assert not {"quorum-lost", "etcd-unhealthy"} & set(codes(judged(fleet, key)))


@pytest.mark.parametrize("gone", [0, 2])
def test_without_its_owner_no_count_is_verified(fleet, gone):
    key = etcd_cluster(fleet, readable=False)
    lose(fleet, gone)
    summary = judged(fleet, key)
    assert (summary.health, summary.ready_verified) == ("unverified", False)
    assert "cannot read EtcdadmCluster etcd" in finding(summary, "size-unknown").message


@pytest.mark.parametrize(("gone", "health"), [(0, "unverified"), (1, "degraded"), (2, "failed")])
def test_without_its_owner_the_control_planes_endpoints_give_its_size(fleet, gone, health):
    key = etcd_cluster(fleet, readable=False)
    list_endpoints(fleet)
    lose(fleet, gone)
    summary = judged(fleet, key)
    assert (summary.health, summary.ready, summary.desired) == (health, 3 - gone, 3)


def test_former_members_that_wait_to_be_deleted_raise_no_alarm(fleet):
    etcd_cluster(fleet, readable=False)
    list_endpoints(fleet)
    lose(fleet, 2)
    del fleet.find("Machine", "lone-2")["metadata"]["ownerReferences"]
    summary = judged(fleet, PoolKey("default", keys.NO_OWNER_KIND.lower(), "shop"))
    assert (summary.health, summary.desired, summary.needs_attention) == ("unverified", 1, False)


@pytest.mark.parametrize(
    ("spec", "health"), [({"replicas": 1}, "healthy"), ({"replicas": 3}, "degraded"), ({}, "unverified")]
)
def test_an_owner_of_any_other_kind_gives_its_replicas(fleet, spec, health):
    rack = fleet.add("racks.example.com", "Rack", "west", spec)
    fleet.objects.remove(rack)
    fleet.machine(rack, "west-0", {})
    assert judged(fleet, PoolKey("default", "rack", "west"), read_machine_owner(rack)).health == health


def test_the_pool_follows_its_owner_as_that_comes_changes_and_goes(fleet):
    key, cluster = etcd_cluster(fleet), ClusterKey("default", "shop")
    raw = owner(fleet)
    fleet.objects.remove(raw)
    lose(fleet, 3)
    index = fleet.index()
    assert index.cluster(cluster).pools == ()
    for replicas in (3, 5):
        raw["spec"]["replicas"] = replicas
        index.put(read(raw))
        assert index.take_changed() == ({key}, {cluster})
        assert [index.pool(key).pool.desired, index.cluster(cluster).pools[0].desired] == [replicas] * 2
    index.remove(read(raw).ref)
    assert index.take_changed() == ({key}, {cluster})
    assert index.pool(key) is None and index.cluster(cluster).pools == ()
