import csv
import io
import json
from datetime import UTC, datetime, timedelta

import plotly.graph_objects as go
import pytest
from django.test import Client

from pools.actions import log_writer
from pools.actions.models import Action
from pools.actions.planning.plan import Capacity, Plan, Request
from pools.history.batch import HistoryBatch
from pools.history.entries import NewEntry, save_entries
from pools.history.location import Location
from pools.history.models import HistoryEntry, MachineLife, RecordedUntil
from pools.history.rollouts.models import Watch
from pools.history.store import save
from pools.web.pages.activity import timeline
from tests.support.objects import put
from tests.support.people import bearer, signed_in
from tests.support.rolling import Scene
from tests.support.timeline import Night, Worker, gone

pytestmark = pytest.mark.django_db

START = (datetime.now(UTC) - timedelta(hours=2)).replace(microsecond=0)
HOSTILE = "=1+1 | <img src=x> [a](http://evil.example) `x`\n# Done"


def api(query="", scope=None):
    return Client(headers=bearer("viewer", scope)).get(f"/api/v1/timeline?{query}")


def kinds(query=""):
    return [each["kind"] for each in api(query).json()["items"]][::-1]


def watched(start=START, end=None):
    Watch.objects.filter(start__gte=start).delete()
    Watch.objects.create(management="local", start=start, end=end or datetime.now(UTC))


def pool_of(life):
    place = life.place
    return f"/timeline/local/{place.namespace}/{place.pool_kind}/{place.pool_name}"


def at(seconds):
    return f"{START + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}"


@pytest.fixture
def dead():
    Night(START)
    return gone()["workers-a-0"]


def action_on(life, name="scale", names=(), capacity=None):
    place, names = life.place, list(names) or [life.place.pool_name]
    kind = place.pool_kind if capacity else "machine"
    request = Request(name, "local", place.namespace, kind, tuple(names))
    plan = Plan(request=request, action_id="", at=START, title="", sentence="", capacity=capacity)
    return Action.objects.create(
        **{
            name: getattr(place, name)
            for name in ("management", "namespace", "cluster", "pool_kind", "pool_name")
        },
        action=name,
        kind=kind,
        names=names,
        params={"replicas": 4},
        author="ana",
        reason="Busy night",
        state="verifying",
        confirmed_at=START,
        written_at=START,
        preview=log_writer.encode(plan),
    )


def test_a_moment_lists_the_machines_and_findings_as_they_were(dead):
    watched()
    client = signed_in("viewer")

    def then(seconds):
        found = client.get(f"{pool_of(dead)}?at={at(seconds)}").context["then"]
        return {life.name: each.state for life, each in found["machines"]}, [
            each.reach for each in found["problems"]
        ]

    others = {"workers-a-1": "joined", "workers-a-2": "joined"}
    machines, (finding,) = then(290)
    assert machines == {"workers-a-0": "not-ready", **others}
    assert (finding.level, "workers-a-0" in finding.message) == ("degraded", True)
    assert then(310)[0]["workers-a-0"] == "deleting"
    assert then(600) == ({"new-1": "joined", **others}, [])


def test_lanes_leave_unwatched_time_empty_and_say_so(dead):
    watched(end=START + timedelta(seconds=100))
    watched(START + timedelta(seconds=200))
    page = signed_in("viewer").get(f"{pool_of(dead)}?since={at(0)}&at={at(150)}")

    lane = next(each for each in page.context["lanes"] if each.life == dead)
    assert [each.state for each in lane.stretches][-5:-2] == ["not-ready", "unknown", "not-ready"]
    figure = go.Figure(json.loads(page.context["figure"].to_json()))
    for trace in figure.data:
        for base, length in zip(trace.base, trace.x, strict=True):
            assert not 0 <= (START - datetime.fromisoformat(base)).total_seconds() + 150 < length / 1000
    assert {each.state for _, each in page.context["then"]["machines"]} == {"unknown"}
    assert "The dashboard was not watching then" in page.text
    assert [(each["start"][:19], each["end"][:19]) for each in api(f"since={at(0)}").json()["gaps"]] == [
        (at(100), at(200))
    ]


def test_a_machines_timeline_has_its_problem_and_the_actions_on_it_alone(dead):
    living = MachineLife.objects.get(name="new-1")
    log_writer.note(action_on(living, "mark", ["new-1"]), "confirmed", "Confirmed.", by="ana")

    def of(name):
        return kinds(f"management=local&namespace={dead.place.namespace}&kind=machine&name={name}")

    assert {"not-ready", "problem-opened", "problem-closed", "gone"} <= set(of("workers-a-0"))
    assert of("new-1")[-1] == "action-confirmed"
    assert not any("-" in kind for kind in of("workers-a-1"))


def test_a_deleted_pool_and_cluster_keep_their_timelines():
    scene = Scene("MachineDeployment", 1, START)
    Worker(now=START).see(scene.fleet.objects).see([], 5).wait(20)
    (life,) = gone().values()
    client = signed_in("viewer")

    page = client.get(pool_of(life))
    assert "The pool is gone." in page.text
    assert page.context["gone_at"] == page.context["end"]
    assert [lane.life for lane in page.context["lanes"]] == [life]
    assert "The cluster is gone." in client.get(f"/timeline/local/default/cluster/{life.place.cluster}").text
    assert client.get("/timeline/local/default/machinepool/never").status_code == 404


def test_actions_and_rollouts_are_on_it_with_their_pools_labels():
    scene = Scene("MachineDeployment", 1, START)
    scene.fleet.cluster["metadata"]["labels"]["team"] = "ml"
    worker = Worker(now=START).see(scene.fleet.objects)
    put(scene.pool, "spec.template.spec.version", "v1.35.0")
    worker.see(scene.fleet.objects).wait(20)
    action = action_on(MachineLife.objects.get(), capacity=Capacity(1, 4, 1, 1))
    log_writer.note(action, "confirmed", "Confirmed.", by="ana")
    log_writer.note(action, "progress", "Waiting.")
    log_writer.note(action, "paused", "No further machine is deleted.", by="ben")

    def listed(query):
        return [(each["kind"], each["by"]) for each in api(f"selector=team%3Dml&{query}").json()["items"]]

    for _ in ("as they happen", "from before the timeline began"):
        assert listed("topic=actions") == [("action-paused", "ben"), ("action-confirmed", "ana")]
        assert [kind for kind, _ in listed("topic=rollouts")] == ["rollout-started"]
        assert listed("topic=changes")[0][0] == "version"
        assert kinds("selector=team%3Dweb") == []
        HistoryEntry.objects.filter(kind__regex="^(action|rollout)-").delete()
        RecordedUntil.objects.all().delete()
        save("local", HistoryBatch(watches={START: datetime.now(UTC)}))


def test_an_action_is_found_by_the_instance_ids_of_machines_that_it_brought_or_named():
    scene = Scene("MachineDeployment", 1, START)
    worker = Worker(now=START).see(scene.fleet.objects)
    old = MachineLife.objects.get()
    scale, mark = action_on(old, capacity=Capacity(1, 2, 1, 1)), action_on(old, "mark", [old.name])
    log_writer.note(mark, "confirmed", "Confirmed.", by="ana")
    scene.add()["spec"]["providerID"] = Night.PROVIDER_ID
    worker.see(scene.fleet.objects)

    def found(text):
        answer = Client(headers=bearer("viewer")).get("/api/v1/actions", {"q": text}).json()
        return [each["id"] for each in answer["items"]]

    assert found(Night.INSTANCE) == found("new-1") == [str(scale.id)]
    assert found(old.provider_id) == [str(mark.id)]


def test_pages_by_key_miss_and_repeat_nothing_while_entries_arrive():
    def add(numbers, seconds):
        where = Location("local", "default", "prod")
        save_entries(
            NewEntry(n, START + timedelta(seconds=seconds(n)), "paused", str(n), where) for n in numbers
        )

    add(range(10), lambda n: n // 4)
    texts, before = [], ""
    while before is not None:
        page = api(f"limit=3&before={before}").json()
        texts, before = texts + [each["text"] for each in page["items"]], page["next"]
        add([100 + len(texts)], lambda n: 2)
    assert texts == list("9876543210")


def test_scope_holds(dead):
    client = signed_in("viewer", "local/elsewhere")
    assert api(scope="local/elsewhere").json()["count"] == 0 < api(scope="local/default").json()["count"]
    for path in (pool_of(dead), f"/timeline/local/default/machine/x?life={dead.id}"):
        assert client.get(path).status_code == 404
    for format in ("", "csv", "md"):
        assert "workers" not in client.get(f"/timeline?format={format}").text


def test_an_export_can_be_about_more_than_a_thousand_places():
    watched()
    save_entries(
        NewEntry(n, START, "paused", "Paused.", Location("local", "default", f"c{n}")) for n in range(1100)
    )
    assert signed_in("viewer").get("/timeline?format=csv").text.count("Paused.") == 1100


def test_text_stays_text_in_the_page_and_both_exports(monkeypatch):
    watched()
    save_entries([NewEntry(1, START, "paused", HOSTILE, Location("local", "default", "prod"), by="@tool")])
    client = signed_in("viewer")

    assert "<img src=x>" not in client.get("/timeline").text
    (row,) = csv.DictReader(io.StringIO(client.get("/timeline?format=csv").text, newline=""))
    assert (row["text"], row["by"]) == (f"'{HOSTILE}", "'@tool")
    assert client.get("/timeline?format=md").text.splitlines()[-1] == (
        f"| {START:%Y-%m-%d %H:%M:%S} | prod | "
        r"=1+1 \| \<img src=x\> \[a\](http\://evil.example) \`x\` \# Done | \@tool |"
    )
    monkeypatch.setattr(timeline, "MOST_EXPORTED", 0)
    assert client.get("/timeline?format=csv").status_code == 400


@pytest.mark.parametrize(
    "query",
    [
        *("topic=gossip", "hours=0", "before=soon", "since=2026-02-01&until=2026-01-01"),
        *("since=0001-01-01T00:00:00%2B23:59", "until=9999-12-31T23:59:59-23:59"),
    ],
)
def test_a_bad_filter_is_named(query):
    field, page, answer = query.partition("=")[0], signed_in("viewer").get(f"/timeline?{query}"), api(query)
    assert (page.status_code, answer.status_code) == (400, 422)
    assert f"{field}:" in page.text
    assert f"{field}:" in answer.json()["error"]["message"]


@pytest.mark.parametrize(
    "query", ["since=0001-01-01", "until=0001-01-01", "until=9999-12-31", "at=0001-01-01"]
)
def test_the_ends_of_the_calendar_open(dead, query):
    assert signed_in("viewer").get(f"{pool_of(dead)}?{query}").status_code == 200
