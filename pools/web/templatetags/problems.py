"""For the templates that show problems."""

from django import template

from pools.status.health.findings import Finding
from pools.web.links import sighting_url
from pools.web.pages.problems.next_steps import NextStep, advised_action
from pools.web.scope import view_of
from topology.records import ClusterKey, PoolKey

register = template.Library()
register.filter("place_url", sighting_url)


@register.simple_tag(takes_context=True)
def advised(
    context: template.Context, management: str, holder: PoolKey | ClusterKey, finding: Finding
) -> NextStep | None:
    return advised_action(view_of(context["request"]), management, holder, finding)
