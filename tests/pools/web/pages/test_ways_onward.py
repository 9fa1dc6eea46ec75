"""A page leads on to what its reader needs next, and never keeps showing what is over."""

import re

import pytest
from django.template.loader import render_to_string

from tests.support.objects import Fleet, annotate, put
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in
from tests.support.timeline import Worker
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


def test_a_list_looked_up_in_an_outage_is_kept_and_told_of_its_end(
    viewer, shop, mirrored, settings, tmp_path
):
    def look_up(**more):
        reply = viewer.post("/lookup", {"text": "workers-1 workers-2", **more})
        assert ">workers-1 workers-2</textarea>" in reply.text
        return reply.status_code, reply.context["recovery_url"]

    local = mirrored()
    local.fail()
    status, recovery = look_up()
    assert (status, text_of(viewer.get(recovery, headers=POLL))) == (200, "")
    local.load(shop.objects)
    assert "local is live again" in text_of(viewer.get(recovery, headers=POLL))
    assert not look_up()[1]
    assert not text_of(viewer.get("/lookup?live=local", headers=POLL))
    settings.REDIS_URL = f"unix://{tmp_path}/gone.sock"
    assert look_up() == (503, recovery)
    assert look_up(again="true") == (503, False)


@pytest.mark.parametrize(("kind", "name", "others"), [("MachinePool", "workers", 0), ("Cluster", "shop", 1)])
def test_a_freeze_shows_where_machines_are_chosen(viewer, mirrored, shop, kind, name, others):
    annotate(shop.find(kind, name), keys.FREEZE, "<b>Sale")
    mirrored().load(shop.objects)

    def badges(reply):
        return len(re.findall(r'title="[^"]*“&lt;b&gt;Sale”[^"]*">Frozen<', reply.text))

    assert badges(viewer.get("/machines?pool=workers")) == 4
    assert badges(viewer.get("/machines?q=web-a-0")) == others
    assert badges(viewer.get("/search?q=orkers-1")) == 1
    assert badges(viewer.post("/lookup", {"text": "workers-1 web-a-0"})) == 1 + others
