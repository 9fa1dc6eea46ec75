"""A hub that cannot keep its tabs current must not vouch for them."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import pytest
import redis

from pools.access.principal import ANONYMOUS
from pools.web.live import changes, hub
from pools.web.live.pages import Drawn, LivePage
from pools.web.live.readers import StreamReader
from pools.web.live.rendering import Rendering
from pools.web.live.subscriptions import Subscription, parse_region


def join(streams, url):
    region = parse_region("2 old /", ANONYMOUS)._replace(url=url)
    return streams.join(Subscription(StreamReader(ANONYMOUS), [region]))


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def views(monkeypatch):
    """Views that wait while `go` is clear, with Redis silent and everyone allowed."""
    views = SimpleNamespace(state="old", go=threading.Event(), calls=0, checks=0)
    views.go.set()

    def draw(self, visit, route, opening):
        views.calls += 1
        views.go.wait(60)
        return Drawn([Rendering(views.state, "", {})], frozenset())

    def refused(self, readers):
        views.checks += 1
        return set()

    monkeypatch.setattr(hub, "_ACCESS_CHECK_SECONDS", 60)
    monkeypatch.setattr(LivePage, "draw", draw)
    monkeypatch.setattr(hub.AccessCheck, "refused", refused)
    monkeypatch.setattr(changes.ChangeListener, "start", lambda self, on_change: None)
    monkeypatch.setattr(changes.ChangeListener, "listening", True)
    yield views
    views.go.set()


def test_no_beat_is_sent_while_a_view_hangs_though_its_tab_has_gone(views, monkeypatch):
    monkeypatch.setattr(hub, "BEAT_SECONDS", 0.3)

    async def beats_during_the_hang():
        with contextlib.closing(hub.StreamHub()) as streams:
            stays, beats = join(streams, "/stays"), []
            await until(lambda: views.calls == 1 and stays._unsent)
            views.go.clear()
            goes = join(streams, "/goes")
            await until(lambda: views.calls == 2)
            streams.leave(goes)
            checks = views.checks
            await until(lambda: views.checks > checks + 2)
            stays.beat = lambda: beats.append(1)
            await until(lambda: views.checks > checks + 4)
            return beats

    assert asyncio.run(beats_during_the_hang()) == []


def test_a_tab_that_joins_during_a_check_is_told_what_it_found(views):
    async def join_late():
        with contextlib.closing(hub.StreamHub()) as streams:
            first = join(streams, "/")
            await until(lambda: first._unsent)
            views.go.clear()
            (watch,) = streams._watches.values()
            views.state, watch.redraw_at = "new", 0
            await until(lambda: views.calls == 2)
            late = join(streams, "/")
            views.go.set()
            await until(lambda: late._unsent["/"].revision == "new")

    asyncio.run(join_late())


def test_a_tab_with_a_newer_page_is_never_sent_the_last_update(views):
    async def join_ahead():
        with contextlib.closing(hub.StreamHub()) as streams:
            first = join(streams, "/")
            await until(lambda: first._unsent)
            views.state = "new"
            ahead = streams.join(Subscription(StreamReader(ANONYMOUS), [parse_region("2 new /", ANONYMOUS)]))
            assert not ahead._unsent
            await until(lambda: ahead._unsent)
            assert ahead._unsent["/"].revision == first._unsent["/"].revision == "new"

    asyncio.run(join_ahead())


def test_the_clock_redraws_the_most_followed_region_first_and_then_rests(views, monkeypatch):
    # After a very quick redraw the rest would be over within one pause of a busy machine.
    monkeypatch.setattr(hub, "_REDRAW_SHARE", 1e-9)

    async def drawn_again():
        with contextlib.closing(hub.StreamHub()) as streams:
            tabs = [join(streams, url) for url in ("/lonely", "/crowded", "/crowded")]
            await until(lambda: all(each._unsent for each in tabs))
            for watch in streams._watches.values():
                watch.redraw_at = 0
            for _ in range(3):
                await streams._redraw_one()
            return [each.region.url for each in streams._watches.values() if each.redraw_at]

    assert asyncio.run(drawn_again()) == ["/crowded"]


def test_the_clock_redraws_though_something_is_always_due(views):
    async def redraw():
        with contextlib.closing(hub.StreamHub()) as streams:
            tabs = [join(streams, url) for url in ("/quiet", "/busy")]
            await until(lambda: all(each._unsent for each in tabs))
            quiet, busy = streams._watches.values()
            streams._due = lambda now: ([busy], 0)
            quiet.redraw_at = 0
            await until(lambda: quiet.redraw_at)

    asyncio.run(redraw())


def test_only_the_tabs_of_a_region_that_is_behind_lose_their_beat(views):
    async def check():
        with contextlib.closing(hub.StreamHub()) as streams:
            current, behind = join(streams, "/current"), join(streams, "/behind")
            await until(lambda: current._unsent and behind._unsent)
            now = streams._pass_began
            assert streams._kept_current(now) == {current, behind}
            next(each for each in streams._watches.values() if each.region.url == "/behind").due_since = (
                now - 30
            )
            assert streams._kept_current(now) == {current}

    asyncio.run(check())


def test_an_account_that_can_subscribe_but_not_publish_is_not_trusted_to_hear(mirrored, redis_url):
    mirrored()
    listener = changes.ChangeListener()
    with redis.from_url(redis_url) as admin:
        admin.execute_command("ACL", "SETUSER", "default", "-publish")
        try:
            with pytest.raises(redis.exceptions.NoPermissionError):
                listener._listen()
        finally:
            admin.execute_command("ACL", "SETUSER", "default", "+publish")
    assert not listener.listening
