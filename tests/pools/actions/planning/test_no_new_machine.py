"""Whatever needs a new machine gives the same warning when none can come."""

import pytest

from tests.pools.actions.planning.test_machine_actions import health_check
from tests.support.health import scale, start_over, stop_kubelet
from tests.support.objects import Fleet, ago, put, set_condition
from tests.support.planning import guard, levels, plan_for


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
