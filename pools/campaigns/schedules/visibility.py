"""Schedules as one caller sees them. A schedule is in the scope of each cluster that it covers."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import starmap
from typing import NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet

from pools.access.roles import Role
from pools.access.sponsors import sign_in_due
from pools.campaigns.models import Campaign, Omission, Schedule, ScheduleRun, steps_in_scope
from pools.campaigns.schedules.controls import may_stop
from pools.campaigns.schedules.start_run import WAITS_FOR_DATA
from pools.campaigns.schedules.terms import age_limit, schedule_sentence
from pools.fleet.errors import NotFoundError
from pools.fleet.view import FleetView

RUNS_SHOWN = 10
_OVERDUE_AFTER = timedelta(seconds=90)
_OVERDUE = "Its run is overdue. It starts when a worker is back, and the database can be written."


class RunPart(NamedTuple):
    run: ScheduleRun
    campaign: Campaign | None  # None too if none of its steps is in scope
    omissions: list[Omission]


def visible_schedules(view: FleetView, among: QuerySet[Schedule] | None = None) -> list["SchedulePart"]:
    """The next to run comes first, and those that are stopped come last."""
    among = Schedule.objects.all() if among is None else among
    found = [
        each
        for each in among.order_by(F("next_at").asc(nulls_last=True), "-stopped_at")
        if each.owner_id == view.principal.id or any(_sees_clusters(view, each))
    ]
    if view.selector and found:
        selected = {row.cluster_id for row in view.fleet.pools}
        found = [each for each in found if not selected.isdisjoint(each.cluster_ids)]
    return [SchedulePart(view, each) for each in found]


def _sees_clusters(view: FleetView, schedule: Schedule) -> Iterator[bool]:
    return starmap(schedule.judged(view.principal).can_see, schedule.cluster_ids)


def load_schedule(view: FleetView, schedule_id: UUID) -> "SchedulePart":
    if found := visible_schedules(FleetView(view.principal), Schedule.objects.filter(pk=schedule_id)):
        return found[0]
    raise NotFoundError("There is no such schedule, or it is not yours to see.")


@dataclass(frozen=True)
class SchedulePart:
    """Show a schedule through this: its own `intent`, `clusters` and runs may name what is out of scope."""

    view: FleetView
    schedule: Schedule

    @property
    def state(self) -> str:
        return "stopped" if self.schedule.stopped_at else "active"

    @property
    def sentence(self) -> str:
        return schedule_sentence(self.schedule.intent)

    @property
    def age_limit(self) -> str:
        return " ".join(age_limit(self.schedule.intent))

    @property
    def is_whole(self) -> bool:
        return all(_sees_clusters(self.view, self.schedule))

    @property
    def may_stop(self) -> bool:
        return self.schedule.stopped_at is None and may_stop(self.view.principal, self.schedule)

    @cached_property
    def trouble(self) -> tuple[str, str]:
        """The code and the cause, if it is not running as it should."""
        schedule = self.schedule
        if schedule.next_at is None:
            return "", ""
        late_since = schedule.due if schedule.waiting_since else schedule.next_at
        if late_since and self.view.now - late_since > _OVERDUE_AFTER:
            return "overdue", _OVERDUE
        if schedule.waiting_since:
            return "not-live", WAITS_FOR_DATA
        code, message = schedule.runs.values_list("code", "message").first() or ("", "")
        if code and message:
            return code, f"Its last run was missed. {message}"
        return code, code and "Its last run could not reach every pool."

    @cached_property
    def sign_in_due(self) -> datetime | None:
        """When its owner's groups run out, if that is before its next run."""
        schedule = self.schedule
        due = schedule.next_at and sign_in_due(schedule.owner_id, Role.OPERATOR, schedule.cluster_ids)
        return due if due and schedule.next_at and due < schedule.next_at else None

    @cached_property
    def runs(self) -> list[RunPart]:
        """The latest, newest first."""
        runs = list(self.schedule.runs.select_related("campaign")[:RUNS_SHOWN])
        steps = steps_in_scope(self.view.principal).filter(left_out=False)
        steps = steps.filter(campaign__in=[each.campaign for each in runs if each.campaign])
        in_scope = set(steps.order_by().values_list("campaign", flat=True).distinct())
        return [
            RunPart(
                run,
                run.campaign if run.campaign_id in in_scope else None,
                [each for each in run.omissions if self._can_see(each, run)],
            )
            for run in runs
        ]

    @property
    def version(self) -> object:
        """Changes with all that is shown of it."""
        runs = list(self.schedule.runs.values_list("pk", "campaign__state")[:RUNS_SHOWN])
        return self.schedule.pk, self.schedule.next_at, self.trouble, self.sign_in_due, runs

    def _can_see(self, omission: Omission, run: ScheduleRun) -> bool:
        principal = self.view.principal
        if not omission.namespace:
            return principal.can_see_management(omission.management)
        # A cluster that did not exist at the run goes by its last labels.
        reader = principal if omission.code == "not-found" else principal.as_of(run.at)
        return reader.can_see(omission.management, omission.namespace, omission.cluster)
