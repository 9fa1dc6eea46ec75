import csv
import re

import pytest
from playwright.sync_api import expect

from pools.web.templating import environment
from tests.support.waiting import wait_for

PASTE = """text => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", text);
    const event = new ClipboardEvent("paste", {clipboardData, bubbles: true});
    document.getElementById("search").dispatchEvent(event);
}"""


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export selection").click()
    return sorted(row["name"] for row in csv.DictReader(download.value.path().read_text().splitlines()))


def names(dashboard, query):
    return sorted(each["name"] for each in dashboard.api(f"machines?{query}")["items"])


def test_ticks_outlast_a_filter_and_all_that_match_does_not(page, dashboard):
    kafka, search = (
        names(dashboard, f"pool={pool}") for pool in ("analytics-eks-kafka", "storefront-prod-search")
    )
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/machines?pool=analytics-eks-kafka")
    page.get_by_label(f"Select {kafka[0]}").check()
    page.get_by_role("combobox", name="Pool").select_option("storefront-prod-search")
    page.get_by_label(f"Select {search[0]}").check()
    expect(page.locator("#selection-count")).to_have_text("2 selected, of which 1 not shown here")
    assert exported(page) == [kafka[0], search[0]]

    page.get_by_label("that match").check()
    assert exported(page) == search
    page.get_by_role("combobox", name="Pool").select_option("")
    expect(page.get_by_role("button", name="Export selection")).to_be_disabled()

    page.locator("#by-age .trace").last.locator(".point").first.click(force=True)
    expect(page).to_have_url(re.compile(r"age="))


def test_lines_pasted_into_the_search_box_are_looked_up(page, dashboard):
    kafka = names(dashboard, "pool=analytics-eks-kafka")
    dashboard.sign_in(page)
    page.goto(dashboard.url)
    page.evaluate(PASTE, "\n".join(["Name", *kafka, "i-0fff"]))
    expect(page.locator("#not-found")).to_contain_text("i-0fff")
    page.wait_for_load_state()
    assert exported(page) == kafka


@pytest.mark.parametrize("touched", [False, True])
def test_a_list_is_looked_up_again_after_an_outage_unless_its_ticks_were_changed(page, dashboard, touched):
    def as_in_an_outage(route):
        """The first answer is given the part that the server adds while `demo` is not live."""
        region = str(environment.current().globals["live_region"]("/lookup?live="))
        region = region.replace('"timeout": 10000', '"timeout": 0')  # The test holds its poll.
        reply = route.fetch()
        route.fulfill(
            response=reply, body=reply.text().replace("</main>", f'<div id="recovery" {region}></div></main>')
        )

    kafka = names(dashboard, "pool=analytics-eks-kafka")
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/lookup")
    page.get_by_label("Names, addresses or IDs").fill("\n".join(kafka))
    polls = []
    page.route("**/lookup?live=", lambda route: polls.append(route))
    page.route("**/lookup", as_in_an_outage, times=1)
    page.get_by_role("button", name="Look up").click()
    box = page.get_by_label(f"Select {kafka[0]}")
    wait_for(lambda: page.title() and polls)
    if touched:
        box.uncheck()
    polls[0].continue_()
    expect(
        page.locator("#recovery #data-is-back" if touched else "main:not(:has(#recovery))")
    ).to_be_visible()
    expect(box).to_be_checked(checked=not touched)
