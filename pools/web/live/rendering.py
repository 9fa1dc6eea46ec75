"""Draws one section, and names the result by what it shows."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from django.template.loader import get_template
from jinja2 import Template

from pools.web.context import section_context
from pools.web.live.sections import Section
from pools.web.visit import Visit

# static/js/times.js keeps these current, so they are no change of content.
_AGES = re.compile(r"(<time [^>]*data-show[^>]*>)[^<]*")
_SHELL_BLOCKS = ("title", "head")
_FIRST_BLOCKS = ("content", "heading")


class Rendering(NamedTuple):
    digest: str
    html: str
    shell: dict[str, str]
    """The page's title and assets, if this is its first section."""


def render_section(section: Section, visit: Visit, extra: Mapping[str, Any] | None = None) -> Rendering:
    template = _template(section)
    context = template.new_context({**section_context(visit), **section.context(), **(extra or {})})
    blocks = template.blocks
    body = "".join((blocks[section.block] if blocks else template.root_render_func)(context)).strip()
    leads = section.block in _FIRST_BLOCKS
    shell = {name: "".join(blocks[name](context)) for name in _SHELL_BLOCKS if leads and name in blocks}
    name = re.sub(r"\W+", "-", f"{section.template.removesuffix('.html')}-{section.block}")
    shown = name + _AGES.sub(r"\1", body)
    digest = hashlib.sha256(shown.encode()).hexdigest()[:12]
    return Rendering(digest, f'<div id="section-{name}" data-digest="{digest}">{body}</div>', shell)


def is_of_a_whole_page(section: Section) -> bool:
    """Other templates fill a region inside a page."""
    return "title" in _template(section).blocks


def _template(section: Section) -> Template:
    template: Template = get_template(section.template).template  # type: ignore[attr-defined]
    return template


def revision_of(renderings: Sequence[Rendering]) -> str:
    """It lists the sections' digests, so that any process can tell which ones a tab lacks."""
    return ".".join(each.digest for each in renderings)
