"""A selector picks the past by the labels that it had then, on every page."""

from datetime import UTC, datetime, timedelta
from importlib import import_module
from unittest import mock

import pytest
from django.apps import apps
from django.test import Client

from pools.actions import log_writer
from pools.actions.models import Action, ActionState
from pools.history.rollouts.models import Rollout, VersionSample
from tests.support.people import bearer
from tests.support.rolling import NEW, Scene
from tests.support.timeline import Worker


@pytest.fixture
def relabelled(db, mirrored):
    """A cluster had a rollout and an action as team ml's, and now belongs to team web."""
    scene = Scene("MachineDeployment", 1, datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1))
    labels, worker = scene.fleet.cluster["metadata"]["labels"], Worker(now=scene.now)
    labels["team"] = "ml"
    worker.see(scene.fleet.objects)
    scene.upgrade().new_set(2)
    worker.see(scene.fleet.objects)
    worker.see(scene.replace().fleet.objects).wait(60)
    action = Action.objects.create(
        **Rollout.objects.values("management", "namespace", "cluster").get(),
        action="pause",
        kind="machinedeployment",
        names=["workers"],
        state="succeeded",
        pool_kind="machinedeployment",
        pool_name="workers",
    )
    log_writer.note(action, "confirmed", "Confirmed.", by="ana")
    worker.wait(10)
    labels["team"] = "web"
    worker.see(scene.fleet.objects).wait(60)
    mirrored().load(scene.fleet.objects, now=datetime.now(UTC))
    assert Rollout.objects.get().ended_at


def read(path, team, **query):
    reply = Client(headers=bearer("viewer")).get(f"/api/v1/{path}", {"selector": f"team={team}", **query})
    return reply.json()


def counts(team):
    lists = [read("rollouts", team), read("timeline", team, topic="rollouts")]
    lists += [read("actions", team), read("timeline", team, topic="actions")]
    return [len(each["items"]) for each in lists]


def test_rollouts_the_action_log_and_the_timeline_agree(relabelled):
    assert (counts("ml"), counts("web")) == ([1, 2, 1, 1], [0, 0, 0, 0])


@pytest.mark.parametrize(("pool", "team"), [("workers", "web"), ("", "web"), ("gone", "ml")])
def test_an_actions_trouble_goes_to_the_team_that_has_its_target_now(relabelled, pool, team):
    Action.objects.update(pool_name=pool, labels='{"team":"ml"}')

    with mock.patch.object(log_writer, "announce") as announce:
        log_writer.move(Action.objects.get(), ActionState.HALTED, "A machine did not join.")

    assert announce.call_args.kwargs["labels"]["team"] == team


def test_rows_of_an_earlier_release_get_their_labels_from_the_timeline(relabelled):
    stored = [model.objects.get().labels for model in (Rollout, Action)]
    for model in (Rollout, Action):
        model.objects.update(labels="")

    import_module("pools.history.migrations.0003_label_the_past").copy_labels(apps, None)

    assert [model.objects.get().labels for model in (Rollout, Action)] == stored
    assert (counts("ml"), counts("web")) == ([1, 2, 1, 1], [0, 0, 0, 0])


def test_the_upgrade_trend_counts_machines_for_the_team_that_had_them(relabelled):
    def trend(team, **filters):
        points = read("upgrade-report", team, version=NEW, **filters)["trend"]
        return [(each["on"], each["behind"]) for each in points]

    first = VersionSample.objects.earliest("at")
    first.pk, first.at, first.machines = None, first.at - timedelta(minutes=30), {"v1.20.0": 1}
    first.save()

    assert (trend("ml"), trend("web")) == ([(0, 1), (1, 0), (0, 0)], [(1, 0)])
    assert trend("ml", namespace="other") == []
