"""The Problems page in the demo, in a zone that is not UTC."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from capi_dashboard.demo.keys import DEAD_NODE
from tests.support.browser import strict_page

ZONE = "Asia/Kolkata"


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
    machines, namespace = dashboard.client.resource("cluster.x-k8s.io", "Machine"), "ci"
    names = [each["name"] for each in dashboard.api("machines?q=ci-runners-burst")["items"][:2]]

    def set_dead(name, value):
        dashboard.client.patch(machines, namespace, name, {"metadata": {"annotations": {DEAD_NODE: value}}})

    with strict_page(browser) as page:
        dashboard.sign_in(page)
        page.goto(f"{dashboard.url}/problems")
        row = page.locator("#open li", has_text=names[0])
        try:
            set_dead(names[0], "yes")
            row.get_by_text("Acknowledge or silence").click()
            row.get_by_label("Note").fill("Rebooting it")
            set_dead(names[1], "yes")
            expect(row).to_contain_text(names[1])
            row.get_by_role("button", name="Acknowledge", exact=True).click()
            expect(page.locator("main")).to_contain_text("1 of 2 faults not acknowledged")
        finally:
            for name in names:
                set_dead(name, None)
        expect(page.locator(".subtitle")).to_contain_text("Closed")
