"""What a campaign does next: a pure function of the campaign, what is seen of the fleet, and the time."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pools.actions.planning.guards.codes import Code
from pools.campaigns.intent import Wave
from pools.campaigns.states import (
    ADVANCING,
    BY_HAND,
    COMMIT,
    CONTROL_PLANE_SKIPPED,
    LETS_POOLS_FOLLOW,
    NEEDS_A_PERSON,
    NOT_BEFORE,
    OVER,
    SOME_SKIPPED,
    STEP_STALLED,
    STILL_ROLLING,
    UNDER_WAY,
    UNDONE,
    UNVERIFIED,
    CampaignState,
    StepState,
    lacks_the_change,
)
from pools.status.wording import moment

# A pool looks stalled between a new version and its new image, and just after its fault was repaired.
STALL_GRACE = timedelta(seconds=15)
# A step that could not be planned from fresh reads keeps its code until its next try.
_UNREADABLE = (Code.NO_FRESH_READ, "unreachable")


class Objection(Struct, frozen=True):
    """A reason not to go on with a step, and what the campaign should do about it."""

    calls_for: Literal["wait", "skip", "hold", "doubt", "settle", "stall", "halt", "undo"]
    code: str
    message: str
    problem: str = ""  # identifies the problem that it is about, whose message may be reworded


class StepChange(Struct, frozen=True):
    state: StepState
    code: str = ""
    message: str = ""


class StepFacts(Struct, frozen=True, kw_only=True):
    number: int
    stage: int
    after: tuple[int, ...] = ()  # the steps that it waits for
    label: str = ""
    state: StepState = StepState.PENDING
    code: str = ""
    message: str = ""
    started_at: datetime | None = None
    still_rolling: bool = False
    not_before: datetime | None = None
    report: StepChange | None = None  # of its action, while it is under way
    objections: tuple[Objection, ...] = ()

    @property
    def wave(self) -> int:
        return self.stage // 2 + 1

    def objection(self, *calls_for: str) -> Objection | None:
        return next((each for each in self.objections if each.calls_for in calls_for), None)


class CampaignFacts(Struct, frozen=True, kw_only=True):
    state: CampaignState
    waves: Sequence[Wave]
    steps: Sequence[StepFacts]
    upgrades: bool = False  # so a pool must not pass its control plane
    unapproved: frozenset[int] = frozenset()
    left_work_out: bool = False  # the preview left out a target that lacks the change
    sponsor_fault: str = ""
    sponsor_fault_step: int | None = None
    soaked_stage: int = -1
    soak_until: datetime | None = None
    looked_at: datetime | None = None
    unattended: bool = False  # no worker has made a pass for much longer than usual
    cleared_at: datetime | None = None
    not_before: datetime | None = None


class CampaignChange(Struct, frozen=True):
    state: CampaignState
    code: str = ""
    cause: str = ""
    step: int | None = None


class Moves(Struct, frozen=True, kw_only=True):
    changes: dict[int, StepChange]
    campaign_change: CampaignChange | None  # None leaves a pause or a halt as it is
    start: tuple[int, ...] = ()
    doubts: dict[int, str] = {}  # why each step that waits on unknown or stale data does so
    soaked_stage: int
    soak_until: datetime | None


def next_moves(facts: CampaignFacts, now: datetime) -> Moves:
    changes = {step.number: step.report for step in facts.steps if step.report and step.state in UNDER_WAY}
    for step in facts.steps:
        if undo := step.objection("undo"):
            changes[step.number] = StepChange(StepState.ROLLED_BACK, undo.code, undo.message)
    steps = [_changed(step, changes.get(step.number)) for step in facts.steps]
    moves = Moves(
        changes=changes, campaign_change=None, soaked_stage=facts.soaked_stage, soak_until=facts.soak_until
    )
    if facts.state not in (*ADVANCING, CampaignState.PAUSED):
        return moves
    if halt := _halt(facts, steps, now):
        return replace(moves, campaign_change=halt)
    doubt = _doubt(steps)
    if facts.soak_until and (doubt or facts.unattended):
        # Time without live data does not count towards the soak.
        moves = replace(moves, soak_until=facts.soak_until + (now - (facts.looked_at or now)))
    if facts.state not in ADVANCING:
        return moves
    if early := _before_its_start(facts, steps, now):
        return replace(moves, campaign_change=early)
    if doubt:
        return replace(moves, campaign_change=doubt, doubts=_doubts_of_started(steps))
    for stage in sorted({step.stage for step in steps if step.stage > facts.soaked_stage}):
        members = [step for step in steps if step.stage == stage]
        if any(step.state not in OVER for step in members):
            return _work_on(facts, members, steps, moves, now)
        if rolling := [step for step in steps if step.still_rolling]:
            return _behind_rolling(facts, rolling, replace(moves, soak_until=None), now)
        soak = facts.waves[members[0].wave - 1].soak_seconds * any(step.started_at for step in members)
        until = moves.soak_until or now + timedelta(seconds=soak)
        if now < until:
            what = f"Wave {members[0].wave} soaks" if stage % 2 else f"Wave {members[0].wave}'s canaries soak"
            waiting = CampaignChange(CampaignState.WAITING, "soak", f"{what} until {moment(until)}.")
            return replace(moves, campaign_change=waiting, soak_until=until)
        moves = replace(moves, soaked_stage=stage, soak_until=None)
    return replace(moves, campaign_change=_ending(facts, steps))


def _before_its_start(facts: CampaignFacts, steps: list[StepFacts], now: datetime) -> CampaignChange | None:
    """No step is judged yet, since what is wrong today may be right by then."""
    wave = min((step.wave for step in steps if step.state not in OVER), default=None)
    if wave is None or facts.not_before is None or now >= facts.not_before:
        return None
    # An approval is asked for now, while there is still time to give it.
    if wave in facts.unapproved:
        return why_closed(facts.waves, facts.unapproved, wave, now)
    cause = f"No step starts before {moment(facts.not_before)}."
    return CampaignChange(CampaignState.WAITING, NOT_BEFORE, cause)


def _changed(step: StepFacts, change: StepChange | None) -> StepFacts:
    if change is None:
        return step
    rolling = step.still_rolling or change.state == StepState.ROLLED_BACK
    code = BY_HAND if step.code == BY_HAND else change.code
    return replace(step, state=change.state, code=code, message=change.message, still_rolling=rolling)


def _about(state: CampaignState, step: StepFacts, code: str, message: str) -> CampaignChange:
    return CampaignChange(state, code, f"{step.label}: {message}", step.number)


def _watched(steps: Iterable[StepFacts]) -> list[StepFacts]:
    """The steps whose pools must be healthy before the campaign goes on."""
    return [step for step in steps if step.started_at and step.code != BY_HAND]


def _halt(facts: CampaignFacts, steps: list[StepFacts], now: datetime) -> CampaignChange | None:
    halted = CampaignState.HALTED
    for step in facts.steps:
        # Whoever rolls a step back has found a fault, which the next steps would repeat.
        was_given_up = step.state == StepState.SKIPPED and step.code == BY_HAND
        if (undo := step.objection("undo")) and not was_given_up:
            return _about(halted, step, UNDONE, undo.message)
    if facts.sponsor_fault:
        return CampaignChange(halted, "sponsor", facts.sponsor_fault, facts.sponsor_fault_step)
    for step in steps:
        if step.state in NEEDS_A_PERSON:
            return _about(halted, step, f"step-{step.state}", step.message)
    for step in _watched(steps):
        if step.state not in OVER and (stall := _lasting_stall(facts, step, now)):
            return _about(halted, step, stall.code, stall.message)
    for step in steps:
        for objection in step.objections if step.started_at else ():
            excused = objection.code == UNVERIFIED and step.code == BY_HAND
            if objection.calls_for == "halt" and not excused:
                return _about(halted, step, objection.code, objection.message)
    return None


def _lasting_stall(facts: CampaignFacts, step: StepFacts, now: datetime) -> Objection | None:
    since = max(filter(None, (step.started_at, facts.cleared_at)), default=None)
    return step.objection("stall") if since is None or now - since >= STALL_GRACE else None


def _behind_rolling(facts: CampaignFacts, rolling: list[StepFacts], moves: Moves, now: datetime) -> Moves:
    """Nothing can go on until a step that was skipped or rolled back stops rolling."""
    for step in rolling:
        if stall := _lasting_stall(facts, step, now):
            message = f"Its rollout still counts towards the limit, so nothing can go on. {stall.message}"
            return replace(moves, campaign_change=_about(CampaignState.HALTED, step, STEP_STALLED, message))
    doubts = {step.number: doubt.message for step in rolling if (doubt := step.objection("doubt"))}
    first = rolling[0]
    why = first.objection("doubt", "stall")
    what = "skipped" if first.state == StepState.SKIPPED else "rolled back"
    message = f"It was {what}, and counts towards the limit until it stops rolling."
    waiting = _about(
        CampaignState.WAITING, first, STILL_ROLLING, f"{message} {why.message}" if why else message
    )
    return replace(moves, campaign_change=waiting, doubts=moves.doubts | doubts)


def _ending(facts: CampaignFacts, steps: list[StepFacts]) -> CampaignChange:
    """It gives no counts, since people who may see only a part of the campaign read it too."""
    lacking = {step.state for step in steps if lacks_the_change(step.state, step.code)}
    gaps = {
        "skipped": StepState.SKIPPED in lacking,
        "rolled back": StepState.ROLLED_BACK in lacking,
        "left out by the preview": facts.left_work_out,
    }
    if not any(gaps.values()):
        return CampaignChange(CampaignState.SUCCEEDED)
    cause = (
        f"Targets that were {' or '.join(gap for gap, found in gaps.items() if found)} may lack the change."
    )
    if not any(step.state == StepState.SUCCEEDED for step in steps):
        cause = f"No step succeeded. {cause}"
    return CampaignChange(CampaignState.SUCCEEDED, SOME_SKIPPED, cause)


def _doubt(steps: list[StepFacts]) -> CampaignChange | None:
    for step in _watched(steps):
        if objection := _doubt_about(step) or (None if step.state in OVER else step.objection("stall")):
            return _about(CampaignState.WAITING, step, objection.code, objection.message)
    return None


def _doubts_of_started(steps: list[StepFacts]) -> dict[int, str]:
    found = {step.number: _doubt_about(step) for step in _watched(steps)}
    return {number: objection.message for number, objection in found.items() if objection}


def _doubt_about(step: StepFacts) -> Objection | None:
    # Objections are gathered before a step's report, so only here do we know if the step is over.
    return step.objection("doubt") or (step.objection("settle") if step.state in OVER else None)


def _work_on(
    facts: CampaignFacts, members: list[StepFacts], steps: list[StepFacts], moves: Moves, now: datetime
) -> Moves:
    number = members[0].wave
    wave, changes = facts.waves[number - 1], dict(moves.changes)
    # A step that is to be tried again keeps its place, since its pool may still be rolling.
    busy = [step for step in steps if step.state in UNDER_WAY or (step.started_at and step.state not in OVER)]
    rolling = [step for step in steps if step.still_rolling]
    room = wave.concurrency - len(busy) - len(rolling)
    closed = why_closed(facts.waves, facts.unapproved, number, now)
    by_number = {step.number: step for step in steps}
    start, waits, doubts, in_the_way = [], [], {}, []
    for step in members:
        earlier = [by_number[each] for each in step.after]
        if step.state != StepState.PENDING or any(each.state not in OVER for each in earlier):
            continue
        if not closed and (doubt := _doubt_about_pending(step)):
            doubts[step.number] = doubt
        if change := _obstacle(facts, step, earlier, now):
            changes[step.number] = change
            if change.state == StepState.HELD:
                halt = _about(CampaignState.HALTED, step, "step-held", change.message)
                return replace(moves, changes=changes, campaign_change=halt)
            if change.state == StepState.PENDING:
                waits.append(_about(CampaignState.WAITING, step, change.code, change.message))
            continue
        if step.code:
            changes[step.number] = StepChange(StepState.PENDING)
        if closed:
            continue
        # A step that is repeated waits for its own rollback.
        if ahead := [each for each in (*earlier, step) if each.still_rolling]:
            in_the_way += ahead
        elif room > 0 or step.started_at:
            start.append(step.number)
            room -= not step.started_at
        elif not in_the_way:
            in_the_way += rolling
    commits = [step for step in busy if step.state == StepState.AWAITING_COMMIT]
    if start or any(step.state in (StepState.STARTING, StepState.RUNNING) for step in busy):
        campaign_change = CampaignChange(CampaignState.RUNNING)
    elif commits:
        first = min(commits, key=lambda step: step.code != COMMIT)
        campaign_change = closed or _about(CampaignState.WAITING, first, first.code, first.message)
    elif in_the_way:
        return _behind_rolling(facts, in_the_way, replace(moves, changes=changes, doubts=doubts), now)
    else:
        campaign_change = closed or next(iter(waits), CampaignChange(CampaignState.RUNNING))
    return replace(moves, changes=changes, campaign_change=campaign_change, start=tuple(start), doubts=doubts)


def _doubt_about_pending(step: StepFacts) -> str:
    if objection := step.objection("doubt"):
        return objection.message
    return step.message if step.code in _UNREADABLE else ""


def why_closed(
    waves: Sequence[Wave], unapproved: Collection[int], number: int, now: datetime
) -> CampaignChange | None:
    """Why no step of this wave may start now."""
    if number in unapproved:
        return CampaignChange(
            CampaignState.WAITING, "approval", f"Wave {number} needs a second operator's approval."
        )
    window = waves[number - 1].window
    if window and not window.is_open(now):
        opens = window.next_open(now)
        when = f"opens on {moment(opens)}" if opens else "does not open again"
        return CampaignChange(CampaignState.WAITING, "window", f"The window of wave {number} {when}.")
    return None


def _obstacle(
    facts: CampaignFacts, step: StepFacts, earlier: list[StepFacts], now: datetime
) -> StepChange | None:
    """What becomes of a pending step whose turn it is, if it cannot start."""
    for each in earlier if facts.upgrades else ():
        if each.state == StepState.ROLLED_BACK:
            return StepChange(StepState.SKIPPED, CONTROL_PLANE_SKIPPED, "Its control plane was rolled back.")
        if each.state == StepState.SKIPPED and each.code not in LETS_POOLS_FOLLOW:
            return StepChange(StepState.SKIPPED, CONTROL_PLANE_SKIPPED, "Its control plane was skipped.")
    for calls_for, state in (
        ("doubt", StepState.PENDING),
        ("skip", StepState.SKIPPED),
        ("hold", StepState.HELD),
        ("wait", StepState.PENDING),
    ):
        if objection := step.objection(calls_for):
            return StepChange(state, objection.code, objection.message)
    if step.not_before and now < step.not_before:
        return StepChange(StepState.PENDING, step.code, step.message)
    return None
