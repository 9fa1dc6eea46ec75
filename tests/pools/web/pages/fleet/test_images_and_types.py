"""Pools are shown, filtered, exported and found by what they are made of."""

import csv
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest

from tests.support.health import put_in_topology
from tests.support.objects import Fleet, put
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in

OLD, NEW = "ami-0a1b2c3d4e5f60718", "ami-0fedcba9876543210"
GALLERY = (
    "/subscriptions/11111111-2222-3333-4444-555555555555/resourceGroups/platform-images/providers"
    "/Microsoft.Compute/galleries/platform/images/Hardened-Ubuntu-2404/versions/1.33.5"
)


def deployment(fleet, name, image, running=None):
    pool = fleet.deployment(name, 3, "AWSMachine")
    put(fleet.infra(pool), "spec.template.spec", {"ami": {"id": image}, "instanceType": "m5.large"})
    for machine, own in zip(fleet.machines(pool), running or [image] * 3, strict=True):
        fleet.infra(machine)["spec"] |= {"ami": {"id": own}, "instanceType": "m5.large"}
    return pool


@pytest.fixture
def shop():
    """`web` is half way from the old image to the new one."""
    fleet = Fleet()
    deployment(fleet, "api", OLD)
    deployment(fleet, "web", NEW, [OLD, OLD, NEW])
    spec = {"minSize": 2, "maxSize": 9, "availabilityZones": ["eu-west-1a", "eu-west-1b"]}
    put(spec, "awsLaunchTemplate.ami.id", OLD)
    put(spec, "mixedInstancesPolicy.overrides", [{"instanceType": "m5.large"}, {"instanceType": "c5.xlarge"}])
    fleet.machine_pool("mixed", "AWSMachinePool", spec=spec)
    fleet.machine_pool("azure", "AzureMachinePool", spec={"template": {"image": {"id": GALLERY}}})
    return fleet


def rows_of(response):
    return list(csv.DictReader(response.content.decode().splitlines()))


def names(client, path, **query):
    return sorted(each["name"] for each in client.get(f"/api/v1/{path}", query).json()["items"])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"image": f" {OLD.upper()} "}, ["api", "mixed"]),
        ({"image": OLD[:-1]}, []),
        ({"image": GALLERY}, ["azure"]),
        ({"image": OLD, "kind": "machinepool"}, ["mixed"]),
        ({"instance_type": "m5.large"}, ["api", "mixed", "web"]),
        ({"instance_type": "c5.xlarge"}, ["mixed"]),
        ({"instance_type": "m5.large, c5.xlarge"}, ["mixed"]),
        ({"q": "hardened"}, ["azure"]),
    ],
)
def test_a_filter_gives_the_same_on_the_page_in_the_export_and_in_the_api(viewer, local, query, expected):
    shown = [each for each in links_of(viewer.get("/", query), "pools") if each.startswith("/pools/")]
    assert sorted(each.rpartition("/")[2] for each in shown) == expected
    assert sorted(row["name"] for row in rows_of(viewer.get("/", query | {"format": "csv"}))) == expected
    assert names(viewer, "pools", **query) == expected


def test_a_pool_gives_its_image_zones_and_bounds_everywhere(viewer, local):
    pool = viewer.get("/api/v1/pools/local/default/machinepool/mixed").json()
    assert [pool[each] for each in ("image", "zones", "min", "max")] == [
        OLD,
        ["eu-west-1a", "eu-west-1b"],
        2,
        9,
    ]
    (row,) = rows_of(viewer.get("/?q=mixed&format=csv"))
    assert list(row.values())[-4:] == [OLD, "eu-west-1a eu-west-1b", "2", "9"]
    assert f"{OLD} AWS 2 zones m5.large, c5.xlarge" in text_of(viewer.get("/"))
    page = viewer.get("/pools/local/default/machinepool/mixed")
    assert "Bounds 2 to 9" in text_of(page) and "Zones eu-west-1a, eu-west-1b" in text_of(page)
    assert {f"/?image={OLD}", "/?instance_type=c5.xlarge"} <= set(links_of(page, "details"))


def test_a_long_image_keeps_its_end_in_the_table(viewer, local):
    text = text_of(viewer.get("/"))
    assert "2404/versions/1.33.5" in text and "subscriptions" not in text


def test_search_lists_the_pools_on_an_image_and_those_that_are_leaving_it(viewer, local):
    hits = viewer.get("/api/v1/search", {"q": f'"{OLD}"'}).json()["items"]
    assert {(each["name"], each["field"], each["machines"], each["list_url"]) for each in hits} == {
        ("api", "image", 0, f"/?image={OLD}"),
        ("mixed", "image", 0, f"/?image={OLD}"),
        ("web", "image", 2, f"/machines?image={OLD}"),
    }
    page = viewer.get("/search", {"q": OLD})
    assert links_of(page, "hardware") == [f"/?image={OLD}", f"/machines?image={OLD}"]
    assert "2 of its machines run the image" in text_of(page) and "No exact match" not in text_of(page)


@pytest.mark.parametrize("text", [GALLERY, "hardened-ubuntu"])
def test_one_pool_on_an_image_is_listed_and_not_opened(viewer, local, text):
    page = viewer.get("/search", {"q": text})
    assert links_of(page, "hardware") == [f"/?{urlencode({'image': GALLERY})}"]
    assert "/pools/local/default/machinepool/azure" in links_of(page)


def test_search_finds_a_mixed_pool_by_each_type(viewer, local):
    assert names(viewer, "search", q="C5.xlarge") == ["mixed"]
    assert names(viewer, "search", q="m5.large") == ["api", "mixed", "web"]


def test_the_machines_left_on_an_image_are_counted_until_they_go(viewer, local, shop):
    assert "2 machines of other pools also run this image" in text_of(viewer.get("/", {"image": OLD}))
    assert names(viewer, "machines", image=OLD, pool="web") == ["web-a-0", "web-a-1"]
    assert {row["image"] for row in rows_of(viewer.get("/machines?pool=web&format=csv"))} == {OLD, NEW}
    for name in ("web-a-0", "web-a-1"):
        put(infra := shop.find("AWSMachine", name), "spec.ami.id", NEW)
        local.put(infra)
    assert "also run" not in text_of(viewer.get("/", {"image": OLD}))
    assert names(viewer, "search", q=OLD) == ["api", "mixed"]


def test_another_teams_images_are_neither_offered_nor_found(mirrored, shop, db):
    other = Fleet("depot", "other")
    deployment(other, "jobs", "ami-theirs")
    mirrored().load([*shop.objects, *other.objects], now=datetime.now(UTC))
    outsider = signed_in("viewer", "local/other")
    assert names(outsider, "search", q="ami-") == ["jobs"]
    assert OLD not in text_of(outsider.get("/")) + text_of(outsider.get("/search?q=ami-"))
    assert "also run" not in text_of(outsider.get("/", {"image": OLD}))


def test_listed_variables_are_shown_with_the_overrides_marked(settings, mirrored, shop, viewer):
    settings.CLUSTER_VARIABLES = ["size", "disk"]
    overrides = [{"name": "size", "value": "<b>big</b>"}]
    put_in_topology(shop, shop.find("MachineDeployment", "web"), variables={"overrides": overrides})
    values = {"size": "small", "disk": {"gb": 80}, "unlisted": "hunter2"}
    put(shop.cluster, "spec.topology.variables", [{"name": k, "value": v} for k, v in values.items()])
    mirrored().load(shop.objects, now=datetime.now(UTC))
    pool = text_of(viewer.get("/pools/local/default/machinedeployment/web"))
    cluster = text_of(viewer.get("/clusters/local/default/shop"))
    assert 'disk {"gb": 80} size <b>big</b> Override' in pool
    assert 'disk {"gb": 80} size small' in cluster
    assert "hunter2" not in pool + cluster
    assert viewer.get("/api/v1/clusters").json()["items"][0]["variables"] == {
        "size": "small",
        "disk": {"gb": 80},
    }
