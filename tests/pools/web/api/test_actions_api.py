"""Planning an action through the API."""

import pytest
from django.urls import reverse

from pools.actions.models import Action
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


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"action": "explode"}, 422),
        ({"params": {"replicas": 2.5}}, 422),
        ({"parms": {}}, 422),
        ({"target": {"name": None}}, 422),
        ({"target": {"name": "../secrets"}}, 422),
        ({"target": {"name": "missing"}}, 404),
        ({"target": {"management": "missing"}}, 404),
    ],
)
def test_the_api_refuses_a_bad_request(scene, change, status):
    where = {"management": "local", "namespace": scene.namespace, "kind": "machinepool", "name": "api"}
    body = (
        {"action": "scale", "params": {"replicas": 2}} | change | {"target": where | change.get("target", {})}
    )
    response = scene.post("", body)
    assert (response.status_code, Action.objects.count()) == (status, 0)
    assert response.json()["error"]["message"]
