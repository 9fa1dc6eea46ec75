"""Guards against changing a field that something else also writes."""

from collections.abc import Iterable
from itertools import takewhile

from msgspec.structs import replace

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern, Suggestion
from pools.actions.planning.plan import Guard, PoolStep
from pools.actions.planning.situation import ClusterSituation, PoolSituation, Situation
from pools.status.state.replica_owners import (
    ReplicaOwner,
    bounds_of,
    generator,
    generator_of,
    other_manager,
    replica_owners,
)
from topology.records import BaseRecord, Bounds, Cluster, GitOps, InfraPool, Pool, PoolType, fields
from topology.records.raw import text

_TOPOLOGY_MANAGER = "capi-topology"


def managers_of(situation: Situation, record: BaseRecord, path: fields.Path) -> set[str]:
    """The field managers of exactly this field."""
    return {text(each, "manager") for each in fields.manager_entries(situation.raw.get(record.ref), path)}


def set_by_topology(situation: Situation, record: BaseRecord, path: fields.Path) -> bool:
    """Whether a class sets this field of a generated object. The topology would put it back."""
    # A list whose items have no names is managed as a whole.
    whole = tuple(takewhile(lambda step: not (fields.item_name(step) or "").isdigit(), path))
    return not isinstance(record, Cluster) and _TOPOLOGY_MANAGER in managers_of(situation, record, whole)


def _controller(situation: PoolSituation, kind: str) -> ReplicaOwner | None:
    return next((each for each in replica_owners(situation.records) if each.kind == kind), None)


def externally_managed(situation: PoolSituation, effect: Effect) -> Concern | None:
    cloud = _controller(situation, "cloud")
    if cloud is None or situation.pool.type is not PoolType.MACHINE_POOL:
        return None
    if effect.column in (GuardColumn.MARK, GuardColumn.REMOVE):
        message = f"{cloud.sentence} Marks are ignored."
        return Concern(
            Code.EXTERNALLY_MANAGED, message, "Replace the machine instead.", offer=Suggestion.REPLACE
        )
    concern = Concern(Code.EXTERNALLY_MANAGED, cloud.sentence, "Change that autoscaler's bounds instead.")
    if cloud.bounds is None or effect.replicas is None:
        return concern
    if effect.column is GuardColumn.SCALE_UP:
        params = {"min": effect.replicas, "max": max(effect.replicas, cloud.bounds.max or 0)}
    else:
        params = {"min": min(effect.replicas, cloud.bounds.min or 0), "max": effect.replicas}
    step = PoolStep(Suggestion.SET_BOUNDS.value, params, "instead")
    return replace(concern, offer=step.action, step=step)


def autoscaler(situation: PoolSituation, effect: Effect) -> Concern | None:
    scaler = _controller(situation, "autoscaler")
    if scaler is None:
        return None
    result = "take a marked machine in place of the idle one that it drained"
    result = result if effect.column is GuardColumn.MARK else "change replicas again"
    instead = "Change its bounds instead." if scaler.bounds else ""
    return Concern(Code.AUTOSCALER, f"{scaler.sentence} It may {result}.", instead)


def not_adopted(situation: PoolSituation, _: Effect) -> Concern | None:
    sizer = situation.pool.sizer
    if not (sizer and sizer.on_replacement and situation.records.machines):
        return None
    return Concern(Code.AUTOSCALER, sizer.on_replacement)


def outside_bounds(situation: PoolSituation, effect: Effect) -> Concern | None:
    if effect.replicas is None:
        return None
    infra, profile = situation.records.infra_pool, situation.records.profile
    limits = [("The cluster autoscaler", situation.pool.autoscaler, "its bounds")]
    # Where the cloud can autoscale, its bounds count only while it does, and then we do not scale at all.
    if infra and profile and not profile.fields.cloud_autoscales:
        limits.append((f"The {profile.title}", infra.bounds, f"its bounds on {infra.kind} {infra.name}"))
    counts = bounds_of(situation.records) or Bounds()
    for who, bounds, where in limits:
        if bounds and bounds.min is not None and effect.replicas < bounds.min:
            limit, params = f"at least {bounds.min}", {"min": min(effect.replicas, counts.min or 0)}
        elif bounds and bounds.max is not None and effect.replicas > bounds.max:
            limit, params = f"at most {bounds.max}", {"max": max(effect.replicas, counts.max or 0)}
        else:
            continue
        message = f"{who} keeps this pool to {limit}, so it cannot have {effect.replicas}."
        offer = Suggestion.REPLACE if effect.column is GuardColumn.REMOVE else Suggestion.SET_BOUNDS
        step = PoolStep(Suggestion.SET_BOUNDS.value, params, "first")
        return Concern(Code.OUTSIDE_BOUNDS, message, f"Change {where} first.", offer=offer, step=step)
    return None


def generated(situation: PoolSituation, _: Effect) -> Concern | None:
    return _may_undo(generator(situation.records))


def unknown_manager(situation: PoolSituation, effect: Effect) -> Concern | None:
    records = situation.records
    if effect.column is GuardColumn.ROLLOUT:
        return _may_undo(other_manager(records.pool, "rollout_after"))
    if effect.column is not GuardColumn.UPGRADE:
        return _may_undo(_controller(situation, "manager"))
    if generator(records):
        return None
    params, undoes = situation.params, situation.rollback_target is not None
    written = [
        *(["version"] if undoes or "version" in params else []),
        *(["template"] if undoes or params.keys() & {"template", "image", "instance_type"} else []),
    ]
    return _may_undo(other_manager(records.pool, *written) or other_manager(records.infra_pool, *written))


def also_writes(record: Cluster | Pool | InfraPool | None, field: str) -> Concern | None:
    """For an action outside the table: whatever generates the object, or else manages this field of it."""
    made_by = None if isinstance(record, InfraPool) else generator_of(record)
    return _may_undo(made_by or other_manager(record, field))


def _may_undo(writer: ReplicaOwner | None) -> Concern | None:
    if writer is None:
        return None
    if writer.kind == "generator":
        return Concern(Code.GENERATED, f"{writer.sentence} Make the change there for it to last.")
    return Concern(Code.OTHER_WRITER, writer.sentence)


def gitops(situation: PoolSituation, effect: Effect) -> Concern | None:
    records = situation.records
    if effect.whole_pool:
        return applied_from_git(records.cluster if records.entry else None, records.pool, records.infra_pool)
    tool = _controller(situation, "gitops")
    return Concern(Code.GITOPS, tool.sentence) if tool else None


def gitops_of(situation: Situation) -> GitOps | None:
    """The tool that applies any object which an action may write. A plan's `applied_by` is exact."""
    if isinstance(situation, ClusterSituation):
        return situation.cluster.gitops
    if not isinstance(situation, PoolSituation):
        return None
    records = situation.records
    applied = (records.cluster if records.entry else None, records.pool, records.infra_pool)
    return next((each.gitops for each in applied if each and each.gitops), None)


def is_for_git(guards: Iterable[Guard]) -> bool:
    """Whether Git holds what a plan would write. An action may write an object that Git does not hold."""
    return any(guard.code == Code.GITOPS for guard in guards)


def applied_from_git(*records: Cluster | Pool | InfraPool | None) -> Concern | None:
    for record in records:
        if record and (tool := record.gitops):
            return Concern(Code.GITOPS, tool.applies(f"{record.kind} {record.name}"))
    return None
