"""Starts a schedule's run when its time comes, or records and announces why none started."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import msgspec
from django import db
from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone
from redis import RedisError

from pools.access.principal import load_principal
from pools.access.roles import Role
from pools.access.sponsors import why_sign_in_again
from pools.actions.execution.lease import LeaseLost
from pools.actions.planning.plan import Guard
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep, Omission, Schedule
from pools.campaigns.planning.preview import PlannedCampaign, plan_campaign
from pools.campaigns.read_only import NOT_ALL_IN_GIT, why_read_only
from pools.campaigns.schedules.notifications import announce_missed, announce_omissions, resolve_missed
from pools.campaigns.schedules.runs import clusters_covered, omissions_among, record_run, why_nothing_to_do
from pools.campaigns.states import AGE_UNKNOWN, NO_CHANGE, UNFINISHED, RunOutcome, StepState
from pools.fleet.changes import publish_change
from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import ForbiddenError
from pools.fleet.view import FleetView
from pools.status.clock import Clock
from pools.status.state.thresholds import thresholds
from topology.mirror.status import ManagementStatus

logger = logging.getLogger(__name__)

WAITS_FOR_DATA = "Its management clusters are not all live. It starts once they can be read."
# If a worker dies while it plans a run, another tries after this long.
_CLAIMED_FOR = timedelta(seconds=60)
_TRY_AGAIN_AFTER = timedelta(seconds=15)
# These may last for good and leave no old machine behind, so only their first time is announced.
_TOLD_ONCE = (AGE_UNKNOWN, "role", "not-found")
# A run announces these at once. It tells of the rest when it ends incomplete.
_OUT_OF_REACH = ("not-live", "partial", "role-lost")


def start_run_if_due(schedule: Schedule) -> None:
    now = timezone.now()
    if not Schedule.objects.filter(pk=schedule.pk, due__lte=now).update(due=now + _CLAIMED_FOR):
        return
    schedule.refresh_from_db()
    if schedule.next_at and schedule.next_at <= now:
        with contextlib.suppress(LeaseLost):
            _RunStart(schedule, now).attempt()


class _RunStart:
    def __init__(self, schedule: Schedule, now: datetime) -> None:
        self.schedule, self.now = schedule, now

    def attempt(self) -> None:
        try:
            self._start()
        except ForbiddenError:
            self._miss("owner", f"Its owner, {self.schedule.owner}, no longer has the operator role.")
        except RedisError:
            self._wait_for_data()
        except db.IntegrityError:
            # Another campaign took a pool meanwhile. The next plan leaves that pool out.
            self._row.update(due=self.now + _TRY_AGAIN_AFTER)
        except (LeaseLost, db.OperationalError, db.InterfaceError):
            raise
        except Exception:
            logger.exception("The run of schedule %s could not be planned", self.schedule)
            self._miss("error", "The dashboard failed to plan it. Its log has the cause.")

    def _start(self) -> None:
        schedule, owner = self.schedule, load_principal(self.schedule.owner_id)
        if owner is None:
            self._miss("owner", f"The account or token of its owner, {schedule.owner}, no longer works.")
        elif why_sign_in_again(owner, Role.OPERATOR, schedule.cluster_ids):
            hours = settings.SESSION_HOURS
            self._miss("owner", f"The groups of {schedule.owner} count only for {hours} h after a sign-in.")
        elif schedule.runs.filter(campaign__state__in=UNFINISHED).exists():
            self._miss("last-run-open", "The run before was still open. None starts until that one ends.")
        else:
            self._plan(FleetView(owner, now=self.now))

    def _plan(self, view: FleetView) -> None:
        named = {each.partition("/")[0] for each in self.schedule.intent.clusters}
        statuses = [each for each in view.whole_fleet.statuses if not named or each.name in named]
        unread = not_live(statuses)
        # A restart makes a mirror stale for a moment, which must not cost its pools a whole turn.
        if unread and (len(unread) == len(statuses) or not self._has_waited):
            self._wait_for_data()
            return
        planned = plan_campaign(view, self.schedule.intent)
        omissions = [*self._out_of_sight(view, statuses), *omissions_among(planned.steps)]
        has_matched = any(cluster for *_, cluster in self.schedule.cluster_ids)
        if has_matched and not (planned.steps or omissions):
            self._miss("no-match", "Its waves no longer match any pool. Their labels may have changed.")
            return
        if why_read_only(planned.steps):
            self._miss("read-only", NOT_ALL_IN_GIT)
            return
        kept = {each for each in self.schedule.cluster_ids if each[0] in unread}
        clusters = clusters_covered(view.principal, planned.steps) | kept
        with self._moving_on(clusters=sorted(clusters) or self.schedule.clusters):
            self._record(planned, omissions)

    def _record(self, planned: PlannedCampaign, omissions: list[Omission]) -> None:
        schedule, campaign = self.schedule, None
        if steps := [step for step in planned.steps if not step.left_out]:
            campaign, outcome, message = planned.campaign, RunOutcome.STARTED, ""
            _hold_for_warnings(planned.steps)
            campaign.checked_at = self.now  # Each step's own plan makes the checks, at its turn.
            planned.save()
            state_changes.begin(campaign, steps, schedule.reason)
            state_changes.note(campaign, "confirmed", "Started by its schedule, with no warning accepted.")
            news = [each for each in omissions if each.code in _OUT_OF_REACH]
        else:
            last_planned = schedule.runs.filter(code__in=("", "left-out")).first()
            known = set(last_planned.omissions if last_planned else ())
            news = [each for each in omissions if each.code not in _TOLD_ONCE or each not in known]
            outcome = RunOutcome.MISSED if news else RunOutcome.NOTHING_TO_DO
            message = "It had to leave out all that may be due." if news else why_nothing_to_do(planned.steps)
        if news:
            announce_omissions(schedule, news, self.now)
        else:
            resolve_missed(schedule)
        code = "left-out" if news else ""
        record_run(schedule, self.now, outcome, message, code=code, campaign=campaign, omissions=omissions)

    def _out_of_sight(self, view: FleetView, statuses: list[ManagementStatus]) -> Iterator[Omission]:
        """What a plan cannot list as skipped, since it does not see it."""
        schedule, unread = self.schedule, not_live(statuses)
        for name in unread:
            yield Omission(name, "", "", name, "not-live", "This management cluster is not live.")
        for name in sorted(set(partly_read(statuses)) - set(unread)):
            yield Omission(
                name, "", "", f"a part of {name}", "partial", "Some of its objects cannot be read."
            )
        owner = schedule.judged(view.principal)
        for management, namespace, cluster in schedule.cluster_ids:
            if cluster and not owner.holds(Role.OPERATOR, management, namespace, cluster):
                message = f"{schedule.owner} no longer has the operator role there."
                yield Omission(management, namespace, cluster, cluster, "role-lost", message)
        present = {"/".join(row.cluster_id) for row in view.whole_fleet.clusters}
        for management, namespace, cluster in (
            each.split("/") for each in sorted({*schedule.intent.clusters} - present)
        ):
            if management not in unread and view.can_see(management, namespace, cluster):
                yield Omission(management, namespace, cluster, cluster, "not-found", "It does not exist.")

    def _miss(self, code: str, message: str) -> None:
        with self._moving_on():
            self._report_missed(code, message)

    def _report_missed(self, code: str, message: str) -> None:
        announce_missed(self.schedule, code, message, self.now)
        record_run(self.schedule, self.now, RunOutcome.MISSED, message, code=code)

    def _wait_for_data(self) -> None:
        since = self.schedule.waiting_since or self.now
        with db.transaction.atomic():
            if self._row.update(waiting_since=since, due=self.now + _TRY_AGAIN_AFTER):
                publish_change("campaigns")
                if (
                    self._has_waited
                    and not self.schedule.runs.filter(at__gte=since, code="not-live").exists()
                ):
                    self._report_missed("not-live", WAITS_FOR_DATA)

    @property
    def _has_waited(self) -> bool:
        return Clock(self.now).lasted(self.schedule.waiting_since or self.now, thresholds().settle)

    @property
    def _row(self) -> QuerySet[Schedule]:
        """Empty once another worker has dealt with this time, or someone has stopped the schedule."""
        return Schedule.objects.filter(pk=self.schedule.pk, next_at=self.schedule.next_at)

    @contextlib.contextmanager
    def _moving_on(self, **fields: object) -> Iterator[None]:
        """Uses this time up in the transaction that records it. The next counts from now, so none pile up."""
        next_at = self.schedule.repeat.next_after(timezone.now())
        with db.transaction.atomic():
            if not self._row.update(next_at=next_at, due=next_at, waiting_since=None, **fields):
                raise LeaseLost
            yield


def _hold_for_warnings(steps: Sequence[CampaignStep]) -> None:
    """Holds a step for the warnings about waves, which its own plan would not raise at its turn."""
    to_run = [step for step in steps if not step.left_out]
    for wave in set(range(1, to_run[-1].wave)) - {step.wave for step in to_run}:
        # It is routine for a wave's pools to be young enough.
        if {step.code for step in steps if step.wave == wave} != {NO_CHANGE}:
            after = next(step for step in to_run if step.wave > wave)
            guard = Guard(
                "empty-wave", "warn", f"Wave {wave} has no step to run, so it has tried nothing out."
            )
            after.encoded_guards = msgspec.to_builtins([*after.guards, guard])
    for step in to_run:
        if found := next((each for each in step.guards if each.code in ("empty-wave", "other-wave")), None):
            step.state, step.code = StepState.HELD, found.code
            step.message = f"A warning was not accepted. {found.message}"
