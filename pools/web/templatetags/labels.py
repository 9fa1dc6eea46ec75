"""The label selector's box, and labels in tables."""

from typing import Any

from django import template
from django.urls import reverse

from pools.fleet.labels import is_bookkeeping, labels_in, likely_typos
from pools.fleet.selector import MAX_SELECTOR, SelectorError
from pools.web.scope import selector_text, view_of, with_selector

register = template.Library()


@register.inclusion_tag("parts/_selector.html", takes_context=True)
def selector_box(context: template.Context) -> dict[str, Any]:
    """For every page that the selector narrows."""
    request = context["request"]
    others = request.GET.copy()
    for name in ("selector", "page"):
        others.pop(name, None)
    box = {
        "text": selector_text(request),
        "most": MAX_SELECTOR,
        "others": [(name, value) for name, values in others.lists() for value in values],
        "clear_url": f"{request.path}?{others.urlencode()}".removesuffix("?"),
    }
    try:
        view = view_of(request)
    except SelectorError as error:
        return box | {"error": error.cause}
    # On data that is missing, "nothing has this label" would be a guess.
    checkable = view.selector and view.whole_fleet.complete
    return box | {"notes": likely_typos(view.selector, labels_in(view.whole_fleet)) if checkable else []}


@register.simple_tag(takes_context=True)
def selected_url(context: template.Context, route: str) -> str:
    """As `url`, and with the page's selector."""
    return with_selector(context["request"], reverse(route))


@register.filter
def label(labels: dict[str, str], key: str) -> str:
    return labels.get(key, "")


@register.filter
def own_labels(labels: dict[str, str]) -> list[str]:
    """Each as key=value, without those that Cluster API sets."""
    return [f"{key}={value}" for key, value in sorted(labels.items()) if not is_bookkeeping(key)]
