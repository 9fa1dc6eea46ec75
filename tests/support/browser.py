"""Chromium, and pages that fail their test when the browser complains."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# The headless shell is the same engine without a window's parts, and takes far less processor time.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
REPORT_CSP_VIOLATIONS = """document.addEventListener("securitypolicyviolation",
    (event) => console.error(`CSP violation: ${event.violatedDirective} ${event.blockedURI}`))"""
# A script clicks sooner than a person, and could do so before the page's own scripts have run.
HOLD_EARLY_CLICKS = """{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("* { pointer-events: none !important }");
  document.adoptedStyleSheets = [sheet];
  addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
}"""
# What htmx logs of a poll that was slow, or cut short by a download. The page asks again.
INTERRUPTED = ("htmx:timeout", "htmx:sendAbort")


def launch(playwright):
    from playwright.sync_api import Error

    path = next(filter(None, map(shutil.which, NAMES)), None)
    if not path and not Path(playwright.chromium.executable_path).exists():
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], timeout=300)
    try:
        return playwright.chromium.launch(executable_path=path)
    except Error as error:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(
            f"No working Chromium is on PATH, and none could be installed: {error.message.splitlines()[0]}"
        )


def _note(errors, text):
    if text in INTERRUPTED and errors[-1:] == ["htmx:afterRequest"]:
        errors.pop()
    else:
        errors.append(text)


@contextlib.contextmanager
def strict_page(browser, **options):
    """A test that expects an error, such as a 404, clears `page.errors`."""
    with browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options}) as context:
        context.set_default_timeout(60_000)
        context.add_init_script(REPORT_CSP_VIOLATIONS)
        context.add_init_script(HOLD_EARLY_CLICKS)
        page = context.new_page()
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and _note(page.errors, message.text))
        yield page
    assert page.errors == []
