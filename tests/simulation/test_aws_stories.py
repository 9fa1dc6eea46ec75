"""Scripted stories on AWS pools, held to the same checks as the seeded ones."""

from collections import Counter

import pytest

from capi_dashboard.demo import keys
from pools.history.machines import reasons
from pools.status.health.rules import providers
from pools.status.state import members
from tests.simulation.aws_incidents import TYPE, AwsIncidents
from tests.simulation.story import Length, play

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

WITH, WITHOUT = "render-frames", "render-tiles"  # three instances with Machines, and two without


def size(replicas):
    return lambda aws, pool: aws.edit(pool, "MachinePool", "spec.replicas", replicas)


def instance_type(value):
    return lambda aws, pool: aws.edit(pool, "AWSMachinePool", TYPE, value)


def cause(key, value=""):
    return lambda aws, pool: aws.annotate(pool, key, value, f"{key} is set to {value!r}")


DENIED = {60: cause(keys.ACCESS_DENIED), 900: cause(keys.ACCESS_DENIED, None)}
REFUSED = {60: cause(keys.REFUSED_UPDATE), 61: size(4), 1500: cause(keys.REFUSED_UPDATE, None)}
# Each has its pool, its acts by the second, and the reasons for its departures.
STORIES = {
    "a slow group lists a replaced instance": (
        WITH,
        {60: cause(keys.SLOW_GROUP), 61: AwsIncidents.replace},
        {"deleted": 1},
    ),
    "a scale-down": (WITH, {60: size(2)}, {"scale-down": 1}),
    "a refresh before a scale-up is listed": (
        WITH,
        {60: size(4), 90: instance_type("m7i.large")},
        {"rollout": 4},
    ),
    "going back midway": (
        WITHOUT,
        {60: instance_type("m7i.large"), 100: instance_type("m6i.xlarge")},
        {"rollout": 3},
    ),
    "a new image": (WITHOUT, {60: cause(keys.NEW_IMAGE, "1")}, {"rollout": 2}),
    "a second image midway": (
        WITH,
        {60: cause(keys.NEW_IMAGE, "1"), 300: cause(keys.NEW_IMAGE, "2")},
        {"rollout": 5},
    ),
    "a refresh while updates are refused": (
        WITH,
        REFUSED | {100: instance_type("m7i.large"), 300: cause(keys.REFUSED_UPDATE, None)},
        {"rollout": 2, "unknown": 1},  # The first Machine goes while the list is still stale.
    ),
    "a denied credential": (WITHOUT, DENIED, {}),
}


def played(name, acts, seed=0):
    def script(stage):
        aws, (pool,) = (
            AwsIncidents(stage, stage.chance),
            (each for each in stage.fleet.pools if each.name == name),
        )
        for at, act in acts.items():
            stage.clock.after(at, act, aws, pool)

    return play(seed, Length(spells=0, incidents=0), script)


@pytest.mark.parametrize(("seed", "title"), list(enumerate(STORIES)))
def test_every_promise_holds(seed, title):
    pool, acts, departures = STORIES[title]
    outcome = played(pool, acts, seed)

    assert not outcome.failures, outcome.report()
    assert Counter(each.gone_because for each in outcome.stage.dashboard.departures) == departures


@pytest.mark.parametrize(
    ("check", "acts", "module", "function", "stand_in"),
    [
        ("false alarm", {60: size(2)}, members, "excuse_departure", lambda state, *rest: state),
        ("departure", {60: size(2)}, reasons, "_surplus_reason", lambda *all: reasons.GoneBecause.ROLLOUT),
        ("missed fault", DENIED, providers, "provider_error_of", lambda *all: None),
        ("missed fault", REFUSED, providers, "provider_error_of", lambda *all: None),
    ],
)
def test_the_checks_notice_a_product_that_misreads_aws(monkeypatch, check, acts, module, function, stand_in):
    monkeypatch.setattr(module, function, stand_in)

    assert check in {each.check for each in played(WITH, acts).failures}
