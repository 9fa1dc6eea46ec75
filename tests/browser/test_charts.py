"""When Plotly is loaded, and which charts are drawn."""

import re

from playwright.sync_api import expect

ADD_CHARTS = """() => {
  for (const [id, above] of [["near", "0"], ["far", "400vh"]]) {
    const chart = Object.assign(document.createElement("div"), { id, className: "chart" });
    chart.style.marginTop = above;
    chart.dataset.figure = JSON.stringify({ data: [{ y: [1] }], layout: { height: 123 } });
    document.querySelector("main")[id === "near" ? "before" : "after"](chart);
  }
  document.dispatchEvent(new Event("htmx:afterSwap"));
}"""
SET_FIGURES = """(y) => {
  for (const id of ["far", "near"]) {
    document.getElementById(id).dataset.figure = JSON.stringify({ data: [{ y: [y] }], layout: {} });
  }
  document.dispatchEvent(new Event("htmx:afterSwap"));
}"""
IDLE = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => requestIdleCallback(done))))"


def test_plotly_is_not_fetched_until_a_chart_is_nearly_in_view(operator, dashboard):
    operator.goto(dashboard.url)
    expect(operator.locator("#map")).to_have_css("height", "340px")
    for _ in range(2):
        operator.evaluate(IDLE)
    assert operator.locator("script[src*=plotly]").count() == 0
    operator.locator("#map").scroll_into_view_if_needed()
    expect(operator.locator("#map .slice").first).to_be_visible()
    address = operator.locator("script[src*=plotly]").get_attribute("src")
    assert (
        operator.request.get(dashboard.url + address).body().startswith(b"//# allFunctionsCalledOnLoad\n/**")
    )


def test_a_chart_out_of_view_is_drawn_for_printing_and_catches_up_when_it_is_reached(operator, dashboard):
    def until_it_shows(chart, y):
        operator.wait_for_function(f"() => document.getElementById('{chart}').data?.[0].y[0] === {y}")

    operator.goto(f"{dashboard.url}/activity")
    operator.evaluate(ADD_CHARTS)
    until_it_shows("near", 1)
    assert operator.locator("#far .plot-container").count() == 0
    operator.pdf()
    until_it_shows("far", 1)

    operator.evaluate(SET_FIGURES, 2)
    until_it_shows("near", 2)
    operator.evaluate(IDLE)
    until_it_shows("far", 1)
    operator.locator("#far").scroll_into_view_if_needed()
    until_it_shows("far", 2)


def test_the_print_shortcut_waits_for_the_charts(operator, dashboard):
    operator.goto(dashboard.url)
    expect(operator.locator("#map")).to_be_attached()
    operator.evaluate(
        "() => { print = () => (window.printed = document.querySelectorAll('.plot-container').length) }"
    )
    operator.keyboard.press("Control+p")
    operator.wait_for_function("() => window.printed === 3")


def test_the_fleets_charts_follow_the_menus_that_its_totals_follow(operator, dashboard):
    providers = sorted({each["provider"] for each in dashboard.api("pools")["items"] if each["ready"]})
    operator.goto(f"{dashboard.url}/?health=failed")
    menu = operator.get_by_role("combobox", name="Provider")
    menu.select_option(providers[0])
    expect(operator.locator("#provider")).to_have_attribute(
        "aria-label", re.compile(rf"^\d+ on {providers[0]}$")
    )
    operator.locator("#provider").scroll_into_view_if_needed()
    expect(operator.locator("#provider .ytick")).to_have_text([providers[0]])
    menu.select_option("")
    expect(operator.locator("#provider")).to_have_attribute("aria-label", re.compile(providers[1]))
