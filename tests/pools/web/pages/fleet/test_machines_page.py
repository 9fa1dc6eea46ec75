import csv
import html
import re
from datetime import UTC, datetime, timedelta

import pytest
from django.http import QueryDict

from pools.access.principal import Principal
from pools.access.roles import Role, Scope, ScopedRole
from pools.fleet.view import FleetView
from pools.web.selection import resolve_selection
from tests.support.objects import Fleet, annotate, put
from tests.support.pages import figures_of, text_of
from topology.records import keys

WEB = ["web-a-0", "web-a-1", "web-a-2"]


@pytest.fixture
def mixed(mirrored, shop):
    """The machines of `web` are 0, 10 and 100 days old, and the oldest differs in every other way too."""
    for name, days in zip(WEB, (0, 10, 100), strict=True):
        machine, old = shop.find("Machine", name), days == 100
        machine["metadata"]["creationTimestamp"] = f"{datetime.now(UTC) - timedelta(days):%Y-%m-%dT%H:%M:%SZ}"
        machine["spec"]["failureDomain"] = "north" if old else "south"
        machine["status"]["nodeInfo"] |= {
            "osImage": "<b>Old</b> 22.04" if old else "Ubuntu 24.04",
            "kernelVersion": "5.15.0" if old else "6.8.0",
            "containerRuntimeVersion": f"containerd://{1 if old else 2}.0",
            "kubeletVersion": "v1.32.9-eks-1" if old else "v1.33.4",
        }
    shop.cluster["metadata"]["labels"]["team"] = "web"
    machine["metadata"]["labels"]["team"] = "data"
    annotate(machine, keys.MARK)
    return mirrored().load(shop.objects, now=datetime.now(UTC))


def listed(client, **query):
    response = client.get("/api/v1/machines", query)
    assert response.status_code == 200, response.content
    return response.json()["items"]


def names(client, **query):
    return [each["name"] for each in listed(client, **query)]


def ticks_of(response):
    found = re.findall(r'name="machine" value="([^"]*)"', response.content.decode())
    return {tick.split("/")[2]: html.unescape(tick) for tick in found}


def rows_of(response):
    return list(csv.DictReader(response.content.decode().splitlines()))


def test_the_fleets_list_says_what_each_pools_list_does_with_the_worst_first(viewer, mixed):
    machines = listed(viewer)
    assert machines[0]["name"] == "workers-2"
    for pool in ("machinepool/workers", "machinedeployment/web"):
        for own in viewer.get(f"/api/v1/pools/local/default/{pool}/machines").json()["items"]:
            assert own.items() <= next(each for each in machines if each["name"] == own["name"]).items()


def test_instances_whose_nodes_are_unread_are_listed_but_never_ready(viewer, mixed):
    found = [(m["kind"], m["state"], m["ready"], m["instance_type"]) for m in listed(viewer, pool="eks")]
    assert found == [("instance", "unverified", None, "m6i.large")] * 3


def test_each_filter_gives_the_same_on_the_page_in_the_export_and_in_the_api(viewer, mixed):
    for query in (
        *({"zone": "North"}, {"os_image": "<b>old</b> 22.04"}, {"kernel": "5.15.0"}, {"marked": "yes"}),
        *({"version": "1.32"}, {"version": "V1.32.9"}, {"runtime": "containerd://1.0"}, {"q": "A-2 web"}),
        *({"selector": "team=data"}, {"age": "over-30d", "pool": "web", "state": "ready", "spot": "false"}),
        *({"age": typed, "pool": "web"} for typed in ("45", "11d", "2 Weeks", "99-101d")),
    ):
        assert names(viewer, **query) == ["web-a-2"], query
        assert list(ticks_of(viewer.get("/machines", query))) == ["web-a-2"], query
        assert [row["name"] for row in rows_of(viewer.get("/machines", query | {"format": "csv"}))] == [
            WEB[2]
        ]


def test_sorting_and_paging(viewer, mixed):
    assert names(viewer, pool="web", sort="age") == WEB
    assert names(viewer, pool="web", sort="-age", limit=2, offset=1) == ["web-a-1", "web-a-0"]
    assert names(viewer, pool="web", sort="version")[0] == "web-a-2"
    assert (
        set(names(viewer, sort="-age")[-3:])
        == set(names(viewer, age="none"))
        == set(names(viewer, pool="eks"))
    )


def test_a_value_that_no_machine_can_have_is_refused_with_the_choices(viewer, mixed):
    assert "over-90d" in viewer.get("/api/v1/machines?age=old").json()["error"]["message"]
    assert viewer.get("/machines?state=broken").status_code == 400
    assert viewer.get("/api/v1/machines?gone=true&kernel=5").status_code == 422


def test_a_half_typed_age_is_explained_in_place_and_lists_nothing(viewer, mixed):
    typing = viewer.get("/machines?age=3m", headers={"X-Revision": "old"})
    assert "could mean minutes or months" in text_of(typing) and not ticks_of(typing)
    assert b'name="age" value="3m"' in typing.content
    assert [viewer.get(f"/machines?age=3m{more}").status_code for more in ("", "&format=csv")] == [400, 400]
    assert "2 machines older than 12 hours" in text_of(viewer.get("/machines?age=12h&pool=web"))


def test_a_choice_counts_what_it_would_give_beside_the_other_filters(viewer, mixed):
    text = text_of(viewer.get("/machines?pool=web&zone=south"))
    assert "north (1) south (2)" in text
    assert "Ubuntu 24.04 (2)" in text and "22.04" not in text
    assert "nowhere (0)" in text_of(viewer.get("/machines?zone=nowhere"))


def test_a_bar_leads_to_its_machines_and_names_stay_text(viewer, mixed):
    response = viewer.get("/machines?pool=web")
    figure = figures_of(response)["by-os_image"]
    assert figure["data"][1]["x"] == [2, 1]
    assert list(ticks_of(viewer.get(figure["data"][1]["customdata"][1]))) == ["web-a-2"]
    assert b"<b>Old" not in response.content and "<b>" not in "".join(figure["layout"]["yaxis"]["ticktext"])


def test_columns_are_chosen_in_the_address(viewer, mixed):
    table = viewer.get("/machines?columns=kernel").content.decode().partition("<table")[2]
    assert "5.15.0" in table and "north" not in table


def test_a_change_and_a_removal_show_at_once(viewer, shop, mixed):
    assert names(viewer, zone="east") == []
    put(machine := shop.find("Machine", "web-a-0"), "spec.failureDomain", "east")
    mixed.put(machine)
    assert names(viewer, zone="east") == ["web-a-0"]
    mixed.remove(shop.find("MachinePool", "eks"))
    assert names(viewer, pool="eks") == []


def test_old_data_is_never_ready_and_its_problems_stay_first(viewer, mixed):
    mixed.fail()
    reply = viewer.get("/api/v1/machines").json()
    assert (reply["not_live"], reply["items"][0]["name"]) == (["local"], "workers-2")
    assert {(each["state"], each["ready"]) for each in reply["items"]} == {("unknown", None)}
    assert "Last seen: ready" in text_of(viewer.get("/machines"))
    *rows, last = rows_of(viewer.get("/machines?format=csv"))
    assert {row["note"] for row in rows} == {"Out of date"} and "local is not live" in last["note"]


def test_no_data_does_not_look_like_no_machines(viewer, mirrored):
    mirrored().fail()
    text = text_of(viewer.get("/machines"))
    assert "does not mean that there is none" in text and "0 machines" not in text


def test_a_machine_in_no_pool_is_listed(viewer, mirrored):
    fleet = Fleet()
    pool = fleet.machine_pool("gone", replicas=1)
    mirrored().load([each for each in fleet.objects if each is not pool])
    assert [(each["name"], each["pool"], each["ready"]) for each in listed(viewer)] == [
        ("gone-0", None, None)
    ]


def test_a_tick_never_passes_to_a_namesake_or_beyond_scope(viewer, shop, mixed):
    form, ticks = QueryDict(mutable=True), ticks_of(viewer.get("/machines"))
    form.setlist("machine", [ticks["web-a-0"], ticks["web-a-1"]])
    shop.find("Machine", "web-a-1")["metadata"]["uid"] = "successor"
    mixed.put(shop.find("Machine", "web-a-1"))

    def resolved(namespace):
        principal = Principal("token:1", "x", "token", (ScopedRole(Role.VIEWER, Scope("local", namespace)),))
        selection = resolve_selection(FleetView(principal), form)
        return [each.uid for each in selection.machines], selection.missing

    assert resolved("default") == ([shop.find("Machine", "web-a-0")["metadata"]["uid"]], ["web-a-1"])
    assert resolved("other") == ([], ["web-a-0", "web-a-1"])


def test_all_that_match_keeps_the_filters_and_the_selector(viewer, mixed):
    response = viewer.post("/machines/selection?selector=team%3Dweb", {"all": "true", "filters": "pool=web"})
    assert [row["name"] for row in rows_of(response)] == WEB[:2]
    assert viewer.post("/machines/selection").status_code == 400


def select_all_of(response):
    fields = re.findall(r'name="(filters|pool|digest)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in fields} | {"all": "true"}


@pytest.mark.parametrize("path", ["/machines?pool=web", "/pools/local/default/machinedeployment/web?q=web-a"])
def test_select_all_means_the_machines_that_the_page_counted(viewer, shop, mixed, path):
    page = viewer.get(path)
    form = select_all_of(page)
    annotate(shop.find("Machine", "web-a-0"), keys.MARK)
    mixed.put(shop.find("Machine", "web-a-0"))
    assert sorted(viewer.post("/machines/ticks", form).json()["ticks"]) == sorted(ticks_of(page).values())

    shop.find("Machine", "web-a-1")["metadata"]["uid"] = "successor"
    mixed.put(shop.find("Machine", "web-a-1"))
    assert "has just changed" in viewer.post("/machines/ticks", form).json()["refusal"]
    assert viewer.post("/machines/selection", form).status_code == 409


def test_a_list_that_is_too_long_has_no_select_all(viewer, mixed, monkeypatch):
    monkeypatch.setattr("pools.web.selection.MOST_TICKS", 2)
    page = viewer.get("/machines")
    assert "Too many to select them all" in page.text and 'name="all"' not in page.text
    assert (
        viewer.post("/machines/selection", {"machine": "\n".join(ticks_of(page).values())}).status_code == 400
    )


def test_a_tick_is_called_gone_only_on_live_data(viewer, shop, mixed):
    ticks = ticks_of(viewer.get("/machines"))
    form = {"machine": "\n".join(ticks.values())}
    mixed.remove(shop.find("Machine", "web-a-1"))
    assert viewer.post("/machines/ticks", form).json() == {"gone": [ticks["web-a-1"]]}
    mixed.fail()
    assert viewer.post("/machines/ticks", form).json() == {"gone": []}
