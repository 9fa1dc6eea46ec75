"""The addresses of routes, and of the same page with other parameters."""

from urllib.parse import quote, urlencode

from django.http import QueryDict
from django.urls import reverse
from jinja2 import pass_context
from jinja2.runtime import Context

from pools.web.links import route_url


def url_for(route: str, *arguments: object) -> str:
    return reverse(route, args=arguments) if arguments else route_url(route)


@pass_context
def selected_url(context: Context, route: str) -> str:
    """As `url_for`, and with the page's label selector."""
    selector = context["selector"]
    return f"{route_url(route)}?{urlencode({'selector': selector})}" if selector else route_url(route)


def querystring(query: QueryDict, /, **changes: object) -> str:
    """The query with these parameters set, or removed where the value is None."""
    changed = dict(query.lists()) | {name: [value] for name, value in changes.items()}
    pairs = [(name, value) for name, values in changed.items() for value in values if value is not None]
    # An empty address would keep the query that the page has now.
    return f"?{urlencode(pairs)}" if pairs or query else ""


def query_value(text: str) -> str:
    """As Jinja's `urlencode`, which leaves slashes as they are."""
    return quote(text, safe="")
