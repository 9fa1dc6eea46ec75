"""Puts news of a problem into words and fields."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from django.urls import get_script_prefix

from pools.fleet.problems import Reach, Sighting, place_order
from pools.history.problems.models import Ending, Fault, public_id
from pools.history.problems.news import ProblemNews
from pools.notifications.messages import Notification
from pools.status.wording import counted, duration, listed, moment
from topology.records import NO_CLUSTER

_MOST_LISTED = 50
_PLACE = ("management", "namespace", "cluster", "kind", "name")


def notification_of(problem_id: int, news: ProblemNews, now: datetime) -> Notification:
    problem, rows = public_id(problem_id), [*news.faults, *news.still_open]
    about = Reach(row.sighting for row in news.faults)
    whole = Reach(row.sighting for row in news.still_open or news.faults)
    opened_at = min(row.opened_at for row in rows)
    last = max(news.faults, key=lambda row: row.closed_at or row.raised_at)
    at = opened_at if news.kind == "opened" else last.closed_at or last.raised_at
    data = {
        "id": problem,
        "code": whole.lead.finding.code,
        "level": news.level,
        "message": whole.message,
        "opened_at": opened_at,
        "closed_at": at if news.kind == "closed" else None,
        "ending": last.ending if news.kind == "closed" else "",
        "count": len(whole.places),
        "places": [{name: getattr(each, name) for name in _PLACE} for each in whole.places[:_MOST_LISTED]],
        "fault_count": len(news.faults),
        "faults": [fault_fields(row, row.sighting) for row in _in_order(news.faults)[:_MOST_LISTED]],
    }
    namespaces = {(each.management, each.namespace) for each in (*about.places, *whole.places)}
    clusters = {(each.management, each.namespace, each.cluster) for each in (*about.places, *whole.places)}
    return Notification(
        key=f"problem:{problem}:{news.kind}:{now.timestamp():.6f}",
        event=f"problem.{news.kind}",
        level=news.level,
        management=about.lead.management if len({name for name, _ in namespaces}) == 1 else "",
        namespace=about.lead.namespace if len(namespaces) == 1 else "",
        cluster=about.lead.cluster if len(clusters) == 1 else "",
        text=_text(news, about, whole, (at - opened_at).total_seconds()),
        path=f"{get_script_prefix()}problems/{problem}",
        data=data,
        at=at,
    )


def fault_fields(row: Fault, seen: Sighting) -> dict[str, object]:
    return {name: getattr(seen, name) for name in _PLACE} | {
        "id": row.public_id,
        "machine": seen.finding.machine,
        "code": seen.finding.code,
        "level": seen.finding.level,
        "opened_at": row.opened_at,
    }


def _in_order(rows: Sequence[Fault]) -> list[Fault]:
    return sorted(rows, key=lambda row: place_order(row.sighting))


def _text(news: ProblemNews, about: Reach, whole: Reach, seconds: float) -> str:
    summary = f"{_where(about)}: {about.message}"
    if news.kind == "closed":
        return f"Problem closed after {duration(seconds)}. {_endings(news.faults)} It was: {summary}"
    remaining = counted(len(news.still_open), "fault") + f" in {whole.extent}" * bool(whole.extent)
    if news.kind == "eased":
        rest = f" Still open: {remaining}." if news.still_open else ""
        return f"Problem eased. {_endings(news.faults)} It was: {summary}{rest}"
    sentences = [f"Problem {news.kind} ({news.level}). {summary}"]
    if over := [row for row in news.faults if row.closed_at]:
        last = max(row.observed_at for row in over)
        sentences.append(f"Already over, on {moment(last)}: {_names(over)}.")
    if set(news.still_open) - set(news.faults):
        sentences.append(f"It now has {remaining}.")
    return " ".join(sentences)


def _endings(rows: Sequence[Fault]) -> str:
    groups = defaultdict(list)
    for row in _in_order(rows):
        groups[Ending(row.ending).label].append(row)
    if len(groups) == 1:
        return f"{next(iter(groups))}."
    return " ".join(f"{label}: {_names(group)}." for label, group in groups.items())


def _names(rows: Sequence[Fault]) -> str:
    return listed([row.sighting.finding.machine or row.sighting.name for row in rows])


def _where(reach: Reach) -> str:
    lead = reach.lead
    if reach.extent:
        return f"{reach.extent} ({listed(list(dict.fromkeys(each.name for each in reach.places)))})"
    inside = lead.cluster and lead.kind not in ("Cluster", "Namespace") and lead.cluster != NO_CLUSTER
    return f"{lead.kind} {lead.name}" + f" in the cluster {lead.cluster}" * bool(inside)
