"""Labels in tables, and links that keep the label selector."""

from django import template
from django.urls import reverse

from pools.fleet.labels import is_bookkeeping

register = template.Library()


@register.simple_tag(takes_context=True)
def selected_url(context: template.Context, route: str) -> str:
    """As `url`, and with the page's selector."""
    selector = context["selector"]
    return reverse(route, query={"selector": selector} if selector else None)


@register.filter
def label(labels: dict[str, str], key: str) -> str:
    return labels.get(key, "")


@register.filter
def own_labels(labels: dict[str, str]) -> list[str]:
    """Each as key=value, without those that Cluster API sets."""
    return [f"{key}={value}" for key, value in sorted(labels.items()) if not is_bookkeeping(key)]
