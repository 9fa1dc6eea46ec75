"""An object that cannot be read is never reported as absent."""

import pytest

from tests.support.objects import CORE, put
from tests.support.pages import text_of
from tests.support.people import signed_in
from topology.records import Unseen

POLL = {"X-Revision": "none"}


def forbidden(kind, namespace=""):
    group = "cluster.x-k8s.io"
    meta = Unseen.meta_for(group, kind, namespace)
    return Unseen(meta=meta, group=group, unseen_kind=kind, reason="forbidden")


def says_partial(client):
    gauge = b'capi_dashboard_management_partial{management="local"} 1' in client.get("/metrics").content
    assert gauge == (client.get("/api/v1/pools").json()["partial"] == ["local"])
    assert gauge == (client.get("/api/v1/upgrade-report").json()["partial"] == ["local"])
    return gauge


def test_a_fleet_that_is_read_whole_is_not_partial(viewer, local):
    assert not says_partial(viewer)


def test_a_pool_whose_health_cannot_be_worked_out_is_missed_aloud(viewer, shop, mirrored, monkeypatch):
    local = mirrored()
    judge = local.writer._judge

    def failing(pool, *rest):
        if pool.key.name == "workers":
            raise ValueError
        return judge(pool, *rest)

    monkeypatch.setattr(local.writer, "_judge", failing)
    local.load(shop.objects)
    assert "MachinePool default/workers is not shown" in text_of(viewer.get("/"))
    assert "shop Unknown" in text_of(viewer.get("/clusters/local/default/shop"))
    assert viewer.get("/machines/local/default/workers-0", headers=POLL).status_code == 503
    assert says_partial(viewer)


def test_an_unreadable_pool_makes_the_fleet_partial(viewer, shop, mirrored):
    put(shop.find("MachinePool", "workers"), "spec.replicas", "three")
    mirrored().load(shop.objects)
    assert says_partial(viewer)


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("Machine", "/machines/local/default/web-a-0"),
        ("MachineDeployment", "/pools/local/default/machinedeployment/web"),
    ],
)
def test_an_object_of_a_forbidden_kind_is_not_said_to_be_gone(viewer, shop, mirrored, kind, path):
    mirrored().load([each for each in shop.objects if each["kind"] != kind]).put(forbidden(kind))
    assert viewer.get(path, headers=POLL).status_code == 503
    assert says_partial(viewer)


def test_a_class_that_may_not_be_read_is_not_said_to_be_missing(viewer, local):
    local.put(forbidden("ClusterClass"))
    page = viewer.get("/classes/local/default/standard")
    assert page.status_code == 503 and "ClusterClass" in page.text


def test_an_unreadable_kind_in_another_namespace_is_not_shown(db, shop, mirrored):
    shop.add(CORE, "ClusterClass", "standard", {})
    mirrored().load(shop.objects).put(forbidden("ElsewhereMachine", "other"))
    path = "/objects/local/default/clusterclass/standard"
    assert "ElsewhereMachine" in text_of(signed_in("viewer").get(path))
    scoped = signed_in("viewer", "local/default")
    assert "ElsewhereMachine" not in text_of(scoped.get(path))
    assert not says_partial(scoped)
