"""Photographs the demo for the docs, or every page with `python -m tests.screenshots FOLDER`."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.browser import launch, strict_page
from tests.support.dashboard import running_dashboard
from tests.support.tour import DISPLAYS, walk

DOCS = Path(__file__).parents[1] / "docs" / "images"
FOR_THE_DOCS = ("fleet", "pool", "replace", "rollout")


def main(folder=None, *demo_flags):
    target = Path(folder or DOCS)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_dashboard(Path(scratch), *demo_flags) as dashboard,
        sync_playwright() as playwright,
    ):
        browser = launch(playwright)
        for display in DISPLAYS if folder else ["light"]:
            with strict_page(browser, **DISPLAYS[display]) as page:
                for name in walk(page, dashboard, None if folder else FOR_THE_DOCS):
                    path = target / (f"{name}-{display}.png" if folder else f"{name}.png")
                    page.screenshot(
                        path=path, full_page=bool(folder) and not page.locator("dialog[open]").count()
                    )
                    print(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
