from datetime import datetime
from zoneinfo import ZoneInfo

from tests.support.browser import strict_page

ZONE = "Asia/Kolkata"
CHART = "document.getElementById('counts')"
REDRAW = """() => {
  const main = document.getElementById("main");
  delete main.dataset.revision;
  main.dispatchEvent(new Event("refresh"));
}"""


def test_a_chart_is_in_the_readers_zone_keeps_its_zoom_and_follows_the_theme(dashboard, browser):
    rollout = dashboard.api("rollouts?name=ml-training-gpu&ended=false")["items"][0]
    first = datetime.fromisoformat(dashboard.api(f"rollouts/{rollout['id']}")["samples"][0]["at"])
    headers = {"Authorization": f"Bearer {dashboard.token('viewer')}"}
    with strict_page(browser, timezone_id=ZONE, extra_http_headers=headers) as page:
        page.goto(dashboard.url + rollout["url"])
        plot = page.locator("#counts .nsewdrag")
        box = plot.bounding_box()

        def read(path):
            return page.evaluate(f"() => {CHART}.{path}")

        def until_it_changes(path, value):
            page.wait_for_function(f"(value) => {CHART}.{path} !== value", arg=value)

        assert read("data.at(-1).x[0]").startswith(f"{first.astimezone(ZoneInfo(ZONE)):%Y-%m-%dT%H:%M}")

        whole = read("layout.xaxis.range[0]")
        page.mouse.move(box["x"] + 100, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 300, box["y"] + 50, steps=3)
        page.mouse.up()
        until_it_changes("layout.xaxis.range[0]", whole)
        zoomed = read("layout.xaxis.range")
        end = read("data.at(-1).x.at(-1)")
        page.evaluate(REDRAW)
        until_it_changes("data.at(-1).x.at(-1)", end)
        assert read("layout.xaxis.range") == zoomed

        light = read("data.at(-1).line.color")
        page.emulate_media(color_scheme="dark")
        until_it_changes("data.at(-1).line.color", light)
