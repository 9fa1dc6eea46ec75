"""Guards for cases in which a new machine would not be created, or could not join."""

from msgspec.structs import replace

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.guards.preflight import failed_preflight
from pools.actions.planning.situation import PoolSituation
from pools.status.health.rules.references import is_absent
from pools.status.state.target import pending_version
from pools.status.wording import are, counted
from topology.records import PoolType


def none_can_come(situation: PoolSituation, effect: Effect) -> Concern | None:
    if effect.column is GuardColumn.MARK and not situation.marks_delete_at_once:
        return None
    if finding := situation.stops_new_machines:
        message = f"No new machine is likely to come until this is put right. {finding.message}"
        return Concern(Code.NO_REPLACEMENT, message, finding.next_step)
    return template_missing(situation, effect) or held_by_preflight(situation, effect)


def held_by_preflight(situation: PoolSituation, effect: Effect) -> Concern | None:
    # An upgrade and a rollback ask `cannot_join` themselves, with the version that they set.
    if effect.column is GuardColumn.UPGRADE:
        return None
    if effect.column is GuardColumn.ROLLOUT:
        return cannot_join(situation, situation.pool.version)
    # A topology holds a scale back until the pool's upgrade.
    waits = effect.column is GuardColumn.SCALE_UP and situation.scaled_by_topology
    message = failed_preflight(
        situation.records, at_own_version=not (waits and pending_version(situation.records))
    )
    return Concern(Code.NO_REPLACEMENT, message) if message else None


def cannot_join(situation: PoolSituation, version: str, *, skew_only: bool = False) -> Concern | None:
    """For a change of the pool's template, whose machines a new MachineSet makes at this version."""
    pool = replace(situation.pool, template=replace(situation.pool.template, version=version))
    message = failed_preflight(replace(situation.records, pool=pool), new_set=True, skew_only=skew_only)
    return Concern(Code.NO_REPLACEMENT, message) if message else None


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
