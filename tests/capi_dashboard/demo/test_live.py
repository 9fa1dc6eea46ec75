"""The fleet and the controllers' writes, on real API servers with our CRDs and with upstream's."""

from datetime import UTC, datetime, timedelta

import pytest

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import clone, get, name, stamp
from capi_dashboard.demo.versions import for_server
from capi_dashboard.local.errors import Refused
from tests.support.simulation import ClusterBuilder, new_world, simulate


def shape(value):
    """An object without its particular names and times."""
    if isinstance(value, dict):
        return tuple((key, shape(child)) for key, child in sorted(value.items()) if key != "metadata")
    return frozenset(map(shape, value)) if isinstance(value, list) else type(value)


@pytest.fixture(scope="module")
def fleet_objects(sample_fleet):
    objects = [obj for scenario in sample_fleet for obj in scenario.world.everything()]
    return list({(obj["kind"], shape(obj)): obj for obj in objects}.values())


def test_every_shape_of_object_in_the_fleet_passes_strict_validation(
    any_api_server, namespace, fleet_objects
):
    objects = clone(fleet_objects)
    for obj in objects:
        obj["metadata"]["namespace"] = namespace
    objects = [for_server(obj, any_api_server.api_version) for obj in objects]
    any_api_server.load(objects)

    for obj in objects:
        any_api_server.validate(obj)
    deployment = next(obj for obj in objects if obj["kind"] == "MachineDeployment")
    with pytest.raises(Refused, match="unknown field"):
        any_api_server.validate(deployment | {"spec": deployment["spec"] | {"replica": 1}})


def test_controllers_carry_out_changes_made_on_the_server(any_api_server, namespace):
    server, world = any_api_server, new_world(namespace)
    cluster = ClusterBuilder(world, "shop", "azure")
    cluster.control_plane(1)
    cluster.health_check(cluster.deployment("web", 1))
    cluster.machine_pool("api", 2)
    controllers = simulate(server, world)
    before = {name(machine) for machine in server.list("Machine", namespace)}

    after = stamp(datetime.now(UTC) - timedelta(seconds=2))
    trigger = {"rollout": {"after": after}} if server.api_version == "v1beta2" else {"rolloutAfter": after}
    server.patch("MachineDeployment", namespace, "shop-web", {"spec": trigger})
    server.patch("KubeadmControlPlane", namespace, "shop-control-plane", {"spec": {"version": "v1.34.1"}})
    server.patch("Machine", namespace, "shop-api-1", {"metadata": {"annotations": {keys.MARK: "yes"}}})
    server.patch("MachinePool", namespace, "shop-api", {"spec": {"replicas": 1}})
    controllers.settle()

    assert not controllers.step()
    machines = server.list("Machine", namespace)
    assert before & set(map(name, machines)) == {"shop-api-0"}
    assert [get(machine, "status.phase") for machine in machines] == ["Running"] * 3
    assert len(server.list("MachineSet", namespace)) == 1


def test_the_schema_tells_which_rollout_fields_exist(any_api_server):
    client, new = any_api_server.client, any_api_server.api_version == "v1beta2"

    def has(kind, path):
        return client.has_field(client.resource("cluster.x-k8s.io", kind), path)

    assert has("MachineDeployment", "spec.rollout.after") == new
    assert has("MachineDeployment", "spec.rolloutAfter") != new
    assert has("Cluster", "spec.topology.workers.machineDeployments.rollout.after") == new
    assert has("Cluster", "spec.topology.controlPlane.rollout.after") == new
    assert not has("Cluster", "spec.topology.workers.machinePools.rollout")
    assert not has("MachinePool", "spec.rollout")
