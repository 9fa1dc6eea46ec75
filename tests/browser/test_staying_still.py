"""An update moves nothing that the reader is using, and paging takes them to where they would read on."""

import pytest
from playwright.sync_api import expect

from tests.support.browser_tables import AT_REST, POOL, POOL_PATH, box, follow
from tests.support.waiting import wait_for

PHONE, DESK = {"width": 390, "height": 800}, {"width": 1440, "height": 900}
UNDER = "([x, y]) => document.elementFromPoint(x, y).value"
# The place is restored when the page arrives, which may be after the browser has tried to.
IS_AT = "y => Math.abs(scrollY - y) < 2 && !document.querySelector('main[aria-busy]')"


@pytest.fixture
def page(page, dashboard):
    dashboard.sign_in(page)
    return page


def open_at(page, url, name):
    page.goto(url)
    expect(page.locator("[data-live] > .loading")).to_have_count(0)
    box(page, name).evaluate("box => box.scrollIntoView({block: 'center'})")


def top_of(locator):
    return locator.bounding_box()["y"]


def wait_until_at(page, y):
    wait_for(lambda: page.evaluate(IS_AT, y))


@pytest.mark.parametrize("size", [DESK, PHONE])
@pytest.mark.parametrize("victim", [12, 20, 30], ids=["pointed at", "below", "on the next page"])
def test_a_dying_node_moves_no_row_and_is_noticed(page, dashboard, large_pool, size, victim):
    names = large_pool.names()
    page.set_viewport_size(size)
    open_at(page, dashboard.url + POOL_PATH, names[12])
    ticked, neighbour = box(page, names[12]), box(page, names[11])
    ticked.check()
    place, above = ticked.bounding_box(), top_of(neighbour)

    large_pool.kill_node(names[victim])
    expect(page.locator("#findings")).to_be_visible()
    expect(page.locator("#machines tr", has_text=names[victim])).to_contain_text("Not ready")
    assert (top_of(ticked), top_of(neighbour)) == pytest.approx((place["y"], above), abs=2)
    assert page.evaluate(UNDER, [place["x"] + 8, place["y"] + 8]) == ticked.get_attribute("value")
    expect(ticked).to_be_checked()
    expect(ticked).to_be_focused()

    page.locator("#news").get_by_role("button", name="New above").click()
    expect(page.locator("#findings")).to_be_in_viewport()
    expect(page.locator("#machines tbody tr").first).to_contain_text(names[victim])
    expect(page.locator("#machines tbody tr")).to_have_count(25)
    expect(page.locator("#news")).to_be_hidden()


@pytest.mark.parametrize(
    ("path", "said"),
    [(f"{POOL_PATH}?state=ready", "2 machines"), (f"/machines?pool={POOL}&state=ready", "Needs attention 2")],
)
def test_a_second_dying_node_is_noticed_though_its_row_leaves(page, dashboard, large_pool, path, said):
    names = large_pool.names()
    large_pool.kill_node(names[0])
    wait_for(lambda: large_pool.machines()[0]["state"] != "ready")
    page.set_viewport_size(PHONE)
    open_at(page, dashboard.url + path, names[20])
    expect(box(page, names[0])).to_have_count(0)
    box(page, names[20]).hover()
    large_pool.kill_node(names[20])
    expect(page.locator("#machines tr", has_text=names[20])).to_contain_text("No longer here")
    expect(page.locator("#news").get_by_role("button", name=said)).to_be_visible()


@pytest.mark.parametrize("path", [POOL_PATH, f"/machines?pool={POOL}"])
def test_a_reader_who_touches_nothing_keeps_their_place(page, dashboard, large_pool, path):
    names = large_pool.names()
    open_at(page, dashboard.url + path, names[14])
    page.mouse.move(1, 400)
    before = top_of(box(page, names[14]))
    large_pool.kill_node(names[-1])
    expect(page.locator("#machines tbody tr").first).to_contain_text(names[-1])
    assert top_of(box(page, names[14])) == pytest.approx(before, abs=2)


def test_a_finding_that_comes_and_goes_moves_nothing_on_a_page_that_fits(page, dashboard, large_pool):
    names = large_pool.names()
    page.set_viewport_size({"width": 1440, "height": 4000})
    large_pool.kill_node(names[17])
    page.goto(dashboard.url + POOL_PATH)
    # The pool may have another finding too: the Nodes that other tests kill come to count as dropping out.
    finding = page.locator("#findings li", has_text=names[17]).filter(has_not_text="keeps dropping out")
    expect(finding).to_be_visible()
    box(page, names[5]).hover()
    before = top_of(box(page, names[5]))
    large_pool.restore()
    expect(finding).to_have_count(0)
    assert top_of(box(page, names[5])) == pytest.approx(before, abs=2)


def test_a_row_that_goes_keeps_its_place_until_the_pointer_leaves(page, dashboard, large_pool):
    name = large_pool.names()[10]
    open_at(page, dashboard.url + POOL_PATH, name)
    box(page, name).hover()
    before = top_of(box(page, name))
    large_pool.delete(name)
    row = page.locator("#machines tr", has_text=name)
    expect(row).to_contain_text("No longer here")
    assert top_of(box(page, name)) == pytest.approx(before, abs=2)
    page.mouse.move(1, 400)
    expect(row).to_have_count(0)


def test_a_notice_above_a_form_leaves_its_text_and_a_row_without_an_id_stays_itself(page, dashboard):
    rows = ['<tr><td><a href="/a">a</a></td></tr>', '<tr><td><a href="/b">b</a></td></tr>']
    content = '<div class="body"><input name="reason"><table><tbody>{}</tbody></table></div>'
    swap = "html => htmx.swap('#part', html, {swapStyle: 'morph'}, {contextElement: document.body})"
    page.goto(f"{dashboard.url}/lookup")
    page.evaluate("document.querySelector('main').insertAdjacentHTML('beforeend', '<div id=part></div>')")
    page.evaluate(swap, content.format("".join(rows)))
    page.locator("#part input").fill("Half a sentence")
    first = page.locator("#part a").first.element_handle()
    page.evaluate(swap, '<div class="notice">Partly hidden</div>' + content.format("".join(rows[::-1])))
    expect(page.locator("#part a")).to_have_text(["b", "a"])
    expect(page.locator("#part input")).to_have_value("Half a sentence")
    expect(page.locator("#part input")).to_be_focused()
    assert first.inner_text() == "a"


@pytest.mark.parametrize("size", [DESK, PHONE])
@pytest.mark.parametrize("path", [POOL_PATH, f"/machines?{AT_REST}"])
def test_next_starts_at_the_first_row_and_back_returns_to_the_pager(page, dashboard, large_pool, path, size):
    page.set_viewport_size(size)
    page.goto(dashboard.url + path)
    expect(page.locator("[data-live] > .loading")).to_have_count(0)
    page.locator("#next-page").focus()
    foot = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("#machines table")).to_be_focused()
    expect(page.locator("#machines tbody tr").first).to_be_in_viewport(ratio=1)
    start = page.evaluate("scrollY")
    page.keyboard.press("Tab")
    expect(page.locator("#tick-page")).to_be_focused()

    page.go_back()
    wait_until_at(page, foot)
    expect(page.locator("#next-page")).to_be_focused()
    page.go_forward()
    wait_until_at(page, start)
    expect(page.locator("#previous-page")).to_be_attached()


def test_back_puts_the_filter_back_as_it_was(page, dashboard, large_pool):
    page.goto(dashboard.url + POOL_PATH)
    follow(page, "Next")
    page.get_by_label("Filter machines").fill("nothing-is-called-this")
    expect(page.locator("#machines")).to_contain_text("No machine matches")
    page.go_back()
    expect(page.locator("#machines tbody tr")).to_have_count(25)
    expect(page.get_by_label("Filter machines")).to_have_value("")
