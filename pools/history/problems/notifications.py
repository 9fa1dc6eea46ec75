"""Puts news of problems in the outbox. What each route was sent is saved with it, so nothing repeats."""

from collections import defaultdict
from datetime import datetime, timedelta
from itertools import chain

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import get_script_prefix

from pools.history.entries import CHUNK
from pools.history.problems.models import Occurrence, lock_problems, public_id
from pools.history.problems.news import OPEN_WAIT, ProblemNews, Told, decide_news
from pools.notifications.messages import Notification, delivery_of
from pools.notifications.models import Delivery, FollowedProblem
from pools.notifications.routes import NotificationRoute, all_routes
from pools.status.health.findings import LEVELS

# No change to a problem marks the end of a silence, a changed label or a new route.
_RECHECK = timedelta(minutes=1)
_TICK = timedelta(microseconds=1)


def note_changes(due: dict[int, datetime]) -> None:
    """Sets when to look at each problem that has changed, given the time of its first change."""
    if not (due and _routes()):
        return
    stored = FollowedProblem.objects.in_bulk(due)
    rows = []
    for problem, at in due.items():
        row = stored.get(problem) or FollowedProblem(problem_id=problem, due=at + OPEN_WAIT, closed_since=at)
        row.due, row.closed_since = min(row.due, at + OPEN_WAIT), min(row.closed_since, at)
        rows.append(row)
    _save(rows)


def has_news(now: datetime) -> bool:
    """Whether `announce_problems` has any problem to look at."""
    return bool(_routes()) and (_due(now).exists() or _unfollowed().exists())


def _due(now: datetime) -> QuerySet[FollowedProblem]:
    return FollowedProblem.objects.filter(due__lte=now)


def _unfollowed() -> QuerySet[Occurrence]:
    followed = FollowedProblem.objects.values("problem_id")
    return Occurrence.objects.filter(closed_at=None).exclude(problem_id__in=followed)


def announce_problems(now: datetime) -> None:
    """Any number of workers may run this at the same time."""
    if not has_news(now):
        return
    with transaction.atomic():
        lock_problems()
        new = set(_unfollowed().values_list("problem_id", flat=True))
        _save([FollowedProblem(problem_id=each, due=now, closed_since=now) for each in new])
        _look_at(list(_due(now).order_by("due")[:CHUNK]), _routes(), now)


def _routes() -> list[NotificationRoute]:
    return [route for route in all_routes() if any(each.startswith("problem.") for each in route.events)]


def _look_at(problems: list[FollowedProblem], routes: list[NotificationRoute], now: datetime) -> None:
    heard = {each.pk: msgspec.json.decode(each.told, type=dict[str, Told]) for each in problems}
    by_id = _occurrences(problems, heard, now)
    by_problem = defaultdict(list)
    for row in by_id.values():
        by_problem[row.problem_id].append(row)
    news, kept, over = [], [], []
    for problem in problems:
        since = problem.closed_since
        rows = [row for row in by_problem[problem.pk] if not row.closed_at or row.closed_at >= since]
        told, problem.due = {}, now + _RECHECK
        for route in routes:
            decision = decide_news(route, heard[problem.pk].get(route.name), rows, by_id, now)
            problem.due = min(problem.due, decision.look_again or problem.due)
            news += [(route, problem.pk, each) for each in decision.news]
            if decision.told:
                told[route.name] = decision.told
        # While workers restart with a new file, one may not know a route that another has.
        names = {route.name for route in routes}
        others = {name: each for name, each in heard[problem.pk].items() if name not in names}
        problem.told = msgspec.json.encode(told | others).decode()
        problem.closed_since = max([since, *(row.closed_at + _TICK for row in rows if row.closed_at)])
        if told or any(row.closed_at is None for row in rows):
            kept.append(problem)
        else:
            over.append(problem.pk)
    _save(kept)
    FollowedProblem.objects.filter(pk__in=over).delete()
    # The worst go first, where a message has no room for all.
    news.sort(key=lambda each: LEVELS.index(each[2].told.level))
    Delivery.objects.bulk_create(
        delivery_of(_notification(problem, each), route)
        for route, problem, each in news
        if f"problem.{each.kind}" in route.events
    )


def _occurrences(
    problems: list[FollowedProblem], heard: dict[int, dict[str, Told]], now: datetime
) -> dict[int, Occurrence]:
    rows = Occurrence.objects.select_related("place")
    since = min((each.closed_since for each in problems), default=now)
    recent = rows.filter(Q(closed_at=None) | Q(closed_at__gte=since), problem_id__in=list(heard))
    found = {row.id: row for row in recent}
    told_of = chain.from_iterable(told.occurrences for each in heard.values() for told in each.values())
    return found | rows.in_bulk(set(told_of) - found.keys())


def _notification(problem_id: int, news: ProblemNews) -> Notification:
    problem, told = public_id(problem_id), news.told
    return Notification(
        key=f"problem:{problem}:{news.kind}:{told.at.timestamp():.6f}",
        event=f"problem.{news.kind}",
        level=told.level,
        management=told.management,
        namespace=told.namespace,
        text=news.text,
        path=f"{get_script_prefix()}problems/{problem}",
        data=told.data,
        at=news.at,
    )


def _save(rows: list[FollowedProblem]) -> None:
    FollowedProblem.objects.bulk_create(
        rows,
        update_conflicts=True,
        unique_fields=["problem_id"],
        update_fields=["due", "closed_since", "told"],
    )
