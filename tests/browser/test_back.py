"""Back and Reload send no form again, and lose nothing that was typed."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser_actions import Objects
from tests.support.waiting import wait_for


@pytest.fixture
def posts(operator):
    sent = []
    operator.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    yield sent
    # The browser logs the status of each page that turns a form down.
    operator.errors[:] = [each for each in operator.errors if not re.search("status of 4(00|22)", each)]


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


def test_a_refused_confirmation_is_reloaded_with_its_reason_and_without_its_name(operator, dashboard, posts):
    page = operator
    page.goto(f"{dashboard.url}/campaigns/new")
    page.locator("#id_name").fill("Roll it")
    page.get_by_label("Roll out").check()
    page.get_by_label("Only these clusters").fill("demo/staging/staging")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#campaign-confirm")).to_be_visible()
    page.go_back()
    expect(page.locator("#id_name")).to_have_value("Roll it")
    page.go_forward()
    for box in page.locator("#campaign-confirm [type=checkbox]").all():
        box.check()
    page.locator("#reason").fill("A long reason")
    page.locator("#typed-name").fill("Wrong")
    page.get_by_role("button", name="Start the campaign").click()
    expect(page.get_by_text("Not started.")).to_be_visible()
    page.wait_for_load_state()
    page.reload()
    expect(page.locator("#reason")).to_have_value("A long reason")
    expect(page.locator("#typed-name")).to_have_value("")
    assert len(posts) == 2


@pytest.mark.parametrize(
    ("path", "field", "press"),
    [("/access", "#id_name", "Grant"), ("/problems", "[name=note]", "Silence")],
)
def test_back_to_a_refused_form(operator, dashboard, posts, path, field, press):
    page = operator
    page.goto(dashboard.url + path)
    if path == "/problems":
        page.get_by_text("Acknowledge or silence").first.click()
        page.locator("[name=until]").first.fill("2001-01-01T00:00")
    page.locator(field).first.fill("nobody-by-this-name")
    with page.expect_navigation():
        page.locator("main").get_by_role("button", name=press).first.click()
    page.get_by_role("link", name="Activity", exact=True).click()
    page.wait_for_url(f"{dashboard.url}/activity")
    page.go_back()
    expect(page.locator(field)).to_have_value("nobody-by-this-name")
    assert len(posts) == 1


def test_an_open_list_and_open_search_results_lose_a_deleted_machine(operator, dashboard):
    page, objects = operator, Objects(dashboard, "staging")
    gone, *rest = sorted(objects.machines("cluster.x-k8s.io/deployment-name", "staging-apps"))
    search = page.context.new_page()
    search.goto(f"{dashboard.url}/search?q=staging-apps-")
    expect(search.locator(f"a[href$='/{gone}']")).to_be_visible()
    page.goto(f"{dashboard.url}/lookup")
    box = page.get_by_label("Names, addresses or IDs")
    box.fill("\n".join([gone, *rest]))
    page.get_by_role("button", name="Look up").click()
    expect(page.get_by_label(f"Select {gone}")).to_be_checked()
    box.fill("Half a new list")

    dashboard.client.delete(dashboard.client.resource("cluster.x-k8s.io", "Machine"), "staging", gone)

    expect(page.locator("#gone")).to_contain_text(gone)
    expect(page.locator("#machines tbody input:checked")).to_have_count(len(rest))
    expect(box).to_have_value("Half a new list")
    expect(search.locator(f"tr[id^=hit-] a[href$='/{gone}']")).to_have_count(0)
    wait_for(
        lambda: dashboard.api("pools/demo/staging/machinedeployment/staging-apps")["health"] == "healthy"
    )
