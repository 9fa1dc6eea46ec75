"""Each kind of pause, what it stops, and what it does not."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from topology.graph.joined import PoolRecords
from topology.records import BaseRecord, Cluster, InfraPool, Pool, PoolType, Ref, keys

PauseKind = Literal["cluster", "topology", "pool", "infrastructure", "rollout"]


class Pause(Struct, frozen=True):
    kind: PauseKind
    subject: Ref
    stops: str  # a sentence, as is carries_on
    carries_on: str
    since: datetime | None = None


def pauses(records: PoolRecords) -> tuple[Pause, ...]:
    """The pauses that affect this pool, widest first."""
    pool, infra = records.pool, records.infra_pool
    found = [
        pause for pause in cluster_pauses(records.cluster) if pause.kind == "cluster" or pool.topology_owned
    ]
    if pool.pause_annotated:
        found.append(Pause("pool", pool.ref, *_POOL_PAUSES[pool.type], _annotated(pool)))
    if infra and infra.pause_annotated:
        stops = "The provider neither scales this pool nor replaces its instances."
        carries_on = "The cloud's own autoscaling and repairs carry on."
        found.append(Pause("infrastructure", infra.ref, stops, carries_on, _annotated(infra)))
    if pool.rollout_paused:
        stops = "No machine is replaced for a changed template."
        found.append(Pause("rollout", pool.ref, stops, "Scaling carries on.", _written(pool)))
    return tuple(found)


def cluster_pauses(cluster: Cluster | None) -> tuple[Pause, ...]:
    if cluster and cluster.paused:
        stops = "Nothing in it is scaled, replaced or deleted, and Node health is not refreshed."
        carries_on = "Edits are accepted, and take effect on resume."
        return (Pause("cluster", cluster.ref, stops, carries_on, _reported(cluster) or _written(cluster)),)
    if cluster and cluster.pause_annotated:
        stops = "Changes to the Cluster and its topology do not reach its pools."
        carries_on = "The pools themselves still scale, roll and replace machines."
        return (Pause("topology", cluster.ref, stops, carries_on, _annotated(cluster)),)
    return ()


_POOL_PAUSES = {
    PoolType.MACHINE_POOL: (
        "Its status and its list of machines are not refreshed.",
        "The provider is not paused: it still follows replicas and version.",
    ),
    PoolType.DEPLOYMENT: (
        "It neither scales nor rolls.",
        "Its MachineSets still replace machines that are deleted.",
    ),
    PoolType.CONTROL_PLANE: (
        "It neither scales, rolls nor repairs itself.",
        "A machine that is deleted is still drained.",
    ),
}


def _reported(record: BaseRecord) -> datetime | None:
    condition = record.condition("Paused")
    return condition.since if condition and condition.status == "True" else None


def _annotated(record: Cluster | Pool | InfraPool) -> datetime | None:
    return _reported(record) or record.meta.annotated.get(keys.PAUSED)


def _written(record: Cluster | Pool) -> datetime | None:
    return next((each.time for each in record.writers if "paused" in each.fields and each.time), None)
