"""Campaigns that repeat. Most of these need only the mirror; those that run a step use an API server."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db.models import F
from django.utils import timezone
from redis import RedisError

from pools.access.models import Grant
from pools.campaigns.models import Campaign, Schedule, ScheduleRun
from pools.campaigns.planning.preview import plan_campaign
from pools.campaigns.schedules import start_run
from pools.notifications.models import Delivery
from pools.worker.campaigns import start_run as start_run_task
from tests.support.campaigning import WORKERS, confirm, objects_of, only_workers, post, preview, states
from tests.support.people import grant, signed_in, signed_on, through_a_group
from tests.support.receiver import routes_file

WEEKLY = {"schedule": "0 2 * * mon", "time_zone": "Europe/Berlin"}
OVER_30_DAYS = {"rollout": True, "older_than_days": 30}


@pytest.fixture(autouse=True)
def routes(settings, tmp_path):
    """Nothing is delivered to these: the tests read the outbox."""
    settings.WEBHOOK_URL = "http://127.0.0.1:1/"
    settings.NOTIFICATION_ROUTES = routes_file(
        tmp_path, {"name": "pager", "apprise": "opsimate://key@127.0.0.1:1"}
    )


def told(route="json"):
    rows = Delivery.objects.filter(destination=route, key__regex="^(schedule|campaign):").order_by("pk")
    return [(each.event, json.loads(each.body)["text"]) for each in rows]


def its_time_comes(weeks_ago=0):
    at = timezone.now() - timedelta(weeks=weeks_ago)
    Schedule.objects.filter(stopped_at=None).update(next_at=at, due=at)
    start_run_task(str(Schedule.objects.get().pk))
    return ScheduleRun.objects.first()


class Shops:
    """Clusters a and b in one namespace and c in another. Each has a control plane of 1, and 2 workers."""

    def __init__(self, mirror):
        self.mirror, self.owner = mirror, signed_in("operator", name="dana")
        self.objects = [*objects_of(a={"tier": "first"}, b={}), *objects_of("other", c={})]
        self.age()

    def age(self, **days):
        """Makes one worker of each of these clusters that old."""
        for cluster, old in days.items():
            workers = (each for each in self.objects if each["metadata"]["name"].startswith(f"{cluster}-web"))
            machine = next(each for each in workers if each["kind"] == "Machine")
            machine["metadata"]["creationTimestamp"] = f"{timezone.now() - timedelta(days=old):%FT%TZ}"
        self.mirror.load(self.objects)
        self.mirror.store()
        return self

    def repeat(self, waves=({"selector": ""},), **repeat):
        plan = preview(self.owner, OVER_30_DAYS, waves, repeat=WEEKLY | repeat)
        reply = confirm(self.owner, plan)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def shown(self, client=None):
        (found,) = (client or self.owner).get("/api/v1/schedules").json()["items"]
        return found


@pytest.fixture
def shops(mirrored, db):
    return Shops(mirrored())


def steps_in(run):
    return {step.name: step.code for step in run.campaign.steps.exclude(code="no-change")}


def test_with_nothing_to_do_it_is_set_up_and_looks_again_quietly(shops):
    first = shops.repeat()
    assert (first["state"], first["code"], first["total"]) == ("succeeded", "nothing-to-do", 0)
    assert "Its schedule is set up" in shops.owner.get(first["url"]).text
    assert its_time_comes().campaign is None
    shown = shops.shown()
    assert (shown["id"], shown["cause"], told()) == (first["schedule_id"], "", [])
    assert [run["outcome"] for run in shown["runs"]] == ["nothing_to_do"] * 2
    assert shops.owner.get("/campaigns").text.count("No pool was due.") == 2
    assert shops.owner.get("/api/v1/campaigns").json()["items"] == []

    shops.age(b=31)
    run = its_time_comes()
    assert (steps_in(run), run.campaign.state, run.campaign.sponsor) == ({"b-web": ""}, "waiting", "dana")
    assert shops.owner.get(f"/api/v1/campaigns/{run.campaign_id}").json()["schedule_id"] == shown["id"]


def test_the_preview_gives_the_terms_and_warns_of_a_slip(shops):
    plan = preview(shops.owner, OVER_30_DAYS, [{"selector": "tier=none"}], repeat=WEEKLY)
    assert (plan["allowed"], "nothing-to-do" in plan["to_acknowledge"]) == (True, True)
    page = shops.owner.get(plan["url"]).text
    assert all(each in page for each in ("every Monday at 02:00", "at most 50 machines", "37 days old"))
    assert not Schedule.objects.exists()
    assert [confirm(shops.owner, plan).status_code for _ in range(2)] == [200, 409]
    assert shops.shown(signed_in("operator", name="lee"))["controls"] == ["stop"]
    assert "already-repeats" in preview(shops.owner, OVER_30_DAYS, repeat=WEEKLY)["to_acknowledge"]


def test_a_later_start_takes_the_pools_that_will_be_old_enough_by_then(shops):
    start = (timezone.now() + timedelta(days=10)).isoformat()
    plan = preview(shops.age(a=25, b=15).owner, OVER_30_DAYS, [{"selector": ""}], not_before=start)
    assert [each["name"] for each in plan["steps"]] == ["a-web"]


def test_a_schedule_whose_pools_no_longer_match_says_so(shops):
    shops.repeat([{"selector": "tier=first"}])
    for labels, outcome in [({}, "missed"), ({"tier": "first"}, "nothing_to_do")]:
        shops.objects = objects_of(a=labels)
        shops.age()
        assert its_time_comes().outcome == outcome
    assert [event for event, _ in told("pager")] == ["campaign.run_missed", "incident.resolved"]


def test_the_cap_counts_whole_pools_and_takes_the_oldest_first(shops):
    first = shops.age(a=40, b=60, c=50).repeat(max_machines=5)
    assert ([each["name"] for each in first["steps"]], first["machines"]) == (["b-web", "c-web"], 4)
    (left_out,) = shops.shown()["runs"][0]["left_out"]
    assert (left_out["name"], left_out["code"]) == ("a-web", "over-cap")
    post(shops.owner, f"/{first['id']}/cancel")
    shops.age(b=0, c=35)
    assert steps_in(its_time_comes()) == {"a-web": "", "c-web": ""}


def test_a_pool_that_alone_exceeds_the_cap_is_named_and_notified(shops):
    first = shops.age(a=40).repeat(max_machines=1)
    assert (first["code"], first["left_out"], told()) == ("some-skipped", 1, [])
    run = its_time_comes()
    assert (run.outcome, [each.code for each in run.omissions]) == ("missed", ["larger-than-cap"])
    assert "left out a-web. It has 2 machines, and the cap is 1" in told()[0][1]


def test_no_run_starts_while_the_last_is_open_and_cancelling_that_keeps_the_schedule(shops):
    first = shops.age(a=40).repeat()
    assert "Only this run ends" in shops.owner.get(first["url"]).text
    shops.age(b=40)
    assert [its_time_comes().code for _ in range(2)] == ["last-run-open"] * 2
    assert ([event for event, _ in told()], Campaign.objects.count()) == (["campaign.run_missed"], 1)
    assert "still open" in shops.shown()["cause"]
    post(shops.owner, f"/{first['id']}/cancel")
    assert (its_time_comes().outcome, shops.shown()["cause"]) == ("started", "")
    assert [event for event, _ in told("pager")] == ["campaign.run_missed", "incident.resolved"]


@pytest.mark.parametrize("fault", ["account", "role", "groups", "read-only", "error"])
def test_a_run_that_cannot_start_is_notified_and_shown(shops, settings, monkeypatch, fault):
    if fault == "groups":
        through_a_group(shops.owner.user)
    shops.repeat()
    shops.age(a=40)
    match fault:
        case "account":
            User.objects.update(is_active=False)
        case "role":
            Grant.objects.all().delete()
        case "groups":
            signed_on(hours_ago=13)
        case "read-only":
            settings.READ_ONLY = True
        case "error":
            monkeypatch.setattr(start_run, "plan_campaign", lambda view, intent: 1 / 0)
    run, viewer = its_time_comes(), signed_in("viewer")
    assert (run.outcome, run.code) == ("missed", fault if fault in ("read-only", "error") else "owner")
    assert [text.endswith(run.message) for _, text in told()] == [True]
    assert run.message in shops.shown(viewer)["cause"]
    assert "Its last run was missed" in viewer.get("/campaigns").text
    assert Schedule.objects.get().next_at > timezone.now()


def test_a_run_keeps_to_its_owners_present_scope_and_tells_what_was_lost(shops):
    shops.repeat()
    Grant.objects.all().delete()
    grant(shops.owner.user, "operator", "local/other")
    shops.age(a=40, c=40)
    run = its_time_comes()
    assert (steps_in(run), {each.code for each in run.omissions}) == ({"c-web": ""}, {"role-lost"})
    assert "dana no longer has the operator role there" in told()[0][1]
    assert shops.shown()["runs"][0]["left_out"] == []


@pytest.mark.parametrize("outage", ["mirror", "redis"])
def test_it_waits_for_live_data_tells_once_that_lasts_and_then_starts(shops, monkeypatch, outage):
    def no_redis(*arguments, **options):
        raise RedisError

    shops.repeat()
    shops.age(a=40)
    with monkeypatch.context() as patch:
        shops.mirror.fail() if outage == "mirror" else patch.setattr(start_run, "FleetView", no_redis)
        its_time_comes()
        assert (shops.shown()["code"], told(), ScheduleRun.objects.count()) == ("not-live", [], 1)
        Schedule.objects.update(waiting_since=F("waiting_since") - timedelta(minutes=10))
        its_time_comes(), its_time_comes()
        assert [event for event, _ in told()] == ["campaign.run_missed"]
        assert [run["code"] for run in shops.shown()["runs"]] == ["not-live", ""]
    shops.age()
    assert (its_time_comes().outcome, shops.shown()["code"]) == ("started", "")


def test_one_management_cluster_that_stays_down_costs_only_its_own_pools(mirrored, db):
    shops, far = Shops(mirrored()), mirrored("far")
    far.load(objects_of(d={}))
    shops.repeat()
    shops.age(a=40)
    far.fail()
    assert its_time_comes().outcome == "nothing_to_do"  # still the first
    Schedule.objects.update(waiting_since=F("waiting_since") - timedelta(minutes=10))
    assert steps_in(its_time_comes())["a-web"] == ""
    assert "left out far. This management cluster is not live" in told()[0][1]
    assert "far" not in json.dumps(shops.shown(signed_in("viewer", "local")))


def test_missed_times_make_one_run_and_an_overdue_one_shows(shops):
    shops.repeat()
    shops.age(a=40)
    Schedule.objects.update(next_at=timezone.now() - timedelta(weeks=3))
    assert shops.shown()["code"] == "overdue"
    run = its_time_comes(weeks_ago=3)
    start_run_task(str(run.schedule_id))
    assert (ScheduleRun.objects.first(), Schedule.objects.get().next_at > timezone.now()) == (run, True)


@pytest.mark.parametrize("meanwhile", ["another worker", "a stop"])
def test_a_worker_that_is_overtaken_while_it_plans_starts_nothing(shops, monkeypatch, meanwhile):
    def slowly(view, intent):
        monkeypatch.setattr(start_run, "plan_campaign", plan_campaign)
        planned = plan_campaign(view, intent)
        if meanwhile == "a stop":
            shops.owner.post(f"/campaigns/schedules/{schedule}/stop")
        else:
            Schedule.objects.update(due=timezone.now())  # The claim has run out.
            start_run_task(schedule)
        return planned

    schedule = shops.repeat()["schedule_id"]
    shops.age(a=40)
    monkeypatch.setattr(start_run, "plan_campaign", slowly)
    its_time_comes()
    assert Campaign.objects.count() == ScheduleRun.objects.count() == 1 + (meanwhile == "another worker")


def test_a_crash_while_a_run_is_stored_leaves_it_to_the_next_worker(shops, monkeypatch):
    def die(*arguments, **options):
        raise SystemExit

    schedule = shops.repeat()["schedule_id"]
    shops.age(a=40)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(start_run, "record_run", die)
        its_time_comes()
    assert Campaign.objects.count() == 1
    Schedule.objects.update(due=timezone.now())
    start_run_task(schedule)
    assert Campaign.objects.filter(state="waiting").count() == 1


def test_it_is_stopped_only_by_someone_with_the_role_on_all_of_it(shops):
    first = shops.age(a=40).repeat()
    path, partial = f"/api/v1/schedules/{first['schedule_id']}/stop", signed_in("operator", "local/other")
    shown = shops.shown(partial)
    assert (shown["whole"], shown["controls"], shown["runs"][0]["campaign_id"]) == (False, [], None)
    assert partial.post(path, {}, "application/json").status_code == 403
    assert partial.get("/api/v1/schedules?selector=tier=first").json()["items"] == []
    replies = [shops.owner.post(path, {"reason": "Moving"}, "application/json") for _ in range(2)]
    assert [each.status_code for each in replies] == [200, 409]
    assert (shops.shown()["state"], Campaign.objects.get().state) == ("stopped", "waiting")
    assert (its_time_comes().campaign_id, ScheduleRun.objects.count()) == (Campaign.objects.get().pk, 1)


@pytest.mark.parametrize(("selector", "state"), [("tier=first", "pending"), ("tier=renamed", "held")])
def test_an_empty_wave_holds_the_next_unless_its_pools_are_just_young(shops, selector, state):
    shops.repeat([{"selector": selector, "soak_seconds": 3600}, {"selector": ""}])
    shops.age(b=40)
    assert its_time_comes().campaign.steps.get(left_out=False).state == state


def test_the_form_plans_a_repeat_and_gives_it_back(shops):
    start = (timezone.now() + timedelta(days=20)).replace(microsecond=0)
    form = {"name": "Fresh", "kind": "rollout", "wave": [""], "wave1-soak_unit": "minutes"}
    form |= {"repeat_days": "* * sat", "repeat_time": "03:30", "max_machines": "9", "time_zone": "Asia/Tokyo"}
    for wrong, message in [
        ({"not_before": "2020-01-01T00:00Z"}, "has passed"),
        ({"time_zone": ""}, "Fill this in"),
    ]:
        reply = shops.owner.post("/campaigns/new", form | wrong)
        assert (reply.status_code, message in reply.text, 'value="03:30"' in reply.text) == (400, True, True)
    shops.owner.post("/campaigns/new", form | {"not_before": start.isoformat()})
    campaign = Campaign.objects.get()
    assert (campaign.intent.repeat.schedule, campaign.intent.not_before) == ("30 3 * * sat", start)
    again = shops.owner.get(f"/campaigns/new?like={campaign.id}").context["form"]
    assert all(str(again[name].value()) == form[name] for name in list(form)[4:])
    confirm(shops.owner, shops.owner.get(f"/api/v1/campaigns/{campaign.id}").json())
    schedule = Schedule.objects.get()
    assert (schedule.next_at > start, schedule.intent.not_before) == (True, None)


def test_a_warning_that_was_accepted_for_the_first_run_holds_the_second(estate):
    only_workers(estate.make(shop={}), "shop")
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}
    estate.change("MachineDeployment", "shop-web", {"spec": {"rollout": {"strategy": strategy}}})
    estate.controllers.settle()
    (code, *_) = estate.refresh().start({"rollout": True}, WORKERS, repeat=WEEKLY)["to_acknowledge"]
    estate.control("cancel")
    estate.id = str(its_time_comes().campaign_id)
    shown = estate.play()
    assert (shown["code"], code in shown["to_acknowledge"], estate.proxy.attempts) == ("step-held", True, 0)
    assert [event for event, _ in told()] == ["campaign.halted"]
    assert estate.control("resume", acknowledge=shown["to_acknowledge"]).status_code == 200
    assert states(estate.work()) == ["running"]


def test_a_pool_that_has_outgrown_the_cap_by_its_turn_is_skipped(estate):
    only_workers(estate.make(a={}, b={}), "a", "b")
    estate.start({"rollout": True}, WORKERS, repeat=WEEKLY | {"max_machines": 4})
    estate.change("MachineDeployment", "a-web", {"spec": {"replicas": 3}})
    estate.controllers.settle()
    steps = estate.refresh().work()["steps"]
    assert [(each["state"], each["code"]) for each in steps] == [("skipped", "over-cap"), ("running", "")]
