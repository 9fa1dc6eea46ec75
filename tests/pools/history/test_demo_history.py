"""In a browser, on the running demo."""

import re
from datetime import datetime

from playwright.sync_api import expect


def test_an_old_instance_id_leads_to_the_whole_story_in_two_clicks(dashboard, page):
    departed = dashboard.api("machines?gone=true&pool=storefront-prod-web")["items"]
    (dead,) = (each for each in departed if each["gone_because"] == "remediation")
    dashboard.sign_in(page)
    page.goto(dashboard.url)

    page.get_by_role("searchbox", name="Search").click()
    page.keyboard.type(dead["instance_id"])
    page.keyboard.press("Enter")

    def fact(name):
        return page.locator("#ending dl > div").filter(has=page.get_by_text(name, exact=True))

    died = datetime.fromisoformat(fact("Stopped working").locator("time").get_attribute("datetime"))
    assert f"{died.astimezone():%H:%M}" == "03:00"
    expect(fact("Why")).to_contain_text("Remediated by a health check")
    expect(fact("Pool short")).to_contain_text(re.compile(r"For ([5-9]|1[0-4]) minutes"))
    expect(fact("Replaced by").get_by_role("link")).to_have_text(dead["replaced_by"])

    page.get_by_role("link", name="Its pool at the time").click()
    for text in ("Problem opened", "Problem closed"):
        expect(page.locator("#entries")).to_contain_text(text)
    page.locator("#lanes-chart").scroll_into_view_if_needed()
    bar = page.locator("#lanes-chart .trace.bars").nth(2).locator(".point path")
    bar.scroll_into_view_if_needed()
    bar.click(force=True)
    expect(page.locator("#moment tbody tr").first).to_contain_text(
        re.compile(rf"{dead['name']}[\s\S]*Not ready")
    )
    expect(page.locator("#moment").get_by_role("link", name="See the problem")).to_be_visible()
