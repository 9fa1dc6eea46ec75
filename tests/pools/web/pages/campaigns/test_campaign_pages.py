"""The pages of campaigns, over the real engine and API server."""

from datetime import timedelta

from django.utils import timezone

from pools.campaigns.models import Campaign, CampaignStep
from tests.support.campaigning import NEW, WORKERS, only_workers
from tests.support.people import signed_in

FORM = {"name": "Patch", "kind": "versions", "versions": NEW, "wave": [""], "wave1-soak_unit": "minutes"}
TWO_WAVES = FORM | {
    "wave": ["", ""],
    "wave1-selector": "tier=first",
    "wave1-soak": "1.5",
    "wave2-soak_unit": "hours",
    "wave2-approval": "on",
}
NIGHTS = {"opens": "22:00", "closes": "06:30", "days": ["mon", "thu"], "time_zone": "europe/berlin"}


def resubmitted(reply):
    """What a browser would send from that form."""
    forms = [reply.context["form"], *reply.context["waves"]]
    values = {field.html_name: field.value() for form in forms for field in form}
    return {name: value for name, value in values.items() if value} | {"wave": [""] * (len(forms) - 1)}


def test_the_form_keeps_what_was_typed_and_plans_it(estate):
    client = estate.make(one={"tier": "first"}, two={}).operator
    typed = TWO_WAVES | NIGHTS | {"versions": " 1.33.9;\u00a0v1.34.2, ", "images": "a -> b\r\n\r\nc=d"}
    for wrong, message in [
        ({"versions": "newest"}, "ersion"),
        ({"wave1-selector": "tier in ("}, 'id="id_wave1-selector_error"'),
        ({"wave2-concurrency": "101"}, "less than or equal to 100"),
        ({"wave2-soak": "721"}, "30 days at most"),
        ({"closes": ""}, "Fill this in."),
        ({"time_zone": "<b>Mars"}, "&lt;b&gt;Mars&#39; is not a time zone"),
        ({"images": "alone"}, "OLD = NEW"),
        ({"clusters": ", ;"}, "This names no cluster."),
    ]:
        reply = client.post("/campaigns/new", typed | wrong)
        assert reply.status_code == 400
        assert message in reply.text
        kept = resubmitted(reply)
        assert all(kept.get(name, "") == value for name, value in (typed | wrong).items() if value != "on")
    assert not Campaign.objects.exists()

    added = resubmitted(client.post("/campaigns/new", typed | {"add": ""}))
    removed = resubmitted(client.post("/campaigns/new", added | {"remove": "wave1"}))
    assert (len(added["wave"]), len(removed["wave"]), removed["wave1-approval"]) == (3, 2, True)

    preview = client.post("/campaigns/new", typed, follow=True)
    intent = Campaign.objects.get().intent
    assert (intent.change.versions, intent.change.images) == ((NEW, "v1.34.2"), {"a": "b", "c": "d"})
    assert [(wave.soak_seconds, wave.approval) for wave in intent.waves] == [(90, False), (0, True)]
    assert "on Mon, Thu from 22:00 until 06:30, Europe/Berlin" in preview.text
    assert all(name in preview.text for name in estate.machines())

    again = resubmitted(client.get(f"/campaigns/new?like={Campaign.objects.get().id}"))
    client.post("/campaigns/new", again)
    assert [each.intent for each in Campaign.objects.all()] == [intent, intent]
    other = signed_in("operator", name="lee")
    assert other.get(f"/campaigns/new?like={Campaign.objects.first().id}").status_code == 404


def test_a_page_s_selector_filters_or_ticks_are_carried_over(estate):
    client, place = estate.make(one={"tier": "first"}, two={}).operator, f"local/{estate.namespace}"

    def opened(page):
        link = client.get(page).text.partition('id="start-campaign" href="')[2].partition('"')[0]
        return resubmitted(client.get(link.replace("&amp;", "&")))

    report = opened(f"/rollouts/upgrade?version={NEW}&selector=tier%3Dfirst")
    assert (report["versions"], report["labels"], report.get("clusters")) == (NEW, "tier=first", None)
    client.post("/campaigns/new", report | {"name": "Patch"})
    assert {step.cluster for step in Campaign.objects.get().steps.all()} == {"one"}
    assert opened("/clusters?q=two&version=v1.33.4")["clusters"] == f"{place}/two"
    assert client.get("/campaigns/new?from=clusters&q=nothing-is-called-this").status_code == 400
    assert client.get("/campaigns/new?from=cluster&cluster=").status_code == 400

    link = f"/campaigns/new?from=cluster&amp;cluster=local%2F{estate.namespace}%2Ftwo"
    assert link in client.get(f"/clusters/{place}/two").text
    assert link not in signed_in("viewer").get(f"/clusters/{place}/two").text
    assert resubmitted(client.get(link.replace("&amp;", "&")))["clusters"] == f"{place}/two"

    reply = client.post("/campaigns/selection", {"all": "true", "filters": "cluster=two", "shown": "2"})
    assert "The page showed 2 machines, and now there are 3." in reply.text
    client.post("/campaigns/new", resubmitted(reply))
    chosen = {name for step in Campaign.objects.first().steps.all() for name in step.machines.values()}
    assert chosen == {name for name in estate.machines() if name.startswith("two")}


def test_it_is_confirmed_once_and_controlled_by_role(estate):
    client = estate.make(one={"tier": "first"}, two={}).operator
    url = client.post("/campaigns/new", TWO_WAVES | {"wave1-approval": "on"}).url
    estate.id = url.rpartition("/")[2]
    answers = {"reason": "Fixes <a> CVE", "acknowledge": client.get(url).context["part"].answer}
    refused = client.post(url, answers | {"confirm": "Pitch"})
    assert (refused.status_code, 'value="Fixes &lt;a&gt; CVE"' in refused.text) == (422, True)
    assert [client.post(url, answers | {"confirm": "Patch"}).url for _ in range(2)] == [url, url]
    assert [entry["code"] for entry in estate.work()["timeline"]].count("confirmed") == 1

    second, on_call = signed_in("operator", name="lee"), signed_in("on-call")
    for who, offered in [
        (signed_in("viewer"), set()),
        (on_call, {"pause"}),
        (client, {"pause", "cancel", "skip 1"}),
        (second, {"pause", "cancel", "skip 1", "approve 1"}),
    ]:
        text = who.get(url).text
        wanted = ("pause", "resume", "cancel", "skip 1", "approve 1")
        assert {each for each in wanted if f'name="control" value="{each}"' in text} == offered
    for _ in range(2):
        second.post(url, {"control": "approve 1"})
    assert [wave["approved_by"] for wave in estate.shown()["waves"]] == ["lee", ""]

    Campaign.objects.update(due=timezone.now() - timedelta(minutes=5))
    assert "No worker is running this campaign" in client.get(url).text
    before = Campaign.objects.get().revision
    on_call.post(url, {"control": "pause"})
    stale = client.post(url, {"control": "resume", "shown": before, "reason": "All clear"}, follow=True)
    assert ("Read it again first" in stale.text, 'value="All clear"' in stale.text) == (True, True)
    assert estate.shown()["state"] == "paused"
    client.post(url, {"control": "resume", "shown": before + 1})
    client.post(url, {"control": "skip 2", "reason": "Later"})
    assert (estate.shown()["state"], estate.shown()["steps"][1]["state"]) == ("waiting", "skipped")
    assert "0 of 4 steps succeeded, 1 skipped" in client.get("/campaigns").text


def test_a_second_click_neither_fails_nor_does_anything_more(estate):
    client, second = estate.make(a={}, b={}, c={}).operator, signed_in("operator", name="lee")
    only_workers(estate, "a", "b", "c")
    estate.start(waves=[WORKERS[0] | {"approval": True}])
    url = f"/campaigns/{estate.id}"

    def click_twice(who, control):
        form = {"control": control, "shown": Campaign.objects.get().revision, "reason": "Because"}
        assert "Not done" not in who.post(url, form, follow=True).text
        once = estate.shown()
        assert "Not done" not in who.post(url, form, follow=True).text
        assert all(estate.shown()[each] == once[each] for each in ("state", "timeline"))
        return once

    assert click_twice(second, "approve 1")["waves"][0]["approved_by"] == "lee"
    assert click_twice(client, "pause")["state"] == "paused"
    assert click_twice(client, "resume")["state"] == "waiting"
    changed = {"spec": {"template": {"spec": {"version": "v1.33.5"}}}}
    estate.server.patch("MachineDeployment", estate.namespace, "a-web", changed)
    assert estate.work()["state"] == "halted"
    CampaignStep.objects.filter(left_out=False).update(state="held")  # As if all three had started at once.
    assert [estate.control("skip").status_code for _ in range(2)] == [200, 409]
    assert [step["state"] for step in click_twice(client, "skip 2")["steps"]] == ["skipped"] * 2 + ["held"]
    assert click_twice(client, "cancel")["state"] == "cancelled"
    assert "Not done" in client.post(url, {"control": "pause"}, follow=True).text


def test_a_repeated_skip_does_not_reach_the_next_halt_and_a_refused_one_says_so(estate):
    estate.make(a={}, b={}, c={})
    only_workers(estate, "a", "b", "c")
    estate.start(waves=[WORKERS[0]])
    changed = {"spec": {"template": {"spec": {"version": "v1.33.5"}}}}
    for name in ("a-web", "b-web"):
        estate.server.patch("MachineDeployment", estate.namespace, name, changed)
    assert (estate.work()["cause_step"], estate.control("skip").status_code) == (1, 200)
    assert (estate.work()["cause_step"], estate.control("skip").status_code) == (2, 409)

    Campaign.objects.update(cause_step=1)  # As when a problem opens in the cluster of a skipped step.
    form = {"control": "skip 1", "shown": Campaign.objects.get().revision - 1, "reason": "Because"}
    assert "Not done" in estate.operator.post(f"/campaigns/{estate.id}", form, follow=True).text


def test_going_back_to_a_form_shows_what_was_sent_and_whether_it_was_started(estate):
    client, address = estate.make(one={"tier": "first"}, two={}).operator, f"/campaigns/new?kept={'a' * 32}"
    typed = TWO_WAVES | NIGHTS
    client.post(address, typed)
    form = client.get(address)
    assert all(resubmitted(form)[name] == value for name, value in typed.items() if value != "on")
    assert "already started" not in form.text
    Campaign.objects.update(confirmed_at=timezone.now())
    assert "You have already started a campaign from this form" in client.get(address).text
    assert Campaign.objects.count() == 1


def test_a_ticked_machine_is_never_planned_on_a_namesake(estate):
    client = estate.make(two={}).operator
    form = resubmitted(client.post("/campaigns/selection", {"all": "true"}, follow=True))
    replaced, *others = form["ticks"].split()
    form["ticks"] = " ".join([f"{replaced}-predecessor", *others])
    preview = client.post("/campaigns/new", form, follow=True)
    chosen = {uid for step in Campaign.objects.get().steps.all() for uid in step.machines}
    assert chosen == {tick.split("/")[3] for tick in others}
    assert f"left out: {replaced.split('/')[2]}" in preview.text
    again = client.get(f"/campaigns/new?like={Campaign.objects.get().id}")
    assert resubmitted(again)["ticks"] == form["ticks"]
