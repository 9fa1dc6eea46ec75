"""Guards for cases in which a new machine would not be created, or could not join."""

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.situation import PoolSituation
from pools.status.health.rules.references import is_absent
from pools.status.state.target import pending_version
from pools.status.wording import are, counted
from topology.records import PoolType
from topology.records.versions import parse_version


def none_can_come(situation: PoolSituation, effect: Effect) -> Concern | None:
    if effect.column is GuardColumn.MARK and not situation.marks_delete_at_once:
        return None
    if finding := situation.stops_new_machines:
        message = f"No new machine is likely to come until this is put right. {finding.message}"
        return Concern(Code.NO_REPLACEMENT, message, finding.next_step)
    # A new version cures a pool that cannot join, and a topology holds a scale back until its upgrade.
    held = effect.column is GuardColumn.SCALE_UP and situation.scaled_by_topology
    joins = effect.column is GuardColumn.UPGRADE or (held and pending_version(situation.records))
    return template_missing(situation, effect) or (None if joins else cannot_join(situation, effect))


def place_held(situation: PoolSituation, effect: Effect) -> Concern | None:
    """A Machine counts towards replicas until it has gone."""
    machines = situation.records.machines
    leaving = [each.name for each in machines if each.deleting]
    if not leaving or effect.replicas is None:
        return None
    stuck = [name for name in leaving if situation.states[name].code]
    # A control plane changes one machine at a time.
    one_by_one = situation.pool.type is PoolType.CONTROL_PLANE
    if not (stuck or one_by_one or len(machines) > (situation.replicas or 0)):
        return None
    coming = 0 if one_by_one else max(effect.replicas - len(machines), 0)
    holds = (
        "holds its place in the pool until it has"
        if len(leaving) == 1
        else "hold their places until they have"
    )
    meanwhile = f"only {counted(coming, 'new machine')}" if coming else "no new machine"
    cause = situation.states[(stuck or leaving)[0]].cause
    message = f"{are(leaving)} being deleted, and {holds} gone. Until then {meanwhile} will come. {cause}"
    return Concern(Code.PLACE_HELD, message.strip())


def template_missing(situation: PoolSituation, _: Effect) -> Concern | None:
    records, ref = situation.records, situation.pool.template.infra
    if records.pool.type is PoolType.MACHINE_POOL or ref is None or ref in records.templates:
        return None
    if not is_absent(ref, records.unseen, records.unreadable):
        return None
    message = f"{ref.kind} {ref.name} does not exist, so no new machine can be made."
    return Concern(Code.NO_REPLACEMENT, message, "Restore the template first.")


def cannot_join(situation: PoolSituation, _: Effect) -> Concern | None:
    """A MachineSet's preflight check. Someone may have turned it off, so this can only be a warning."""
    pool, control = situation.pool, situation.records.control_plane
    if not (control and pool.control is None and pool.versioning.joins_same_minor):
        return None
    ours, theirs = parse_version(pool.version), parse_version(control.version)
    if not (ours and theirs) or ours.minor == theirs.minor:
        return None
    message = (
        f"This pool is on {ours} and its control plane on {theirs}. A machine joins only the same minor "
        "version, so Cluster API normally makes no new machine until the pool is upgraded."
    )
    return Concern(Code.NO_REPLACEMENT, message, "Upgrade the pool first.")
