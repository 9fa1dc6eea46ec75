"""A new image for every pool that runs the old one, on a demo of its own."""

import pytest
from playwright.sync_api import expect

from capi_dashboard.demo.fleet import NEW_AMI, OLD_AMI
from tests.support.browser import strict_page
from tests.support.browser_actions import Objects, dialog, expect_state
from tests.support.browser_campaigns import confirm_preview, count_clicks, expect_campaign
from tests.support.dashboard import running_dashboard

MOVED = {"media-staging-api", "media-staging-encoder", "media-prod-api"}
OUT_OF_QUOTA = "media-prod-encoder"


@pytest.mark.slow
def test_pools_move_to_a_new_image_in_two_waves_and_roll_back_restores_the_one_that_halts(browser, tmp_path):
    with running_dashboard(tmp_path) as dashboard, strict_page(browser) as page:
        media = Objects(dashboard, "media")

        def as_it_stands():
            machines = media.machines("cluster.x-k8s.io/deployment-name", OUT_OF_QUOTA)
            return media.get("MachineDeployment", OUT_OF_QUOTA)["spec"]["template"], set(machines)

        before = as_it_stands()
        dashboard.sign_in(page)
        clicks = count_clicks(page)
        page.reload()

        page.locator("#search").click()
        page.keyboard.type(f"{OLD_AMI}\n")
        page.get_by_role("link", name="4 pools").click()
        expect(page.locator("#pools tbody th[scope=row] > a")).to_have_count(4)
        page.get_by_role("link", name="Change this image in a campaign").click()
        expect(page.get_by_label("Old value")).to_have_value(OLD_AMI)
        expect(page.get_by_label("New value")).to_be_focused()
        page.keyboard.type(NEW_AMI)
        page.locator("#wave1").get_by_label("Labels").click()
        page.keyboard.type("environment=staging")
        page.locator("#wave1").get_by_label("Steps at a time").click()
        page.keyboard.press("ArrowUp")
        page.get_by_role("button", name="Add a wave").click()
        expect(page.locator("#wave2").get_by_label("Labels")).to_be_focused()
        page.keyboard.type("environment=prod")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#wave-2")).to_contain_text(f"{OLD_AMI} → {NEW_AMI}")
        confirm_preview(page, "New image")

        expect_campaign(page, "Halted")
        expect(page.locator("#cause")).to_contain_text("VcpuLimitExceeded")
        expect(page.locator("#wave-1 .status")).to_have_text(["Succeeded"] * 2)
        page.get_by_role("button", name="Roll back").click()
        expect(dialog(page).get_by_label("Reason", exact=True)).to_be_focused()
        page.keyboard.type("Out of quota")
        dialog(page).get_by_label("to confirm").click()
        page.keyboard.type(OUT_OF_QUOTA)
        dialog(page).get_by_role("button", name="Confirm").click()
        expect_state(page, "Succeeded")
        expect(page.locator("#cause")).to_contain_text(f"its image is {OLD_AMI} again")

        assert as_it_stands() == before
        on_new = {each["name"] for each in dashboard.api(f"pools?image={NEW_AMI}")["items"]}
        assert on_new == MOVED | {"media-dev-api"}
        assert clicks() < 15
