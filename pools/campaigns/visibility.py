"""Campaigns as one caller sees them: only the steps in their scope, and nothing that names the others."""

import contextlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet, prefetch_related_objects
from msgspec import Struct
from redis import RedisError

from pools.access.sponsors import sign_in_due
from pools.actions.commits import commit_for
from pools.actions.planning.plan import Guard
from pools.campaigns import consent, controls
from pools.campaigns.approvals import places_needing_a_role
from pools.campaigns.cluster_checks import ClusterChecks, checks_by_cluster
from pools.campaigns.commit_holds import hold_of_step
from pools.campaigns.control_checks import holds_role
from pools.campaigns.forecast import forecast_stages
from pools.campaigns.intent import Wave
from pools.campaigns.models import Campaign, CampaignEntry, CampaignStep, WaveGate, steps_in_scope
from pools.campaigns.resuming import read_fleet
from pools.campaigns.schedules.terms import repeat_terms
from pools.campaigns.schedules.visibility import SchedulePart, load_schedule
from pools.campaigns.sentences import sentence_of
from pools.campaigns.states import (
    ADVANCING,
    COMMIT,
    NO_CHANGE,
    OVER_CAP,
    SOME_SKIPPED,
    STOPPED,
    UNFINISHED,
    CampaignState,
    StepState,
    lacks_the_change,
)
from pools.fleet.errors import NotFoundError
from pools.fleet.narrowing import narrowed
from pools.fleet.view import FleetView
from pools.status.progress.progress import Progress
from topology.gitops import GitSource
from topology.records import PoolKey

_COMMIT_IT = "Commit its change. The step carries on when the change arrives."
_ELSEWHERE = "The cause is in a part of the campaign that is not yours to see."
_HELD_UP = "No step starts or is checked until the database can be written. Earlier writes still take effect."


class WarningGroup(Struct, frozen=True):
    """The guards that share a code."""

    guard: Guard  # the first
    steps: list[int]
    messages: list[str]
    reasons: dict[str, list[CampaignStep]]  # the steps that give each message


class CommitWait(Struct, frozen=True):
    """How a step that awaits its commit stands now. Its stored code and message may be a pass behind."""

    code: str
    message: str
    source: GitSource

    @property
    def is_due(self) -> bool:
        return self.code == COMMIT


class WavePart(Struct, frozen=True):
    number: int
    wave: Wave
    steps: list[CampaignStep]
    gate: WaveGate | None  # None if it needs no approval
    ends_at: datetime | None  # the forecast, with its soak
    can_approve: bool
    why_not: str  # why the caller may not give the approval that it still needs

    @property
    def done(self) -> int:
        return sum(step.is_done for step in self.steps)


def visible_campaigns(view: FleetView) -> QuerySet[Campaign]:
    """The campaigns with a step in the caller's scope and selector. Previews are included."""
    in_scope = steps_in_scope(view.principal).filter(left_out=False)
    steps = narrowed(view, in_scope, labels="action__labels")
    chosen = Q(Exists(steps.filter(campaign=OuterRef("pk"))))
    if not view.selector:
        chosen |= Q(author_id=view.principal.id, confirmed_at=None)
    return Campaign.objects.filter(chosen)


def unfinished_version(view: FleetView) -> object:
    """Changes with the state, cause or tally of a campaign under way. Its timeline omits some."""
    campaigns = visible_campaigns(view).filter(state__in=UNFINISHED).values_list("pk", "state", "cause")
    found = {pk: shown for pk, *shown in campaigns}
    steps = steps_in_scope(view.principal).filter(campaign__in=found)
    return found, set(steps.values_list("campaign", "state").annotate(Count("id")))


def load_campaign(view: FleetView, campaign_id: UUID) -> "CampaignPart":
    campaign = visible_campaigns(FleetView(view.principal)).filter(pk=campaign_id).first()
    # The first run of a schedule may have no step, and so be in no list.
    own = Campaign.objects.filter(pk=campaign_id, author_id=view.principal.id).exclude(steps__left_out=False)
    if (campaign := campaign or own.first()) is None:
        raise NotFoundError("There is no such campaign, or it is not yours to see.")
    return CampaignPart(view, campaign)


@dataclass(frozen=True)
class CampaignPart:
    """Show a campaign through this: its own `cause`, `guards` and `intent` may name what is out of scope."""

    view: FleetView
    campaign: Campaign

    @cached_property
    def _all_steps(self) -> list[CampaignStep]:
        return list(self.campaign.steps.defer("machines", "known_findings"))

    @cached_property
    def _in_scope(self) -> list[CampaignStep]:
        reader = self.view.principal.as_of(self.campaign.planned_at)
        return [step for step in self._all_steps if reader.can_see(*step.cluster_id)]

    @cached_property
    def _to_run(self) -> list[CampaignStep]:
        return [step for step in self._all_steps if not step.left_out]

    @cached_property
    def steps(self) -> list[CampaignStep]:
        return [step for step in self._in_scope if not step.left_out]

    @cached_property
    def skipped(self) -> list[CampaignStep]:
        """The targets that the preview left out. Each has a `code` and a `message`."""
        return [step for step in self._in_scope if step.left_out]

    @property
    def left_out(self) -> int:
        """How many of the targets that the preview left out lack the change."""
        return sum(lacks_the_change(step.state, step.code) for step in self.skipped)

    @property
    def is_incomplete(self) -> bool:
        return self.campaign.code == SOME_SKIPPED

    @property
    def is_whole(self) -> bool:
        """Whether every step is in scope."""
        return len(self.steps) == len(self._to_run)

    @cached_property
    def machines(self) -> dict[int, list[str]]:
        """The names of the machines that each step replaces, by its number."""
        rows = steps_in_scope(self.view.principal).filter(campaign=self.campaign)
        return {number: sorted(found.values()) for number, found in rows.values_list("number", "machines")}

    @property
    def machine_count(self) -> int:
        return sum(
            step.machine_count for step in self.steps if step.state != StepState.SKIPPED or step.still_rolling
        )

    @property
    def counts(self) -> Counter[str]:
        return Counter(step.state for step in self.steps)

    @property
    def done(self) -> int:
        return sum(step.is_done for step in self.steps)

    @property
    def sentence(self) -> str:
        return sentence_of(self.campaign.intent.change, self.steps, self.machine_count)

    @property
    def cause_step(self) -> CampaignStep | None:
        return next((step for step in self.steps if step.number == self.campaign.cause_step), None)

    @property
    def held_up(self) -> bool:
        """Every move is stored before it is made, so none is made while the database cannot be written."""
        return self.campaign.state in ADVANCING and self.view.database_outage is not None

    @property
    def cause(self) -> str:
        if self.held_up:
            return _HELD_UP
        if self.campaign.code == COMMIT and (step := self.cause_step) and step.number in self.commit_waits:
            return f"{step}: {self.commit_waits[step.number].message}"
        return _ELSEWHERE if self.campaign.cause_step and not self.cause_step else self.campaign.cause

    @cached_property
    def commit_waits(self) -> dict[int, CommitWait]:
        """By the step's number."""
        waiting = [step for step in self.steps if step.state == StepState.AWAITING_COMMIT]
        prefetch_related_objects(waiting, "action", "campaign__gates")
        found = {}
        for step in waiting:
            code, message = hold_of_step(step, self.view.now) or (COMMIT, _COMMIT_IT)
            commit = commit_for(self.view.principal, step.action) if step.action else None
            found[step.number] = CommitWait(code, message, commit.source if commit else GitSource())
        return found

    @property
    def allowed(self) -> bool:
        return all(guard.level != "block" for guard in self.campaign.guards)

    @cached_property
    def guards(self) -> list[WarningGroup]:
        """Blocks first. Confirming needs every warning's code."""
        # The campaign's own guards may name anything in its author's scope.
        own = self.campaign.guards if self.view.principal.id == self.campaign.author_id else []
        groups: dict[str, WarningGroup] = {}
        raised: list[tuple[CampaignStep | None, Guard]] = [(None, each) for each in own]
        raised += [(step, each) for step in self.steps for each in step.guards if each.level == "warn"]
        for step, guard in raised:
            group = groups.setdefault(guard.code, WarningGroup(guard, [], [], {}))
            if step and step.number not in group.steps[-1:]:
                group.steps.append(step.number)
            group.reasons.setdefault(guard.message, []).extend([step] if step else [])
            group.messages.append(guard.message)
        return sorted(groups.values(), key=lambda group: group.guard.level != "block")

    @cached_property
    def checks(self) -> list[ClusterChecks]:
        return checks_by_cluster([*self.steps, *self.skipped])

    @property
    def to_acknowledge(self) -> list[str]:
        """The codes that confirming, or resuming, needs."""
        if self.campaign.state == CampaignState.PLANNED:
            asked = {code for _, codes in self.asked for code in codes}
            warned = (group for group in self.guards if group.guard.level == "warn")
            own = {guard.code for guard in self.campaign.guards}
            return [group.guard.code for group in warned if group.guard.code in asked | own]
        return sorted({code for _, codes in self.asked for code in codes})

    @cached_property
    def asked(self) -> list[tuple[CampaignStep, list[str]]]:
        """Each step that has warnings to accept, with their codes."""
        return [(step, codes) for step in self.steps if (codes := consent.asked_of(self.campaign, step))]

    @property
    def answer(self) -> str:
        """What a page's box sends, so that a tick accepts only the steps and codes beside it."""
        return " ".join(consent.answer_for(self.campaign, self.steps))

    @cached_property
    def other_problems(self) -> dict[str, str]:
        """Those that ending its halt would accept, besides its cause. Each has an ID and a message."""
        fleet = read_fleet() if self.campaign.state == CampaignState.HALTED else None
        found = fleet.new_problems(self.campaign, self.steps) if fleet else {}
        return {
            each.problem: f"Step {number}: {each.message}"
            for number, objections in sorted(found.items())
            for each in objections
            if not (number == self.campaign.cause_step and each.message in self.campaign.cause)
        }

    @cached_property
    def waves(self) -> list[WavePart]:
        campaign, principal = self.campaign, self.view.principal
        gates = {gate.wave: gate for gate in campaign.gates.all()}
        by_wave = defaultdict(list)
        for step in self.steps:
            by_wave[step.wave].append(step)
        parts = []
        for number, steps in sorted(by_wave.items()):
            gate, everyone = gates.get(number), (step for step in self._to_run if step.wave == number)
            wanted = gate is not None and gate.approved_at is None and campaign.state in UNFINISHED
            fault = controls.why_cannot_approve(principal, campaign, everyone) if wanted else None
            ends_at = self._stage_ends.get(steps[-1].stage)
            wave, why_not = campaign.waves[number - 1], fault.message if fault else ""
            parts.append(WavePart(number, wave, steps, gate, ends_at, wanted and not fault, why_not))
        return parts

    @property
    def controls(self) -> list[str]:
        """What the caller may do now, by the names of the API's routes."""
        campaign, principal = self.campaign, self.view.principal
        runs_it = holds_role(principal, campaign.role, self._to_run)
        is_plan = campaign.state == CampaignState.PLANNED and self.view.now < campaign.expires_at
        steers = campaign.state in UNFINISHED and runs_it
        offered = {
            "confirm": is_plan and self.allowed and principal.id == campaign.author_id,
            "pause": campaign.state in ADVANCING and controls.may_pause(principal, self.steps),
            "resume": campaign.state in STOPPED and runs_it,
            "skip": steers,
            "repeat": steers and any(step.state == StepState.ROLLED_BACK for step in self.steps),
            "release": steers and any(step.still_rolling for step in self.steps),
            "cancel": steers,
            "approve": any(wave.can_approve for wave in self.waves),
        }
        return [name for name, may in offered.items() if may]

    @cached_property
    def sign_in_due(self) -> datetime | None:
        """When it halts unless its sponsor signs in again. None while it is stopped."""
        campaign = self.campaign
        if campaign.state not in (CampaignState.PLANNED, *ADVANCING):
            return None
        due = sign_in_due(campaign.sponsor_id, campaign.role, places_needing_a_role(self._to_run))
        return due and max(due, self.starts_at or due)

    @property
    def starts_at(self) -> datetime | None:
        return self.campaign.starts_at(self.view.now)

    @property
    def terms(self) -> list[str]:
        """What confirming a campaign that repeats agrees to. Empty once it is confirmed."""
        campaign = self.campaign
        covered = (step for step in (*self.steps, *self.skipped) if step.code in ("", NO_CHANGE, OVER_CAP))
        machines = sum(step.machine_count for step in covered)
        return [] if campaign.confirmed_at else list(repeat_terms(campaign.intent, campaign.author, machines))

    @cached_property
    def schedule(self) -> SchedulePart | None:
        with contextlib.suppress(NotFoundError):
            return load_schedule(self.view, self.campaign.schedule_id) if self.campaign.schedule_id else None
        return None

    @property
    def finishes_at(self) -> datetime | None:
        """The forecast for the caller's part. None once it is over, and while it is stopped or held up."""
        return self._stage_ends.get(self.steps[-1].stage) if self.steps else None

    @cached_property
    def rollouts(self) -> dict[int, dict[PoolKey, Progress]]:
        """The progress of each pool of each step that is rolling. Empty if the mirror cannot be read."""
        running = [step for step in self.steps if step.state == StepState.RUNNING or step.still_rolling]
        found: dict[tuple[str, PoolKey], Progress] = {}
        with contextlib.suppress(RedisError):
            pools = self.view.whole_fleet.pools if running else []
            found = {(row.management, row.summary.key): row.summary.progress for row in pools}
        return {
            step.number: {
                key: found[step.management, key] for key in step.pool_keys if (step.management, key) in found
            }
            for step in running
        }

    @property
    def timeline(self) -> list[CampaignEntry]:
        numbers = {None, *(step.number for step in self.steps)}
        return [entry for entry in self.campaign.timeline.all() if entry.step in numbers]

    @cached_property
    def _stage_ends(self) -> dict[int, datetime]:
        campaign = self.campaign
        if campaign.state not in (CampaignState.PLANNED, *ADVANCING) or self.held_up:
            return {}
        rollout_ends = {
            number: progress.forecast.likely
            for number, pools in self.rollouts.items()
            for progress in pools.values()
            if progress.forecast and len(pools) == 1
        }
        ends = forecast_stages(
            campaign.waves,
            self._to_run,
            self.starts_at or self.view.now,
            soaked_stage=campaign.soaked_stage,
            soak_until=campaign.soak_until,
            rollout_ends=rollout_ends,
        )
        return ends or {}
