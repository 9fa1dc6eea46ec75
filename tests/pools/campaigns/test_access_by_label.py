"""Campaigns and schedules of two teams that share a namespace, and whose roles have selectors."""

from datetime import timedelta

import pytest
from django.utils import timezone

from pools.campaigns.models import Campaign, Schedule, ScheduleRun
from pools.worker.campaigns import start_run
from tests.support.campaigning import confirm, objects_of, post, preview, states
from tests.support.people import grant, selecting, signed_in

ROLL = {"rollout": True}
WEEKLY = {"schedule": "0 2 * * mon", "time_zone": "UTC"}


class Teams:
    """Team ml has the clusters a and b, and team web has hidden, whose pools it has labelled team=ml."""

    def __init__(self, mirror):
        self.mirror, self.objects = mirror, []
        self.ml, self.web = (signed_in("operator", selecting(f"team={each}")) for each in ("ml", "web"))
        self.platform = signed_in("operator")
        self.make("a", "ml").make("b", "ml").make("hidden", "web")

    def make(self, name, team, created=None):
        for each in objects_of(**{name: {}}):
            meta = each["metadata"]
            meta["labels"] = meta.get("labels", {}) | {"team": team if each["kind"] == "Cluster" else "ml"}
            if created:
                meta["creationTimestamp"] = f"{created:%FT%TZ}"
            self.objects.append((name, each))
        return self.record()

    def make_again(self, name, team):
        self.objects = [each for each in self.objects if each[0] != name]
        # No campaign may be as young as the doubt about whose a row is.
        Campaign.objects.update(planned_at=timezone.now() - timedelta(minutes=1))
        ScheduleRun.objects.update(at=timezone.now() - timedelta(minutes=1))
        return self.make(name, team, timezone.now())

    def relabel(self, name, team):
        cluster = next(each for owner, each in self.objects if (owner, each["kind"]) == (name, "Cluster"))
        cluster["metadata"]["labels"]["team"] = team
        return self.record()

    def record(self):
        self.mirror.load([each for _, each in self.objects]).store()
        return self


@pytest.fixture
def teams(db, mirrored):
    return Teams(mirrored())


def start(client, **more):
    reply = confirm(client, preview(client, ROLL, **more))
    assert reply.status_code == 200, reply.text
    return reply.json()["id"]


def shown(client, id):
    return client.get(f"/api/v1/campaigns/{id}")


def clusters_of(campaign):
    return sorted({each["cluster"] for each in (*campaign["steps"], *campaign["skipped"])})


def schedules(client):
    return client.get("/api/v1/schedules").json()["items"]


def next_run():
    Schedule.objects.update(next_at=timezone.now(), due=timezone.now())
    Campaign.objects.update(state="succeeded")
    for each in Campaign.objects.all():
        each.holds.all().delete()
    start_run(str(Schedule.objects.get().pk))
    return ScheduleRun.objects.first()


def test_a_preview_takes_and_explains_only_the_teams_own_clusters(teams):
    plan = preview(teams.ml, ROLL, [{"selector": "team=web"}, {"selector": "team=ml"}])
    assert clusters_of(plan) == ["a", "b"] and not plan["skipped"]
    (empty,) = (each for each in plan["guards"] if each["code"] == "empty-wave")
    assert "matches nothing that you can see" in empty["message"] and "has only ml" in empty["message"]
    assert "hidden" not in str(plan) and shown(teams.web, plan["id"]).status_code == 404


def test_a_cluster_that_they_may_only_view_is_skipped(teams):
    grant(teams.ml.user, "viewer", selecting("team=web"))
    plan = preview(teams.ml, ROLL)
    assert {(each["cluster"], each["code"]) for each in plan["skipped"]} == {("hidden", "role")}


def test_a_team_sees_its_part_of_a_shared_campaign_and_may_only_pause_it(teams):
    id = start(teams.platform, repeat=WEEKLY)
    part = shown(teams.ml, id).json()
    assert (clusters_of(part), part["whole"], part["controls"]) == (["a", "b"], False, ["pause"])
    pages = [teams.ml.get(path).text for path in (f"/campaigns/{id}", "/campaigns", "/api/v1/schedules")]
    assert [("Patch" in text, "hidden-" in text) for text in pages] == [(True, False)] * 3
    assert post(teams.ml, f"/{id}/cancel").status_code == 403
    stop = f"/api/v1/schedules/{part['schedule_id']}/stop"
    assert teams.ml.post(stop, {}, "application/json").status_code == 403
    assert post(teams.ml, f"/{id}/pause").json()["state"] == "paused"


def test_teammates_see_and_control_a_campaign_and_its_schedule(teams):
    id, mate = start(teams.ml, repeat=WEEKLY), signed_in("operator", selecting("team=ml", "local/default"))
    assert shown(teams.web, id).status_code == 404 and schedules(teams.web) == []
    assert post(mate, f"/{id}/cancel").json()["state"] == "cancelled"
    (schedule,) = schedules(mate)
    assert mate.post(f"/api/v1/schedules/{schedule['id']}/stop", {}, "application/json").status_code == 200


def test_a_new_cluster_with_an_old_name_learns_nothing_of_the_old_ones_campaign(teams):
    id = start(teams.ml, name="Secret", repeat=WEEKLY)
    held = preview(teams.ml, ROLL)["skipped"][0]
    assert held["message"].startswith("The campaign “Secret” holds it.")
    teams.make_again("a", "web")

    assert shown(teams.web, id).status_code == 404 and schedules(teams.web) == []
    plan = preview(teams.web, ROLL)
    assert plan["skipped"][0]["message"].startswith("Another campaign holds it.") and "Secret" not in str(
        plan
    )
    assert clusters_of(shown(teams.ml, id).json()) == ["a", "b"]
    assert post(teams.ml, f"/{id}/cancel").json()["state"] == "cancelled"


def test_a_schedule_leaves_out_a_cluster_that_was_relabelled_and_takes_one_that_came(teams):
    start(teams.ml, repeat=WEEKLY)
    teams.relabel("b", "web").make("c", "ml")
    run = next_run()
    assert [(each.cluster, each.code) for each in run.omissions] == [("b", "role-lost")]
    assert clusters_of(shown(teams.ml, run.campaign_id).json()) == ["a", "c"]
    assert schedules(teams.web) == []


def test_a_campaign_halts_when_a_cluster_is_relabelled_away_from_its_sponsor(estate):
    platform, web = estate.operator, signed_in("operator", selecting("team=web"))
    estate.make(a={"team": "ml", "tier": "first"}, b={"team": "ml"})
    estate.operator = signed_in("operator", selecting("team=ml"))
    estate.start(ROLL, [{"selector": "tier=first"}, {"selector": ""}])
    assert "running" in states(estate.work())
    before = {name for name in estate.machines() if name.startswith("b-")}
    estate.change("Cluster", "b", {"metadata": {"labels": {"team": "web"}}})

    halted = estate.play()
    assert (halted["state"], clusters_of(halted)) == ("halted", ["a"])
    assert "not yours to see" in halted["cause"] and before <= estate.machines()
    assert "has lost a role" in shown(web, estate.id).json()["cause"]
    assert [estate.control("resume", each).status_code for each in (None, web, platform)] == [403, 403, 200]
    assert estate.play()["state"] == "succeeded"
