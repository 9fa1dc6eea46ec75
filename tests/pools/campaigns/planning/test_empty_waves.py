"""A wave with no step to run takes its soak and its approval with it, so the preview says so."""

import pytest

from tests.support.campaigning import NEW, confirm, objects_of, preview
from tests.support.people import signed_in

CAREFUL = {"soak_seconds": 7200, "approval": True}
FLEET = {"trial": {"environment": "staging"}, "shop": {"environment": "prod"}}


@pytest.fixture
def operator(db):
    return signed_in("operator")


def warnings(plan):
    return [text for each in plan["guards"] if each["code"] == "empty-wave" for text in each["messages"]]


def test_a_mistyped_wave_is_a_warning_that_must_be_accepted(mirrored, operator):
    mirrored().load(objects_of(**FLEET))
    waves = [{"selector": "environment=stagng", "name": "Trial"} | CAREFUL, {"selector": "environment=prod"}]
    plan = preview(operator, waves=waves)
    assert warnings(plan) == [
        "Wave 1 “Trial” (environment=stagng) has no steps: its selector matches nothing that you can see. "
        "Did you mean environment=staging? Wave 2 (environment=prod) would now go first, with the cluster "
        "shop, unapproved, without wave 1's soak of 2 hours and approval."
    ]
    assert confirm(operator, plan, acknowledge=[]).json()["error"]["code"] == "unacknowledged"
    waves[0]["selector"] = "environment=staging"
    assert warnings(preview(operator, waves=waves)) == []


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("enviroment=staging", "Did you mean environment=staging?"),
        ("Environment=STAGING", "Did you mean environment=staging?"),
        ("env=stagign", "Did you mean environment=staging?"),
        ("stage=staging", "Did you mean environment=staging?"),
        ("environment=production", "Did you mean environment=prod?"),
        ("environment in (stagin,qa)", "Did you mean environment in (staging,qa)?"),
        ("enviroment", "Did you mean environment?"),
        ("environment=", "The label environment has only prod and staging."),
        ("zzz=1", "Nothing has the label zzz."),
    ],
)
def test_the_near_label_is_suggested(mirrored, operator, typed, hint):
    mirrored().load(objects_of(**FLEET))
    (warning,) = warnings(preview(operator, waves=[{"selector": typed}, {"selector": ""}]))
    assert hint in warning


def test_nothing_is_suggested_from_beyond_the_callers_scope(mirrored, db):
    mirrored().load(objects_of("ours", a={}) + objects_of("theirs", b={"project": "secret"}))
    waves = [{"selector": "project=secre"}, {"selector": ""}]
    (warning,) = warnings(preview(signed_in("operator", "local/ours"), waves=waves))
    assert "Nothing has the label project." in warning
    assert "secret" not in warning


@pytest.mark.parametrize(
    ("first", "hint"),
    [
        ("environment!=prdo", "Did you mean environment!=prod?"),
        ("", "Wave 1 has no selector, so it belongs last."),
    ],
)
def test_an_earlier_wave_that_takes_its_pools_is_named(mirrored, operator, first, hint):
    mirrored().load(objects_of(**FLEET))
    plan = preview(operator, waves=[{"selector": first}, {"selector": "environment=prod", "approval": True}])
    assert warnings(plan) == [
        f"Wave 2 (environment=prod) has no steps: wave 1 ({first or 'everything else'}) takes all that it "
        f"selects first. {hint} So the cluster shop would now go first, in wave 1, unapproved, without "
        "wave 2's approval."
    ]


def test_a_wave_whose_targets_are_all_skipped_says_why(mirrored, operator):
    mirrored().load(objects_of(trial={"environment": "staging", "version": NEW}, shop={}))
    waves = [{"selector": "environment=staging", "soak_seconds": 7200}, {"selector": "", "approval": True}]
    assert warnings(preview(operator, waves=waves)) == [
        "Wave 1 (environment=staging) has no steps: all its targets are skipped (no-change). Wave 2 "
        "(everything else) would now go first, with the cluster shop, without wave 1's soak of 2 hours."
    ]


def test_a_wave_whose_pools_follow_their_control_plane_is_not_called_mistyped(mirrored, operator):
    objects = objects_of(a={})
    next(each for each in objects if each["kind"] == "MachineDeployment")["metadata"]["labels"]["tier"] = (
        "web"
    )
    mirrored().load(objects)
    (warning,) = warnings(preview(operator, waves=[{"selector": "tier=web"} | CAREFUL, {"selector": ""}]))
    assert warning.endswith(
        "goes with its cluster or its control plane, in another wave. So the cluster a would now go first, "
        "in wave 2, without wave 1's soak of 2 hours."
    )


def test_a_wave_outside_the_listed_clusters_is_not_called_mistyped(mirrored, operator):
    mirrored().load(objects_of(**FLEET))
    waves = [{"selector": "environment=staging"}, {"selector": "environment=prod"}]
    assert warnings(preview(operator, waves=waves, clusters=["local/default/trial"])) == [
        "Wave 2 (environment=prod) has no steps: its selector matches nothing in the listed clusters. "
        "The campaign would end after wave 1."
    ]


def test_a_replacements_wave_is_compared_with_the_machines_own_labels(mirrored, operator):
    objects = objects_of(a={})
    workers = [each["metadata"] for each in objects if each["kind"] == "Machine"][-2:]
    workers[0]["labels"], workers[1]["labels"] = (
        each["labels"] | {"rack": rack} for each, rack in zip(workers, ("north", "south"), strict=True)
    )
    mirrored().load(objects)
    change = {"replace": [each["name"] for each in workers]}
    (warning,) = warnings(preview(operator, change, [{"selector": "rack=nort"}, {"selector": "rack=south"}]))
    assert "matches nothing that you can see. Did you mean rack=north?" in warning


def test_a_blocked_campaign_still_gets_the_suggestion(mirrored, operator):
    mirrored().load(objects_of(**FLEET))
    plan = preview(operator, waves=[{"selector": "environment=prdo"}])
    assert not plan["allowed"]
    assert warnings(plan)[0].endswith("Did you mean environment=prod?")
