"""Campaigns over a simulated EKS cluster, which has a node group and a self-managed pool."""

import pytest

from tests.support.campaigning import NEW, OLD, states
from tests.support.simulation import ClusterBuilder, new_world, simulate


@pytest.fixture
def eks(estate):
    world = new_world(estate.namespace)
    cluster = ClusterBuilder(world, "shop", "eks", OLD)
    cluster.control_plane()
    cluster.deployment("web", 2)
    cluster.machine_pool("group", 2)
    estate.controllers = simulate(estate.server, world)
    estate.kinds = {each["kind"] for each in world.everything()}
    return estate.refresh()


def test_a_patch_reaches_only_the_self_managed_pool(eks):
    plan = eks.start()
    skipped = {step["name"]: step["code"] for step in plan["skipped"]}
    assert skipped == {"shop-control-plane": "provider-ignores", "shop-group": "provider-ignores"}
    shown = eks.play()
    assert (shown["state"], states(shown)) == ("succeeded", ["succeeded"])
    assert eks.version_of("shop-web") == NEW


def test_a_minor_upgrade_claims_the_patch_only_where_machines_report_it(eks):
    eks.start({"versions": ["v1.34.2"]})
    said = {step["name"]: step["message"] for step in eks.play()["steps"]}
    assert said["shop-control-plane"].startswith("The pool runs v1.34. ")
    assert said["shop-web"] == "The pool runs v1.34.2."
