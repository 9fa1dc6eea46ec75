"""Plans and outcomes against what Cluster API's own controllers really did."""

import pytest

from pools.actions.planning.outcomes import judge
from tests.support.planning import changes, guard, levels, names, plan_for, situation_of
from tests.support.recordings import RECORDINGS, at_checkpoint, replay

pytestmark = pytest.mark.slow

RELEASES = pytest.mark.parametrize("release", ["v1.14", "v1.10"])


def find(moment, name, kind="Machine"):
    return next(raw for ref, raw in moment.objects.items() if (ref.kind, ref.name) == (kind, name))


def plan_at(moment, action, target, **params):
    return plan_for(list(moment.objects.values()), action, target, now=moment.now, **params)


def verdict_at(moment, plan, overdue=False):
    return judge(
        plan, situation_of(moment.objects.values(), plan.request, moment.now, plan.pool), overdue=overdue
    )


def recorded(release, name):
    if RECORDINGS and f"{release}/{name}" not in RECORDINGS:
        pytest.skip("not recorded for this release")
    return f"{release}/{name}"


@RELEASES
@pytest.mark.parametrize(
    ("name", "checkpoint", "code"),
    [
        ("remove-misses-sibling-marked", "before", "sibling-marked"),
        ("stuck-drain", "stuck", "sibling-deleting"),
        ("out-of-quota", "stalled", "rollout-under-way"),
    ],
)
def test_a_removal_that_missed_is_blocked(release, name, checkpoint, code):
    moment = at_checkpoint(recorded(release, name), checkpoint)
    target = find(moment, moment.line["target"])
    assert levels(plan_at(moment, "remove", target))[code] == "block"
    assert plan_at(moment, "replace", target).allowed


@RELEASES
def test_a_removal_that_hit_is_allowed_and_succeeds(release):
    name = recorded(release, "remove-marked")
    before, after = at_checkpoint(name, "marked"), at_checkpoint(name, "removed")
    plan = plan_at(before, "remove", find(before, before.line["target"]))
    assert names(plan.removes) == after.line["went"]
    assert verdict_at(after, plan).state == "succeeded"


@RELEASES
@pytest.mark.parametrize("name", ["remove-misses-sibling-marked", "stuck-drain", "out-of-quota"])
def test_a_scale_down_foresees_the_machine_that_went_instead(release, name):
    moments = [(each.line, list(each.objects.values()), each.now) for each in replay(recorded(release, name))]
    line, objects, now = next(each for each in moments if "must be refused" in each[0].get("truth", ""))
    went = next(each["went"] for each, _, _ in moments if each.get("went"))
    pool = next(
        raw for raw in objects if (raw["kind"], raw["metadata"]["name"]) == ("MachineDeployment", "shop-web")
    )
    plan = plan_for(objects, "scale", pool, now=now, replicas=pool["spec"]["replicas"] - 1)
    assert set(went) <= set(names(plan.removes or plan.may_remove)), line


@RELEASES
def test_a_removal_in_which_another_machine_went_is_diverged(release):
    name = recorded(release, "remove-misses-sibling-marked")
    start, end = at_checkpoint(name, "listed"), at_checkpoint(name, "after")
    verdict = verdict_at(end, plan_at(start, "remove", find(start, end.line["target"])))
    assert verdict.state == "diverged"
    assert end.line["went"][0] in verdict.message


@RELEASES
def test_a_stuck_drain_can_be_skipped_and_names_its_budget(release):
    name = recorded(release, "stuck-drain")
    moment = at_checkpoint(name, "stuck")
    plan = plan_at(moment, "skip-drain", find(moment, moment.line["stuck"]))
    assert "payments protects Pod default/payments-0" in guard(plan, "overrides-protection").message
    assert verdict_at(at_checkpoint(name, "after"), plan).state == "succeeded"


@RELEASES
def test_a_replacement_is_followed_through_its_drain(release):
    name = recorded(release, "pool-replace")
    start, stuck = at_checkpoint(name, "listed"), at_checkpoint(name, "stuck")
    plan = plan_at(start, "replace", find(start, stuck.line["stuck"]))
    assert verdict_at(start, plan, overdue=True).state == "no_effect"
    assert verdict_at(stuck, plan).state == "verifying"
    assert "disruption budget" in verdict_at(stuck, plan, overdue=True).message
    assert verdict_at(at_checkpoint(name, "replaced"), plan).state == "succeeded"


@RELEASES
def test_a_deferred_entry_warns_that_a_scale_would_wait(release):
    moment = at_checkpoint(recorded(release, "topology-upgrade"), "workers")
    jobs = next(
        raw for ref, raw in moment.objects.items() if ref.kind == "MachineDeployment" and "jobs" in ref.name
    )
    plan = plan_at(moment, "scale", jobs, replicas=3)
    assert levels(plan) == {"upgrade-pending": "warn"}
    assert list(changes(plan)) == [("Cluster", "spec.topology.workers.machineDeployments[jobs].replicas")]


@RELEASES
def test_a_topology_upgrade_succeeds_only_once_every_pool_has_followed(release):
    name = recorded(release, "topology-upgrade")
    start = at_checkpoint(name, "listed")
    end = at_checkpoint(name, "finished")
    version = find(end, "batch", "Cluster")["spec"]["topology"]["version"]
    plan = plan_at(start, "upgrade", find(start, "batch", "Cluster"), version=version)
    assert levels(plan)["on-delete"] == "warn"
    assert verdict_at(at_checkpoint(name, "lifted"), plan).state == "verifying"
    assert verdict_at(end, plan).state == "succeeded"
