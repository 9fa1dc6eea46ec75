"""What a plan and its outcome say of a provider's errors and late edits, read from a real API server."""

from datetime import UTC, datetime, timedelta

import pytest

from pools.actions.planning.outcomes import verify
from pools.actions.planning.planner import make_plan
from pools.actions.planning.writes import timestamp
from pools.status.state.edits import Edit, EditHistory
from pools.status.state.recipe import RecipeHistory, recipe_of
from tests.support.health import written
from tests.support.objects import Fleet, set_condition
from tests.support.planning import guard, levels, make_write, plan_on, request_for
from tests.support.related import bootstrap_config, warning_event
from topology.providers import BUILT_IN
from topology.records.related_reading import read_bootstrap_config


@pytest.fixture
def fleet(namespace):
    fleet = Fleet(namespace=namespace)
    spec = {"awsLaunchTemplate": {"instanceType": "m5.large"}, "minSize": 1, "maxSize": 9}
    fleet.pool = fleet.machine_pool(kind="AWSMachinePool", machine_kind="AWSMachine", spec=spec)
    return fleet


@pytest.mark.parametrize("where", ["an Unknown condition", "a Warning Event"])
def test_a_scale_warns_of_the_providers_error_and_its_outcome_quotes_it(api_server, fleet, where):
    error = "Failed to update ASG: AccessDenied"
    if where == "an Unknown condition":
        set_condition(fleet.infra(fleet.pool), "ASGReady", "Unknown", "ASGNotFound", error)
    api_server.load(fleet.objects)
    if where == "a Warning Event":
        infra = api_server.get("AWSMachinePool", fleet.namespace, "workers")
        api_server.create(
            warning_event(infra, error, timestamp(datetime.now(UTC))) | {"reason": "FailedUpdate"}
        )

    down, up = (plan_on(api_server.client, "scale", fleet.pool, replicas=count) for count in (2, 4))
    assert error in guard(down, "provider-error").message
    assert error in guard(up, "no-replacement").message

    make_write(api_server.client, up.writes[0])
    outcome = verify(api_server.client, up, profiles=BUILT_IN, overdue=True)
    assert (outcome.state, error in outcome.message) == ("no_effect", True)


@pytest.mark.parametrize("action", ["rollout", "replace"])
def test_replacing_machines_warns_until_a_bootstrap_edit_has_been_taken_up(api_server, fleet, action):
    config = bootstrap_config(fleet, fleet.pool)
    token = {"f:joinConfiguration": {"f:discovery": {"f:bootstrapToken": {"f:token": {}}}}}
    written(config, token, "manager", minutes=5)
    api_server.load([*fleet.objects, config])
    stored = read_bootstrap_config(api_server.get("KubeadmConfig", fleet.namespace, "workers"))
    request = request_for(action, fleet.pool if action == "rollout" else fleet.machines(fleet.pool)[0])

    def plan(edit):
        return make_plan(
            api_server.client,
            request,
            action_id="action-1",
            read_only=False,
            profiles=BUILT_IN,
            rolling=lambda pool: False,
            recipes=lambda _, records: RecipeHistory(recipe_of(records), edits=EditHistory(bootstrap=edit)),
        )

    warning = guard(plan(Edit(stored.ref, stored.renewed)), "edit-not-reached")
    assert (warning.level, "launch template" in warning.message) == ("warn", True)
    assert "edit-not-reached" not in levels(plan(Edit(stored.ref, stored.renewed - timedelta(minutes=1))))
