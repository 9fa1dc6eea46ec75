"""Notices a rollout that a newly published image starts, for which no object is edited.

The only early sign is a new version of the pool's instance template. A renewed join token makes one too, so a
rollout is taken to have begun only once the cloud has also ended an instance.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from pools.status.state.behaviour import behaviour_of
from pools.status.state.edits import SAME_PASS, EditHistory, open_edits
from pools.status.state.target import SuspectedImage
from topology.graph.joined import PoolRecords
from topology.records import InfraMachine, Machine

# A refresh has ended its first instance by then, and the provider has reported it.
_STARTS_WITHIN = timedelta(minutes=15)
# Where a renewal could have made the version, a later end is as likely to be a lost instance.
_AT_ONCE = timedelta(seconds=30)


def suspected_image(
    known: SuspectedImage | None,
    earlier: EditHistory,
    edits: EditHistory,
    records: PoolRecords,
    now: datetime,
) -> SuspectedImage | None:
    """A recent version of the template that a new image may have made."""
    before, version = earlier.version, edits.version
    config = records.related.bootstrap_config(records.pool.template.bootstrap)
    if known and now - known.at > (_STARTS_WITHIN if known.renewal_ruled_out else _AT_ONCE):
        known = None
    if before and version and version.witnessed and version.name != before.name:
        awaited = any(each.of_bootstrap and not each.reached for each in open_edits(records, earlier))
        readable = config is not None or records.pool.template.bootstrap is None
        looks_up = behaviour_of(records).on_change == "replaces" and not records.hardware.pinned_field
        if looks_up and not (known and known.renewal_ruled_out):
            known = SuspectedImage(version.at, before.at, readable and not awaited, records.pool.desired)
    if known and config and config.renewed and known.previous_at < config.renewed <= known.at:
        known = replace(known, renewal_ruled_out=False)
    # Only Machines, which name their images, can show later that a guess was wrong.
    return known if known and (known.renewal_ruled_out or records.has_machines) else None


def refresh_began(
    suspect: SuspectedImage, records: PoolRecords, earlier_ids: tuple[str, ...], now: datetime
) -> bool:
    """Whether the cloud has ended an instance since, which was working and which nobody asked it to end."""
    infra_pool, desired = records.infra_pool, records.pool.desired or 0
    if infra_pool is None or desired < (suspect.replicas or 0) or len(earlier_ids) > desired:
        return False
    listed = set(infra_pool.provider_ids)
    if not records.has_machines:
        # The pass that makes the version may also find an instance that was lost and replaced before it.
        later = now - suspect.at > SAME_PASS
        # The MachinePool's copy of the list may reach us first.
        lists = (listed, set(records.provider_ids))
        return any(
            len(each) < len(earlier_ids) or (later and not each.issuperset(earlier_ids)) for each in lists
        )
    start, infras = suspect.at.replace(microsecond=0), records.infra_machines
    return any(
        _worked_at(each, start) and _was_ended(each, infras[each.name], listed, start)
        for each in records.machines
        if each.name in infras
    )


def _worked_at(machine: Machine, time: datetime) -> bool:
    ready, meta = machine.condition("NodeReady"), machine.meta
    if not (machine.node and meta.created and meta.created < time) or (meta.deleted or time) < time:
        return False
    return ready is None or ready.status == "True" or (ready.since is not None and ready.since > time)


def _was_ended(machine: Machine, infra: InfraMachine, listed: set[str], start: datetime) -> bool:
    if machine.meta.deleted is None:
        return infra.ended or machine.provider_id not in listed
    # When a person deletes a Machine, its instance is listed at least until its InfraMachine is deleted.
    by_provider = not infra.deleting or machine.meta.deleted - start <= SAME_PASS
    return by_provider and machine.provider_id not in listed


def is_disproved(records: PoolRecords, old_ids: frozenset[str]) -> bool:
    """Whether a new instance runs the image of an old one."""
    running = [each for each in records.infra_machines.values() if each.ready and not each.down]
    old = {each.hardware.image for each in running if each.provider_id in old_ids}
    return any(each.hardware.image in old for each in running if each.provider_id not in old_ids)
