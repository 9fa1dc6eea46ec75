import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pools.web.live import render_cache, rendering
from tests.support.objects import Fleet
from tests.support.pages import text_of
from tests.support.people import signed_in

POOL = "/pools/local/default/machinepool/workers"
SHARED = ["/", "/makeup", POOL, f"{POOL}/rollout"]


@pytest.fixture(autouse=True)
def nothing_expires(monkeypatch):
    monkeypatch.setattr(rendering, "REDRAW_SECONDS", 10**12)
    monkeypatch.setattr(rendering, "_renderings", render_cache.Renderings())
    monkeypatch.setattr(render_cache, "KEEP_SECONDS", 10**12)


def poll(client, path="/"):
    response = client.get(path, headers={"X-Revision": "none"})
    assert response.status_code == 200
    return response


@pytest.mark.parametrize("path", SHARED)
def test_equals_share_an_update_that_holds_nothing_personal(db, local, path):
    first = poll(signed_in("viewer", name="first-person"), path)
    second = poll(signed_in("viewer"), path)
    assert first.templates and not second.templates
    assert first.content == second.content
    assert b"first-person" not in first.content and b"csrf" not in first.content.lower()


@pytest.mark.parametrize("path", SHARED)
def test_each_role_gets_what_it_would_have_got_alone(db, local, monkeypatch, path):
    people = [signed_in(role) for role in ("admin", "operator", "on-call", "viewer")]
    together = [text_of(poll(person, path)) for person in people]
    monkeypatch.setattr(render_cache, "KEEP_SECONDS", 0)
    monkeypatch.setattr(rendering, "_renderings", render_cache.Renderings())
    assert [text_of(poll(person, path)) for person in people] == together


def test_another_scope_gets_its_own_update(db, shop, mirrored):
    lab = Fleet("lab", "research")
    lab.deployment("notebooks")
    mirrored().load(shop.objects + lab.objects)
    assert b"workers" in poll(signed_in("viewer")).content
    scoped = poll(signed_in("viewer", "local/research")).content
    assert b"notebooks" in scoped and b"workers" not in scoped


def test_a_whole_page_is_never_shared(db, local):
    for name in ("first-person", "second-person"):
        assert name.encode() in signed_in("viewer", name=name).get("/").content


def test_a_change_or_a_fault_is_not_hidden_by_a_shared_update(viewer, shop, local):
    poll(viewer)
    shop.deployment("added")
    local.load(shop.objects)
    assert b"added" in poll(viewer).content
    local.fail()
    assert b"Out of date" in poll(viewer).content


def test_callers_that_arrive_together_cause_one_rendering():
    renderings, calls, arrived = render_cache.Renderings(), [], threading.Barrier(8)

    def ask(_):
        arrived.wait()
        return renderings.get("key", lambda: calls.append(1) or "text")

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(ask, range(8))) == {"text"}
    assert len(calls) == 1


def test_a_failure_is_not_kept():
    renderings = render_cache.Renderings()
    with pytest.raises(ZeroDivisionError):
        renderings.get("key", lambda: 1 / 0)
    assert renderings.get("key", lambda: "text") == "text"


@pytest.mark.parametrize("limit", ["KEEP_SECONDS", "MOST_KEPT"])
def test_old_renderings_are_dropped(monkeypatch, limit):
    monkeypatch.setattr(render_cache, limit, 0)
    renderings = render_cache.Renderings()
    renderings.get("key", lambda: "old")
    assert renderings.get("key", lambda: "new") == "new"
