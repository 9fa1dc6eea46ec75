"""Ticks mean the machines that the reader saw, and last until they are cleared or used."""

import pytest
from playwright.sync_api import expect

from tests.support.browser_actions import confirm, dialog, expect_state
from tests.support.browser_tables import AT_REST, POOL, POOL_PATH, SIZE, box, expect_count, exported, follow


@pytest.fixture
def page(page, dashboard):
    dashboard.sign_in(page)
    return page


def look_up(page, dashboard, names):
    page.goto(f"{dashboard.url}/lookup")
    page.get_by_label("Names, addresses or IDs").fill("\n".join(names))
    page.get_by_role("button", name="Look up").click()


@pytest.mark.parametrize("path", [POOL_PATH, "/machines?sort=name"])
def test_ticks_outlast_paging_filters_history_and_a_reload(page, dashboard, large_pool, path):
    page.goto(dashboard.url + path)
    boxes, ticked = page.locator("[form=selection]"), page.locator("[form=selection]:checked")
    first = boxes.nth(1).get_attribute("value")
    boxes.nth(1).check()
    follow(page, "Next")
    second = boxes.nth(2).get_attribute("value")
    boxes.nth(2).check()
    for move, shown in [(page.go_back, first), (page.go_forward, second), (page.reload, second)]:
        move()
        expect(ticked).to_have_attribute("value", shown)
        expect_count(page, "2 selected, of which 1 not shown here")

    page.locator("#machines input[name=q]").fill("nothing-is-called-this")
    expect_count(page, "2 selected, of which 2 not shown here")
    page.get_by_role("link", name="Clear the filters").last.click()
    expect(ticked).to_have_attribute("value", first)
    page.goto(f"{dashboard.url}/problems")
    page.go_back()
    assert exported(page) == sorted(each.split("/")[2] for each in (first, second))


@pytest.mark.parametrize("path", [POOL_PATH, f"/machines?sort=name&{AT_REST}"])
def test_all_less_one_is_all_less_one(page, dashboard, large_pool, path):
    listed = dashboard.api(f"machines?limit=500&{AT_REST}&pool={POOL if path == POOL_PATH else ''}")["items"]
    page.goto(dashboard.url + path)
    page.get_by_label(f"Select all {len(listed)} that match").check()
    spared = page.locator("[form=selection]").nth(3)
    spared.uncheck()
    expect(page.locator("#selection-count")).to_contain_text(f"{len(listed) - 1} selected, of which")
    expect(page.get_by_label("that match")).not_to_be_checked()
    name = spared.get_attribute("value").split("/")[2]
    assert exported(page) == sorted(each["name"] for each in listed if each["name"] != name)
    if path == POOL_PATH:
        page.get_by_role("button", name="Mark for deletion").click()
        expect(page.locator("#dialog-title")).to_contain_text(f"{SIZE - 1} machines")
        expect(dialog(page).locator(f"[name=name][value='{name}']")).to_have_count(0)


def test_one_that_goes_is_said_to_be_gone_and_its_successor_is_not_ticked(page, dashboard, large_pool):
    *staying, last = large_pool.names()
    page.goto(dashboard.url + POOL_PATH)
    page.get_by_label("that match").check()
    expect_count(page, f"{SIZE} selected, of which 7 not shown here")
    large_pool.delete(last)
    large_pool.restore()
    expect(page.locator("#selection-count")).to_contain_text("and 1 gone")
    expect(page.get_by_label(f"Select all {SIZE} that match")).not_to_be_checked()
    assert exported(page) == staying
    page.get_by_role("button", name="Mark for deletion").click()
    expect(page.get_by_role("button", name="Confirm")).to_be_visible()
    expect(page.locator("#left-out")).to_contain_text(last)
    expect(page.locator("#dialog-title")).to_contain_text(f"{SIZE - 1} machines")


def test_the_heading_unticks_a_row_that_has_left_and_never_ticks_it(page, dashboard, large_pool):
    name = large_pool.names()[1]
    page.goto(f"{dashboard.url}{POOL_PATH}?state=ready")
    heading = page.get_by_label("Tick every machine shown")
    heading.check()
    box(page, name).focus()
    page.keyboard.press("Tab")
    large_pool.kill_node(name)
    expect(page.locator("#machines tr", has_text=name)).to_contain_text("No longer here")
    # A press would take the focus, and the row would go.
    heading.evaluate("box => { if (!box.checked) box.click(); box.click(); }")
    expect_count(page, "")
    heading.evaluate("box => box.click()")
    expect_count(page, "25 selected")
    expect(box(page, name)).not_to_be_checked()


@pytest.mark.parametrize(
    ("answer", "said"),
    [({"json": {"refusal": "It changed."}}, "It changed."), ({"body": "<h1>Sign in</h1>"}, "did not answer")],
)
def test_select_all_that_fails_leaves_the_ticks_as_they_were(page, dashboard, large_pool, answer, said):
    name = large_pool.names()[0]
    page.goto(dashboard.url + POOL_PATH)
    box(page, name).check()
    page.route("**/machines/ticks", lambda route: route.fulfill(**answer))
    page.get_by_label("that match").click()
    expect(page.locator("#selection-count")).to_contain_text(said)
    assert exported(page) == [name]


def test_ticks_stay_with_their_list_and_their_account(page, dashboard, large_pool):
    names = large_pool.names()
    page.goto(dashboard.url + POOL_PATH)
    box(page, names[0]).check()
    for path in (f"/machines?pool={POOL}", "/pools/demo/staging/machinedeployment/staging-apps"):
        page.goto(dashboard.url + path)
        expect(page.get_by_role("button", name="Export selection")).to_be_disabled()
    look_up(page, dashboard, names[1:3])
    box(page, names[1]).uncheck()
    assert exported(page) == names[2:3]
    look_up(page, dashboard, names[3:5])
    assert exported(page) == names[3:5]

    def as_another_account(route):
        if not route.request.is_navigation_request():  # A poll has the same address.
            return route.fallback()
        reply = route.fetch()
        route.fulfill(response=reply, body=reply.text().replace('data-account="', 'data-account="another-'))

    page.goto(dashboard.url + POOL_PATH)
    expect_count(page, "1 selected")
    page.route(f"**{POOL_PATH}", as_another_account)
    page.reload()
    expect(page.get_by_role("button", name="Export selection")).to_be_disabled()
    assert names[0] not in page.evaluate("JSON.stringify(sessionStorage)")


def test_an_action_takes_the_ticks_of_every_page_and_then_clears_them(page, dashboard, large_pool):
    names = large_pool.names()
    page.goto(dashboard.url + POOL_PATH)
    box(page, names[0]).check()
    follow(page, "Next")
    box(page, names[-1]).check()
    for button, marked in [("Mark for deletion", [names[0], names[-1]]), ("Unmark", [])]:
        page.get_by_role("button", name=button, exact=True).click()
        confirm(page, "Slow disks")
        expect_state(page, "Succeeded")
        page.goto(dashboard.url + POOL_PATH)
        expect(page.get_by_role("button", name="Export selection")).to_be_disabled()
        expect(page.locator("#machines .tag", has_text="Marked")).to_have_count(len(marked))
        for name in marked:
            expect(page.locator("#machines tr", has_text=name)).to_contain_text("Marked")
            box(page, name).check()
