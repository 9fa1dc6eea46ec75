"""Pages that were opened during an outage recover after it."""

from django.template.loader import render_to_string

from tests.support.pages import links_of, text_of

POLL = {"X-Revision": "none"}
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
