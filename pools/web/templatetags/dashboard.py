"""Filters and tags that every page shares."""

import functools
import json
from typing import Any

from django import template
from django.template import defaultfilters
from django.utils.html import format_html
from django.utils.safestring import SafeString

from pools.status import wording
from pools.web import charts, formatting

register = template.Library()
register.simple_tag(charts.map_style_id)
register.filter("words", wording.words)
register.filter("counted", wording.counted)
register.filter("duration", wording.duration)
for each in (formatting.age, formatting.ago, formatting.moment, formatting.clock, formatting.short):
    register.filter(each.__name__, each)


@register.filter
def thousands(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@register.filter(is_safe=True)
def truncatechars(text: str, most: int) -> str:
    """Django's own, which walks through every character even of a text that fits."""
    fits = isinstance(text, str) and text.isascii() and len(text) <= most
    return text if fits else defaultfilters.truncatechars(text, most)


@register.simple_tag
@functools.lru_cache(maxsize=256, typed=True)
def status(state: str, label: str = "", pill: bool = False) -> SafeString:
    """A status icon and label. app.css lists the states that have a colour."""
    classes = f"status {state} pill" if pill else f"status {state}"
    return format_html('<span class="{}">{}</span>', classes, label or wording.words(state))


@register.simple_tag
def copy_button(text: str, what: str = "") -> SafeString:
    return format_html(
        '<button type="button" class="quiet" data-copy="{}" aria-label="Copy {}">Copy</button>', text, what
    )


@register.simple_tag
def chart(id: str, figure: charts.Figure, description: str) -> SafeString:
    """The description is what a screen reader gets instead."""
    return format_html(
        '<div class="chart" id="{}" role="img" aria-label="{}" data-figure="{}"></div>',
        id,
        description,
        figure.to_json(),
    )


@register.inclusion_tag("parts/_pager.html", takes_context=True)
def pager(context: template.Context, page: Any, noun: str, at_least: bool = False) -> dict[str, Any]:
    """Previous and next for a Paginator's page, by the `page` parameter."""
    return {"page": page, "noun": noun, "at_least": at_least, "request": context["request"]}


@register.simple_tag(takes_context=True)
def sort_header(context: template.Context, column: str, label: str, classes: str = "") -> SafeString:
    """A column heading that sets or reverses the `sort` parameter. The context holds its present value."""
    order = {column: "ascending", f"-{column}": "descending"}.get(context["sort"])
    query = context["request"].GET.copy()
    query.pop("page", None)
    query["sort"] = f"-{column}" if order == "ascending" else column
    sorted_as = format_html(' aria-sort="{}"', order) if order else ""
    return format_html(
        '<th scope="col" class="{}"{}><a href="?{}" data-stay>{}</a></th>',
        classes,
        sorted_as,
        query.urlencode(),
        label,
    )
