"""Follows one pool, and decides where each of its rollouts begins and ends. It touches no database."""

import hashlib
from datetime import datetime, timedelta
from operator import attrgetter

from msgspec.structs import replace

from pools.history.rollouts import new_image, provider_changes
from pools.history.rollouts.attribution import started_by
from pools.history.rollouts.known import Known
from pools.history.rollouts.proven_recipe import is_newly_proven, note_proven
from pools.history.rollouts.rollout_record import Outcome, Pace, RolloutRecord
from pools.status.clock import Clock
from pools.status.pool_status import PoolStatus, pool_status
from pools.status.progress.counts import MachineCounts
from pools.status.progress.progress import NEW_IMAGE, Progress, RolloutState, origin_of, unseen_evidence
from pools.status.progress.times import quiet_since
from pools.status.state.edits import all_replaced_since, followed_edits
from pools.status.state.members import Member
from pools.status.state.recipe import (
    SETTLING,
    compared,
    earlier_set,
    followed,
    is_another,
)
from pools.status.state.target import (
    NO_MEMORY,
    PoolTarget,
    RolloutMemory,
    describe_change,
    target_of,
)
from pools.status.state.thresholds import thresholds
from topology.graph.joined import PoolRecords
from topology.records import PoolType
from topology.records.versions import plain_version, same_version

# A provider may take this long to notice a change. After it, the change is taken to have replaced nothing.
PATIENCE = timedelta(minutes=10)
GIVE_UP = timedelta(days=1)
REMEMBERED_PACES = 5

ENDINGS = {
    Outcome.FINISHED: "Every machine is up to date.",
    Outcome.SUPERSEDED: "A newer change took its place.",
    Outcome.ROLLED_BACK: "The change was undone.",
    Outcome.CANCELLED: "It was called off.",
    Outcome.UNKNOWN: "There is no evidence of how it ended.",
}


class RolloutDetector:
    def __init__(self, management: str, known: Known, record: RolloutRecord | None = None) -> None:
        self.management, self.known, self.record = management, known, record
        self.ended: list[RolloutRecord] = []  # the caller collects these
        self.unwatched_since: datetime | None = None  # set by the caller after a time without data
        self.changed = False  # whether there is something to store; for the caller to clear
        self._first_look = False
        self._followed: dict[str, Member] = {}  # the members as the open rollout last saw them

    @classmethod
    def meet(cls, management: str, records: PoolRecords) -> "RolloutDetector":
        target = target_of(records)
        known = Known(key=records.key, uid=records.pool.uid, target=target, ids=_ids(records))
        if target.pending:
            known.origin = replace(target, version=plain_version(records.pool.version), pending=False)
        detector = cls(management, known)
        detector.changed = detector._first_look = True
        return detector

    def copy(self) -> "RolloutDetector":
        """A copy that can observe a pool without changing this detector."""
        twin = RolloutDetector(self.management, replace(self.known), self.record and self.record.copy())
        twin.unwatched_since, twin._first_look = self.unwatched_since, self._first_look
        twin.ended, twin.changed, twin._followed = [*self.ended], self.changed, self._followed
        return twin

    def has_nothing_to_learn(self, status: PoolStatus) -> bool:
        """Whether observing this status would change nothing, and can be skipped."""
        known, records = self.known, status.records
        if (
            status.progress.under_way
            or self.record
            or known.origin
            or self.unwatched_since
            or self._first_look
        ):
            return False
        if known.unrolled or known.suspected_image or followed(known.recipes, records, None) != known.recipes:
            return False
        if followed_edits(known.edits, records, None, None, status.at, True) != known.edits:
            return False
        if is_newly_proven(known, status):
            return False
        return (known.uid, known.ids, known.target) == (records.pool.uid, _ids(records), target_of(records))

    def memory(self) -> RolloutMemory:
        known, rollout = self.known, self.record
        memory = RolloutMemory(
            known.origin,
            known.changed_at,
            known.old_ids,
            edits=known.edits,
            replaces_all=known.replaces_all,
            new_image=known.new_image,
            suspected_image=known.suspected_image,
        )
        if rollout is None:
            return memory
        return replace(
            memory,
            changed_at=rollout.started_at,
            goal=rollout.goal,
            moved_at=rollout.moved_at,
            id=rollout.id,
            forecast=rollout.progress.forecast,
        )

    def observe(self, status: PoolStatus) -> None:
        records, now = status.records, status.at
        if unseen_evidence(records):
            return
        before, earlier_ids = self.known.target, self.known.ids
        self._notice_change(status)
        self._follow_provider(records, now)
        self._follow_recipe(records, now)
        status = self._with_memory(status)
        if is_newly_proven(self.known, status):
            note_proven(self.known)
            self.changed = True
        if self.record:
            self.record.note_movement(status.counts, records.pool.desired, now)
            status = self._with_memory(status)
        elif status.progress.under_way:
            self._open(status, status.progress)
            status = self._with_memory(status)
        elif self._missed_one(records, status.counts, before, earlier_ids):
            self._recover(status, before)

        if self.record:
            self._advance(self.record, status)
        elif self.known.origin:
            self._let_go(now)
        if (ids := _ids(records)) != earlier_ids:
            self.known.ids, self.changed = ids, True
        self.unwatched_since, self._first_look = None, False

    def _with_memory(self, status: PoolStatus) -> PoolStatus:
        """The status as it is with what has just been learnt."""
        memory = self.memory()
        if memory == status.memory:
            return status
        return pool_status(status.records, status.at, memory, status, status.first_seen)

    def close(self, outcome: Outcome, now: datetime, text: str = "") -> None:
        rollout, known = self.record, self.known
        if rollout is None:
            return
        rollout.outcome, rollout.ended_at = outcome, max(now, rollout.started_at)
        rollout.observed_at = max(now, rollout.observed_at)
        rollout.progress = replace(rollout.progress, forecast=None)
        rollout.before = None
        rollout.note(rollout.ended_at, outcome, text or ENDINGS[outcome])
        if outcome is Outcome.FINISHED and (length := rollout.wave_length):
            known.paces = [*known.paces, round(length, 1)][-REMEMBERED_PACES:]
        if outcome is Outcome.FINISHED and known.old_ids:
            known.edits = all_replaced_since(known.edits, rollout.started_at + SETTLING)
        known.origin, known.changed_at, known.old_ids = None, None, frozenset()
        known.replaces_all = known.new_image = False
        self.ended.append(rollout)
        self.record, self.changed, self._followed = None, True, {}

    def _notice_change(self, status: PoolStatus) -> None:
        known, rollout, records, now = self.known, self.record, status.records, status.at
        before, target = known.target, target_of(records)
        if not target.template:  # the provider's object cannot be read
            target = replace(target, template=before.template)
        if before.pending and same_version(before.version, target.version):
            # The topology's upgrade reaches the pool. Until now, every instance was an old one.
            known.old_ids = frozenset(records.provider_ids)
        elif _asks_for_new_machines(records, before, target):
            self._begin_change(records, before, target, now)
        elif rollout and target.after != before.after:
            if target.after and target.after <= now and not _settling(rollout, now):
                self.close(Outcome.SUPERSEDED, now)
            elif target.after is None and _called_off(status, rollout):
                self.close(Outcome.CANCELLED, now)
        self.changed |= target != before
        known.target = target

    def _follow_provider(self, records: PoolRecords, now: datetime) -> None:
        known, before = self.known, replace(self.known)
        taken_up = self.memory().taken_up
        provider_changes.follow_edits(known, records, now, not (self._first_look or self.unwatched_since))
        if known.new_image and new_image.is_disproved(records, known.old_ids):
            self.close(Outcome.CANCELLED, now, "The new instances run the same image, so none was published.")
        if known.old_ids and (late := provider_changes.listed_late(records, known, now)):
            known.old_ids |= late
        suspect = provider_changes.suspect_image(known, before.edits, taken_up, records, now)
        if suspect and new_image.refresh_began(suspect, records, known.ids, now):
            self.close(Outcome.SUPERSEDED, now)
            known.origin, known.changed_at, known.old_ids = known.target, suspect.at, frozenset(known.ids)
            known.new_image, suspect = True, None
        known.suspected_image = suspect
        self.changed |= known != before

    def _follow_recipe(self, records: PoolRecords, now: datetime) -> None:
        known, earlier = self.known, self.known.recipes
        known.recipes = recipes = followed(earlier, records, now)
        if earlier and recipes.previous != earlier.previous:
            known.unrolled = recipes.previous
        elif known.unrolled and now - (recipes.changed_at or now) > PATIENCE:
            known.unrolled, self.changed = None, True
        if earlier and is_another(records, earlier.current, recipes.current):
            known.forerunners = frozenset(
                () if recipes.current.ran else (*known.ids, *records.pool.node_names)
            )
        self.changed |= recipes != earlier

    def _note_differences(self, rollout: RolloutRecord, records: PoolRecords) -> None:
        known = self.known
        assert known.recipes
        current, old_set = known.recipes.current, earlier_set(records)
        if rollout.before is None:
            of_old_set = old_set if old_set and not rollout.witnessed else None
            rollout.before = known.unrolled or of_old_set
        # A template may have become readable since.
        if rollout.before and old_set and old_set.names == rollout.before.names:
            machine, bootstrap = rollout.before.machine, rollout.before.bootstrap
            rollout.before = replace(
                rollout.before,
                machine=old_set.machine if machine is None else machine,
                bootstrap=old_set.bootstrap if bootstrap is None else bootstrap,
            )
        known.unrolled = None
        if rollout.before:
            rollout.diff = compared(rollout.before, current)

    def _begin_change(
        self, records: PoolRecords, before: PoolTarget, target: PoolTarget, now: datetime
    ) -> None:
        known, rollout = self.known, self.record
        old_ids = frozenset(known.ids if records.pool.type is PoolType.MACHINE_POOL else ())
        if rollout and target.same_machines(rollout.origin) and not before.same_machines(rollout.origin):
            replaces_all = provider_changes.refreshes_again(records, rollout, known.edits)
            old_ids -= frozenset() if replaces_all else known.old_ids
            self.close(Outcome.ROLLED_BACK, now)
            known.replaces_all = replaces_all
        elif rollout and not _settling(rollout, now):
            self.close(Outcome.SUPERSEDED, now)
        if not (known.origin and known.changed_at and now - known.changed_at < SETTLING):
            known.origin, known.changed_at = before, None if self.unwatched_since else now
        if self.record and known.origin:
            self.record.origin = known.origin
        known.old_ids = old_ids

    def _open(self, status: PoolStatus, found: Progress) -> RolloutRecord:
        records, counts, now = status.records, status.counts, status.at
        known, target = self.known, self.known.target
        witnessed = not (self._first_look or self.unwatched_since)
        triggered = target.after if target.after and not found.to_version and not known.origin else None
        start = now if witnessed else min(found.since or triggered or now, now)
        known.rollouts += 1
        known.new_image = found.change == NEW_IMAGE
        origin = known.origin or origin_of(status.members, target, counts)
        # Two workers that overlap in a takeover give the same rollout the same ID.
        seed = f"{self.management} {known.uid} {known.rollouts} {target.version} {target.after}"
        done = 0 if found.updated is None else min(found.updated, max(0, (found.total or 0) - counts.old))
        self.record = rollout = RolloutRecord(
            id=hashlib.sha256(seed.encode()).hexdigest()[:16],
            key=known.key,
            cluster=records.pool.meta.cluster,
            origin=origin,
            progress=replace(found, state=RolloutState.ROLLING, code=""),
            goal=records.pool.desired or 0,
            started_at=start,
            observed_at=now,
            moved_at=now if witnessed else quiet_since(records, counts, Clock(now), NO_MEMORY) or now,
            witnessed=witnessed,
            started_by=started_by(records, origin, target, found),
            pace=Pace(marks=[0] if witnessed else [], done=done),
        )
        rollout.note(start, "started", found.change)
        rollout.note_movement(counts, records.pool.desired, now)
        if not witnessed:
            rollout.catch_up(records, counts, timedelta(seconds=thresholds().rollout))
        return rollout

    def _advance(self, rollout: RolloutRecord, status: PoolStatus) -> None:
        records, found, now = status.records, status.progress, status.at
        self.changed = True
        self._note_differences(rollout, records)
        forecast = rollout.advance(status, self._followed, self.known.paces)
        self._followed = status.members.by_key if status.counts.up_to_date else {}
        if found.under_way:
            rollout.progress = replace(found, id=rollout.id, forecast=forecast)
            if found.code in ("no-turnover", "no-evidence") and now - rollout.moved_at > GIVE_UP:
                self.close(Outcome.UNKNOWN, now)
            return
        if records.pool.deleting or records.pool.desired == 0:
            self.close(Outcome.CANCELLED, now, "The pool was emptied.")
        elif provider_changes.edit_was_undone(rollout, self.known.edits):
            self.close(Outcome.ROLLED_BACK, now)
        else:
            counts = {"updated": found.updated, "total": found.total, "in_flight": 0, "waiting": 0, "old": 0}
            rollout.progress = replace(
                rollout.progress, state=RolloutState.IDLE, code="", cause="", blocker=None, **counts
            )
            if _updated_in_place(status, rollout):
                note_proven(self.known)
            self.close(Outcome.FINISHED, _finished_at(rollout, self.unwatched_since) or now)

    def _missed_one(
        self, records: PoolRecords, counts: MachineCounts, before: PoolTarget, ids: tuple[str, ...]
    ) -> bool:
        """Whether a whole rollout started and finished while the dashboard was not watching."""
        target = self.known.target
        if not self.unwatched_since or not counts.updated or not (ids or records.pool.hosted):
            return False
        if not same_version(before.version, target.version):
            return True
        asked = target.new_template(before) or (target.after is not None and target.after != before.after)
        return asked and set(ids).isdisjoint(_ids(records))

    def _recover(self, status: PoolStatus, before: PoolTarget) -> None:
        records, target = status.records, self.known.target
        upgrade = not same_version(before.version, target.version)
        first = min(filter(None, (each.meta.created for each in records.machines)), default=None)
        found = replace(
            status.progress,
            change=describe_change(before, target) or "Fresh machines, with the same settings",
            from_version=before.version if upgrade else "",
            to_version=target.version if upgrade else "",
            since=max(filter(None, (first, self.unwatched_since))),
        )
        self._open(status, found).origin = before

    def _let_go(self, now: datetime) -> None:
        known = self.known
        if known.old_ids or known.changed_at is None:
            known.old_ids, known.changed_at, self.changed = frozenset(), known.changed_at or now, True
            known.replaces_all = known.new_image = False
        elif now - known.changed_at > PATIENCE:
            known.origin, known.changed_at, self.changed = None, None, True


def _ids(records: PoolRecords) -> tuple[str, ...]:
    if records.pool.type is PoolType.MACHINE_POOL:
        return records.provider_ids
    return tuple(map(attrgetter("meta.ref.name"), records.machines))


def _asks_for_new_machines(records: PoolRecords, before: PoolTarget, target: PoolTarget) -> bool:
    refreshes = records.profile is not None and records.profile.refresh_tags is not None
    return not target.same_machines(before) or (refreshes and target.bootstrap != before.bootstrap)


def _settling(rollout: RolloutRecord, now: datetime) -> bool:
    return now - rollout.started_at < SETTLING and not rollout.pace.done


def _updated_in_place(status: PoolStatus, rollout: RolloutRecord) -> bool:
    """Whether a rollout that has finished changed the version of machines that may all be the same ones."""
    records = status.records
    upgraded = same_version(rollout.progress.to_version, records.pool.version)
    return upgraded and status.counts.updated > 0 and not status.members.edits


def _called_off(status: PoolStatus, rollout: RolloutRecord) -> bool:
    """Whether dropping the trigger left old machines in place that now count as up to date."""
    if rollout.progress.code == "scheduled":
        return True
    counts = pool_status(status.records, status.at, RolloutMemory(edits=status.memory.edits), status).counts
    spared = (name for name, life in rollout.lives.items() if not life.new and not life.leaving)
    return not counts.old and any(name in counts.up_to_date for name in spared)


def _finished_at(rollout: RolloutRecord, unwatched_since: datetime | None) -> datetime | None:
    """The end of a rollout that finished unobserved: when its last new machine became ready."""
    if unwatched_since is None:
        return None
    last = max(filter(None, (life.ready for life in rollout.lives.values())), default=None)
    return min(max(last, unwatched_since), rollout.observed_at) if last else None
