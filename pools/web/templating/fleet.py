"""Filters and functions for the pages of pools, machines and clusters."""

from pools.fleet.labels import is_bookkeeping
from pools.fleet.ready_totals import ReadyTotals
from pools.status.state.conditions import is_quiet
from pools.status.summary import PoolSummary
from pools.status.wording import duration, words
from pools.web.templating.widgets import badge
from topology.records import BaseRecord, Bounds, Condition, Controller, HealthRules, Strategy

_MOST_CONDITIONS = 40


def loud_and_quiet(record: BaseRecord) -> tuple[list[Condition], list[Condition]]:
    """The conditions that tell of a problem, and those in their good state."""
    shown = record.conditions[:_MOST_CONDITIONS]
    quiet = [each for each in shown if is_quiet(each, record)]
    return [each for each in shown if each not in quiet], quiet


def own_labels(labels: dict[str, str]) -> list[str]:
    """Each as key=value, without those that Cluster API sets."""
    return [f"{key}={value}" for key, value in sorted(labels.items()) if not is_bookkeeping(key)]


def controller_badge(controller: Controller) -> str:
    statuses = {
        "running": ("healthy", "Running"),
        "down": ("failed", "Down"),
        "unknown": ("unknown", "Not checked"),
    }
    return badge(*statuses[controller.state])


def doubts(totals: ReadyTotals) -> str:
    parts = (totals.unverified, "unverified"), (totals.unknown, "cannot be checked")
    return ", ".join(f"{number:,} {what}" for number, what in parts if number)


def bounds_text(bounds: Bounds | PoolSummary) -> str:
    if bounds.max is None:
        return "" if bounds.min is None else f"{bounds.min:,} or more"
    return f"{bounds.min or 0:,} to {bounds.max:,}"


def strategy_text(strategy: Strategy) -> str:
    parts = [
        words(strategy.type),
        strategy.max_surge is not None and f"up to {strategy.max_surge} extra",
        strategy.max_unavailable is not None and f"up to {strategy.max_unavailable} unavailable",
        strategy.delete_order and f"removal order: {strategy.delete_order.lower()}",
    ]
    text = ", ".join(part for part in parts if part)
    return text[:1].upper() + text[1:]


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
