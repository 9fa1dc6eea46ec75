"""A wall screen with nobody at it."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import strict_page

CONTENT = "**/wall/content*"


@pytest.fixture
def screen(browser):
    with strict_page(browser, viewport={"width": 1920, "height": 1080}) as page:
        page.clock.install()
        yield page
        page.errors = [each for each in page.errors if "Failed to load resource" not in each]


def after_a_poll(screen, milliseconds=2000):
    with screen.expect_request(CONTENT):
        screen.clock.fast_forward(milliseconds)


@pytest.mark.parametrize("path", ["/wall", "/wall/rollouts"])
def test_it_fits_the_screen_and_counts_what_it_leaves_out(screen, dashboard, path):
    screen.goto(f"{dashboard.url}{path}#token={dashboard.token('viewer')}")
    expect(screen.locator("main")).to_contain_text("ml-training")
    assert screen.url == dashboard.url + path
    expect(screen.locator("a, button, input")).to_have_count(0)

    for size in [(1920, 1080), (1024, 768), (1080, 1920), (1920, 500)]:
        screen.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        screen.wait_for_function(
            """() => [...document.querySelectorAll("[data-total]")].every((list) => {
                const shown = list.querySelectorAll("li:not([hidden])");
                const note = list.parentElement.querySelector("[data-left-out]").textContent;
                const counted = shown.length == list.dataset.total || note.includes(`${shown.length} of`);
                return counted && shown[shown.length - 1].getBoundingClientRect().bottom <= innerHeight;
            })"""
        )


def test_it_says_when_it_is_not_live_and_recovers_from_outages_and_upgrades(screen, dashboard):
    screen.goto(f"{dashboard.url}/wall?selector=team%3Ddata#token={dashboard.token('viewer')}")
    main, warning = screen.locator("main"), screen.locator("[data-when=unreachable]")
    expect(main).to_contain_text("ml-training")
    expect(main).not_to_contain_text("payments")

    held = []
    faults = [
        lambda route: route.abort(),
        lambda route: route.fulfill(body="A proxy's page"),
        lambda route: held.append(route),
    ]
    for fault in faults:
        screen.route(CONTENT, fault)
        after_a_poll(screen)
        screen.clock.fast_forward(11_000)
        expect(warning).to_be_visible()
        expect(main).to_have_css("filter", "grayscale(1)")
        screen.unroute(CONTENT)
        expect(warning).to_be_hidden()

    screen.evaluate("document.body.dataset.build = 'older'")
    with screen.expect_event("load"):
        screen.clock.fast_forward(61_000)
    expect(main).to_contain_text("ml-training")
    expect(main).to_have_css("filter", "none")


def test_revoking_its_token_clears_the_screen(screen, page, dashboard):
    screen.goto(f"{dashboard.url}/wall")
    expect(screen.locator("[data-when=signed-out]")).to_be_visible()
    dashboard.sign_in(page)
    page.goto(f"{dashboard.url}/access/tokens")
    page.get_by_label("Name").fill("hall screen")
    page.get_by_role("button", name="Make token").click()

    screen.goto(page.locator("code", has_text="#token=").inner_text())
    expect(screen.locator("main")).to_contain_text("payments")
    page.get_by_role("button", name="Revoke token hall screen").click()

    expect(screen.locator("[data-when=signed-out]")).to_be_visible()
    expect(screen.locator("main")).to_be_empty()
