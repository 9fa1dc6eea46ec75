from datetime import timedelta

import pytest
from django.utils import timezone
from msgspec.structs import replace

from pools.actions import log_writer
from pools.actions.models import Action
from pools.history.rollouts.cluster_upgrade import overall, part_of
from pools.status.progress.progress import Progress, RolloutState
from pools.status.state.target import Forecast
from tests.support.objects import NOW, VERSION, Fleet, put
from tests.support.pages import text_of
from tests.support.people import signed_in
from tests.support.planning import add_topology, plan_for
from tests.support.status import summary_with

NEW = "v1.99.0"
ROLLING = Progress(
    RolloutState.ROLLING, 1, 3, change="x", forecast=Forecast(*[NOW + timedelta(minutes=10)] * 3)
)
WAITING = Progress(RolloutState.WAITING, 0, 3, change="x", code="turn")


def upgrade(*progresses):
    fleet = Fleet()
    pools = [fleet.control_plane(), fleet.deployment("a"), fleet.deployment("b"), fleet.machine_pool()]
    summaries = (
        summary_with(fleet.records(pool), NOW, each) for pool, each in zip(pools, progresses, strict=True)
    )
    return overall([part_of(each, NEW, None) for each in summaries], NEW, NOW)


def test_the_forecast_adds_the_pools_that_take_turns():
    whole = upgrade(ROLLING, WAITING, WAITING, WAITING)
    assert whole.sentence == f"0 of 4 pools and 1 of 12 machines on {NEW}"
    assert whole.cause == "It waits for control."
    # Five minutes a machine: the control plane, then two deployments in turn, beside the machine pool.
    assert whole.forecast.likely == NOW + timedelta(minutes=10 + 15 + 15)


def test_a_stalled_pool_is_named_and_a_deferred_one_is_left_out():
    stalled = replace(ROLLING, state=RolloutState.STALLED, cause="Quota exceeded.", forecast=None)
    whole = upgrade(ROLLING, stalled, replace(WAITING, code="deferred"), WAITING)
    assert (whole.cause, whole.total, whole.forecast) == ("It waits for a. Quota exceeded.", 9, None)


def test_a_pool_that_is_idle_on_the_old_version_is_not_done():
    assert upgrade(*[Progress(RolloutState.IDLE, 3, 3)] * 4).updated == 0


@pytest.mark.parametrize("strategy", ["RollingUpdate", "OnDelete"])
def test_the_action_page_shows_each_pool_and_what_it_waits_for(mirrored, db, strategy):
    fleet, version, now = Fleet(), VERSION.rpartition(".")[0] + ".99", timezone.now()
    plane, web = fleet.control_plane(), fleet.deployment()
    put(web, "spec.rollout.strategy.type", strategy)
    for pool in (plane, web):
        add_topology(fleet, pool)
    plan = plan_for(fleet, "upgrade", fleet.cluster, version=version)
    fleet.cluster["spec"]["topology"]["version"] = plane["spec"]["version"] = version
    mirrored().load(fleet.objects)
    action = Action.objects.create(
        action="upgrade",
        management="local",
        namespace="default",
        kind="cluster",
        names=["shop"],
        cluster="shop",
        params={"version": version},
        state="verifying",
        preview=log_writer.encode(plan),
        confirmed_at=now,
        written_at=now,
    )

    text = text_of(signed_in("viewer").get(action.get_absolute_url()))

    assert f"0 of 2 pools and 0 of 6 machines on {version}" in text
    assert "It waits for control." in text
    assert "web 0 of 3 Waiting The control plane is upgraded first." in text
    assert ("no finish time while web needs a person" in text) == (strategy == "OnDelete")
