"""The two writes of a change, on a real API server, with faults between them."""

import json

import pytest

from tests.support.acting import succeed
from tests.support.rollbacks import remember
from tests.support.waiting import wait_for

IMAGE = "kindest/node:v1.33.5-patched"
KIND = "DockerMachineTemplate"


def copies(scene):
    found = (each["metadata"] for each in scene.server.list(KIND, scene.namespace))
    return [each["name"] for each in found if "capi-dashboard.io/copy-of" in each.get("annotations", {})]


def template_of(pool):
    return pool["spec"]["template"]["spec"]["infrastructureRef"]["name"]


def test_a_pool_that_shares_the_template_is_untouched_and_no_secret_is_stored(scene):
    before = scene.deployment(2).machines()
    old = template_of(scene.pool)
    mounts = [{"hostPath": "/hidden-text", "containerPath": "/a"}]
    scene.server.patch(KIND, scene.namespace, old, {"spec": {"template": {"spec": {"extraMounts": mounts}}}})
    twin = {key: scene.pool[key] for key in ("apiVersion", "kind")}
    twin["spec"] = scene.pool["spec"] | {"replicas": 0}
    scene.server.create(twin | {"metadata": {"name": "twin", "namespace": scene.namespace}})
    original = scene.server.get(KIND, scene.namespace, old)

    remember(scene)
    plan = scene.do("change", image=IMAGE)
    action = scene.finish(plan)

    assert action.state == "succeeded", action.outcome
    assert not set(before) & set(scene.machines())
    made = scene.server.get(KIND, scene.namespace, template_of(scene.pool))["spec"]["template"]["spec"]
    assert made == original["spec"]["template"]["spec"] | {"customImage": IMAGE}
    assert scene.server.get(KIND, scene.namespace, old)["spec"] == original["spec"]
    assert template_of(scene.server.get(scene.kind, scene.namespace, "twin")) == old
    stored = [json.dumps(plan), action.preview, *action.steps.values_list("encoded_write", flat=True)]
    assert "hidden-text" not in str(stored)

    succeed(scene, "rollback")
    assert template_of(scene.pool) == old


@pytest.mark.parametrize("lands", [True, False])
def test_a_copy_that_gets_no_reply_is_made_once(scene, lands):
    plan = scene.deployment(1).plan("change", image=IMAGE)

    def lose_reply(send):
        if lands:
            send()

    scene.proxy.faults[1] = lose_reply
    assert scene.confirm(plan).status_code == 200
    assert copies(scene) == [template_of(scene.pool)]


def test_a_failed_second_write_leaves_a_copy_that_the_next_attempt_uses(scene):
    plan = scene.deployment(1).plan("change", image=IMAGE)
    old = template_of(scene.pool)
    scene.proxy.faults[2] = lambda send: send("nobody")
    scene.confirm(plan)
    action = scene.logged(plan)
    assert (action.state, template_of(scene.pool)) == ("failed", old)
    assert "The pool was not changed." in action.outcome

    again = scene.do("change", image=IMAGE)
    assert [each["verb"] for each in again["writes"]] == ["patch"]
    assert copies(scene) == [template_of(scene.pool)]


@pytest.mark.parametrize("happening", ["the copy is deleted", "the pool gets another template"])
def test_the_reference_is_not_written_if_things_changed_after_the_copy(scene, happening):
    plan = scene.deployment(1).plan("change", image=IMAGE)
    other = next(
        each["metadata"]["name"]
        for each in scene.server.list(KIND, scene.namespace)
        if each["metadata"]["name"] != template_of(scene.pool)
    )

    def happen():
        if happening == "the copy is deleted":
            scene.server.delete(KIND, scene.namespace, copies(scene)[0])
        else:
            scene.change({"spec": {"template": {"spec": {"infrastructureRef": {"name": other}}}}})

    scene.proxy.after(1, happen)
    scene.confirm(plan)
    assert scene.logged(plan).state == "failed"
    assert template_of(scene.pool) != plan["writes"][0]["name"]


def test_a_template_that_is_edited_after_the_preview_is_not_copied(scene):
    plan = scene.deployment(1).plan("change", image=IMAGE)
    edit = {"spec": {"template": {"spec": {"preLoadImages": ["a"]}}}}
    scene.server.patch(KIND, scene.namespace, template_of(scene.pool), edit)
    assert scene.confirm(plan).status_code == 409
    assert copies(scene) == []


def test_without_the_permission_the_preview_gives_the_command(scene, settings):
    scene.deployment(1)
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "patch"]}]
    settings.KUBECONFIG = str(scene.server.user(f"no-create-{scene.namespace}", rules))
    guards = wait_for(
        lambda: [each for each in scene.ask("change", image=IMAGE).json()["guards"] if each["snippet"]]
    )
    assert (guards[0]["code"], guards[0]["level"]) == ("no-permission", "block")
    assert IMAGE in guards[0]["snippet"]
