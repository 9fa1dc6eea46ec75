"""Single elements that many pages share."""

import functools

from jinja2 import pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from pools.status import wording
from pools.web import charts
from pools.web.templating.addresses import querystring


@functools.lru_cache(maxsize=256, typed=True)
def badge(state: str, label: str = "", pill: bool = False) -> Markup:
    """A status icon and label. app.css lists the states that have a colour."""
    classes = f"status {state} pill" if pill else f"status {state}"
    return Markup('<span class="{}">{}</span>').format(classes, label or wording.words(state or ""))


def copy_button(text: str, what: str = "") -> Markup:
    button = Markup('<button type="button" class="quiet" data-copy="{}" aria-label="Copy {}">Copy</button>')
    return button.format(text, what)


def chart(id: str, figure: charts.Figure, description: str) -> Markup:
    """The description is what a screen reader gets instead."""
    element = Markup('<div class="chart" id="{}" role="img" aria-label="{}" data-figure="{}"></div>')
    return element.format(id, description, figure.to_json())


@pass_context
def sort_header(context: Context, column: str, label: str, classes: str = "") -> Markup:
    """A column heading that sets or reverses the `sort` parameter. The context holds its present value."""
    order = {column: "ascending", f"-{column}": "descending"}.get(context["sort"])
    url = querystring(context["query"], page=None, sort=f"-{column}" if order == "ascending" else column)
    sorted_as = f' aria-sort="{order}"' if order else ""
    link = f'<a href="{escape(url)}" data-stay>{escape(label)}</a>'
    return Markup(f'<th scope="col" class="{escape(classes)}"{sorted_as}>{link}</th>')
