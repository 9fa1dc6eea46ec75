"""Notices a rollout that a newly published image starts, for which no object is edited.

The only early sign is a new version of the pool's instance template. A renewed join token makes one too, so a
rollout is taken to have begun only once the cloud has also ended an instance.
"""

from datetime import datetime, timedelta

from pools.status.state.behaviour import behaviour_of
from pools.status.state.edits import EditHistory, open_edits
from pools.status.state.target import NewVersion
from topology.graph.joined import PoolRecords

# A refresh has ended its first instance by then.
_STARTS_WITHIN = timedelta(minutes=5)
# A provider may take this much longer to report that, for a pool without Machines.
_RESYNC = timedelta(minutes=10)
_ONE_PASS = timedelta(seconds=10)


def unexplained_version(
    known: NewVersion | None, earlier: EditHistory, edits: EditHistory, records: PoolRecords, now: datetime
) -> NewVersion | None:
    """A recent version of the template that nothing else explains."""
    before, version = earlier.version, edits.version
    config = records.related.bootstrap_config(records.pool.template.bootstrap)
    if known and now - known.at > _STARTS_WITHIN + _RESYNC * (not records.has_machines):
        known = None
    if known is None and before and version and version.witnessed and version.name != before.name:
        awaited = any(each.reached is None and not each.paths for each in open_edits(records, earlier))
        # Without the config a renewal cannot be ruled out, and only Machines can show the mistake later.
        checked = config is not None or records.pool.template.bootstrap is None
        looks_up = behaviour_of(records).on_change == "replaces" and not records.hardware.pinned_field
        if looks_up and not awaited and (checked or records.has_machines):
            known = NewVersion(version.at, before.at, checked, records.pool.desired)
    if known and config and config.renewed and known.previous_at < config.renewed <= known.at:
        return None
    return known


def refresh_began(
    version: NewVersion, records: PoolRecords, earlier_ids: tuple[str, ...], now: datetime
) -> bool:
    """Whether the cloud has ended an instance since, which was working and which nobody asked it to end."""
    infra_pool = records.infra_pool
    if infra_pool is None or (records.pool.desired or 0) < (version.replicas or 0):
        return False
    if len(earlier_ids) > (records.pool.desired or 0):
        return False
    listed = set(infra_pool.provider_ids)
    if not records.has_machines:
        # The pass that makes the version may also find an instance that was lost and replaced before it.
        later = now - version.at > _ONE_PASS
        # The MachinePool's copy of the list may reach us first.
        lists = (listed, set(records.provider_ids))
        return any(
            len(each) < len(earlier_ids) or (later and not each.issuperset(earlier_ids)) for each in lists
        )
    start = version.at.replace(microsecond=0)
    for machine in records.machines:
        infra, ready = records.infra_machines.get(machine.name), machine.condition("NodeReady")
        if not (infra and machine.node) or (machine.meta.deleted or start) < start:
            continue
        if ready and ready.status != "True" and (ready.since is None or ready.since <= start):
            continue
        ended = infra.lifecycle in ("ending", "ended") and not machine.deleting
        if ended or machine.provider_id not in listed:
            return True
    return False


def is_disproved(records: PoolRecords, old_ids: frozenset[str]) -> bool:
    """Whether a new instance runs the image of an old one."""
    running = [each for each in records.infra_machines.values() if each.ready and not each.down]
    old = {each.hardware.image for each in running if each.provider_id in old_ids}
    return any(each.hardware.image in old for each in running if each.provider_id not in old_ids)
