"""Notices when a pool's present recipe has run a ready machine, which makes it one to roll back to."""

from msgspec.structs import replace

from pools.history.rollouts.known import Known
from pools.status.pool_status import PoolStatus
from pools.status.state.members import Member
from topology.records import PoolType


def is_newly_proven(known: Known, status: PoolStatus) -> bool:
    if known.recipes is None or known.recipes.current.ran:
        return False
    records, members, counts = status.records, status.members, status.counts
    # A cloud goes on starting instances from the old settings while its provider fails to pass on the new.
    if any(each.code == "provider-error" for each in status.summary.findings) and not status.memory.taken_up:
        return False
    if records.pool.hosted:
        return counts.updated > 0
    if records.has_machines or records.nodes:
        return any(_proves(key, each, known, status) for key, each in members.by_key.items() if each.ready)
    # Without the Nodes, a name that is new in the pool's list of them is all that shows one to have joined.
    joined = not known.forerunners.issuperset(records.pool.node_names)
    return joined and (counts.updated > 0 or counts.source == "none") and not members.edits


def _proves(key: str, member: Member, known: Known, status: PoolStatus) -> bool:
    if status.records.pool.type is PoolType.DEPLOYMENT:
        return bool(member.up_to_date)
    # Elsewhere an old machine looks up to date until a controller has compared it, if one ever does.
    if member.up_to_date is False or key in known.forerunners or member.provider_id in known.forerunners:
        return False
    created = member.created
    return not (
        known.forerunners and created and any(e.is_missing_from(created) for e in status.members.edits)
    )


def note_proven(known: Known) -> None:
    if known.recipes:
        known.recipes = replace(known.recipes, current=replace(known.recipes.current, ran=True))
    known.forerunners = frozenset()
