import csv
import re
import threading

import pytest
import redis

from tests.support.objects import Fleet
from tests.support.pages import figures_of, links_of, text_of
from tests.support.people import bearer, signed_in
from topology.records import Unseen


def pool_names(response):
    return [link.rpartition("/")[2] for link in links_of(response, "pools") if link.startswith("/pools/")]


def test_the_worst_pool_comes_first_with_its_cause(viewer, local):
    response = viewer.get("/")
    assert pool_names(response)[0] == "workers"
    assert links_of(response, "attention") == ["/pools/local/default/machinepool/workers"]
    assert "kubelet has stopped reporting" in text_of(response)


def test_machines_that_nothing_confirms_are_not_counted_as_ready(viewer, local):
    assert "Machines ready 12 of 13 3 unverified" in text_of(viewer.get("/"))


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("health=attention", ["workers"]),
        ("health=unverified", ["eks"]),
        ("provider=aws", ["eks"]),
        ("q=+SHOP+d4s+", ["workers"]),
        ("sort=-name", ["workers", "web", "eks", "control"]),
        ("sort=nonsense&page=nonsense&kind=MachinePool", ["workers", "eks"]),
        ("q=nothing", []),
    ],
)
def test_it_filters_and_sorts(viewer, local, query, names):
    assert pool_names(viewer.get(f"/?{query}")) == names


def test_it_pages(viewer, mirrored):
    fleet = Fleet()
    for number in range(30):
        fleet.deployment(f"pool-{number:02}", replicas=0)
    mirrored().load(fleet.objects)
    assert pool_names(viewer.get("/?sort=name&page=2")) == [f"pool-{number}" for number in range(25, 30)]


def test_the_export_keeps_the_filters_and_defuses_formulas(viewer, shop, mirrored):
    shop.find("AWSManagedMachinePool", "eks")["spec"]["instanceType"] = "=cmd()"
    mirrored().load(shop.objects)
    (row,) = csv.DictReader(viewer.get("/?format=csv&provider=AWS").content.decode().splitlines())
    assert (row["name"], row["health"], row["instance_type"]) == ("eks", "unverified", "'=cmd()")


def test_stale_data_is_never_green(viewer, local):
    local.fail("The API server does not answer.")
    for path in (
        "/",
        "/makeup",
        "/pools/local/default/machinedeployment/web",
        "/clusters/local/default/shop",
        "/machines/local/default/web-a-0",
    ):
        page = viewer.get(path).content.decode()
        assert not re.search(r'class="(status|tone) (healthy|ready|live|ok)\b|--ok', page), path
    assert "was last heard from" in text_of(viewer.get("/"))


def test_an_unreachable_management_cluster_does_not_look_empty(viewer, mirrored):
    mirrored().fail("Connection refused.")
    text = text_of(viewer.get("/"))
    assert "Connection refused." in text
    assert "No pools yet" not in text
    assert viewer.get("/pools/local/default/machinepool/workers").status_code == 503


def test_a_fleet_is_called_empty_only_if_everything_can_be_read(viewer, mirrored):
    local = mirrored().load([])
    assert "No pools yet" in text_of(viewer.get("/"))
    kind = "cluster.x-k8s.io", "MachinePool"
    local.put(Unseen(meta=Unseen.meta_for(*kind), group=kind[0], unseen_kind=kind[1], reason="forbidden"))
    text = text_of(viewer.get("/"))
    assert "cannot read MachinePool" in text
    assert "No pools yet" not in text


def test_totals_count_only_what_is_in_scope(db, shop, mirrored):
    other = Fleet("lab", "research")
    other.deployment("notebooks", replicas=2)
    mirrored().load(shop.objects + other.objects)
    assert "1 pool in 1 cluster" in text_of(signed_in("viewer", "local/research").get("/"))


def test_a_poll_gets_nothing_until_something_changes(viewer, shop, local, monkeypatch):
    monkeypatch.setattr("pools.web.live.store.REDRAW_SECONDS", 10**12)
    polling = {"X-Revision": viewer.get("/")["X-Revision"]}
    assert viewer.get("/", headers=polling).status_code == 204
    shop.deployment("added")
    local.load(shop.objects)
    update = viewer.get("/", headers=polling)
    assert "added" in pool_names(update)
    assert b"<html" not in update.content


def test_the_map_has_a_tile_for_each_pool_and_keeps_names_as_text(viewer, shop, mirrored):
    shop.deployment("<b>%{x}", replicas=1)
    mirrored().load(shop.objects)
    (tiles,) = figures_of(viewer.get("/makeup"))["map"]["data"]
    sizes = dict(zip(tiles["labels"], tiles["values"], strict=True))
    assert sizes == {"workers": 4, "eks": 3, "web": 3, "control": 3, "&lt;b&gt;&#37;{x}": 1}


@pytest.mark.parametrize(
    "path", ["/", "/pools/local/default/machinedeployment/web", "/clusters/local/default/shop"]
)
def test_round_trips_to_redis_do_not_grow_with_the_fleet(viewer, shop, local, monkeypatch, path):
    sent, send = [], redis.connection.AbstractConnection.send_packed_command

    def counting(connection, *args, **kwargs):
        sent.append(threading.current_thread())
        return send(connection, *args, **kwargs)

    def round_trips():
        viewer.get(path)
        sent.clear()
        assert viewer.get(path).status_code == 200
        return sent.count(threading.current_thread())

    monkeypatch.setattr(redis.connection.AbstractConnection, "send_packed_command", counting)
    small = round_trips()
    for number in range(20):
        shop.deployment(f"more-{number}")
    local.load(shop.objects)
    assert 0 < round_trips() <= small <= 4


def api(client, path):
    return client.get(f"/api/v1{path}", headers=bearer("viewer")).json()


def test_known_problems_stay_on_top_with_their_true_age(viewer, client, local):
    path = "/pools/local/default/machinepool/workers"
    before = api(client, path)["findings"][0]
    local.fail("The API server does not answer.")

    page, pool = viewer.get("/"), api(client, path)

    assert links_of(page, "attention") == [path]
    assert next(link for link in links_of(page, "pools") if link.startswith("/pools/")) == path
    assert "as last seen" in text_of(page)
    assert (pool["health"], pool["findings"][0], pool["findings"][1]["code"]) == (
        "unknown",
        before,
        "data-stale",
    )
