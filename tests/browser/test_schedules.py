"""A campaign that starts later and repeats, on the real demo."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.browser import strict_page


def test_a_repeat_is_typed_in_the_readers_zone_listed_and_stopped(browser, dashboard):
    day = f"{datetime.now(UTC) + timedelta(days=3):%Y-%m-%d}"
    with strict_page(browser, timezone_id="Asia/Tokyo") as page:
        dashboard.sign_in(page)
        page.goto(f"{dashboard.url}/campaigns/new")
        page.locator("#change").get_by_label("Name").fill("Fresh machines")
        page.get_by_label("Roll out").check()
        page.get_by_label("Only pools with a machine older than").fill("9000")
        page.get_by_label("Start no sooner than").fill(f"{day}T21:00")
        page.get_by_label("Repeat", exact=True).select_option("Every Monday")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#terms time").first).to_have_attribute("datetime", f"{day}T12:00:00+00:00")
        expect(page.locator("#terms")).to_contain_text("every Monday at 02:00, Asia/Tokyo")
        expect(page.locator("#guard-not-checked")).to_have_count(0)
        for warnings in page.get_by_label("I accept these warnings").all():
            warnings.check()
        page.get_by_label("Reason").fill("Policy")
        page.get_by_label("to confirm").fill("Fresh machines")
        page.get_by_role("button", name="Set up the schedule").click()
        expect(page.locator("#schedule")).to_contain_text("Nothing to do")
        page.get_by_role("button", name="Stop repeating").click()
        page.get_by_role("button", name="Stop the schedule").click()
        expect(page.locator("#schedules")).to_contain_text("Stopped")
