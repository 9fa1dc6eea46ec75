"""Pages that were opened during an outage recover after it."""

from django.template.loader import render_to_string

from tests.support.pages import links_of, text_of

POLL = {"X-Revision": "none"}
GREEN = 'class="status ready"'
MACHINE = "/machines/local/default/workers-2"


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


def test_open_search_results_lose_a_deleted_machine(viewer, shop, mirrored):
    local = mirrored().load(shop.objects)
    before = viewer.get("/search?q=workers-")
    shown = {"X-Revision": before["X-Revision"]}
    assert MACHINE in links_of(before)
    assert viewer.get("/search?q=workers-", headers=shown).status_code == 204
    local.remove(shop.find("Machine", "workers-2"))
    assert MACHINE not in links_of(viewer.get("/search?q=workers-", headers=shown))


def test_a_pasted_list_follows_an_outage_and_its_end(viewer, shop, mirrored, settings, tmp_path):
    local = mirrored().load(shop.objects)
    address = viewer.post("/lookup", {"text": "workers-1 workers-2"}, headers={"Accept": "text/html"}).url
    before = viewer.get(address)
    shown = {"X-Revision": before["X-Revision"]}
    assert GREEN in before.text
    assert viewer.get(address, headers=shown).status_code == 204

    local.fail()
    during = viewer.get(address, headers=shown)
    assert "Some data is old or missing" in text_of(during)
    assert GREEN not in during.text
    local.commit()
    assert viewer.get(address, headers=shown).status_code == 204

    settings.REDIS_URL = f"unix://{tmp_path}/gone.sock"
    assert viewer.get(address, headers=shown).status_code == 503
    assert "data-live" in viewer.get(address).text
