"""Follows what a MachinePool's provider makes of a change, from the versions of its instance template."""

from datetime import datetime, timedelta

from pools.history.rollouts.known import Known
from pools.history.rollouts.new_image import suspected_image
from pools.history.rollouts.rollout_record import RolloutRecord
from pools.status.state.edits import SAME_PASS, EditHistory, followed_edits
from pools.status.state.recipe import Recipe, replaces_nothing
from pools.status.state.target import SuspectedImage
from topology.graph.joined import PoolRecords

# A provider that must first cancel a refresh takes up a change half a minute later.
_TAKEN_UP_WITHIN = timedelta(seconds=45)
_SAME_MOMENT = timedelta(seconds=2)


def follow_edits(known: Known, records: PoolRecords, now: datetime, witnessed: bool) -> None:
    """Call this before `known.recipes` is brought up to date."""
    last = known.recipes.current if known.recipes else Recipe()
    known.edits = followed_edits(known.edits, records, last.machine, last.bootstrap, now, witnessed)
    previous = known.recipes.previous if known.recipes else None
    other_profile = known.origin is not None and not known.origin.comparable_with(known.target)
    if other_profile and previous and replaces_nothing(records, previous, last):
        # The profile that the rollout began under took this change for one that replaces instances.
        known.edits = followed_edits(known.edits, records, previous.machine, None, now, witnessed)
        known.origin, known.old_ids = None, frozenset()


def suspect_image(
    known: Known, earlier: EditHistory, taken_up: bool, records: PoolRecords, now: datetime
) -> SuspectedImage | None:
    """A change that replaces instances explains the next version of the template, but no later one."""
    settled = known.changed_at is not None and now - known.changed_at > _TAKEN_UP_WITHIN
    if known.origin and not (settled and taken_up):
        return None
    suspect = suspected_image(known.suspected_image, earlier, known.edits, records, now)
    return None if known.origin and suspect and not suspect.renewal_ruled_out else suspect


def listed_late(records: PoolRecords, known: Known, now: datetime) -> frozenset[str]:
    """The pass that starts a refresh also lists the instances that were launched since the last pass."""
    version, infra = known.edits.version, records.infra_pool
    if not (infra and version and version.witnessed and known.changed_at):
        return frozenset()
    short = len(known.old_ids) < (records.pool.desired or 0)
    if (
        now - version.at > (SAME_PASS if short else _SAME_MOMENT)
        or abs(version.at - known.changed_at) > _TAKEN_UP_WITHIN
    ):
        return frozenset()
    listed = frozenset(infra.provider_ids)
    return listed - known.old_ids if listed & known.old_ids else frozenset()


def edit_was_undone(rollout: RolloutRecord, edits: EditHistory) -> bool:
    """Whether the rollout waited on an edit, and ends only because that was taken back."""
    undone = (each for each in (edits.machine, edits.bootstrap) if each and (each.over or each.undoes_from))
    return rollout.progress.code == "not-replaced" and any(each.at > rollout.started_at for each in undone)


def refreshes_again(records: PoolRecords, rollout: RolloutRecord, edits: EditHistory) -> bool:
    """Whether undoing a change replaces every instance. It does not if the provider never took it up."""
    if not (records.profile and records.profile.replaces_all):
        return False
    return edits.version is None or not rollout.witnessed or edits.version.at >= rollout.started_at
