import pytest
import yaml

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.conditions import condition
from capi_dashboard.demo.objects import annotate, get, name
from capi_dashboard.demo.workload import WorkloadCluster
from capi_dashboard.demo.world import World
from capi_dashboard.local.errors import Refused
from tests.support.simulation import ClusterBuilder, Shop, new_world, settle


def test_nodes_pods_and_budgets_follow_the_machines(api_server, namespace):
    world = new_world(seed=namespace)
    cluster = ClusterBuilder(world, "shop", "eks")
    cluster.control_plane()
    pool, deployment = cluster.machine_pool("spark", 2), cluster.deployment("kafka", 1)
    settle(world)
    (machine,) = world.all("Machine")
    dead, alive = (found.node for found in cloud.instances(world.find("AWSManagedMachinePool", name(pool))))
    with world.edit(pool) as edited:
        annotate(edited, keys.DEAD_NODE, dead)
    with world.edit(machine) as edited:
        annotate(edited, keys.BLOCKED_DRAIN, f"{namespace}/kafka-0/kafka")
    workload = WorkloadCluster(api_server.client, "shop")

    workload.follow(world)

    ready = [condition(api_server.get("Node", None, node), "Ready")["status"] for node in (dead, alive)]
    assert ready == ["Unknown", "True"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "kafka-0"}}
    with pytest.raises(Refused, match="needs 1 healthy pods and has 1 currently"):
        api_server.request("POST", api_server.path("Pod", namespace, "kafka-0") + "/eviction", eviction)

    with world.edit(deployment) as edited:
        edited["spec"]["replicas"] = 0
    settle(world)
    workload.follow(world)
    node = get(machine, "status.nodeRef.name")
    assert get(api_server.get("Node", None, node), "spec.unschedulable")

    workload.follow(World("empty", world.now))
    assert api_server.get("Node", None, node) is None
    assert api_server.list("Pod", namespace) == []


def test_the_autoscaler_reports_a_back_off_until_the_cloud_has_room(api_server):
    shop = Shop("eks")
    pool = shop.deployment("web", 1)
    for key, value in {
        keys.AUTOSCALER_MAX: "3",
        keys.OUT_OF_QUOTA: "No vCPUs left",
        keys.DEMAND: "2",
    }.items():
        shop.annotate(pool, key, value)
    workload = WorkloadCluster(api_server.client, "shop")

    def reported():
        workload.follow(shop.world)
        stored = api_server.request(
            "GET", "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
        )
        (group,) = yaml.safe_load(stored["data"]["status"])["nodeGroups"]
        return (
            group["name"],
            get(group, "scaleUp.backoffInfo.errorMessage"),
            get(group, "health.cloudProviderTarget"),
        )

    assert reported() == ("MachineDeployment/default/shop-web", "Machine provisioning failed", 1)
    assert shop.world.wake_at > shop.world.now  # for the next report
    shop.annotate(pool, keys.OUT_OF_QUOTA, None)
    assert reported()[1:] == (None, 2)
    workload.follow(World("empty", shop.world.now))
