import re

from playwright.sync_api import expect


def test_a_selector_is_suggested_and_stays_from_page_to_page_until_it_is_cleared(page, dashboard):
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/clusters")
    box, rows = page.get_by_label("Labels"), page.locator("#clusters tbody tr")
    box.press_sequentially("team=pl")
    expect(page.locator("#selector-suggestions option").first).to_have_attribute("value", "team=platform")
    box.fill("team=platform")
    box.press("Enter")
    expect(rows).to_have_count(2)

    rows.get_by_role("link", name="staging").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("staging")
    page.get_by_role("navigation", name="Main").get_by_role("link", name="Fleet").click()
    expect(box).to_have_value("team=platform")
    expect(page.locator("#pools")).not_to_contain_text("payments")

    page.get_by_role("link", name="Clear", exact=True).click()
    expect(page).to_have_url(re.compile(r"/$"))
    expect(page.locator("#pools")).to_contain_text("payments")
