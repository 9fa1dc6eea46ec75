"""A page leads on to what its reader needs next, and never keeps showing what is over."""

import pytest
from django.template.loader import render_to_string

from tests.support.objects import Fleet, annotate, put
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in
from topology.records import keys

POLL = {"X-Revision": "none"}
POOL, CLUSTER = "/pools/local/default/machinepool/workers", "/clusters/local/default/shop"
MACHINE = "/machines/local/default/workers-2"


def action_url(action, kind, name):
    return f"/actions/new?action={action}&management=local&namespace=default&kind={kind}&name={name}"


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


def test_a_finding_has_a_button_for_its_advice_if_the_reader_may_take_it(viewer, local, settings):
    on_call, replace = signed_in("on-call"), action_url("replace", "machine", "workers-2")
    for path in (POOL, MACHINE):
        assert replace in links_of(on_call.get(path), "findings")
        assert replace not in links_of(viewer.get(path))
    settings.READ_ONLY = True
    assert replace not in links_of(on_call.get(POOL))


def test_a_mark_and_a_paused_cluster_have_their_buttons(db, shop, mirrored):
    annotate(shop.find("Machine", "web-a-0"), keys.MARK, "yes")
    local, operator = mirrored().load(shop.objects), signed_in("operator")
    web = operator.get("/pools/local/default/machinedeployment/web")
    assert action_url("unmark", "machine", "web-a-0") in links_of(web, "findings")
    assert 'name="action" value="unmark"' in web.text
    put(shop.find("Cluster", "shop"), "spec.paused", True)
    local.load(shop.objects)
    assert action_url("resume", "cluster", "shop") in links_of(operator.get(CLUSTER), "findings")


@pytest.mark.parametrize(("size", "rows"), [(19, 19), (40, 25)])
def test_a_healthy_pool_lists_its_machines(viewer, mirrored, size, rows):
    fleet = Fleet()
    fleet.machine_pool("workers", replicas=size)
    mirrored().load(fleet.objects)
    assert sum(link.startswith("/machines/") for link in links_of(viewer.get(POOL), "machines")) == rows


def test_an_infra_machine_links_to_its_machine_and_a_breadcrumb_to_its_namespace(viewer, local, shop):
    infra = shop.find("Machine", "workers-2")["spec"]["infrastructureRef"]
    page = f"/objects/local/default/{infra['kind'].lower()}/{infra['name']}"
    assert MACHINE in links_of(viewer.get(page))
    for path in (page, POOL, CLUSTER, MACHINE):
        assert "/?management=local&namespace=default" in links_of(viewer.get(path, {"q": "w"}))


def test_a_search_made_in_an_outage_is_made_again_after_it(viewer, shop, mirrored):
    local = mirrored()
    local.fail()
    during = viewer.get("/search?q=workers-1")
    assert "has given no data" in text_of(during)
    local.load(shop.objects)
    after = viewer.get("/search?q=workers-1", headers={"X-Revision": during["X-Revision"]})
    assert "has given no data" not in text_of(after)
    assert "/machines/local/default/workers-1" in links_of(after)


def test_the_page_for_an_outage_has_a_way_back():
    assert 'href="/"' in render_to_string("error.html", {"status": 503, "retrying": True})
