"""Filters and tags for the pages of pools, machines and clusters."""

from typing import Any

from django import template

from pools.fleet.contents import failing_webhooks, hidden_kinds, left_out, stopped_controllers
from pools.fleet.ready_totals import ReadyTotals
from pools.status.state.conditions import is_quiet
from pools.status.wording import duration, words
from pools.web import links
from pools.web.formatting import tone_of
from pools.web.templatetags.dashboard import status
from pools.web.timeline_rows import timeline_url
from topology.records import BaseRecord, Controller, HealthRules, Strategy
from topology.records.versions import plain_version, same_version

register = template.Library()
for link in (links.pool_url, links.cluster_url, links.machine_url, links.object_url, links.best_url):
    register.simple_tag(link)
register.simple_tag(timeline_url)
register.filter("place_url", links.sighting_url)
register.filter("fault_url", links.fault_url)
register.filter("failing_webhooks", failing_webhooks)
register.filter("hidden_kinds", hidden_kinds)
register.filter("stopped_controllers", stopped_controllers)
register.filter("left_out", left_out)
register.filter("plain_version", plain_version)
register.filter("same_version", same_version)
register.filter("tone", tone_of)

_MOST_CONDITIONS = 40


@register.inclusion_tag("parts/_conditions.html")
def conditions(record: BaseRecord, last_seen: bool = False) -> dict[str, Any]:
    """Lists problem conditions first. Those in their good state share one line."""
    shown = record.conditions[:_MOST_CONDITIONS]
    return {
        "last_seen": last_seen,
        "tense": "last seen " if last_seen else "",
        "loud": [each for each in shown if not is_quiet(each, record)],
        "quiet": [each for each in shown if is_quiet(each, record)],
    }


@register.simple_tag
def controller_status(controller: Controller) -> str:
    statuses = {
        "running": ("healthy", "Running"),
        "down": ("failed", "Down"),
        "unknown": ("unknown", "Not checked"),
    }
    return status(*statuses[controller.state])


@register.filter
def doubts(totals: ReadyTotals) -> str:
    parts = (totals.unverified, "unverified"), (totals.unknown, "cannot be checked")
    return ", ".join(f"{number:,} {what}" for number, what in parts if number)


@register.filter
def strategy_text(strategy: Strategy) -> str:
    parts = [
        words(strategy.type),
        strategy.max_surge is not None and f"up to {strategy.max_surge} extra",
        strategy.max_unavailable is not None and f"up to {strategy.max_unavailable} unavailable",
        strategy.delete_order and f"removal order: {strategy.delete_order.lower()}",
    ]
    text = ", ".join(part for part in parts if part)
    return text[:1].upper() + text[1:]


@register.filter
def rules_text(rules: HealthRules) -> str:
    causes = [f"{type} is {status} for {duration(seconds or 0)}" for type, status, seconds in rules.checks]
    if rules.startup_timeout:
        causes.append(f"no Node joins in {duration(rules.startup_timeout)}")
    text = f"Unhealthy when {', or '.join(causes)}." if causes else "Cluster API's default checks."
    if rules.unhealthy_range:
        return f"{text} Remediates only while the number of unhealthy machines is in {rules.unhealthy_range}."
    if rules.max_unhealthy is not None:
        return f"{text} Stops remediating above {rules.max_unhealthy} unhealthy."
    return text
