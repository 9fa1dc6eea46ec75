"""The mirror against real API servers, with every kind of access."""

import pytest

from capi_dashboard.demo.kinds import Kind
from tests.support.gateway import gateway_to
from tests.support.objects import Fleet
from tests.support.simulation import ClusterBuilder, new_world, settle, simulate
from tests.support.waiting import wait_for
from topology.mirror import feeds
from topology.mirror.kinds import note
from topology.records import ClusterKey, KindRole, PoolKey

CORE, INFRA = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def reading(*groups, resources=("*",)):
    return {"apiGroups": list(groups), "resources": list(resources), "verbs": ["list", "watch"]}


def small_fleet(server, namespace):
    fleet = Fleet(namespace=namespace)
    fleet.deployment("web", 3)
    server.load(fleet.objects)
    return fleet


def test_it_follows_a_fleet_through_changes_in_either_api_version(any_api_server, namespace, mirroring):
    world = new_world(namespace)
    cluster = ClusterBuilder(world, "shop", "azure")
    cluster.control_plane()
    cluster.machine_pool("api", 2)
    cluster.deployment("web", 2)
    settle(world)
    controllers = simulate(any_api_server, world)
    mirror = mirroring(any_api_server, namespace)
    mirror.equals_a_fresh_list()

    (pool,) = any_api_server.list("MachinePool", namespace)
    name = pool["metadata"]["name"]
    any_api_server.patch("MachinePool", namespace, name, {"spec": {"replicas": 3}})
    controllers.settle()

    mirror.equals_a_fresh_list()
    records = mirror.reader.pool("east", PoolKey(namespace, "machinepool", name), int).records
    assert (len(records.machines), len(records.infra_machines)) == (3, 3)
    assert records.infra_pool.kind == "AzureMachinePool"
    assert records.pool.meta.api_version.endswith(any_api_server.api_version)
    assert mirror.status().unreadable == ()


def test_by_default_it_sees_every_namespace(api_server, mirroring):
    mirror = mirroring(api_server)
    mirror.becomes("live")
    for namespace in (api_server.new_namespace(), api_server.new_namespace()):
        small_fleet(api_server, namespace)
        key = PoolKey(namespace, "machinedeployment", "web")
        wait_for(lambda key=key: mirror.reader.summaries(int)[0].pools.get(key) == 3)


def test_with_named_namespaces_it_needs_no_wider_access_and_says_what_it_cannot_see(api_server, mirroring):
    ours, closed, other = (api_server.new_namespace() for _ in range(3))
    for namespace in (ours, closed, other):
        small_fleet(api_server, namespace)
    kubeconfig = api_server.user(ours, [reading("*")], namespace=ours)

    everywhere = mirroring(api_server, kubeconfig=kubeconfig, name="west")
    mirror = mirroring(api_server, ours, closed, kubeconfig=kubeconfig)

    everywhere.becomes("unreachable", saying="--namespace")
    status = wait_for(
        lambda: (s := mirror.becomes("live")) and {u.namespace for u in s.unseen} == {closed} and s
    )
    assert {record.reason for record in status.unseen} == {"forbidden"}
    assert status.namespaces == (ours, closed)
    assert [key.namespace for key in mirror.reader.summaries(int)[0].pools] == [ours]


def test_a_forbidden_kind_is_unseen_by_the_pools_that_need_it(api_server, namespace, mirroring):
    small_fleet(api_server, namespace)
    rules = [reading(CORE, f"addons.{CORE}")]
    mirror = mirroring(api_server, namespace, kubeconfig=api_server.user(namespace, rules, namespace))

    mirror.becomes("live")
    wait_for(lambda: mirror.unseen() == {"DockerMachine": "forbidden", "DockerMachineTemplate": "forbidden"})

    found = mirror.reader.pool("east", PoolKey(namespace, "machinedeployment", "web"), int)
    assert (found.status.state, len(found.records.machines), len(found.records.unseen)) == ("live", 3, 2)


def test_an_infrastructure_machine_that_nothing_refers_to_is_found(api_server, namespace, mirroring):
    fleet = Fleet(namespace=namespace)
    fleet.add(INFRA, "AWSMachine", "leaked")
    api_server.load(fleet.objects)
    mirror = mirroring(api_server, namespace)
    mirror.equals_a_fresh_list()
    cluster = mirror.reader.cluster("east", ClusterKey(namespace, "shop"), int, int)
    assert [orphan.name for orphan in cluster.records.orphans] == ["leaked"]


def test_a_provider_may_be_installed_later_removed_and_installed_again(
    api_server, namespace, mirroring, quickly
):
    kind = Kind("TeapotMachinePool", "teapots.example.com")
    fleet = Fleet(namespace=namespace)
    pool = fleet.machine_pool("tea", kind.name)
    infra = fleet.infra(pool) | {"apiVersion": kind.api_version()}
    pool["spec"]["template"]["spec"]["infrastructureRef"]["apiGroup"] = kind.group
    mirror = mirroring(api_server, namespace)
    mirror.becomes("live")
    api_server.load([fleet.cluster, pool])

    def infra_pool():
        return mirror.reader.pool("east", PoolKey(namespace, "machinepool", "tea"), int).records.infra_pool

    for _ in range(2):
        wait_for(lambda: mirror.unseen() == {kind.name: "not installed"} and mirror.becomes("live"))
        assert infra_pool() is None
        api_server.install(kind)
        api_server.load([infra])
        mirror.equals_a_fresh_list()
        assert infra_pool().name == "tea"
        api_server.request("DELETE", f"{CRDS}/{kind.plural}.{kind.group}")


def test_a_misspelt_kind_is_forgotten_once_it_is_corrected(api_server, namespace, mirroring, monkeypatch):
    monkeypatch.setattr(feeds, "FORGET_KINDS_EVERY", 0)
    fleet = Fleet(namespace=namespace)
    fleet.cluster["spec"]["infrastructureRef"] = {"apiGroup": INFRA, "kind": "DokerCluster", "name": "shop"}
    api_server.load(fleet.objects)
    mirror = mirroring(api_server, namespace)
    wait_for(lambda: mirror.unseen() == {"DokerCluster": "not installed"})

    api_server.patch("Cluster", namespace, "shop", {"spec": {"infrastructureRef": {"kind": "DockerCluster"}}})
    mirror.equals_a_fresh_list()


def test_kinds_past_the_limit_are_reported_and_not_watched(api_server, namespace, mirroring, monkeypatch):
    monkeypatch.setattr(feeds, "MAX_KINDS", len(feeds.CORE_KINDS))
    small_fleet(api_server, namespace)
    mirror = mirroring(api_server, namespace)
    assert "kinds are referred to" in mirror.becomes("live").unseen[0].message
    assert mirror.machines() == {"web": 3}


def test_a_server_without_cluster_api_is_unreachable_not_empty(api_server, mirroring, tmp_path):
    with gateway_to(api_server.kubeconfig, tmp_path) as gateway:
        gateway.fail(404, where=CORE)
        mirroring(api_server, kubeconfig=gateway.kubeconfig).becomes("unreachable", saying="clusterctl init")


@pytest.mark.parametrize("order", [1, -1])
def test_a_control_plane_that_is_also_its_clusters_infrastructure_is_read_as_a_control_plane(order):
    roles, kind = {}, ("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane")
    for role in [KindRole.INFRA_CLUSTER, KindRole.CONTROL_PLANE][::order]:
        note(roles, kind, role)
    assert roles == {kind: KindRole.CONTROL_PLANE}
