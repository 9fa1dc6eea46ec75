"""The pages of a pool or cluster that is deleted."""

import pytest

from tests.support.objects import Fleet, put
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in
from tests.support.timeline import Worker

POLL = {"X-Revision": "none"}
POOL, CLUSTER = "/pools/local/default/machinepool/workers", "/clusters/local/default/shop"
MACHINE = "/machines/local/default/workers-2"


@pytest.mark.parametrize("path", [POOL, CLUSTER])
def test_what_is_deleted_while_watched_says_gone(viewer, local, shop, path):
    assert "Gone" not in text_of(viewer.get(path, headers=POLL))
    local.load(Fleet("lab", "research").objects)
    text = text_of(viewer.get(path, headers=POLL))
    assert "Gone" in text and "no longer exists" in text and "Healthy" not in text
    assert viewer.get(path).status_code == 404
    assert viewer.get(path.replace("local", "other"), headers=POLL).status_code == 404


def test_a_pool_that_cannot_be_read_is_not_said_to_be_gone(viewer, local, shop):
    put(shop.find("MachinePool", "workers"), "spec.replicas", "three")
    local.load(shop.objects)
    assert viewer.get(POOL, headers=POLL).status_code == 503


def test_links_to_a_deleted_pool_or_cluster_lead_to_its_timeline(viewer, local, shop):
    lab = Fleet("lab", "research").objects
    Worker().see(shop.objects).wait(60).see(lab).wait(60)
    local.load(lab)
    for path in (POOL, CLUSTER):
        assert path in links_of(viewer.get(MACHINE))
        page = viewer.get(path, follow=True)
        assert "which has been gone since" in text_of(page)
        assert "/?management=local&namespace=default" in links_of(page)
        assert page.request["PATH_INFO"] in links_of(viewer.get(path, headers=POLL))
        assert signed_in("viewer", "local/research").get(path).status_code == 404
    assert viewer.get(POOL, {"format": "csv"}).status_code == 404
    assert viewer.get("/classes/local/default/shop").status_code == 404
