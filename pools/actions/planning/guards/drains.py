"""Guards against deleting machines without a drain, where no disruption budget protects their Pods."""

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.situation import PoolSituation
from pools.status.state.behaviour import behaviour_of
from topology.graph.joined import PoolRecords


def never_drained(records: PoolRecords) -> str:
    """Why no Machine of this pool is drained. Empty where they are."""
    if records.drains:
        return ""
    return (
        "Cluster API drains no machine in this cluster, which has no control plane Machine. "
        "Pods are killed, whatever their disruption budgets say."
    )


def upgraded_undrained(records: PoolRecords) -> str:
    """Why an upgrade, where the cloud carries it out, may kill Pods. Empty where the cloud drains."""
    profile, behaviour = records.profile, behaviour_of(records)
    if profile is None or not behaviour.reads_version or behaviour.on_change != "replaces":
        return ""
    if not behaviour.cloud_picks or profile.cloud_drains in ("yes", "time-limited"):
        return ""
    return (
        f"The {profile.title} replaces its instances itself, and Cluster API does not drain them. "
        "Unless the cloud does, Pods are killed."
    )


def drain_and(verb: str, records: PoolRecords) -> str:
    """Starts a sentence, and promises a drain only where there is one."""
    return f"Drain and {verb}" if records.drains and records.expects_nodes else verb.capitalize()


def not_drained(situation: PoolSituation, effect: Effect) -> Concern | None:
    records = situation.records
    if effect.column is GuardColumn.UPGRADE and (message := upgraded_undrained(records)):
        return Concern(Code.NO_DRAIN, message)
    # A cloud that picks or replaces instances itself does its own draining, or none.
    by_cloud = situation.behaviour.cloud_picks
    only_queues = effect.column is GuardColumn.MARK and not situation.marks_delete_at_once
    if (
        records.drains
        or only_queues
        or (by_cloud and effect.column in (GuardColumn.SCALE_DOWN, GuardColumn.UPGRADE))
    ):
        return None
    at_stake = effect.victims.certain | effect.victims.possible
    if not any(each.node for each in records.machines if effect.whole_pool or each.name in at_stake):
        return None
    return Concern(Code.NO_DRAIN, never_drained(records))
