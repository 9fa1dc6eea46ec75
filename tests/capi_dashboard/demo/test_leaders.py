import pytest

from capi_dashboard.demo import keys
from capi_dashboard.demo.leaders import DEPLOYMENTS, INSTALLATIONS, Leaders
from tests.support.cluster import running_cluster
from tests.support.simulation import ClusterBuilder, new_world, settle
from topology.controllers.checking import check_controllers


def test_a_stopped_controller_does_nothing_until_it_is_started():
    world = new_world()
    cluster = ClusterBuilder(world, "shop")
    cluster.control_plane(1)
    pool = cluster.deployment("web", 1)
    settle(world)
    world.stopped = frozenset({"cluster-api"})
    with world.edit(pool) as edited:
        edited["spec"]["replicas"] = 2
    settle(world)
    assert len(world.all("Machine")) == 2
    world.stopped = frozenset()
    settle(world)
    assert len(world.all("Machine")) == 3


@pytest.mark.server
def test_each_has_a_deployment_and_a_lease_and_stops_as_the_manual_says():
    with running_cluster(bare=True) as server:
        client, leaders = server.client, Leaders(server.client)
        leaders.install("v1beta2")
        assert leaders.step() == set()
        found = {each.provider: each.state for each in check_controllers(client).controllers}
        assert found == dict.fromkeys(INSTALLATIONS, "running")

        client.patch(DEPLOYMENTS, "capi-system", "capi-controller-manager", {"spec": {"replicas": 0}})
        hang = {"metadata": {"annotations": {keys.HUNG: ""}}}
        client.patch(DEPLOYMENTS, "capz-system", "capz-controller-manager", hang)
        assert leaders.step() == {"cluster-api", "infrastructure-azure"}
