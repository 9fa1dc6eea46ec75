import copy
from random import Random

import pytest

from tests.support.objects import CORE, INFRA, Fleet, ago, own, ref_to
from topology.graph.index import Index
from topology.graph.lookup import label_value
from topology.records import ClusterKey, PoolKey, Unseen, Workload, keys, read, read_node


@pytest.fixture
def fleet():
    return Fleet()


def names(records):
    return [each.name for each in records]


def test_a_long_name_is_hashed_as_cluster_api_hashes_it():
    assert label_value("machineSetName" * 12) == "hash_FR_ghQ_z"
    assert label_value("a" * 63) == "a" * 63


@pytest.mark.parametrize("kind", ["machine_pool", "deployment", "control_plane"])
@pytest.mark.parametrize("dropped", ["labels", "ownerReferences"])
@pytest.mark.parametrize("name", ["short", "long" * 20])
def test_either_owners_or_labels_are_enough_to_join_machines(fleet, kind, dropped, name):
    pool = getattr(fleet, kind)(name)
    for raw in fleet.objects:
        if raw["kind"] in ("Machine", "MachineSet", "DockerMachine"):
            if keys.CONTROL_PLANE_LABEL in raw["metadata"]["labels"]:
                raw["metadata"]["labels"][keys.CONTROL_PLANE_LABEL] = label_value(name)
            del raw["metadata"][dropped]
    records = fleet.records(pool)
    assert (len(records.machines), len(records.infra_machines), records.orphans) == (3, 3, ())


def test_an_owner_outranks_a_label(fleet):
    first, second = fleet.machine_pool("first"), fleet.machine_pool("second")
    fleet.find("Machine", "first-0")["metadata"]["labels"][keys.POOL_LABEL] = "second"
    assert "first-0" in names(fleet.records(first).machines)
    assert "first-0" not in names(fleet.records(second).machines)


def test_an_infra_machine_joins_by_its_owner_when_the_reference_is_wrong(fleet):
    pool = fleet.machine_pool()
    fleet.find("Machine", "workers-0")["spec"]["infrastructureRef"]["name"] = "workers-1"
    assert fleet.records(pool).infra_machines["workers-0"].name == "workers-0"


def test_machines_join_while_their_machine_set_has_not_arrived(fleet):
    pool = fleet.deployment()
    fleet.objects.remove(fleet.find("MachineSet", "web-a"))
    assert len(fleet.records(pool).machines) == 3


@pytest.mark.parametrize("kind", ["machine_pool", "deployment", "control_plane"])
def test_a_recreated_pool_does_not_inherit_its_namesakes_machines(fleet, kind):
    pool = getattr(fleet, kind)()
    pool["metadata"] |= {"uid": "another", "creationTimestamp": ago(minutes=1)}
    assert fleet.records(pool).machines == ()
    assert sum(each.kind == "Machine" for each in fleet.cluster_records().orphans) == 3


def test_a_recreated_machine_does_not_inherit_its_namesakes_instance(fleet):
    pool = fleet.machine_pool(replicas=1)
    fleet.find("Machine", "workers-0")["metadata"]["uid"] = "another"
    records = fleet.records(pool)
    assert (records.infra_machines, names(records.orphans)) == ({}, ["workers-0"])


def test_the_same_name_in_two_kinds_or_namespaces_stays_apart(fleet):
    fleet.machine_pool("web", replicas=1)
    fleet.deployment("web", replicas=2)
    other = Fleet(namespace="other")
    other.machine_pool("web", replicas=3)
    index = Index(map(read, fleet.objects + other.objects))
    assert {key: len(index.pool(key).machines) for key in index.pool_keys()} == {
        PoolKey("default", "machinepool", "web"): 1,
        PoolKey("default", "machinedeployment", "web"): 2,
        PoolKey("other", "machinepool", "web"): 3,
    }


def test_an_owner_in_another_namespace_is_no_owner(fleet):
    pool, other = fleet.machine_pool(), Fleet(namespace="other")
    stranger = other.machine(pool, "stranger", {})
    own(fleet.infra(pool), other.add(INFRA, "DockerMachine", "stray"))
    own(fleet.find("Machine", "workers-0"), other.infra(stranger))
    fleet.objects.remove(fleet.find("DockerMachine", "workers-0"))
    records = fleet.records(pool, *map(read, other.objects))
    assert {each.namespace for each in records.records()} == {"default"}


def test_objects_without_uids_do_not_own_each_other(fleet):
    first, second = fleet.machine_pool("first"), fleet.machine_pool("second")
    for raw in fleet.objects:
        for entry in [raw["metadata"], *raw["metadata"].get("ownerReferences", [])]:
            del entry["uid"]
    assert not set(names(fleet.records(first).machines)) & set(names(fleet.records(second).machines))


def test_ownership_loops_end(fleet):
    pool = fleet.deployment()
    machine_set, machine = fleet.find("MachineSet", "web-a"), fleet.machines(pool)[0]
    for owner, owned in [(machine, pool), (machine, machine_set), (machine_set, machine_set), (pool, pool)]:
        own(owner, owned)
    assert len(fleet.records(pool).machines) == 3
    assert fleet.cluster_records().orphans == ()


def test_a_control_plane_without_labels_joins_the_cluster_that_refers_to_it(fleet):
    pool = fleet.control_plane()
    pool["metadata"] |= {"labels": {}, "ownerReferences": []}
    assert fleet.records(pool).cluster.name == "shop"
    assert names(fleet.cluster_records().pools) == ["control"]


def test_nodes_join_by_provider_id_in_any_case_and_only_while_the_workload_is_live(fleet):
    pool = fleet.machine_pool(kind="AzureManagedMachinePool", replicas=1)
    raw = {"metadata": {"name": "aks-0"}, "spec": {"providerID": "CLOUD:///Workers-0"}}
    nodes = [
        read_node(raw, "default", "shop"),
        read_node(raw | {"metadata": {"name": "z"}}, "default", "next"),
    ]
    for state, expected in (("live", ["aks-0"]), ("unreachable", [])):
        workload = Workload(meta=Workload.meta_for("default", "shop"), state=state)
        assert names(fleet.records(pool, workload, *nodes).nodes.values()) == expected


def test_a_change_reports_only_the_pools_that_it_touches(fleet):
    fleet.machine_pool()
    machine = fleet.machines(fleet.deployment())[0]
    index = fleet.index()
    joined(index)
    index.take_changed()
    index.put(read(machine))
    assert index.take_changed() == (set(), set())
    machine["status"]["phase"] = "Deleting"
    index.put(read(machine))
    assert index.take_changed() == (
        {PoolKey("default", "machinedeployment", "web")},
        {ClusterKey("default", "shop")},
    )


def joined(index):
    pools = {key: index.pool(key) for key in index.pool_keys()}
    return pools | {key: records for key in index.cluster_keys() if (records := index.cluster(key))}


def small_fleet():
    fleet, neighbour = Fleet(), Fleet("depot")
    fleet.control_plane(replicas=1)
    fleet.deployment(replicas=2)
    fleet.machine_pool(replicas=2)
    fleet.machine_pool("managed", "AWSManagedMachinePool", replicas=1)
    neighbour.machine_pool("spare", replicas=1)
    fleet.add(CORE, "MachineHealthCheck", "all", {"clusterName": "shop"})
    fleet.cluster["spec"]["infrastructureRef"] = ref_to(fleet.add(INFRA, "DockerCluster", "shop"))
    node = {"metadata": {"name": "node"}, "spec": {"providerID": "aws:///eu-west-1a/i-managed-0"}}
    return fleet.objects + neighbour.objects, [
        Workload(meta=Workload.meta_for("default", "shop"), state="live"),
        read_node(node, "default", "shop"),
        Unseen(meta=Unseen.meta_for(CORE, "Machine"), group=CORE, unseen_kind="Machine", reason="error"),
    ]


def rewired(raw, others, random):
    raw, other = copy.deepcopy(raw), random.choice(others)
    metadata = raw["metadata"]
    match random.randrange(9):
        case 0:
            metadata["ownerReferences"] = []
        case 1:
            own(other, raw)
        case 2:
            metadata |= {"labels": {}, "ownerReferences": []}
        case 3:
            metadata["labels"] = other["metadata"]["labels"]
        case 4:
            metadata["uid"] += "-again"
        case 5:
            raw["spec"]["infrastructureRef"] = ref_to(other)
        case 6:
            raw["status"] = "unreadable"
    return raw


@pytest.mark.parametrize("seed", range(6))
def test_following_the_reported_changes_always_gives_what_a_fresh_index_does(seed):
    random = Random(seed)
    objects, extras = small_fleet()
    index, stored = Index(), {}
    for _ in range(150):
        for _ in range(random.randint(1, 4)):
            extra = random.random() < 0.1
            record = (
                random.choice(extras) if extra else read(rewired(random.choice(objects), objects, random))
            )
            if random.random() < 0.2:
                index.remove(record.ref)
            else:
                index.put(record)
        pools, clusters = index.take_changed()
        stored |= {key: index.pool(key) for key in pools} | {key: index.cluster(key) for key in clusters}
        shuffled = random.sample(list(index.records()), len(list(index.records())))
        assert {key: records for key, records in stored.items() if records} == joined(Index(shuffled))


@pytest.mark.parametrize("seed", range(3))
def test_a_pool_joins_again_from_its_own_records_alone(seed):
    random = Random(seed)
    objects, extras = small_fleet()
    for _ in range(40):
        changed = [rewired(raw, objects, random) if random.random() < 0.15 else raw for raw in objects]
        index = Index([*map(read, changed), *extras])
        for key in index.pool_keys():
            records = index.pool(key)
            assert Index(records.records()).pool(key) == records


@pytest.mark.parametrize(("spec", "leaked"), [({}, False), ({"providerID": "cloud:///1"}, True)])
def test_a_machine_that_nothing_ever_used_is_no_leak(fleet, spec, leaked):
    fleet.add(INFRA, "SpareMachine", "spare", spec)["metadata"]["labels"] = {}
    index = fleet.index()
    assert any(each.orphans for each in map(index.cluster, index.cluster_keys()) if each) is leaked
