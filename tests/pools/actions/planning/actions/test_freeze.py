from datetime import timedelta

import pytest

from pools.actions.planning.plan import BadRequest
from tests.support.objects import NOW, Fleet, annotate
from tests.support.planning import changes, guard, levels, plan_for, request_for, set_value, verdict_on
from tests.support.status import cluster_summary_at, status_at
from topology.records import keys

TOMORROW = (NOW + timedelta(days=1)).date()


def carry_out(target, plan):
    for change in plan.writes[0].changes:
        set_value(target, change)


@pytest.mark.parametrize("whole", [False, True], ids=["pool", "cluster"])
def test_a_freeze_holds_through_its_last_day_and_then_ends_by_itself(whole):
    fleet = Fleet()
    pool = fleet.deployment()
    target = fleet.cluster if whole else pool
    plan = plan_for(fleet, "freeze", target, reason=" The  sale\n", until=str(TOMORROW))
    carry_out(target, plan)
    assert verdict_on(fleet, plan).state == "succeeded"
    end = (NOW + timedelta(days=2)).replace(hour=0, minute=0, second=0, microsecond=0)

    for now, frozen in ((end - timedelta(seconds=1), True), (end, False)):
        records = fleet.records(pool)
        summary = status_at(records, now).summary
        assert ("“The sale”" in summary.freeze, summary.frozen) == (frozen, frozen and not whole)
        assert cluster_summary_at(fleet.cluster_records(), now).frozen == (frozen and whole)
        assert ("frozen" in levels(plan_for(fleet, "rollout", pool, now=now))) == frozen


@pytest.mark.parametrize("value", ["", "true", "Audit (until further notice)", "Audit (until Monday)"])
def test_an_annotation_with_no_readable_end_holds_until_it_is_lifted(value):
    fleet = Fleet()
    pool = fleet.deployment()
    annotate(pool, keys.FREEZE, value)
    assert levels(plan_for(fleet, "rollout", pool, now=NOW + timedelta(days=999)))["frozen"] == "block"
    assert levels(plan_for(fleet, "freeze", pool, reason="Mine")) == {"frozen": "warn"}
    assert list(changes(plan_for(fleet, "unfreeze", pool)).values()) == [None]


def test_a_pool_cannot_lift_its_clusters_freeze():
    fleet = Fleet()
    annotate(fleet.cluster, keys.FREEZE, "Audit")
    assert (
        guard(plan_for(fleet, "unfreeze", fleet.deployment()), "no-change").instead == "Unfreeze its Cluster."
    )


def test_a_day_that_has_passed_is_blocked():
    fleet = Fleet()
    assert not plan_for(fleet, "freeze", fleet.cluster, reason="Sale", until="2020-01-01").allowed


@pytest.mark.parametrize(
    "params",
    [
        *({"reason": each} for each in (" ", "x" * 201, "a\0b", "abcdef.0123456789abcdef", 5)),
        *({"reason": "Sale", "until": each} for each in ("1/2/27", "2027-01-01T10:00", "9999-12-31", 5)),
    ],
)
def test_bad_input_is_refused(params):
    with pytest.raises(BadRequest):
        request_for("freeze", Fleet().cluster, **params)
