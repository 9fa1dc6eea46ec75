"""The Problems page in the demo, in a zone that is not UTC."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from capi_dashboard.demo.keys import DEAD_NODE
from tests.support.browser import strict_page

ZONE = "Asia/Kolkata"
UPDATE = """(text) => {
  const fresh = main.cloneNode(true);
  fresh.querySelector("#unrecorded")?.remove();
  const card = `<section class="card" id="unrecorded">${text}</section>`;
  if (text) fresh.querySelector("#open").insertAdjacentHTML("beforebegin", card);
  htmx.swap(main, fresh.innerHTML, { swapStyle: "morph" }, { contextElement: main });
}"""


def set_dead(dashboard, name, value):
    machines = dashboard.client.resource("cluster.x-k8s.io", "Machine")
    dashboard.client.patch(machines, "ci", name, {"metadata": {"annotations": {DEAD_NODE: value}}})


def test_on_call_silences_a_problem_until_a_time_on_their_own_clock(dashboard, browser):
    until = (datetime.now(UTC) + timedelta(hours=2)).replace(second=0, microsecond=0)
    with strict_page(browser, timezone_id=ZONE) as page:
        dashboard.sign_in(page)
        page.goto(dashboard.url)
        page.get_by_role("navigation").get_by_role("link", name="Problems").click()
        row_id = page.locator("#open li").first.get_attribute("id")
        row = page.locator(f"#{row_id}")
        row.get_by_text("Acknowledge or silence").click()
        row.get_by_label("Note").fill("The vendor is on it")
        row.get_by_label("or until").fill(f"{until.astimezone(ZoneInfo(ZONE)):%Y-%m-%dT%H:%M}")
        row.get_by_role("button", name="Silence", exact=True).click()

        expect(page.locator("#open li").last).to_contain_text("The vendor is on it")
        path = f"/problems/{row_id.removeprefix('problem-')}"
        assert datetime.fromisoformat(dashboard.api(path[1:])["acknowledgement"]["until"]) == until
        row.get_by_text("Change the note").click()
        row.get_by_role("button", name="Withdraw").click()
        expect(row).not_to_contain_text("The vendor is on it")


def test_a_node_that_dies_while_a_note_is_typed_is_not_acknowledged(dashboard, browser):
    names = [each["name"] for each in dashboard.api("machines?q=ci-runners-burst")["items"][:2]]
    with strict_page(browser) as page:
        dashboard.sign_in(page)
        page.goto(f"{dashboard.url}/problems")
        row = page.locator("#open li", has_text=names[0])
        try:
            set_dead(dashboard, names[0], "yes")
            row.get_by_text("Acknowledge or silence").click()
            row.get_by_label("Note").fill("Rebooting it")
            set_dead(dashboard, names[1], "yes")
            expect(row).to_contain_text(names[1])
            row.get_by_role("button", name="Acknowledge", exact=True).click()
            expect(page.locator("main")).to_contain_text("1 of 2 faults not acknowledged")
        finally:
            for name in names:
                set_dead(dashboard, name, None)
        expect(page.locator(".subtitle")).to_contain_text("Closed")


def test_a_problem_out_of_view_is_news_only_until_it_closes(operator, dashboard):
    page, name = operator, dashboard.api("machines?q=ci-runners-burst")["items"][-1]["name"]
    page.set_viewport_size({"width": 390, "height": 300})
    page.goto(f"{dashboard.url}/problems")
    try:
        set_dead(dashboard, name, "yes")
        expect(page.locator("#open")).to_contain_text(name)
        expect(page.locator("#news")).to_be_visible()
    finally:
        set_dead(dashboard, name, None)
    expect(page.locator("#closed")).to_contain_text(name)
    expect(page.locator("#news:visible", has_text=name)).to_have_count(0)


def test_what_is_not_recorded_yet_comes_above_the_open_problems_only_if_it_lasts(operator, dashboard):
    page, card = operator, operator.locator("#unrecorded")
    # The test makes every update, and moves the clock. Without a revision, a poll would bring a banner.
    unchanged = {"status": 204, "headers": {"X-Revision": "unchanged"}}
    page.route(
        lambda url: "/static/" not in url,
        lambda route: (
            route.fallback() if route.request.is_navigation_request() else route.fulfill(**unchanged)
        ),
    )
    page.clock.install(time=0)
    page.goto(f"{dashboard.url}/problems")
    page.clock.pause_at(3600)

    def update(unrecorded, then_ms):
        page.evaluate(UPDATE, unrecorded)
        page.clock.run_for(then_ms)

    update("", 0)
    update("one", 2000)
    expect(card).to_have_count(0)
    update("", 2000)
    expect(card).to_have_count(0)

    page.locator("#open summary").first.click()
    note = page.locator("details[open]").get_by_label("Note")
    note.fill("Looking")
    top = note.bounding_box()["y"]
    update("one", 2000)
    update("two", 1000)
    expect(card).to_have_text("two")
    update("three", 0)
    expect(card).to_have_text("three")
    expect(note).to_have_value("Looking")
    assert note.bounding_box()["y"] == pytest.approx(top, abs=2)
