"""Which polls are answered from memory, with a stand-in for Django that counts its calls."""

import asyncio
from types import SimpleNamespace

import pytest

from capi_dashboard.web import polls
from capi_dashboard.web.bridge import Reply
from pools.web.live.changes import ChangeListener
from pools.web.live.rendering import SHARED_WITH, TOPICS_READ


@pytest.fixture
def site(monkeypatch):
    """A page that has changed again whenever Django is asked. A cookie is a name and its roles."""
    site = SimpleNamespace(now=100.0, calls=0, shared=True, hangs_until=0, queued_for=0)
    monkeypatch.setattr(polls, "time", SimpleNamespace(monotonic=lambda: site.now))
    monkeypatch.setattr(ChangeListener, "listening", True)
    site.changes = ChangeListener(lambda: None)
    site.changes._all_changed = 0

    async def django(environ):
        site.calls += 1
        scoped_roles, revision = environ["HTTP_COOKIE"].split()[1], b"%d" % site.calls
        await asyncio.sleep(0)
        while site.calls < site.hangs_until:
            await asyncio.sleep(0.01)
        environ |= {TOPICS_READ: frozenset({"fleet"}), SHARED_WITH: scoped_roles if site.shared else ()}
        site.now += site.queued_for
        return polls.DjangoAnswer(
            Reply(200, [(b"x-revision", revision)], scoped_roles.encode()), set(), site.now
        )

    cache = polls.PollCache(site.changes, django)

    def poll(*cookies, revision="old", timed=True, path="/"):
        asked = {"PATH_INFO": path, "HTTP_X_REVISION": revision}
        asked |= {"HTTP_X_TIMED_POLL": ""} if timed else {}

        async def together():
            replies = [cache.answer(asked | {"HTTP_COOKIE": each}) for each in cookies]
            return await asyncio.wait_for(asyncio.gather(*replies), 20)

        return [(each.status, each.body) for each in asyncio.run(together())]

    site.poll = poll
    return site


def test_tabs_that_poll_together_cost_one_request_for_each_set_of_roles(site):
    cookies = "ana all", "ben all", "cy lab", "di lab"
    expected = [(200, b"all"), (200, b"all"), (200, b"lab"), (200, b"lab")]
    assert (site.poll(*cookies), site.calls) == (expected, 4)
    site.now += 2
    assert (site.poll(*cookies), site.calls) == (expected, 6)


def test_a_tab_that_has_the_shared_update_is_told_that_nothing_is_new(site):
    site.poll("ana all", "ben all")
    assert (site.poll("ana all", revision="2"), site.calls) == ([(204, b"")], 2)


@pytest.mark.parametrize("why", ["a person asked", "it is personal", "access changed", "it is old", "deaf"])
def test_django_is_asked_again(site, why, monkeypatch):
    site.shared = why != "it is personal"
    site.poll("ana all")
    if why == "access changed":
        site.changes._changed["sql:access_grant"] = site.now
    site.now += 1.6 if why == "it is old" else 0.1
    monkeypatch.setattr(ChangeListener, "listening", why != "deaf")
    site.poll("ana all", timed=why != "a person asked")
    assert site.calls == 2


def test_a_poll_does_not_wait_for_ever_on_another_that_hangs(site, monkeypatch):
    site.poll("ana all", "ben all")
    monkeypatch.setattr(polls, "POLL_WAIT_SECONDS", 0.01)
    site.now, site.hangs_until = site.now + 2, 4
    assert site.poll("ana all", "ben all") == [(200, b"all")] * 2


def test_an_update_is_shared_though_it_queued_for_long(site):
    site.poll("ana all", "ben all")
    site.now, site.queued_for = site.now + 2, 3
    site.poll("ana all")
    assert (site.poll("ben all"), site.calls) == ([(200, b"all")], 3)


def test_a_poll_of_a_personal_region_waits_for_no_other(site, monkeypatch):
    monkeypatch.setattr(polls, "POLL_WAIT_SECONDS", None)
    site.poll("ana all", "ben all")
    site.shared, site.hangs_until = False, 4
    assert site.poll("ana all", "ben all", path="/campaigns/1") == [(200, b"all")] * 2


def test_nothing_is_new_only_until_a_topic_changes(site):
    site.poll("ana all")
    site.now += 2
    assert site.poll("ana all", revision="1") == [(204, b"")]
    site.changes._changed["fleet"] = site.now
    assert site.poll("ana all", revision="1") == [(200, b"all")]
