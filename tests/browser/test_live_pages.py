"""Pages follow the API server without a reload, and say so when they cannot."""

import pytest
from playwright.sync_api import expect

from tests.support.tour import pause_and_resume

NAMESPACE, POOL = "storefront", "storefront-prod-checkout"
PATH = f"/pools/demo/{NAMESPACE}/machinepool/{POOL}"


@pytest.fixture
def page(page, dashboard):
    dashboard.sign_in(page)
    return page


@pytest.fixture
def mark(dashboard):
    """Marks a machine on the API server. This provider ignores marks, so nothing else follows."""
    machines, marked = dashboard.client.resource("cluster.x-k8s.io", "Machine"), []

    def annotate(name, value):
        changes = {"metadata": {"annotations": {"cluster.x-k8s.io/delete-machine": value}}}
        dashboard.client.patch(machines, NAMESPACE, name, changes)

    yield lambda name: (marked.append(name), annotate(name, "yes"))
    for name in marked:
        annotate(name, None)


def test_an_update_keeps_ticks_typed_text_focus_and_scroll(page, dashboard, mark):
    page.goto(dashboard.url + PATH)
    boxes = page.locator("#machines tbody input[type=checkbox]")
    ticked, last = boxes.first.get_attribute("value"), boxes.last.get_attribute("value")
    boxes.first.check()
    field = page.get_by_label("Filter machines")
    field.press_sequentially("checkout")
    expect(page).to_have_url(f"{dashboard.url}{PATH}?q=checkout")
    top = field.bounding_box()["y"]

    mark(last.split("/")[2])
    # The marked machine moves to the top, and the tick stays with its own machine.
    expect(boxes.first).to_have_attribute("value", last)
    assert [box.get_attribute("value") for box in boxes.all() if box.is_checked()] == [ticked]
    expect(field).to_be_focused()
    expect(field).to_have_value("checkout")
    assert field.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_slowly_polled_parts_of_a_pool_page_follow_the_rest(page, dashboard):
    page.goto(f"{dashboard.url}/pools/demo/{NAMESPACE}/machinedeployment/storefront-prod-web")
    expect(page.locator("#period-day")).to_have_attribute("aria-current", "true")
    # With the clock stopped, no poll falls due. Only the click below asks for anything.
    page.clock.set_fixed_time(0)
    action = pause_and_resume(dashboard)

    page.locator("#period-week").click()
    expect(page.locator("#period-week")).to_have_attribute("aria-current", "true")
    expect(page.locator(f"#recent-{action}")).to_be_visible()


def test_filters_and_unfolded_groups_live_in_the_url(page, dashboard):
    page.goto(dashboard.url)
    page.get_by_label("Filter pools by name").fill("spot")
    expect(page.locator("#pools tbody tr")).to_have_count(1)
    page.reload()
    expect(page.locator("#pools tbody tr")).to_contain_text(["storefront-prod-spot"])

    page.goto(f"{dashboard.url}/clusters/demo/{NAMESPACE}/storefront-prod")
    page.locator("#graph a.group", has_text="8 unverified").click()
    expect(page.locator("#graph a", has_text="Node · Unverified")).to_have_count(8)
    page.reload()
    expect(page.locator("#graph a", has_text="Node · Unverified")).to_have_count(8)


def test_slash_focuses_search_and_yaml_opens_on_demand(page, dashboard):
    page.goto(dashboard.url)
    page.keyboard.type(f"/{POOL}\n")
    expect(page.get_by_role("heading", level=1)).to_have_text(POOL)
    page.get_by_text("YAML", exact=True).click()
    expect(page.locator(".inspect pre")).to_contain_text("kind: MachinePool")


def test_a_tab_says_when_the_dashboard_is_unreachable_and_recovers(page, dashboard):
    page.goto(dashboard.url + PATH)
    notice = page.get_by_text("The dashboard is not answering")
    page.context.set_offline(True)
    expect(notice).to_be_visible()
    expect(page.locator("main")).to_have_css("filter", "grayscale(1)")
    page.context.set_offline(False)
    expect(notice).to_be_hidden()
    page.errors.clear()


def test_a_part_that_cannot_be_refreshed_is_grey_until_it_can(page, dashboard):
    page.route("**/makeup*", lambda route: route.abort())
    page.goto(dashboard.url)
    expect(page.locator("#makeup")).to_have_css("filter", "grayscale(1)")
    expect(page.locator("main")).to_have_css("filter", "none")
    page.unroute("**/makeup*")
    expect(page.locator("#makeup")).to_have_css("filter", "none")
    page.errors.clear()


def test_polls_go_on_after_the_browser_stops_one(page, dashboard):
    page.route("**/live?*", lambda route: route.fulfill(status=204))
    page.goto(dashboard.url + PATH)
    held = []
    page.route(dashboard.url + PATH, held.append)
    page.wait_for_function("() => document.querySelector('main.htmx-request')")
    page.evaluate("() => window.stop()")
    page.wait_for_function("() => !document.querySelector('main.htmx-request')")
    with page.expect_request(dashboard.url + PATH):
        pass
    page.errors.clear()


def test_a_tab_says_when_its_session_has_ended_and_recovers(page, dashboard):
    page.goto(dashboard.url + PATH)
    notice, cookies = page.get_by_text("Your session has ended"), page.context.cookies()
    page.context.clear_cookies()
    expect(notice).to_be_visible()
    page.context.add_cookies(cookies)
    expect(notice).to_be_hidden()
    page.errors.clear()
