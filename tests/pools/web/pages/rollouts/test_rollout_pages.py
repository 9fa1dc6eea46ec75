"""The pages and the API, over the real mirror store and SQL."""

import csv
import io
import re
from datetime import datetime, timedelta

import pytest
from django.test import Client
from django.utils import timezone

from pools.actions.models import Action
from pools.fleet import connections
from pools.history.rollouts.models import Rollout
from pools.history.rollouts.queries import Gap
from pools.web.rollout_figures import broken_at
from tests.support.objects import VERSION, annotate, put
from tests.support.pages import figures_of, links_of, text_of
from tests.support.people import bearer, signed_in
from tests.support.rolling import NEW, Scene
from topology.records import keys

PANEL = "/pools/local/shop/machinepool/workers/rollout"
MARKUP = "<img src=x onerror=alert(1)>"


class World:
    """Three namespaces: `shop` is rolling, `ml` has stalled and `ci` has finished."""

    def __init__(self, mirror):
        self.mirror, self.now = mirror, timezone.now().replace(microsecond=0) - timedelta(seconds=120)
        sizes = {"shop": 20, "ml": 2, "ci": 2}
        self.scenes = {
            name: Scene(replicas=size, now=self.now, namespace=name) for name, size in sizes.items()
        }
        self.shop, self.ml, self.ci = self.scenes.values()
        mirror.store()
        self.show(0)
        for scene in self.scenes.values():
            scene.upgrade()
        self.show(30)
        put(self.ml.add(ready=False), "status.deprecated.v1beta1.failureMessage", f"No quota {MARKUP}")
        self.ci.replace(2)
        for _ in range(3):
            self.shop.replace()
            self.show(30)

    def show(self, seconds):
        self.now += timedelta(seconds=seconds)
        for scene in self.scenes.values():
            scene.now = self.now
        self.mirror.load([raw for scene in self.scenes.values() for raw in scene.fleet.objects], now=self.now)
        self.mirror.store()


@pytest.fixture
def world(mirrored, db, settings):
    settings.WEBHOOK_URL = "http://127.0.0.1:1/never-called"
    return World(mirrored())


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


def url_of(namespace):
    return Rollout.objects.get(namespace=namespace).get_absolute_url()


def api(path, scope=None, status=200):
    response = Client().get(
        f"/api/v1{path}", headers=bearer("viewer", scope, name=f"script-{timezone.now():%f}")
    )
    assert response.status_code == status, response.content
    return response.json()


def traces(response, chart):
    return {trace.get("name"): trace for trace in figures_of(response)[chart]["data"]}


def test_the_list_puts_the_stalled_first_and_speaks_plainly(world, viewer):
    response = viewer.get("/rollouts")

    assert [link for link in links_of(response, "under-way") if "/rollouts/" in link] == [
        url_of("ml"),
        url_of("shop"),
    ]
    assert links_of(response, "ended") == [url_of("ci")]
    assert re.search(rf"3 of 20 machines on {NEW}, about \d+ to \d+ minutes left", text_of(response))
    assert f"No quota {MARKUP}" in text_of(response)
    assert MARKUP not in response.content.decode()


def test_one_rollout_has_its_charts_and_their_tables(world, viewer):
    response = viewer.get(url_of("shop"))

    counts = traces(response, "counts")
    assert (counts["New"]["y"][-1], counts["Old"]["y"][-1], counts["Ready"]["y"][-1]) == (3, 17, 20)
    assert max(counts["Likely finish"]["y"]) == 20
    assert set(traces(response, "timeline")) == {"Joining", "Draining"}
    assert "new-3 Joining" in text_of(response)


def test_a_rollout_shows_its_pools_freeze_and_leads_to_its_cluster(world, viewer):
    annotate(world.shop.pool, keys.FREEZE, "Sale")
    world.show(1)

    frozen, other = viewer.get(url_of("shop")), viewer.get(url_of("ml"))
    assert (">Frozen<" in frozen.text, ">Frozen<" in other.text) == (True, False)
    assert "/clusters/local/shop/shop" in links_of(frozen)


def test_a_finished_rollout_outlives_its_pool(world, viewer):
    del world.scenes["ci"]
    world.show(1)

    assert "Every machine is up to date. Done 2 of 2 Took 30 seconds" in text_of(viewer.get(url_of("ci")))


def test_the_pool_panel_marks_rollouts_and_actions(world, viewer):
    where = {"management": "local", "namespace": "shop", "pool_kind": "machinepool", "pool_name": "workers"}
    action = Action.objects.create(action="scale", names=[], author=MARKUP, written_at=world.now, **where)

    response = viewer.get(f"{PANEL}?sort=age&period=week")

    sizes = traces(response, "pool-size-chart")
    assert sizes["Desired"]["y"][-1] == sizes["Ready"]["y"][-1] == 20
    assert sizes["Rollout"]["customdata"] == [url_of("shop")]
    assert sizes["Action"]["customdata"] == [action.get_absolute_url()]
    assert "<" not in sizes["Action"]["text"][0]
    assert 'href="?sort=age&amp;period=week" data-stay aria-current' in response.content.decode()


def test_scope_hides_other_namespaces_everywhere(world):
    scoped = signed_in("viewer", "local/ci")

    assert "Nothing is being rolled out" in text_of(scoped.get("/rollouts"))
    assert [scoped.get(path).status_code for path in (url_of("shop"), PANEL, url_of("ci"))] == [404, 404, 200]
    assert "shop," not in scoped.get("/rollouts/upgrade.csv").content.decode().replace("ci,shop,", "")
    assert [each["namespace"] for each in api("/rollouts", "local/ci")["items"]] == ["ci"]
    assert api("/notifications", "local/ci")["count"] == 2
    report = api("/upgrade-report", "local/ci")
    assert (report["machines"]["total"], report["trend"][-1]["on"], report["trend"][-1]["behind"]) == (
        2,
        2,
        0,
    )
    api(url_of("shop"), "local/ci", status=404)
    api("/pools/local/shop/machinepool/workers/history", "local/ci", status=404)


@pytest.mark.parametrize("loss", ["stale", "flushed"])
def test_without_live_data_nothing_looks_live_or_gone(world, viewer, loss):
    if loss == "stale":
        world.mirror.fail()
    else:
        world.mirror.beat = lambda: None
        with world.mirror._lock:
            connections.redis_client().flushdb()

    for path in ("/rollouts", url_of("shop")):
        words = text_of(viewer.get(path))
        assert "Out of date" in words
        assert f"3 of 20 machines on {NEW}" in words
        assert "minutes left" not in words
    found = api(url_of("shop"))
    assert (found["state"], found["live"], found["forecast"]) == ("unknown", False, None)
    report = api(f"/upgrade-report?version={NEW}")
    assert (report["machines"]["on"], report["not_live"]) == (0, ["local"])
    assert ",unknown," in viewer.get("/rollouts/upgrade.csv").content.decode()


def test_the_report_counts_what_machines_run_and_not_what_was_asked(world, viewer):
    words = text_of(viewer.get("/rollouts/upgrade"))

    assert f"Upgrade to {NEW}" in words
    assert "33% of clusters 1 of 3 · 2 behind" in words
    assert "20% of machines 5 of 24 · 19 behind" in words
    assert "100% of machines 24 of 24" in text_of(viewer.get("/rollouts/upgrade?version=v1.33"))
    assert traces(viewer.get("/rollouts/upgrade"), "trend-chart")[f"Machines on {NEW} or later"]["fill"]


def test_the_report_as_csv(world, viewer):
    response = viewer.get(f"/rollouts/upgrade.csv?version={NEW}")

    rows = list(csv.DictReader(io.StringIO(response.content.decode())))
    assert [(row["namespace"], row["status"], row["machines_behind"]) for row in rows] == [
        ("shop", "behind", "17"),
        ("ml", "behind", "2"),
        ("ci", "on", "0"),
    ]
    assert rows[0]["running"] == f"3 on {NEW}; 17 on {VERSION}"


def test_a_pool_that_reports_no_versions_is_never_counted_as_upgraded(mirrored, db):
    mirrored().load(Scene("AWSManagedMachinePool").fleet.objects)

    assert api(f"/upgrade-report?version={VERSION}")["items"][0]["status"] == "unknown"
    assert api(f"/upgrade-report?version={NEW}")["items"][0]["status"] == "behind"


def test_the_api_has_what_the_pages_have(world):
    listed = api("/rollouts?ended=false&namespace=ml")
    [stalled] = listed["items"]
    detail = api(url_of("shop"))

    assert (stalled["state"], stalled["blocker"]["name"]) == ("stalled", "new-1")
    assert detail["forecast"]["earliest"] < detail["forecast"]["latest"]
    assert (detail["updated"], detail["total"], len(detail["machines"])) == (3, 20, 6)
    assert all(datetime.fromisoformat(gap["start"]) >= world.now for gap in detail["gaps"])
    assert [each["kind"] for each in detail["milestones"]] == ["started", "first"]
    assert api("/pools/local/shop/machinepool/workers")["rollout"]["id"] == detail["id"]
    assert api("/pools/local/shop/machinepool/workers/history")["items"][0]["desired"] == 20
    assert {each["event"] for each in api("/notifications")["items"]} == {
        f"rollout.{e}" for e in ("started", "stalled", "ended")
    }


def test_empty_pages_and_bad_input(mirrored, viewer):
    mirrored().load([])

    assert "No versions to report on" in text_of(viewer.get("/rollouts/upgrade"))
    assert "No rollout has ended" in text_of(viewer.get("/rollouts?page=nonsense"))
    refused = viewer.get("/rollouts/upgrade?version=latest")
    assert (refused.status_code, b"such as v1.34" in refused.content) == (400, True)
    assert "such as v1.34" in api("/upgrade-report?version=latest", status=422)["error"]["message"]
    api("/rollouts/none%00", status=404)
    api("/rollouts?name=%00", status=422)


def test_a_line_is_not_drawn_through_a_gap():
    drawn = broken_at([(0, 4), (50, 5)], [Gap(10, 20), Gap(40, 50)], 60)

    assert drawn == [(0, 4), (10, 4), (10, None), (20, 4), (40, 4), (40, None), (50, 5), (60, 5)]


def test_only_a_stalled_rollout_offers_a_rollback(world):
    operator = signed_in("operator")
    assert "action=rollback&amp;management=local&amp;namespace=ml" in operator.get(url_of("ml")).text
    assert "action=rollback" not in operator.get(url_of("shop")).text


def test_a_cluster_links_to_its_rollout_and_that_to_no_deleted_pool(world, viewer):
    url, pool = url_of("shop"), PANEL.removesuffix("/rollout")
    assert url in links_of(viewer.get("/clusters/local/shop/shop"), "pools")
    assert pool in links_of(viewer.get(url))
    del world.scenes["shop"]
    world.show(30)
    links = links_of(viewer.get(url))
    assert pool not in links
    assert (
        viewer.get(next(each for each in links if "timeline" in each and "workers" in each)).status_code
        == 200
    )


def test_an_end_that_is_saved_after_a_later_change_elsewhere_is_shown_at_once(world, viewer):
    assert url_of("ci") in links_of(viewer.get("/rollouts"))
    late = Rollout.objects.filter(namespace="ci")
    ended_at = late.get().ended_at
    late.update(ended_at=None)
    assert url_of("ci") not in links_of(viewer.get("/rollouts"))
    late.update(ended_at=ended_at)
    assert url_of("ci") in links_of(viewer.get("/rollouts"))
