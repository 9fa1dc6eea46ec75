"""What is asked of a management cluster that already holds its share of the threads."""

import pytest

from pools.access.principal import load_principal
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.fleet import thread_limits
from pools.fleet.errors import RefusedError
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from tests.support.hung import waiting_on


def test_a_preview_is_refused_until_a_thread_is_free(scene, settings, monkeypatch):
    settings.WEB_THREADS = 2
    monkeypatch.setattr(thread_limits, "_PATIENCE", 0)
    view = FleetView(load_principal(scene.logged(scene.deployment().plan("pause")).author_id))
    request = parse_request("scale", "local", scene.namespace, scene.kind, [scene.name], {"replicas": 5})
    with waiting_on("local"), pytest.raises(RefusedError, match="local has not answered"):
        create_preview(view, request, recipe_history)
    assert create_preview(view, request, recipe_history).plan.allowed


def test_a_confirmation_is_refused_with_nothing_written_and_can_be_sent_again(scene, settings, monkeypatch):
    settings.WEB_THREADS = 2
    monkeypatch.setattr(thread_limits, "_PATIENCE", 0)
    plan = scene.deployment().plan("scale", replicas=5)
    with waiting_on("local"):
        refused = scene.confirm(plan)
    assert (refused.status_code, refused.json()["error"]["code"], scene.replicas) == (502, "unreachable", 4)
    assert scene.logged(plan).outcome.endswith("Nothing was written.")
    assert (scene.confirm(plan).status_code, scene.replicas) == (200, 5)
