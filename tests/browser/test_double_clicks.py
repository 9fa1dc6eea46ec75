"""A browser drops the reply to the first half of a double click, and shows the reply to the second."""

import pytest
from playwright.sync_api import expect

from tests.support.commands import Caller

PASSWORD = "four plain words together"


@pytest.fixture
def page(page):
    yield page
    # The guests have no role, so their first page is a 403.
    page.errors = [each for each in page.errors if "status of 403" not in each]


def click_twice(page, name, *, keeping_cookies=False):
    """The first request reaches the server. Its cookies arrive only if the second click comes late."""
    sent = []

    def lose_the_reply(route):
        request = route.request
        if request.method != "POST" or sent:
            return route.fallback()
        before = page.context.cookies()
        sent.append(route.fetch(max_redirects=0).status)
        if not keeping_cookies:
            page.context.clear_cookies()
            page.context.add_cookies(before)
        return route.abort("aborted")

    page.route("**/*", lose_the_reply)
    button = page.get_by_role("button", name=name, exact=True)
    with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        button.click()
    with page.expect_navigation():
        button.click()
    page.unroute("**/*", lose_the_reply)
    assert sent in ([200], [302])


def invite(page, dashboard, name):
    page.goto(f"{dashboard.url}/access/accounts")
    page.get_by_label("Name").fill(name)
    click_twice(page, "Add account")
    return page.locator(".secret code").inner_text()


def fill_passwords(page, *passwords):
    for field, password in zip(page.locator("[type=password]").all(), passwords, strict=True):
        field.fill(password)


def test_make_token_shows_the_one_token_that_it_made(operator, dashboard):
    operator.goto(f"{dashboard.url}/access/tokens")
    operator.get_by_label("Name").fill("clicked-twice")
    operator.get_by_label("Role").select_option("operator")
    operator.get_by_label("May approve").check()
    click_twice(operator, "Make token")
    secret = operator.locator(".secret code").inner_text()
    assert Caller(dashboard.url, {"Authorization": f"Bearer {secret}"}).status("/api/v1/pools") == 200
    expect(operator.get_by_role("row", name="clicked-twice")).to_contain_text(["may approve"])


@pytest.mark.parametrize("keeping_cookies", [False, True])
def test_an_invitation_a_new_password_and_a_sign_in_each_end_signed_in(operator, dashboard, keeping_cookies):
    page, name = operator, f"guest-{keeping_cookies}"
    link = invite(page, dashboard, name)
    page.context.clear_cookies()

    def ends_signed_in(button):
        click_twice(page, button, keeping_cookies=keeping_cookies)
        assert page.url == f"{dashboard.url}/"
        expect(page.get_by_role("definition")).to_have_text(name)

    page.goto(link)
    fill_passwords(page, PASSWORD, PASSWORD)
    ends_signed_in("Set password and sign in")

    page.goto(f"{dashboard.url}/accounts/password/")
    fill_passwords(page, PASSWORD, PASSWORD.upper(), PASSWORD.upper())
    ends_signed_in("Set password")
    expect(page.get_by_role("alert")).to_contain_text("Your password is set")

    click_twice(page, "Sign out", keeping_cookies=keeping_cookies)
    assert page.url.removesuffix("?next=/") == f"{dashboard.url}/accounts/login/"
    page.get_by_label("Name").fill(name)
    fill_passwords(page, PASSWORD.upper())
    ends_signed_in("Sign in")
    assert Caller(dashboard.url).status(link.removeprefix(dashboard.url)) == 410


def test_a_second_click_while_the_first_is_still_at_work_signs_in(operator, dashboard):
    page, posts = operator, []
    link = invite(page, dashboard, "guest-hasty")
    page.context.clear_cookies()
    page.goto(link)
    fill_passwords(page, PASSWORD, PASSWORD)
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    # Hashing the password takes longer than this.
    page.get_by_role("button").evaluate("button => { button.click(); setTimeout(() => button.click(), 40) }")
    expect(page.get_by_role("definition")).to_have_text("guest-hasty")
    assert len(posts) == 2
