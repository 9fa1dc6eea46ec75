"""A campaign of one wave, on the real demo. tests/soak has one of three waves, with a halt."""

import re
from urllib.parse import parse_qs

from playwright.sync_api import expect

from tests.support.browser_actions import Objects
from tests.support.browser_campaigns import confirm_preview, expect_campaign
from tests.support.tour import waiting_campaign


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
    assert chosen not in page.evaluate("JSON.stringify(sessionStorage)")


def test_the_second_half_of_a_double_click_presses_nothing_on_the_page_that_comes_back(page, dashboard):
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/campaigns/{waiting_campaign(dashboard)}")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.post_data))
    page.get_by_role("button", name=re.compile("Approve wave")).first.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Pause").dblclick()
    page.get_by_role("button", name="Resume").click()
    expect_campaign(page, "Waiting")
    assert [parse_qs(each)["control"] for each in sent] == [["pause"], ["resume"]]
