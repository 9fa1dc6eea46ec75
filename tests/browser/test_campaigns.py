"""A campaign of one wave, on the real demo. tests/soak has one of three waves, with a halt."""

from playwright.sync_api import expect

from tests.browser.test_actions import Objects
from tests.support.campaign_story import confirm_preview, expect_campaign


def test_a_machine_from_a_pasted_list_is_replaced_once(page, dashboard):
    def machines():
        return set(Objects(dashboard, "staging").machines("cluster.x-k8s.io/deployment-name", "staging-apps"))

    before = machines()
    chosen = min(before)
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/lookup")
    page.get_by_label("Names, addresses or IDs").fill(chosen)
    page.get_by_role("button", name="Look up").click()
    page.locator("#tick-page").check()
    page.get_by_role("button", name="Replace in a campaign").click()
    expect(page.get_by_label("Machines", exact=True)).to_have_value(f"demo/staging/{chosen}")
    page.get_by_label("Steps at a time").press("Enter")
    expect(page.locator("#wave-1")).to_contain_text(chosen)
    confirm_preview(page, "Replace 1 machine")
    page.reload()
    expect_campaign(page, "Succeeded")
    expect(page.locator("#history li", has_text="Confirmed.")).to_have_count(1)
    after = machines()
    assert (before - after, len(after)) == ({chosen}, len(before))
