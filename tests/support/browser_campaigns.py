"""What an operator does in a browser to plan a campaign and start it."""

from playwright.sync_api import expect

_COUNT_CLICKS = """document.addEventListener("click", (event) => {
    if (event.isTrusted && event.detail) sessionStorage.clicks = Number(sessionStorage.clicks ?? 0) + 1;
}, true)"""


def count_clicks(page):
    """Gives a function that says how often the pointer has been clicked in that tab."""
    page.context.add_init_script(_COUNT_CLICKS)
    return lambda: int(page.evaluate("sessionStorage.clicks"))


def confirm_preview(page, name):
    """Ends with a double click, as an impatient person would."""
    form = page.locator("#campaign-confirm")
    expect(form).to_be_visible()
    expect(page.locator("#checks header")).to_contain_text("Made")
    for warnings in form.get_by_label("I accept these warnings").all():
        warnings.check()
    form.get_by_label("Reason").click()
    page.keyboard.type("Security fixes")
    page.keyboard.press("Tab")
    page.keyboard.type(name)
    form.get_by_role("button", name="Start the campaign").dblclick()
    expect(page.locator("#progress")).to_be_visible()


def expect_campaign(page, state):
    expect(page.locator("h1 .status")).to_have_text(state, timeout=240_000)
