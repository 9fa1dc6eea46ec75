"""Puts news of problems in the outbox. What each route was sent is saved with it, so nothing repeats."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial

import msgspec
from django.db import transaction
from django.db.models import QuerySet
from msgspec.structs import replace

from pools.history.entries import CHUNK
from pools.history.problems.messages import notification_of
from pools.history.problems.models import Fault, lock_problems, save_faults
from pools.history.problems.news import OPEN_WAIT, Faults, ProblemNews, Told, decide_news
from pools.notifications.messages import delivery_of
from pools.notifications.models import Delivery, FollowedProblem
from pools.notifications.routes import NotificationRoute, all_routes
from pools.status.health.findings import LEVELS

# No change to a problem marks the end of a silence, a changed label or a new route.
_RECHECK = timedelta(minutes=1)


def note_changes(rows: Sequence[Fault], passed: Sequence[Fault], at: datetime) -> None:
    """Sets when to look at these faults' problems. The states in `passed` are over, and may be untold."""
    ids = {id for row in (*rows, *passed) for id in (row.problem_id, *row.moved_from)}
    if not (ids and _routes()):
        return
    problems = _followed(ids, at + OPEN_WAIT)
    for problem in problems.values():
        problem.due = min(problem.due, at + OPEN_WAIT)
    for row in passed:
        problems[row.problem_id].passed.append(row.id)
    _save(problems.values())


def count_as_told(row: Fault, heirs: Sequence[Fault]) -> None:
    """Each route that has heard of the row has heard of these faults, which take its place."""
    for problem in FollowedProblem.objects.filter(pk=row.problem_id):
        heard = _heard(problem)
        for name, told in heard.items():
            if level := told.faults.get(row.id):
                heard[name] = replace(told, faults=told.faults | {each.id: level for each in heirs})
        problem.told = msgspec.json.encode(heard).decode()
        problem.save()


def has_news(now: datetime) -> bool:
    """Whether `announce_problems` has any problem to look at."""
    return bool(_routes()) and (_due(now).exists() or _unfollowed().exists())


def announce_problems(now: datetime) -> None:
    """Any number of workers may run this at the same time."""
    if not has_news(now):
        return
    with transaction.atomic():
        lock_problems()
        _save(_followed(set(_unfollowed().values_list("problem_id", flat=True)), now).values())
        _Pass(list(_due(now).order_by("due")[:CHUNK]), _routes(), now).run()


class _Pass:
    def __init__(self, due: list[FollowedProblem], routes: list[NotificationRoute], now: datetime) -> None:
        self._problems, self._routes, self._now = due, routes, now
        self._covered: dict[object, bool] = {}
        self._by_problem: dict[int, list[Fault]] = defaultdict(list)
        faults = Fault.objects.select_related("place")
        self._rows = {
            row.id: row for row in faults.filter(problem_id__in=[each.pk for each in due], closed_at=None)
        }
        self._passed = self._add_what_passed({id for each in due for id in each.passed})
        for row in self._rows.values():
            self._by_problem[row.problem_id].append(row)
        former = FollowedProblem.objects.in_bulk({id for row in self._rows.values() for id in row.moved_from})
        self._heard = {each.pk: _heard(each) for each in (*former.values(), *due)}
        told = (each for problem in due for each in self._heard[problem.pk].values())
        self._rows |= faults.in_bulk({id for each in told for id in each.followed} - self._rows.keys())

    def _add_what_passed(self, ids: set[int]) -> set[int]:
        """For this pass, a fault that has eased is as bad as it was. Returns the faults that cannot wait."""
        states = Fault.states.select_related("place").in_bulk(ids).values()
        passed = {row.id for row in states if row.valid_until is None}
        self._rows |= {row.id: row for row in states if row.id in passed}
        by_public_id = {row.public_id: row for row in self._rows.values()} if states else {}
        for state in states:
            row = by_public_id.get(state.public_id)
            if row and state.sighting.finding.rank < row.sighting.finding.rank:
                row.sighting = state.sighting
                passed.add(row.id)
        return passed

    def run(self) -> None:
        news = [(problem.pk, *each) for problem in self._problems for each in self._look_at(problem)]
        kept = [each for each in self._problems if self._is_unfinished(each)]
        _save(kept)
        FollowedProblem.objects.filter(pk__in=[each.pk for each in set(self._problems) - set(kept)]).delete()
        self._note_ends(news)
        # The worst go first, where a message has no room for all.
        news.sort(key=lambda each: LEVELS.index(each[2].level))
        Delivery.objects.bulk_create(
            delivery_of(notification_of(problem, each, self._now), route)
            for problem, route, each in news
            if f"problem.{each.kind}" in route.events
        )

    def _look_at(self, problem: FollowedProblem) -> list[tuple[NotificationRoute, ProblemNews]]:
        # It keeps routes that this worker does not know, as while workers restart with a new file.
        heard, news = dict(self._heard[problem.pk]), []
        problem.due, problem.passed = self._now + _RECHECK, []
        for route in self._routes:
            told = heard.pop(route.name, None)
            followed = [self._rows[id] for id in (told.followed if told else ()) if id in self._rows]
            rows = [row for row in self._by_problem[problem.pk] if not self._was_told_elsewhere(route, row)]
            decision = decide_news(
                told,
                Faults(route.name, followed, rows, self._passed, partial(self._covers, route)),
                self._now,
            )
            problem.due = min(problem.due, decision.look_again or problem.due)
            if decision.told:
                heard[route.name] = decision.told
            if decision.news:
                news.append((route, decision.news))
        problem.told = msgspec.json.encode(heard).decode()
        return news

    def _note_ends(self, news: list[tuple[int, NotificationRoute, ProblemNews]]) -> None:
        changed = set()
        for _, route, each in news:
            for row in each.faults if each.kind in ("eased", "closed") else ():
                if row.is_quiet(self._now) and route.name not in row.end_sent_to:
                    row.end_sent_to.append(route.name)
                    changed.add(row)
        save_faults(changed)

    def _covers(self, route: NotificationRoute, row: Fault) -> bool:
        key = route.name, row.place_id, (level := row.sighting.finding.level)
        if key not in self._covered:
            place = row.place
            self._covered[key] = route.covers(place.management, place.namespace, place.labels, level)
        return self._covered[key]

    def _was_told_elsewhere(self, route: NotificationRoute, row: Fault) -> bool:
        """A fault that a burst took in stays with its first problem, for each route that follows it there."""
        former = (self._heard.get(id, {}).get(route.name) for id in row.moved_from if id != row.problem_id)
        return any(told and row.id in told.followed for told in former)

    def _is_unfinished(self, problem: FollowedProblem) -> bool:
        waiting = _heard(problem).keys() & {route.name for route in self._routes}
        return bool(waiting) or any(row.closed_at is None for row in self._by_problem[problem.pk])


def _routes() -> list[NotificationRoute]:
    return [route for route in all_routes() if any(each.startswith("problem.") for each in route.events)]


def _due(now: datetime) -> QuerySet[FollowedProblem]:
    return FollowedProblem.objects.filter(due__lte=now)


def _unfollowed() -> QuerySet[Fault]:
    followed = FollowedProblem.objects.values("problem_id")
    return Fault.objects.filter(closed_at=None).exclude(problem_id__in=followed)


def _followed(ids: set[int], due: datetime) -> dict[int, FollowedProblem]:
    stored = FollowedProblem.objects.in_bulk(ids)
    return {id: stored.get(id) or FollowedProblem(problem_id=id, due=due) for id in ids}


def _heard(problem: FollowedProblem) -> dict[str, Told]:
    return msgspec.json.decode(problem.told, type=dict[str, Told])


def _save(rows: Iterable[FollowedProblem]) -> None:
    FollowedProblem.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["problem_id"], update_fields=["due", "passed", "told"]
    )
