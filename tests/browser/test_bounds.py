"""Bounds that are raised until a time, on the real demo with its worker."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from capi_dashboard.demo import keys
from tests.support.browser import strict_page
from tests.support.browser_actions import Objects, confirm, dialog, expect_state

POOL, ZONE = "storefront-prod-search", "Asia/Kolkata"
ITS_TIME_COMES = """
from django.utils import timezone
from pools.actions.models import ScheduledReturn
ScheduledReturn.objects.filter(ended_at=None).update(at=timezone.now(), due=timezone.now())
"""


def test_an_operator_raises_a_pools_bounds_until_a_time_and_sees_them_return(browser, dashboard):
    until = (datetime.now(UTC) + timedelta(hours=3)).replace(second=0, microsecond=0)
    local = until.astimezone(ZoneInfo(ZONE))
    with strict_page(browser, timezone_id=ZONE) as page:
        dashboard.sign_in(page)
        page.goto(f"{dashboard.url}/pools/demo/storefront/machinedeployment/{POOL}")
        expect(page.locator("#bounds")).to_contain_text("3 to 12")

        page.get_by_role("button", name="Scale", exact=True).click()
        page.get_by_label("Replicas", exact=True).fill("15")
        dialog(page).get_by_role("button", name="Preview").click()
        dialog(page).get_by_role("link", name="Set bounds first").click()
        expect(page.get_by_label("Maximum")).to_have_value("15")
        page.get_by_label("Until").fill(f"{local:%Y-%m-%dT%H:%M}")
        dialog(page).get_by_role("button", name="Preview").click()
        expect(page.locator("#returns time")).to_contain_text(f"{local:%H:%M}")
        dialog(page).get_by_role("button", name="Change").click()
        expect(page.get_by_label("Until")).to_have_value(f"{local:%Y-%m-%dT%H:%M}")
        dialog(page).get_by_role("button", name="Preview").click()
        confirm(page, "The sale")
        expect_state(page, "Succeeded")

        dialog(page).get_by_role("link", name="Now scale").click()
        expect(dialog(page).locator(".sentence")).to_contain_text("to 15")
        expect(page.get_by_label("Reason", exact=True)).to_have_value("The sale")
        dialog(page).get_by_role("button", name="Cancel").click()
        expect(page.locator("#bounds")).to_contain_text("3 to 15")
        notice = page.locator("#pool-return")
        expect(notice).to_contain_text("The bounds return to between 3 and 12")
        assert datetime.fromisoformat(notice.locator("time").get_attribute("datetime")) == until

        dashboard.run("shell", "-v0", "-c", ITS_TIME_COMES)

        expect(page.locator("#bounds")).to_contain_text("3 to 12")
        expect(notice).to_have_count(0)
        expect(page.locator("#pool-activity li", has_text="Restore bounds")).to_contain_text("Succeeded")
        page.locator("#pool-activity").get_by_role("link", name="Set bounds").click()
        expect(page.locator("#return")).to_contain_text("written back")
    pool = Objects(dashboard, "storefront").get("MachineDeployment", POOL)
    assert pool["metadata"]["annotations"][keys.AUTOSCALER_MAX] == "12"
