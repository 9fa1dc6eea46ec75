"""A worker can plan and confirm an ordinary action in someone's name."""

from pools.access.principal import load_principal
from pools.actions.execution.confirm import confirm
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history


def test_an_action_needs_only_its_sponsors_id(scene):
    sponsor = load_principal(scene.logged(scene.deployment().plan("pause")).author_id)
    request = parse_request("scale", "local", scene.namespace, scene.kind, [scene.name], {"replicas": 5})
    action = create_preview(FleetView(sponsor), request, recipe_history)
    confirm(sponsor, action, "For the sale", action.plan.target_name, [], recipe_history)
    assert (action.state, action.detail, scene.replicas) == ("verifying", "to 5", 5)
