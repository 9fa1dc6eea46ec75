"""A rollback from plan to outcome, with its earlier values read from history."""

import pytest

from capi_dashboard.demo import keys
from tests.support.acting import succeed
from tests.support.rollbacks import remember
from tests.support.simulation import ClusterBuilder, new_world, simulate

OLD = "v1.33.5"


@pytest.fixture
def scene(any_scene):
    return any_scene


@pytest.mark.parametrize("pinned", [False, True], ids=["deployment", "machine pool, in two writes"])
def test_a_finished_upgrade_is_rolled_back(scene, pinned):
    world = new_world(scene.namespace)
    cluster = ClusterBuilder(world, "shop", "docker", OLD)
    cluster.control_plane(1)
    pool = cluster.machine_pool("api", 1) if pinned else cluster.deployment("web", 1)
    scene.controllers = simulate(scene.server, world)
    scene.kind, scene.name = pool["kind"], pool["metadata"]["name"]
    infra = pool["spec"]["template"]["spec"]["infrastructureRef"]
    patch = OLD.rpartition(".")[0] + ".9"
    if pinned:
        image = {"spec": {"template": {"customImage": f"kindest/node:{OLD}"}}}
        scene.server.patch(infra["kind"], scene.namespace, infra["name"], image)
        scene.controllers.settle()
    assert [each["code"] for each in scene.ask("rollback").json()["guards"]] == ["no-previous"]
    remember(scene)
    succeed(scene, "upgrade", version=patch, **({"image": f"kindest/node:{patch}"} if pinned else {}))
    upgraded = scene.machines()

    plan = scene.do("rollback")

    assert len(plan["writes"]) == 1 + pinned
    assert scene.work(plan).state == "verifying"
    assert scene.finish(plan).state == "succeeded"
    assert scene.pool["spec"]["template"]["spec"]["version"] == OLD
    assert not set(upgraded) & set(scene.machines())


def test_a_template_that_was_made_again_with_other_values_is_a_warning(scene):
    world = new_world(scene.namespace)
    cluster = ClusterBuilder(world, "shop", "docker", OLD)
    cluster.control_plane(1)
    pool = cluster.deployment("web", 1)
    scene.controllers = simulate(scene.server, world)
    scene.kind, scene.name = pool["kind"], pool["metadata"]["name"]
    remember(scene)
    infra = pool["spec"]["template"]["spec"]["infrastructureRef"]
    named = {"spec": {"template": {"spec": {"infrastructureRef": {"name": "web-2"}}}}}
    scene.server.patch(scene.kind, scene.namespace, scene.name, named)
    assert "template-changed" not in scene.ask("rollback").text

    other = {"spec": {"template": {"spec": {"customImage": "another"}}}}
    scene.server.patch(infra["kind"], scene.namespace, infra["name"], other)
    guards = {each["code"]: each["message"] for each in scene.ask("rollback").json()["guards"]}
    assert "customImage" in guards["template-changed"]


def test_the_api_lists_earlier_settings_and_writes_the_chosen_ones(scene):
    world = new_world(scene.namespace)
    cluster = ClusterBuilder(world, "shop", "docker", OLD)
    cluster.control_plane(1)
    pool = cluster.deployment("web", 1)
    scene.controllers = simulate(scene.server, world)
    scene.kind, scene.name = pool["kind"], pool["metadata"]["name"]
    detector = remember(scene)
    for version in ("v1.33.1", "v1.33.2"):
        patch = {"spec": {"template": {"spec": {"version": version}}}}
        scene.server.patch(scene.kind, scene.namespace, scene.name, patch)
        scene.controllers.settle()
        remember(scene, detector)

    choices = {each["label"]: each for each in scene.ask("rollback").json()["choices"]}
    other = next(each for each in choices.values() if not each["chosen"])
    scene.do("rollback", **{other["param"]: other["value"]})

    assert list(choices) == ["v1.33.1", OLD]
    assert scene.pool["spec"]["template"]["spec"]["version"] == OLD


def test_the_check_for_new_machines_does_not_pass_while_the_pool_reports_a_fault(scene):
    remember(scene.deployment())
    scene.annotate(keys.OUT_OF_QUOTA, "No cores left")
    scene.change({"spec": {"template": {"spec": {"failureDomain": "elsewhere"}}}})
    scene.controllers.settle()

    plan = scene.ask("rollback").json()

    check = next(each for each in plan["checks"] if each["name"] == "new-machines")
    assert (plan["allowed"], check["result"]) == (True, "not-checked")
    assert "No cores left" in check["detail"]
