"""The Problems page in the demo, in a zone that is not UTC."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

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
