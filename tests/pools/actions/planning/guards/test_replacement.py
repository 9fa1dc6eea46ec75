"""Whatever needs a new machine gives the same warning when none can come."""

from datetime import UTC, datetime, timedelta

import pytest

from capi_dashboard.demo.kinds import Kind
from pools.actions.execution.pool_rollout.next_step import decide
from pools.actions.planning import build_plan
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.load_situation import load_situation
from pools.actions.planning.situation import Situation
from pools.actions.planning.writes import timestamp
from pools.history.rollouts.previous_recipe import recipe_history
from tests.support.health import scale, start_over, stop_kubelet
from tests.support.objects import CORE, NOW, Fleet, ago, put, set_condition
from tests.support.planning import guard, health_check, levels, plan_for, request_for
from tests.support.related import address_claim, bootstrap_config, warning_event
from topology.providers import BUILT_IN


def out_of_quota(fleet, pool, machine):
    start_over(fleet, machine, minutes=1)
    set_condition(fleet.infra(machine), "Ready", "False", "InstanceProvisionFailed", "no cores left")


def failed_at_birth(fleet, pool, machine):
    start_over(fleet, machine, minutes=1)
    put(machine, "status.failureMessage", "no such image")


def never_joins(fleet, pool, machine):
    start_over(fleet, machine, provisioned=True, hours=1)


def bad_bootstrap(fleet, pool, machine):
    start_over(fleet, machine, minutes=1)
    set_condition(machine, "BootstrapConfigReady", "False", "DataSecretGenerationFailed", "no such Secret")


def preflight_fails(fleet, pool, machine):
    scale(pool, 6, hours=1)
    set_condition(pool, "ScalingUp", "True", message="Scaling up is blocked because: x", since=ago(hours=1))


def just_starting(fleet, pool, machine):
    start_over(fleet, machine, minutes=1)


def node_died(fleet, pool, machine):
    stop_kubelet(machine, hours=1)


def failed_later(fleet, pool, machine):
    stop_kubelet(machine, hours=1)
    put(machine, "status.failureMessage", "the instance was ended")


def plans_after(arrange):
    fleet = Fleet()
    fleet.control_plane()
    pool = fleet.deployment(replicas=5)
    health_check(fleet)
    target, *_, last = fleet.machines(pool)
    arrange(fleet, pool, last)
    need_one = [
        plan_for(fleet, "scale", pool, replicas=8),
        plan_for(fleet, "replace", target),
        plan_for(fleet, "remediate", target),
        plan_for(fleet, "rollout", pool),
        plan_for(fleet, "upgrade", pool, version="v1.33.9"),
    ]
    need_none = [plan_for(fleet, "scale", pool, replicas=4), plan_for(fleet, "mark", target)]
    return need_one, need_none


@pytest.mark.parametrize(
    ("arrange", "cause"),
    [
        (out_of_quota, "no cores left"),
        (failed_at_birth, "no such image"),
        (never_joins, "has not registered"),
        (bad_bootstrap, "no such Secret"),
        (preflight_fails, "blocked because"),
    ],
)
def test_one_warning_with_the_cause(arrange, cause):
    need_one, need_none = plans_after(arrange)
    (warning,) = {guard(plan, "no-replacement") for plan in need_one}
    assert warning.level == "warn"
    assert cause in warning.message
    assert not any("no-replacement" in levels(plan) for plan in need_none)


@pytest.mark.parametrize("arrange", [just_starting, node_died, failed_later])
def test_a_fault_that_says_nothing_of_the_next_machine_gives_none(arrange):
    assert not any("no-replacement" in levels(plan) for plan in plans_after(arrange)[0])


def test_a_missing_template_blocks_a_deletion_and_warns_the_rest():
    need_one, _ = plans_after(lambda fleet, pool, machine: fleet.objects.remove(fleet.infra(pool)))
    assert [levels(plan)["no-replacement"] for plan in need_one] == ["warn", "block", "block", "warn", "warn"]


def test_a_mark_that_deletes_at_once_needs_a_new_machine_too():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AzureMachinePool")
    set_condition(fleet.infra(pool), "Ready", "False", "ScaleSetProvisionFailed", "no cores left")
    assert (
        "no cores left" in guard(plan_for(fleet, "mark", fleet.machines(pool)[0]), "no-replacement").message
    )


def test_a_pool_rollout_that_waits_for_a_new_machine_gives_the_cause():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AzureMachinePool")
    pool["spec"]["replicas"] = 4
    set_condition(fleet.infra(pool), "Ready", "False", "ScaleSetProvisionFailed", "no cores left")
    assert "no cores left" in decide(fleet.records(pool), [], 1, NOW).message


@pytest.mark.parametrize("record", ["claim", "config", "event"])
def test_a_plan_reads_the_cause_from_the_objects_around_the_machine(db, api_server, namespace, record):
    api_server.install(Kind("IPAddressClaim", f"ipam.{CORE}", "v1beta2"))
    fleet = Fleet(namespace=namespace)
    pool = fleet.machine_pool()
    machine = fleet.machines(pool)[0]
    start_over(fleet, machine, provisioned=record == "event", hours=1)
    if record == "claim":
        extra, cause = address_claim(fleet, fleet.infra(machine), "PoolExhausted"), "hall-2 is empty"
    elif record == "config":
        extra, cause = bootstrap_config(fleet, machine), "no such Secret"
        set_condition(extra, "Ready", "False", "DataSecretGenerationFailed", cause)
        set_condition(machine, "BootstrapConfigReady", "False", "NotReady")
    api_server.load([*fleet.objects, *([] if record == "event" else [extra])])
    later = datetime.now(UTC) + timedelta(minutes=20)
    if record == "event":
        cause, stored = "the image has no kubelet", api_server.get("Machine", namespace, "workers-0")
        api_server.create(warning_event(stored, cause, timestamp(later)))
    request = request_for("scale", pool, replicas=4)
    base = Situation(now=later if record == "event" else datetime.now(UTC), params=request.params)
    situation = load_situation(
        Reader(api_server.client, namespace, BUILT_IN), request, base, lambda pool: False, recipe_history
    )
    assert cause in guard(build_plan.decide(request, situation), "no-replacement").message
