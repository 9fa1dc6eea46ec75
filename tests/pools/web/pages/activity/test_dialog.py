import re

import pytest
from django.urls import reverse

from capi_dashboard.demo import keys
from pools.actions.models import Action
from pools.actions.planning.actions import actions_on
from tests.support.people import signed_in


@pytest.fixture
def operator(scene):
    return signed_in("operator", headers={"HX-Request": "true"})


def target(scene, action, *machines):
    where = {"action": action, "management": "local", "namespace": scene.namespace}
    return where | (
        {"kind": "machine", "name": machines}
        if machines
        else {"kind": scene.kind.lower(), "name": scene.name}
    )


def confirm(client, preview, **typed):
    return client.post(reverse("action-confirm", args=[preview.context["action"].id]), typed)


def test_opening_it_plans_nothing(scene, operator):
    machine = scene.deployment().machines()[0]
    assert operator.get("/actions/new", target(scene, "scale"))["X-Dialog-Step"] == "parameters"
    assert operator.get("/actions/new", target(scene, "replace", machine))["X-Dialog-Step"] == "loading"
    assert not Action.objects.exists()


@pytest.mark.parametrize("replicas", ["-1", "2.5", ""])
def test_a_bad_parameter_is_named_and_nothing_typed_is_lost(scene, operator, replicas):
    typed = {"param-replicas": replicas, "reason": "Sale starts"}
    response = operator.post("/actions/new", target(scene.deployment(), "scale") | typed)
    assert (response.status_code, response["X-Dialog-Step"]) == (422, "parameters")
    assert response.context["error"].startswith("replicas")
    assert f'name="param-replicas" value="{replicas}"' in response.text
    assert 'value="Sale starts"' in response.text


def test_a_wrong_name_keeps_the_same_plan_and_the_reason(scene, operator):
    machine = scene.deployment().machines()[0]
    preview = operator.post("/actions/new", target(scene, "replace", machine))
    again = confirm(operator, preview, reason="Disk errors", confirm="typo")
    assert (again.status_code, again.context["action"]) == (422, preview.context["action"])
    assert 'value="Disk errors"' in again.text

    for _ in range(2):  # A second click is shown the outcome, not an error.
        assert confirm(operator, again, reason="Disk errors", confirm=machine)["X-Dialog-Step"] == "outcome"
    assert (scene.proxy.attempts, scene.deleting()) == (1, [machine])


def test_an_expired_plan_is_made_again_and_not_run(scene, operator):
    preview = operator.post("/actions/new", target(scene.deployment(), "scale") | {"param-replicas": "5"})
    scene.age({"id": preview.context["action"].id}, "planned_at")
    again = confirm(operator, preview, reason="Sale starts")
    assert (again.status_code, scene.replicas) == (409, 4)
    assert "expired" in again.context["changed"]
    confirm(operator, again, reason="Sale starts")
    assert scene.replicas == 5


def test_a_block_offers_the_action_that_would_work(scene, operator):
    machine, sibling, *_ = scene.deployment().machines()
    scene.annotate(keys.MARK, "", sibling)
    blocked = operator.post("/actions/new", target(scene, "remove", machine))
    assert sibling in blocked.text
    assert 'name="offer" value="replace"' in blocked.text
    assert "action-confirm" not in blocked.text

    offered = operator.post("/actions/new", target(scene, "remove", machine) | {"offer": "replace"})
    assert (offered.context["plan"].request.action, offered.context["plan"].allowed) == ("replace", True)


def test_it_works_as_plain_pages_without_redis(scene):
    client = signed_in("operator")
    preview = client.post("/actions/new", target(scene.machine_pool(), "rollout"))
    assert "<!doctype html>" in preview.text
    done = confirm(
        client, preview, reason="New image", confirm=scene.name, acknowledge=preview.context["codes"]
    )
    assert "Pause rollout" in client.get(done.url).text
    client.post(f"{done.url}/control", {"control": "pause"})
    assert "Resume rollout" in client.get(done.url).text
    again = client.post(f"{done.url}/control", {"control": "pause"}, follow=True)  # a double click
    assert "Resume rollout" in again.text
    assert "Could not" not in again.text
    client.post(f"{done.url}/control", {"control": "cancel"})
    assert client.post(f"{done.url}/control", {"control": "pause"}).status_code == 409


def test_without_the_mirror_a_pool_and_a_cluster_each_get_their_own_upgrade_form(scene, operator):
    asked = target(scene.deployment(), "upgrade")
    for kind, place in (("machinedeployment", "pool"), ("cluster", "cluster")):
        fields = operator.get("/actions/new", asked | {"kind": kind}).context["fields"]
        assert tuple(field for field, _ in fields) == actions_on(place)["upgrade"].params


def test_several_machines_are_unmarked_at_once(scene, operator):
    *marked, plain = scene.deployment().machines()
    for name in marked:
        scene.annotate(keys.MARK, "", name)
    mixed = operator.post("/actions/new", target(scene, "unmark", *marked, plain))
    assert f"{plain} is not marked" in mixed.text
    preview = operator.post("/actions/new", target(scene, "unmark", *marked))
    confirm(operator, preview, reason="Wrong pool", acknowledge=preview.context["codes"])
    after = operator.post("/actions/new", target(scene, "unmark", *marked))
    assert f"{marked[0]}, {marked[1]} and {marked[2]} are not marked" in after.text


def ticked(scene, operator, uids):
    """The preview of replacing these machines, as a pool's table asks for it."""
    ticks = "\n".join(f"local/{scene.namespace}/{name}/{uid}" for name, uid in uids.items())
    opened = operator.post("/actions/new", target(scene, "replace", "") | {"name": [], "machine": ticks})
    assert opened["X-Dialog-Step"] == "loading"
    return operator.post("/actions/new", hidden_fields(opened))


def hidden_fields(response):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text))


def test_a_tick_is_never_planned_on_a_namesake(scene, operator):
    machine = scene.deployment().machines()[0]
    refused = ticked(scene, operator, {machine: "its-predecessor"})
    assert (refused.status_code, "another has its name" in refused.text) == (404, True)
    assert operator.post("/actions/new", hidden_fields(refused)).status_code == 404
    assert not Action.objects.exists()

    uid = scene.server.get("Machine", scene.namespace, machine)["metadata"]["uid"]
    preview = ticked(scene, operator, {machine: uid})
    assert [each.uid for each in preview.context["plan"].removes] == [uid]
    # A plan that is made again at the confirmation is held to the ticks too.
    assert f'name="uids" value="{uid}"' in preview.text.partition('id="action-confirm"')[2]
    scene.age({"id": preview.context["action"].id}, "planned_at")
    assert confirm(operator, preview, reason="Disk", confirm=machine, uids="another").status_code == 404
    assert scene.deleting() == []


@pytest.mark.parametrize(
    ("ticks", "said"),
    [
        ("", "Tick the machines in the table first."),
        ("local/elsewhere/a/1", "not all of this pool"),
        ("\n".join(f"local/{{0}}/m{each}/{each}" for each in range(51)), "one action takes at most 50"),
    ],
    ids=["none", "another namespace", "too many"],
)
def test_ticks_that_one_action_cannot_take_plan_nothing(scene, operator, ticks, said):
    form = target(scene, "replace", "") | {"name": [], "machine": ticks.format(scene.namespace)}
    assert said in operator.post("/actions/new", form).text
    assert not Action.objects.exists()
