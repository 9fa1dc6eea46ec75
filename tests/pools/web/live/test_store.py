"""Sections are drawn once for those who may share them, and a tab is sent only those that changed."""

import gzip
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.http import QueryDict

from pools.access.principal import ANONYMOUS
from pools.web.live import store
from pools.web.live.changes import ChangeListener
from pools.web.live.rendering import Rendering
from pools.web.live.sections import Audience, Input, Section
from pools.web.live.stream import Update
from pools.web.live.subscriptions import parse_region
from pools.web.visit import Visit
from tests.support.objects import Fleet, annotate, set_condition
from tests.support.people import principal, signed_in
from topology.mirror.topics import STATES

POOL = "/pools/local/default/machinepool/workers"
SHARED = ["/", "/makeup", "/machines", "/clusters", POOL, f"{POOL}/rollout", "/clusters/local/default/shop"]
SHARED += ["/machines/local/default/workers-0"]
TIMED = {"X-Revision": "other", "X-Timed-Poll": "true"}


@pytest.fixture(autouse=True)
def drawn(monkeypatch):
    """The blocks that have been drawn. Nothing expires."""
    blocks, render = [], store.render_section
    monkeypatch.setattr(store, "REDRAW_SECONDS", 10**9)
    monkeypatch.setattr(
        store, "render_section", lambda each, visit: blocks.append(each.block) or render(each, visit)
    )
    return blocks


def poll(client, path="/", revision="none"):
    return client.get(path, headers={"X-Revision": revision, "X-Keeps-Sections": "true"})


@pytest.mark.parametrize("path", SHARED)
def test_a_first_load_serves_the_next_reader_and_holds_nothing_personal(db, local, drawn, path):
    first = signed_in("operator", name="first-person").get(path)
    assert drawn
    drawn.clear()
    second = signed_in("operator", name="second-person")
    page, update = second.get(path), poll(second, path)
    assert not drawn
    assert first["X-Revision"] == page["X-Revision"] == update["X-Revision"]
    assert "first-person" not in page.text and "-person" not in update.text
    assert not re.search(r'csrfmiddlewaretoken" value="\w', update.text)


def test_each_reader_gets_a_shell_and_a_csrf_token_of_their_own(db, local):
    for name in ("first-person", "second-person"):
        client = signed_in("operator", name=name, enforce_csrf_checks=True)
        page = client.get("/machines").text
        token = re.findall(r'csrfmiddlewaretoken" value="(\w*)', page.partition("<main")[2])[0]
        assert name in page
        assert (
            client.post("/machines/selection", {"all": "true", "csrfmiddlewaretoken": token}).status_code
            == 200
        )


def test_another_role_draws_only_the_sections_with_buttons(db, local, drawn):
    signed_in("operator").get(POOL)
    drawn.clear()
    signed_in("viewer").get(POOL)
    assert drawn == ["heading", "findings", "machines", "details"]


def test_another_scope_gets_its_own_sections(db, shop, mirrored):
    lab = Fleet("lab", "research")
    lab.deployment("notebooks")
    mirrored().load(shop.objects + lab.objects)
    assert "workers" in poll(signed_in("viewer")).text
    scoped = poll(signed_in("viewer", "local/research")).text
    assert "notebooks" in scoped and "workers" not in scoped


def test_a_change_or_a_fault_is_not_hidden_by_a_stored_section(viewer, shop, local):
    viewer.get("/")
    shop.deployment("added")
    local.load(shop.objects)
    assert "added" in viewer.get("/").text
    local.fail()
    assert "Out of date" in viewer.get("/").text


def test_one_machine_in_a_thousand_costs_a_tab_little_and_nothing_if_it_is_not_shown(db, mirrored):
    shop = Fleet()
    shop.machine_pool("workers", replicas=1000)
    machine = shop.find("Machine", "workers-500")
    local, client = mirrored().load(shop.objects), signed_in("operator")
    revision = client.get(POOL)["X-Revision"]
    annotate(machine, "example.com/note", "unseen")
    machine["metadata"]["labels"]["team"] = "unseen"
    local.put(machine)
    assert poll(client, POOL, revision).status_code == 204

    set_condition(machine, "NodeReady", "False")
    local.put(machine)
    polled = poll(client, POOL, revision)
    assert "workers-500" in polled.text and "data-unchanged" in polled.text
    assert len(gzip.compress(polled.content)) < 10_000
    region = parse_region(f"2 {revision} {POOL}", principal("operator"))
    renderings = region.page.draw(region.visit(), region.route, opening=False).renderings
    assert 1000 < len(Update(POOL, renderings).event_after(revision)) < 10_000


def test_a_client_that_does_not_keep_sections_is_sent_them_all(viewer, shop, local):
    revision = viewer.get(POOL)["X-Revision"]
    machine = shop.find("Machine", "workers-0")
    set_condition(machine, "NodeReady", "False")
    local.put(machine)
    assert "data-unchanged" in poll(viewer, POOL, revision).text
    assert "data-unchanged" not in viewer.get(POOL, headers={"X-Revision": revision}).text


@pytest.mark.parametrize("why", ["", "a person asked", "a topic changed", "deaf", "it is old"])
def test_a_timed_poll_reads_nothing_until_a_topic_changes(viewer, shop, local, monkeypatch, why):
    listener = ChangeListener()
    monkeypatch.setattr(store, "listener", listener)
    monkeypatch.setattr(store, "_SHARE_SECONDS", 0)
    monkeypatch.setattr(ChangeListener, "listening", why != "deaf")
    viewer.get("/")
    shop.deployment("added")
    local.load(shop.objects)
    listener._take("message", b"mirror:/" if why == "a topic changed" else b"mirror:other/")
    monkeypatch.setattr(store, "REDRAW_SECONDS", 0 if why == "it is old" else 10**9)
    answer = viewer.get("/", headers={"X-Revision": "other"} if why == "a person asked" else TIMED)
    assert ("added" in answer.text) == bool(why)


def test_a_timed_poll_takes_what_another_was_just_given(db, shop, local, drawn, monkeypatch):
    monkeypatch.setattr(store, "_SHARE_SECONDS", 10**9)
    first = signed_in("viewer").get("/", headers=TIMED)
    shop.deployment("added")
    local.load(shop.objects)
    assert signed_in("admin").get("/", headers=TIMED).text == first.text


@pytest.fixture
def ask(monkeypatch, redis_url, settings):
    """Asks a store for a section whose text is what its context gives."""
    settings.REDIS_URL, kept = redis_url, store.SectionStore()
    monkeypatch.setattr(store, "render_section", lambda each, visit: Rendering("", each.context(), {}))

    def asked(context, path="/", exact=True, opening=True):
        visit, section = Visit(ANONYMOUS, path, QueryDict()), Section("", [Input((), 1, exact)], context)
        return kept.renderings(visit, [section], 0, opening=opening)[0].html

    return asked


def test_callers_that_arrive_together_cause_one_rendering(ask):
    calls, arrived = [], threading.Barrier(8)

    def together(_):
        arrived.wait()
        return ask(lambda: calls.append(1) or "text")

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(together, range(8))) == {"text"}
    assert len(calls) == 1


def test_a_failure_is_not_kept(ask):
    with pytest.raises(ZeroDivisionError):
        ask(lambda: 1 / 0)
    assert ask(lambda: "text") == "text"


def test_an_inexact_digest_serves_updates_and_never_a_first_load(ask):
    ask(lambda: "old", exact=False)
    assert ask(lambda: "new", exact=False, opening=False) == "old"
    assert ask(lambda: "new", exact=False) == "new"


def test_the_least_recently_used_section_makes_room(ask, monkeypatch):
    monkeypatch.setattr(store, "MOST_CHARACTERS", 25_000)
    for path in ("/kept", "/dropped", "/kept", "/third"):
        ask(lambda: "old".ljust(10_000), path)
    assert [ask(lambda: "new", path).strip() for path in ("/kept", "/dropped")] == ["old", "new"]


def test_a_slow_reader_cannot_put_an_old_section_into_a_newer_page(db, redis_url, settings, monkeypatch):
    settings.REDIS_URL, kept = redis_url, store.SectionStore()
    monkeypatch.setattr(store, "listener", ChangeListener())
    monkeypatch.setattr(ChangeListener, "listening", True)
    monkeypatch.setattr(store, "render_section", lambda each, visit: Rendering(*[each.context()] * 2, {}))
    quick, slow = (Visit(principal(role), "/", QueryDict()) for role in ("viewer", "operator"))

    def draw(visit, text):
        section = Section("", [Input((), text)], lambda: text, audience=Audience.SCOPES)
        return kept.renderings(visit, [section], time.monotonic(), opening=False)

    assert draw(quick, "Failed") == kept.recent(quick, shared=True)
    draw(slow, "Healthy")  # It read its inputs before the failure.
    assert kept.recent(quick, shared=True) is None


def test_a_timed_poll_survives_a_redraw_that_begins_while_it_reads(db, local, monkeypatch):
    client, is_young = signed_in("viewer"), store._Slot.is_young
    page = client.get("/")

    def then_another_thread_redraws(slot, now):
        slot.rendering = None
        return is_young(slot, now)

    monkeypatch.setattr(store, "_SHARE_SECONDS", 10**9)
    monkeypatch.setattr(store._Slot, "is_young", then_another_thread_redraws)
    assert client.get("/", headers=TIMED)["X-Revision"] == page["X-Revision"]


def test_a_tab_of_an_earlier_release_can_send_the_forms_of_an_update(db, local):
    client = signed_in("operator", enforce_csrf_checks=True)
    client.get("/")
    update = client.get("/machines", headers={"X-Revision": "earlier"}).text
    form = {"all": "true", "csrfmiddlewaretoken": re.findall(r'middlewaretoken" value="(\w*)', update)[0]}
    assert client.post("/machines/selection", form).status_code == 200


@pytest.mark.parametrize("path", SHARED)
def test_a_page_follows_a_state_that_lasts_too_briefly_to_be_polled(db, local, path):
    region = parse_region(f"2 none {path}", principal("viewer", "local/default"))
    assert STATES in region.page.draw(region.visit(), region.route, opening=False).topics
