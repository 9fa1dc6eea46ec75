import pytest

from tests.support.health import codes, finding, scale, start_over, summary_of
from tests.support.objects import CORE, Fleet, ago, annotate, set_condition
from topology.records import keys


def looping(newcomers=3, condition=("Available", "False"), checked=True, hours=6):
    """A pool that has waited for hours, and whose machines are a minute old."""
    fleet = Fleet()
    pool = fleet.deployment()
    set_condition(pool, *condition, since=ago(hours=hours))
    for machine in fleet.machines(pool)[:newcomers]:
        start_over(fleet, machine, provisioned=True, minutes=1)
    if checked:
        selector = {"matchLabels": {keys.DEPLOYMENT_LABEL: "web"}}
        fleet.add(CORE, "MachineHealthCheck", "guard", {"clusterName": "shop", "selector": selector})
    return fleet, pool


@pytest.mark.parametrize(("newcomers", "health"), [(3, "failed"), (1, "degraded")])
@pytest.mark.parametrize(
    "condition", [("Available", "False"), ("MachinesReady", "Unknown"), ("RollingOut", "True")]
)
def test_it_alarms_at_first_sight_with_the_true_age(condition, newcomers, health):
    summary = summary_of(*looping(newcomers, condition))
    found = finding(summary, "replacement-loop")
    assert (summary.health, f"{found.since:%H:%M}") == (health, "06:00")
    assert "keep being replaced" in found.message and "MachineHealthCheck guard" in found.message


def test_with_no_health_check_it_says_only_that_the_pool_stays_short():
    summary = summary_of(*looping(checked=False))
    assert (summary.health, codes(summary)) == ("degraded", ["still-short"])


def test_the_first_replacement_is_no_loop():
    assert summary_of(*looping(1, hours=0.3)).health == "progressing"


def test_a_pool_that_grows_step_by_step_is_no_loop():
    fleet, pool = looping(1)
    fleet.machines(pool)[1]["metadata"]["creationTimestamp"] = ago(minutes=10)
    assert summary_of(fleet, pool).health == "progressing"


def test_a_rollout_that_a_drain_held_up_is_no_loop():
    fleet, pool = looping(1, ("RollingOut", "True"))
    fleet.machines(pool)[1]["metadata"]["creationTimestamp"] = ago(hours=5)
    assert summary_of(fleet, pool).health == "progressing"


@pytest.mark.parametrize(
    "excuse",
    [
        lambda pool: scale(pool, 3, minutes=2),
        lambda pool: set_condition(pool, "Paused", "False", since=ago(minutes=2)),
        lambda pool: annotate(pool, keys.PAUSED),
    ],
)
def test_a_scale_a_resume_or_a_pause_explains_new_machines(excuse):
    fleet, pool = looping()
    excuse(pool)
    assert not summary_of(fleet, pool).needs_attention


def test_a_machine_that_is_stuck_and_stays_is_no_loop():
    assert "replacement-loop" not in codes(summary_of(*looping(), hours=2))
