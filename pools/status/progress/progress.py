"""How far a pool's rollout has come, worked out from evidence."""

from collections import Counter
from datetime import datetime
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from pools.status.clock import Clock
from pools.status.progress.blockers import Blocker, find_blocker, is_scheduled, with_old_kubelets
from pools.status.progress.counts import MachineCounts, Source
from pools.status.progress.times import changed_at, quiet_since
from pools.status.state.causes import recent_warning
from pools.status.state.conditions import complaint_of, words_of
from pools.status.state.controllers import is_down
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.members import Members
from pools.status.state.movement import LONG_STEP, at_work
from pools.status.state.quoting import says
from pools.status.state.target import (
    Forecast,
    PoolTarget,
    RolloutMemory,
    describe_change,
    replace_before,
    target_of,
)
from pools.status.state.thresholds import latest, thresholds
from pools.status.state.up_to_date import current_set, newest_image
from topology.graph.joined import PoolRecords
from topology.records import PoolType, Ref, Value, keys
from topology.records.versions import plain_version, same_version

LISTED_SETS = 8
NEW_IMAGE = "A newly published image"


class RolloutState(StrEnum):
    IDLE = "idle"
    WAITING = "waiting"
    ROLLING = "rolling"
    STALLED = "stalled"
    PAUSED = "paused"
    UNKNOWN = "unknown"


class SetCount(Value, frozen=True):
    name: str
    machines: int
    current: bool


class Progress(Struct, frozen=True, omit_defaults=True):
    """A rollout's progress. It holds timestamps, not ages, so it stays equal until something changes."""

    state: RolloutState
    updated: int | None = None  # None without evidence
    total: int | None = None
    in_flight: int = 0
    waiting: int = 0  # updated + in_flight + waiting = total
    old: int = 0  # outdated machines that still exist
    estimate: bool = False
    source: Source = "none"
    change: str = ""
    from_version: str = ""
    to_version: str = ""
    sentence: str = ""
    since: datetime | None = None  # stalled: the last movement; otherwise the change
    starts_at: datetime | None = None
    code: str = ""  # of the cause
    cause: str = ""
    blocker: Ref | None = None
    sets: tuple[SetCount, ...] = ()
    # These come from the rollout's memory.
    id: str = ""
    forecast: Forecast | None = None

    @property
    def under_way(self) -> bool:
        """An unknown state is a rollout only if something is known to have changed."""
        return bool(self.change)

    @property
    def dormant(self) -> bool:
        """It may wait for weeks and moves no machine meanwhile, so it excuses no other fault."""
        return self.code in ("on-delete", "not-replaced", "deferred", "scheduled")

    @property
    def stuck_since(self) -> datetime | None:
        """When a stalled rollout last moved. One that a pinned image blocks has never started."""
        return self.since if self.state is RolloutState.STALLED and self.code != "pinned-image" else None

    @property
    def advancing(self) -> bool:
        """Whether it is progressing normally. Only this time is used for the forecast."""
        return self.state is RolloutState.ROLLING and self.code != "drain-blocked"

    @property
    def obstructed(self) -> bool:
        return self.state is RolloutState.STALLED or (
            self.state is RolloutState.ROLLING and not self.advancing
        )

    @property
    def percent(self) -> int:
        return 100 * (self.updated or 0) // self.total if self.total else 0


def progress_of(members: Members, counts: MachineCounts, memory: RolloutMemory, clock: Clock) -> Progress:
    found = _progress(members, counts, memory, clock)
    forecast = memory.forecast if found.advancing else None
    return replace(found, id=memory.id, forecast=forecast) if memory.id else found


def _progress(members: Members, counts: MachineCounts, memory: RolloutMemory, clock: Clock) -> Progress:
    records = members.records
    pool, target = records.pool, target_of(records)
    if unseen := unseen_evidence(records):
        return _unknown(Progress(RolloutState.UNKNOWN, total=pool.desired), "unseen", unseen)
    due = _is_due(records, target, counts, clock, memory)
    counted = _counts(records, counts, RolloutState.ROLLING if due else RolloutState.IDLE)
    if not due and counts.source == "none" and pool.desired and not records.has_machines:
        return _unknown(counted, "no-evidence", "This pool does not report which version its machines run.")
    if not due:
        return replace(counted, sentence="No rollout is under way.")
    base = _described(counted, members, target, counts, clock, memory)
    hold = find_blocker(members, target, counts, memory, clock)
    if hold is None and not counts.old and not counts.coming and is_scheduled(target, clock):
        hold = Blocker("waiting", "scheduled", "It is scheduled to start later.")
        base = replace(base, updated=0, in_flight=0, waiting=base.total or 0, starts_at=target.after)
    if hold:
        held = replace(
            base, state=RolloutState(hold.state), code=hold.code, cause=hold.cause, blocker=hold.blocker
        )
        return _worded(replace(held, since=memory.moved_at) if hold.code == "halted" else held)
    if records.stopped_controllers:
        return _unknown(base, "controller-down", is_down(records.stopped_controllers[0]))
    seen_by_us = records.nodes_visible and not records.has_machines
    if records.cluster and records.cluster.is_false("RemoteConnectionProbe") and not seen_by_us:
        return _unknown(base, "unreachable", "Cluster API cannot reach this cluster to see its machines.")
    if counts.source == "none" and not records.has_machines:
        return _unknown(base, "no-evidence", "This pool no longer reports which version its machines run.")
    return _worded(_behind_budget(_stalled(base, records, counts, clock, memory) or base, counts))


def unseen_evidence(records: PoolRecords) -> str:
    """Why old machines might exist that we cannot see now."""
    needed = {"Machine", "MachineSet"} if records.pool.type is PoolType.DEPLOYMENT else {"Machine"}
    for each in records.unseen:
        if each.group == keys.CORE_GROUP and each.unseen_kind in needed and records.has_machines:
            return f"The dashboard cannot see this pool's {each.unseen_kind}s ({each.reason})."
    return ""


def _is_due(
    records: PoolRecords,
    target: PoolTarget,
    counts: MachineCounts,
    clock: Clock,
    memory: RolloutMemory,
) -> bool:
    if records.pool.deleting or records.pool.desired == 0:
        return False
    goal = memory.goal
    if goal is None and replace_before(records):
        goal = records.pool.desired
    if goal is None:
        # A machine that is only being deleted can look outdated, and is no sign of a rollout.
        return counts.old > counts.leaving or _last_is_leaving(records, counts) or is_scheduled(target, clock)
    if counts.source == "none" and not records.has_machines:
        return True
    unfinished = counts.updated < min(goal, records.pool.desired or 0)
    return counts.old > 0 or unfinished or is_scheduled(target, clock) or bool(unlocated_etcd_fault(records))


def _last_is_leaving(records: PoolRecords, counts: MachineCounts) -> bool:
    return counts.leaving > 0 and records.pool.type is PoolType.DEPLOYMENT


def _counts(records: PoolRecords, counts: MachineCounts, state: RolloutState) -> Progress:
    total = records.pool.desired
    if total is None and not records.pool.hosted:
        total = counts.updated + counts.coming + counts.old
    if total is None or counts.source in ("none", "service"):
        return Progress(state, total=total, source=counts.source)
    if state is RolloutState.IDLE:
        return Progress(state, min(counts.updated + counts.coming, total), total, source=counts.source)
    updated = min(counts.updated, total)
    left = total - updated
    in_flight = min(left, max(counts.coming, left - (counts.old - counts.leaving)))
    estimate = counts.source == "turnover"
    return Progress(state, updated, total, in_flight, left - in_flight, counts.old, estimate, counts.source)


def _described(
    counts: Progress,
    members: Members,
    target: PoolTarget,
    machine_counts: MachineCounts,
    clock: Clock,
    memory: RolloutMemory,
) -> Progress:
    records = members.records
    origin = memory.origin or origin_of(members, target, machine_counts)
    upgrade = bool(origin.version and target.version) and not same_version(origin.version, target.version)
    change = describe_change(origin, target) or _unnamed_change(records, target, memory)
    return replace(
        counts,
        change=change,
        from_version=origin.version if upgrade else "",
        to_version=target.version if upgrade else "",
        since=memory.changed_at or changed_at(records, machine_counts, clock),
        sets=_sets(members, clock),
    )


def _unnamed_change(records: PoolRecords, target: PoolTarget, memory: RolloutMemory) -> str:
    if memory.new_image or (records.infra_pool and newest_image(records) and not target.after):
        return NEW_IMAGE
    return "Fresh machines, with the same settings" if target.after else "New machine settings"


def origin_of(members: Members, target: PoolTarget, counts: MachineCounts) -> PoolTarget:
    """What the old machines were made from, as far as they show it."""
    records, origin = members.records, replace(target, version=counts.old_version or target.version)
    old = next((name for name, up_to_date in counts.up_to_date.items() if up_to_date is False), "")
    if machine_set := records.sets_of_machines.get(old):
        template = machine_set.template
        origin = replace(
            origin,
            version=origin.version if with_old_kubelets(members) else plain_version(template.version),
            template=template.fingerprint,
            template_name=template.infra.name if template.infra else "",
            bootstrap=template.bootstrap.name if template.bootstrap else "",
        )
        if template.infra and (source := records.templates.get(template.infra)):
            return replace(origin, instance_type=source.hardware.instance_type, image=source.hardware.image)
    if records.infra_pool and (infra := records.infra_machines.get(old)):
        own = infra.hardware
        other_type = own.instance_type not in target.instance_type.split(", ")
        origin = replace(origin, instance_type=own.instance_type) if other_type else origin
        return replace(origin, image=own.image) if records.hardware.pinned_field else origin
    return origin


def _sets(members: Members, clock: Clock) -> tuple[SetCount, ...]:
    records, sizes = members.records, Counter[str]()
    current = current_set(records, clock)
    for traits, count in members.tally.items():
        sizes[traits.machine_set] += count
    listed = [each for each in records.machine_sets if sizes[each.name] or each is current]
    return tuple(SetCount(each.name, sizes[each.name], each is current) for each in listed[-LISTED_SETS:])


def _stalled(
    base: Progress, records: PoolRecords, counts: MachineCounts, clock: Clock, memory: RolloutMemory
) -> Progress | None:
    moved_at = quiet_since(records, counts, clock, memory)
    quiet = moved_at is not None and clock.outlasted(moved_at, _patience(records))
    if counts.moving:
        # One unhealthy machine is not a stall while the others make progress.
        if not quiet and not all(state.problem for state in counts.states.values()):
            return None
        states = [(counts.states[each.name], each) for each in counts.moving]
        state, machine = min(states, key=lambda pair: (not pair[0].problem, pair[0].since or clock.now))
        since = moved_at if quiet else state.since or machine.meta.deleted or machine.meta.created
        # A machine may have been in trouble for longer than the rollout has existed.
        since = since and latest(since, base.since)
        cause = f"{machine.name}: {state.cause or state.label}"
        return replace(
            base, state=RolloutState.STALLED, since=since, code="machine", cause=cause, blocker=machine.ref
        )
    if not quiet:
        return None
    if base.estimate and not (records.profile and records.profile.replaces_all and memory.taken_up):
        cause = "No instance has been replaced for a while, and some providers upgrade them in place."
        return _unknown(base, "no-turnover", cause)
    cause = "No machine is being replaced, though some are out of date."
    if counts.source == "service":
        cause = f"The provider still reports {counts.old_version}."
        if complaint := complaint_of(records.pool):
            cause = f"{cause} {says('It', words_of(complaint))}"
    suspects = (records.pool, records.infra_pool, *reversed(records.machine_sets))
    if warning := recent_warning(records.related, suspects, moved_at, clock):
        cause = f"{cause} {says(*warning)}"
    return replace(
        base, state=RolloutState.STALLED, since=latest(moved_at, base.since), code="no-movement", cause=cause
    )


def _patience(records: PoolRecords) -> int:
    """A cloud's own upgrade can be one long step, so it gets longer while its provider is at work."""
    working = not records.has_machines and at_work(records)
    return thresholds().rollout * (LONG_STEP if working else 1)


def _behind_budget(found: Progress, counts: MachineCounts) -> Progress:
    """A disruption budget often clears by itself, so this is no stall yet, but it has no forecast."""
    blocked = [each for each in counts.moving if counts.states[each.name].held_by_budget]
    if not blocked or found.state is RolloutState.UNKNOWN:
        return found
    extra = min(max(len(blocked) - found.in_flight, 0), found.waiting)
    found = replace(found, in_flight=found.in_flight + extra, waiting=found.waiting - extra)
    if found.state is RolloutState.STALLED:
        return found
    first = blocked[0]
    cause = f"{first.name} cannot drain. {counts.states[first.name].cause}"
    return replace(found, code="drain-blocked", cause=cause, blocker=first.ref)


def _unknown(base: Progress, code: str, cause: str) -> Progress:
    blank = replace(base, state=RolloutState.UNKNOWN, updated=None, in_flight=0, waiting=0)
    return replace(blank, code=code, cause=cause, sentence="Progress unknown")


def _worded(found: Progress) -> Progress:
    if found.state is RolloutState.UNKNOWN:
        return found
    if found.updated is None or found.total is None:
        return replace(found, sentence=f"Moving to {found.to_version or 'new settings'}")
    machines = "machine" if found.total == 1 else "machines"
    result = f"on {found.to_version}" if found.to_version else "replaced"
    sentence = f"{found.updated} of {found.total} {machines} {result}"
    return replace(found, sentence=f"{sentence} (an estimate)" if found.estimate else sentence)
