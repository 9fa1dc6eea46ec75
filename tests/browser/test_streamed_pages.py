"""A page under a path prefix behind nginx: sent its changes where it can be, and polling where it cannot."""

import os
import signal
import time
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from tests.support.nginx import running_nginx
from tests.support.objects import Fleet
from tests.support.streams import PREFIX, web_site  # noqa: F401

# Keeps each stream where a test can see it, and counts the regions that it has vouched for.
WATCH_STREAMS = """window.streams = []; window.vouched = 0;
window.EventSource = class extends EventSource {
  constructor(url) { super(url); streams.push(this); this.addEventListener("update", () => vouched++); }
};"""
BUFFERING = "proxy_ignore_headers X-Accel-Buffering; gzip on; gzip_types text/event-stream;"
HIDE = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
DAY = 24 * 3600


def move_clock(page, seconds):
    page.clock.set_system_time(page.evaluate("() => Date.now() / 1000") + seconds)


@pytest.fixture(scope="module")
def cookies(web_site):  # noqa: F811
    (headers,) = web_site.people(("viewer", None))
    pairs = [each.split("=") for each in headers["Cookie"].split("; ")]
    return [{"name": name, "value": value, "domain": "127.0.0.1", "path": PREFIX} for name, value in pairs]


@pytest.fixture
def add_pool(mirrored):
    shop = Fleet()

    def add(name):
        shop.deployment(name)
        mirrored().load(shop.objects)

    add("web")
    return add


@pytest.fixture
def behind_nginx(request, web_site, cookies, add_pool, tmp_path, page):  # noqa: F811
    with running_nginx(tmp_path, web_site.proxy_port, web_site.port, getattr(request, "param", "")):
        page.context.add_cookies(cookies)
        page.add_init_script(WATCH_STREAMS)
        page.goto(f"http://127.0.0.1:{web_site.proxy_port}{PREFIX}/")
        yield page
        page.goto("about:blank")


def test_a_change_arrives_with_no_poll_and_a_hidden_tab_holds_nothing(behind_nginx, add_pool):
    page = behind_nginx
    # With the clock stopped no beat is late, and a stream that is dropped opens again at once.
    page.clock.set_fixed_time(time.time())
    page.add_init_script("Math.random = () => -1")
    page.reload()
    page.wait_for_function("() => vouched >= 2")
    polls = f"**{PREFIX}/"
    page.route(polls, lambda route: None)  # A poll would never be answered.
    add_pool("streamed")
    expect(page.locator("#pools")).to_contain_text("streamed")
    page.unroute(polls)

    page.evaluate(HIDE, True)
    assert page.evaluate("() => streams.every((each) => each.readyState === EventSource.CLOSED)")
    add_pool("unwatched")
    page.evaluate(HIDE, False)
    expect(page.locator("#pools")).to_contain_text("unwatched")


@pytest.mark.parametrize("behind_nginx", [BUFFERING], ids=["buffering"], indirect=True)
def test_a_proxy_that_buffers_leaves_the_page_polling(behind_nginx, add_pool):
    page = behind_nginx
    page.wait_for_function("() => streams[0]?.readyState === EventSource.CLOSED")
    assert page.evaluate("() => vouched") == 0
    add_pool("polled")
    expect(page.locator("#pools")).to_contain_text("polled")
    expect(page.locator("body.offline")).to_have_count(0)


def test_a_silent_stream_does_not_look_live(behind_nginx, web_site, add_pool):  # noqa: F811
    page = behind_nginx
    page.wait_for_function("() => vouched >= 2")
    live = page.locator("main").get_by_text("Live", exact=True)
    expect(live).to_be_visible()
    os.killpg(web_site.process.pid, signal.SIGSTOP)
    try:
        move_clock(page, 11)
        expect(page.get_by_text("The dashboard is not answering")).to_be_visible()
        expect(live).to_be_hidden()
        add_pool("missed")
    finally:
        os.killpg(web_site.process.pid, signal.SIGCONT)
    expect(page.locator("#pools")).to_contain_text("missed")
    expect(live).to_be_visible()
    page.errors.clear()


def test_after_a_long_outage_a_tab_still_waits_its_turn_for_a_stream(behind_nginx):
    page = behind_nginx
    page.wait_for_function("() => vouched >= 2")
    # This stretches the wait to an hour, so only a move of the page's clock can end it.
    page.evaluate("() => { Math.random = () => 360 }")
    with page.expect_event("requestfailed", lambda request: request.url == page.url):
        page.context.set_offline(True)
    expect(page.locator("body.offline")).to_have_count(1)
    move_clock(page, DAY)
    before = page.evaluate("() => streams.length")
    page.context.set_offline(False)
    expect(page.locator("body.offline")).to_have_count(0)
    page.evaluate(HIDE, False)
    assert page.evaluate("() => streams.length") == before
    move_clock(page, DAY)
    page.wait_for_function("(before) => streams.length > before", arg=before)
    page.errors.clear()


def test_a_stream_follows_the_period_that_was_chosen(behind_nginx):
    page = behind_nginx
    page.goto(f"{page.url}pools/local/default/machinedeployment/web?period=week")
    page.wait_for_function("() => vouched >= 2")
    assert "/rollout?period=week" in unquote(page.evaluate("() => streams.at(-1).url"))
