import csv
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from pools.access.principal import Principal
from pools.access.roles import Role, Scope, ScopedRole
from pools.actions.models import Action
from pools.fleet.errors import NotFoundError, UnavailableError
from pools.fleet.narrowing import narrowed
from pools.fleet.selector import parse_selector
from pools.fleet.view import FleetView
from pools.history.rollouts.models import Rollout, VersionSample
from tests.support.objects import Fleet, annotate
from tests.support.pages import figures_of, links_of, text_of
from tests.support.people import signed_in
from topology.records import PoolKey, keys


@pytest.fixture
def teams(mirrored, shop):
    """`shop` belongs to the team web, except for its pool `eks`. `lab`, in a namespace of its own, to ml."""
    shop.cluster["metadata"]["labels"] |= {"team": "web", "environment": "prod"}
    shop.find("MachinePool", "eks")["metadata"]["labels"]["team"] = "data"
    lab = Fleet("lab", "research")
    lab.cluster["metadata"]["labels"] |= {"team": "ml", "region": "mars-1"}
    annotate(lab.cluster, keys.FREEZE, "true")
    lab.control_plane("lab-control")
    return mirrored().load(shop.objects + lab.objects, now=datetime.now(UTC))


def names(response):
    assert response.status_code == 200, response.content
    return sorted(item["name"] for item in response.json()["items"])


def rows_of(response):
    return list(csv.DictReader(response.content.decode().splitlines()))


def chosen_options(response):
    return re.findall(r'<option value="([^"]*)" selected', response.content.decode())


def view_for(namespace="", selector=""):
    scoped_role = ScopedRole(Role.VIEWER, Scope("local", namespace))
    return FleetView(Principal("token:1", "worker", "token", (scoped_role,)), parse_selector(selector))


def test_a_view_needs_no_request_and_raises_domain_errors(teams):
    view = view_for("research")
    assert [row.summary.name for row in view.fleet.pools] == ["lab-control"]
    with pytest.raises(NotFoundError):
        view.pool("local", PoolKey("default", "machinepool", "eks"))
    teams.fail("No answer.")
    with pytest.raises(UnavailableError):
        view.pool("local", PoolKey("research", "machinepool", "unheard-of"))


def test_a_selector_narrows_every_list_total_chart_and_export(viewer, teams):
    web, query = ["control", "web", "workers"], {"selector": "team=web"}
    assert names(viewer.get("/api/v1/pools", query)) == web
    assert names(viewer.get("/api/v1/upgrade-report", query)) == web
    assert names(viewer.get("/api/v1/clusters", query)) == ["shop"]
    assert sorted(row["name"] for row in rows_of(viewer.get("/", query | {"format": "csv"}))) == web
    assert sorted(row["pool"] for row in rows_of(viewer.get("/rollouts/upgrade.csv", query))) == web
    assert "3 pools in 1 cluster" in text_of(viewer.get("/", query))
    assert sorted(figures_of(viewer.get("/makeup", query))["map"]["data"][0]["labels"]) == web
    assert names(viewer.get("/api/v1/pools?selector=team%3Ddata&selector=environment")) == ["eks"]
    assert names(viewer.get("/api/v1/clusters?selector=team%3Ddata")) == []


def test_the_selector_stays_in_the_links_between_lists(viewer, teams):
    for path in ("/", "/clusters", "/rollouts", "/rollouts/upgrade", "/activity"):
        links = links_of(viewer.get(path, {"selector": "team=ml"}))
        assert {"/?selector=team%3Dml", "/rollouts?selector=team%3Dml"} <= set(links), path
        assert all("selector=team%3Dml" in link for link in links if "csv" in link), path


def test_history_goes_by_the_pools_labels_or_its_clusters_once_it_is_gone(db, teams):
    now = datetime.now(UTC)
    for name in ("eks", "workers", "deleted"):
        place = {"management": "local", "namespace": "default", "cluster": "shop"}
        Rollout.objects.create(
            id=name, kind="machinepool", name=name, started_at=now, observed_at=now, **place
        )
        Action.objects.create(pool_kind="machinepool", pool_name=name, names=[], state="succeeded", **place)
    found = narrowed(view_for(selector="team=web"), Rollout.objects.all())
    assert sorted(each.name for each in found) == ["deleted", "workers"]
    exported = rows_of(signed_in("viewer").get("/activity.csv?selector=team%3Ddata"))
    assert [row["pool_name"] for row in exported] == ["eks"]


def test_the_trend_is_narrowed_or_says_why_it_cannot_be(viewer, teams):
    at = datetime.now(UTC) - timedelta(hours=1)
    for namespace, count in (("default", 10), ("research", 3)):
        VersionSample.objects.create(
            management="local", namespace=namespace, at=at, machines={"v1.20.0": count}
        )
    trend = viewer.get("/api/v1/upgrade-report?selector=team%3Dml").json()["trend"]
    assert [point["behind"] for point in trend] == [3]
    assert "there is no trend for them" in text_of(viewer.get("/rollouts/upgrade?selector=team%3Dweb"))


def test_a_selector_does_not_lower_the_reports_target(viewer, shop, mirrored):
    shop.find("MachinePool", "eks")["spec"]["template"]["spec"]["version"] = "v1.40.0"
    shop.find("MachineDeployment", "web")["metadata"]["labels"]["team"] = "web"
    mirrored().load(shop.objects, now=datetime.now(UTC))
    report = viewer.get("/api/v1/upgrade-report?selector=team").json()
    assert (report["version"], report["pools"]["behind"], report["count"]) == ("v1.40.0", 1, 1)


def test_a_bad_selector_is_refused_and_what_was_typed_is_kept(viewer, teams):
    for path in ("pools", "clusters", "rollouts", "upgrade-report", "actions"):
        response = viewer.get(f"/api/v1/{path}", {"selector": "team in (ml"})
        assert (response.status_code, "between '(' and ')'" in response.json()["error"]["message"]) == (
            422,
            True,
        )
    response = viewer.get("/clusters", {"selector": "team=<b>", "health": "failed"})
    page = response.content.decode()
    assert response.status_code == 400
    assert 'value="team=&lt;b&gt;"' in page
    assert 'name="health" value="failed"' in page
    assert "Did you mean team?" in text_of(viewer.get("/?selector=taem%3Dml"))


def test_suggestions_keep_to_the_callers_scope(db, teams):
    page = signed_in("viewer", "local/research").get("/labels?selector=team%3D").content.decode()
    assert page == '<option value="team=ml"></option>'


def test_named_labels_become_columns_groups_and_metric_labels(viewer, teams, settings):
    settings.LABELS = ["team", "example.com/tier"]
    text = text_of(viewer.get("/?group=team"))
    assert re.search("team=web 3 pools, 1 in need of attention.*team=data 1 pool.*team=ml 1 pool", text)
    assert "No environment label 1 cluster" in text_of(viewer.get("/clusters?group=environment"))
    assert [row["label:team"] for row in rows_of(viewer.get("/clusters?format=csv"))] == ["web", "ml"]
    metrics = viewer.get("/metrics").content.decode()
    assert (
        'cluster_health{cluster="lab",health="healthy",label_example_com_tier="",label_team="ml"' in metrics
    )
    assert re.search(r'pool_health\{.*label_team="data".*pool="eks"', metrics)


def test_clusters_come_worst_first_with_their_cause(viewer, teams):
    shop, lab = viewer.get("/api/v1/clusters").json()["items"]
    assert (shop["name"], shop["health"], shop["findings"][0]["pool"]) == ("shop", "degraded", "workers")
    assert (shop["pools"], shop["ready"], shop["desired"], shop["unchecked"]) == (4, 12, 13, 3)
    assert (shop["confirmed"], shop["ready_verified"]) == (9, False)
    assert (lab["health"], lab["labels"]["team"], lab["region"], lab["frozen"]) == (
        "healthy",
        "ml",
        "mars-1",
        True,
    )
    response = viewer.get("/clusters")
    assert re.search("shop default Degraded workers: .* lab research Healthy Frozen", text_of(response))
    assert names(viewer.get("/api/v1/clusters?health=attention")) == ["shop"]
    assert names(viewer.get("/api/v1/clusters?region=MARS-1")) == ["lab"]


def test_a_cluster_on_stale_data_is_never_green(viewer, teams):
    teams.fail("No answer.")
    reply = viewer.get("/api/v1/clusters").json()
    assert {(each["health"], each["findings"][0]["code"]) for each in reply["items"]} == {
        ("unknown", "data-stale")
    }
    assert reply["not_live"] == ["local"]
    assert "status healthy" not in viewer.get("/clusters").content.decode()
    assert "cluster_health{" not in viewer.get("/metrics").content.decode()


def test_versions_match_what_a_person_means(viewer, teams):
    version = viewer.get("/api/v1/pools").json()["items"][0]["version"]
    for typed in (version[1:], version.upper(), version[1:].rpartition(".")[0]):
        assert viewer.get("/api/v1/pools", {"version": typed}).json()["count"] == 5
        assert names(viewer.get("/api/v1/clusters", {"version": typed})) == ["lab", "shop"]
        assert viewer.get("/api/v1/upgrade-report", {"version": typed}).json()["pools"]["behind"] == 0
    assert chosen_options(viewer.get("/", {"version": version[1:]})) == [version]


def test_the_api_names_the_parameters_that_it_ignored(viewer, teams):
    assert "ignored" not in viewer.get("/api/v1/pools?provider=aws&limit=1&selector=a&selector=b").json()
    assert viewer.get("/api/v1/pools?helth=failed&kind=a&kind=b&q=x").json()["ignored"] == ["helth", "kind"]
    machines = "/api/v1/pools/local/default/machinepool/workers/machines"
    assert viewer.get(f"{machines}?limit=1&selector=team").json()["ignored"] == ["selector"]


def test_the_controls_show_every_filter_in_the_url_and_the_counts_follow(viewer, teams):
    response = viewer.get("/?provider=aws&namespace=default&kind=Nothing&health=failed")
    assert chosen_options(response) == ["default", "Nothing", "AWS"]
    assert re.search(r'aria-current="true">Failed 0', response.content.decode())
    response = viewer.get("/?namespace=research")
    assert "Pools that need attention 0" in text_of(response)
    assert "All Healthy 1 Pool" in text_of(response)
    assert "?namespace=research&health=attention" in links_of(response)


def test_a_cluster_shows_its_first_certificate_expiry_and_its_paused_pools(viewer, shop, mirrored):
    for number, year in enumerate((2099, 2098)):
        shop.find("Machine", f"control-{number}")["status"]["certificatesExpiryDate"] = (
            f"{year}-03-04T00:00:00Z"
        )
    annotate(shop.find("MachineDeployment", "web"), keys.PAUSED, "true")
    mirrored().load(shop.objects, now=datetime.now(UTC))
    assert re.search("1 pool paused .* 4 Mar 2098", text_of(viewer.get("/clusters?sort=certificates")))


@pytest.mark.parametrize("body", ['"pause"', "[]"])
def test_a_body_that_is_not_an_object_is_refused(viewer, body):
    response = viewer.post(f"/api/v1/actions/{uuid.uuid4()}/confirm", body, content_type="application/json")
    assert (response.status_code, "JSON object" in response.json()["error"]["message"]) == (422, True)
