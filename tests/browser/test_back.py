"""Back and Reload send no form again, and lose nothing that was typed."""

import pytest
from playwright.sync_api import expect


@pytest.fixture
def posts(operator):
    sent = []
    operator.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


def test_from_a_campaigns_preview_back_to_the_pasted_list(operator, dashboard, posts):
    page = operator
    names = [each["name"] for each in dashboard.api("machines?pool=analytics-eks-kafka")["items"]]
    page.goto(f"{dashboard.url}/lookup")
    page.get_by_label("Names, addresses or IDs").fill("\n".join(names))
    page.get_by_role("button", name="Look up").click()
    page.get_by_role("button", name="Replace in a campaign").click()
    page.locator("#id_name").fill("Typed first")
    page.get_by_role("button", name="Add a wave").click()
    page.locator("#id_wave2-selector").fill("tier in (")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#id_wave2-selector_error")).to_be_visible()
    page.reload()
    expect(page.locator("#id_wave2-selector_error")).to_be_visible()
    page.locator("#id_wave2-selector").fill("tier=last")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#campaign-confirm")).to_be_visible()
    assert len(posts) == 5

    for typed in ("tier=last", "tier in ("):
        page.go_back()
        expect(page.locator("#id_wave2-selector")).to_have_value(typed)
    page.go_back()
    page.reload()
    expect(page.locator("#id_name")).to_have_value("Typed first")
    page.go_back()
    expect(page.get_by_label("Names, addresses or IDs")).to_have_value("\n".join(names))
    expect(page.locator("#machines tbody tr")).to_have_count(len(names))
    assert len(posts) == 5
    assert all("400" in each for each in page.errors)
    page.errors.clear()
