"""The dialog for a pool that Flux applies, on the real demo with its worker."""

from playwright.sync_api import expect

from tests.support.browser import strict_page
from tests.support.browser_actions import Objects, dialog, expect_state

POOL = "storefront-prod-web"


def test_the_main_button_asks_for_a_commit_and_a_direct_write_is_the_second_choice(browser, dashboard):
    objects = Objects(dashboard, "storefront")
    before = objects.get("MachineDeployment", POOL)["spec"]["replicas"]
    with strict_page(browser) as page:
        dashboard.sign_in(page)
        page.goto(f"{dashboard.url}/pools/demo/storefront/machinedeployment/{POOL}")
        page.get_by_role("button", name="Scale", exact=True).click()
        page.get_by_label("Replicas", exact=True).fill(str(before + 2))
        dialog(page).get_by_role("button", name="Preview").click()
        expect(dialog(page).locator("button.primary")).to_have_text("Change it in Git")
        page.get_by_label("Reason", exact=True).fill("The sale")

        dialog(page).get_by_role("button", name="Write it directly instead").click()
        expect(dialog(page).locator("button.primary")).to_have_text("Confirm scale")
        expect(dialog(page).locator(".guard")).to_contain_text("Flux")
        dialog(page).get_by_role("button", name="Change it in Git instead").click()
        expect(dialog(page).locator(".guard")).to_have_count(0)
        expect(page.get_by_label("Reason", exact=True)).to_have_value("The sale")

        dialog(page).get_by_role("button", name="Change it in Git", exact=True).click()
        expect_state(page, "Awaiting commit")
        expect(dialog(page).locator("pre")).to_contain_text(f"replicas: {before + 2}")
        dialog(page).get_by_role("button", name="Cancel the change").click()
        expect_state(page, "Cancelled")
    assert objects.get("MachineDeployment", POOL)["spec"]["replicas"] == before
