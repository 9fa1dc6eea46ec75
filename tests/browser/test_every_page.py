"""Every page and dialog of the demo, in both themes and on a phone. `strict_page` catches console errors."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.support.browser import strict_page
from tests.support.tour import DISPLAYS, walk

# Only these leave the page, because copying a whole report out of it is slow.
SERIOUS_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map((each) => [each.id, each.nodes.slice(0, 2).map((node) => node.html.slice(0, 200))])"""


@pytest.mark.parametrize("display", DISPLAYS)
def test_no_page_scrolls_sideways_or_fails_an_accessibility_check(browser, dashboard, display):
    faults = {}
    with strict_page(browser, **DISPLAYS[display]) as page:
        page.add_init_script(AXE_SCRIPT)
        for name in walk(page, dashboard):
            expect(page.get_by_text("Simulated fleet")).to_be_attached()
            if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
                faults[name] = "scrolls sideways"
            faults |= {f"{name}: {rule}": nodes for rule, nodes in page.evaluate(SERIOUS_VIOLATIONS)}
    assert faults == {}
