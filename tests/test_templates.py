"""The conventions for templates in docs/contributing.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent / "templates"
TEMPLATES = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.rglob("*.html")}
MAX_LINE = 120
# Django cannot break a tag across lines.
SINGLE_TAG = re.compile(r"\s*\{%((?!%\}).)*%\}>?")


def test_lines_are_short():
    too_long = [
        f"{name}:{number}"
        for name, text in TEMPLATES.items()
        for number, line in enumerate(text.splitlines(), 1)
        if len(line) > MAX_LINE and not SINGLE_TAG.fullmatch(line)
    ]
    assert TEMPLATES and too_long == []


def test_a_name_starts_with_an_underscore_unless_the_template_is_a_whole_page():
    def is_page(name, text):
        return not name.endswith("/_layout.html") and ("{% extends" in text or "<!doctype" in text)

    misnamed = [name for name, text in TEMPLATES.items() if is_page(name, text) == ("/_" in f"/{name}")]
    assert misnamed == []
