from datetime import UTC, datetime

import pytest

from tests.support.health import unseen
from tests.support.objects import CORE, Fleet, put
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in
from topology.records import Unreadable, read


def cluster(name, namespace, class_name, class_namespace=""):
    fleet = Fleet(name, namespace)
    put(
        fleet.cluster,
        "spec.topology.classRef",
        {"name": class_name, "namespace": class_namespace or namespace},
    )
    return fleet


@pytest.fixture
def objects():
    shop = cluster("shop", "default", "standard")
    shop.add(CORE, "ClusterClass", "standard")
    shop.add(CORE, "ClusterClass", "spare")
    others = cluster("depot", "other", "standard", "default"), cluster("lab", "other", "lost"), Fleet("plain")
    return [raw for fleet in (shop, *others) for raw in fleet.objects]


@pytest.fixture
def local(mirrored, objects):
    return mirrored().load(objects, now=datetime.now(UTC))


def listed(client, **query):
    items = client.get("/api/v1/classes", query).json()["items"]
    return [(each["name"], each["state"], [one["name"] for one in each["clusters"]]) for each in items]


def test_used_unused_and_missing_classes_are_listed(viewer, local):
    assert listed(viewer) == [
        ("lost", "missing", ["lab"]),
        ("spare", "present", []),
        ("standard", "present", ["shop", "depot"]),
    ]
    page = viewer.get("/classes")
    assert "lost other Missing" in text_of(page)
    assert [each for each in links_of(page, "classes") if each.startswith("/classes/")] == [
        "/classes/local/default/spare",
        "/classes/local/default/standard",
    ]
    assert b"standard,present,,default/shop other/depot" in viewer.get("/classes?format=csv").content


def test_filters_and_a_selector_narrow_the_list(viewer, local):
    assert listed(viewer, q="DEPOT") == [("standard", "present", ["shop", "depot"])]
    assert listed(viewer, namespace="other") == [("lost", "missing", ["lab"])]
    assert listed(viewer, selector="cluster.x-k8s.io/cluster-name=shop") == [
        ("standard", "present", ["shop"])
    ]


def test_scope_hides_other_teams_clusters_and_whether_their_classes_exist(db, local):
    assert listed(signed_in("viewer", "local/default", "ann")) == [
        ("spare", "present", []),
        ("standard", "present", ["shop"]),
    ]
    assert listed(signed_in("viewer", "local/other", "bob")) == [
        ("lost", "missing", ["lab"]),
        ("standard", "out-of-scope", ["depot"]),
    ]


def test_a_class_is_not_called_missing_where_it_cannot_be_read(viewer, mirrored, objects):
    mirrored().load(
        [*(raw for raw in objects if raw["kind"] != "ClusterClass"), unseen(CORE, "ClusterClass")]
    )
    assert [state for _, state, _ in listed(viewer)] == ["unreadable"] * 2
    assert "Cannot be read" in text_of(viewer.get("/classes"))


def test_a_class_that_cannot_be_parsed_is_listed(viewer, local, objects):
    spare = read(next(raw for raw in objects if raw["metadata"]["name"] == "spare"))
    local.put(Unreadable(meta=spare.meta, reason="it is too large"))
    assert ("spare", "unreadable", []) in listed(viewer)


def test_old_data_proves_nothing(viewer, local):
    local.fail()
    assert {state for _, state, _ in listed(viewer)} == {"unknown"}
