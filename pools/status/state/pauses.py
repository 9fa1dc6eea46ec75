"""Each kind of pause, what it stops, and what it does not."""

import re
from datetime import datetime
from enum import Enum, auto
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pools.status.clock import Clock
from topology.graph.joined import PoolRecords
from topology.records import (
    BaseRecord,
    Cluster,
    InfraMachine,
    InfraPool,
    Machine,
    MachineSet,
    Pool,
    PoolType,
    Ref,
    keys,
)
from topology.records.raw import parse_time

_ENDING = re.compile(r" ?\(until (\S+)\)$")

PauseKind = Literal["cluster", "topology", "pool", "infrastructure", "rollout"]


class Work(Enum):
    """What can be asked of a pool."""

    SCALE = auto()  # marks and removals too
    REPLACE = auto()  # one machine
    ROLLOUT = auto()
    UPGRADE = auto()


class Pause(Struct, frozen=True):
    kind: PauseKind
    subject: Ref
    stops: str  # a sentence, and so is carries_on unless it is empty
    carries_on: str
    since: datetime | None = None

    @property
    def sentence(self) -> str:
        return f"{self.subject.kind} {self.subject.name} is paused. {self.stops}"


class Freeze(Struct, frozen=True):
    holder: BaseRecord
    sentence: str
    until: datetime | None = None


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
    return tuple(each if _goes_on(each, found, records) else replace(each, carries_on="") for each in found)


def _goes_on(pause: Pause, every: list[Pause], records: PoolRecords) -> bool:
    """Whether what this pause leaves running is known to run. Another pause, or a fault, may stop it."""
    others = {each.kind for each in every} - {pause.kind, "topology"}
    if records.stopped_controllers and pause.kind not in ("cluster", "infrastructure"):
        return False
    match pause.kind, records.pool.type:
        case "cluster" | "infrastructure", _:
            return True
        case "pool", PoolType.MACHINE_POOL:
            return not others and records.infra_pool is not None
        case "pool", _:
            return others <= {"rollout"} and not (paused_sets(records) or records.pool.hosted)
    return not (others or paused_sets(records))


def is_stopped_by(pause: Pause, records: PoolRecords, work: Work) -> bool:
    """Whether the pause keeps that work from being done."""
    rolls = work in (Work.ROLLOUT, Work.UPGRADE)
    match pause.kind, records.pool.type:
        case "topology", _:
            sized_by_topology = records.entry is not None and records.entry.replicas is not None
            return rolls or (sized_by_topology and work is Work.SCALE)
        case "rollout", _:
            return rolls
        case "pool", PoolType.DEPLOYMENT:
            return work is not Work.REPLACE
        case "pool", PoolType.MACHINE_POOL:
            # The provider carries on, but nothing makes a Machine for a new instance.
            return records.has_machines and work in (Work.REPLACE, Work.ROLLOUT)
    return True


def pause_stopping(records: PoolRecords, work: Work) -> Pause | None:
    return next((pause for pause in pauses(records) if is_stopped_by(pause, records, work)), None)


def paused_by(machine: Machine, infra: InfraMachine | None) -> Machine | InfraMachine | None:
    """The object whose annotation pauses this one machine."""
    if machine.pause_annotated:
        return machine
    return infra if infra and infra.pause_annotated else None


def is_paused(machine: Machine, records: PoolRecords) -> bool:
    return paused_by(machine, records.infra_machines.get(machine.name)) is not None


def paused_sets(records: PoolRecords) -> list[MachineSet]:
    """Those that should have machines. A paused set neither scales nor replaces any."""
    return [
        each
        for each in records.machine_sets
        if each.pause_annotated and each.desired and not records.pool.standalone
    ]


def freeze_of(*records: BaseRecord | None, clock: Clock) -> Freeze | None:
    """A freeze holds back the dashboard's own actions until it ends. No controller reads it."""
    for holder in (each for each in records if each and each.frozen):
        why = holder.meta.annotations[keys.FREEZE]
        found = _ENDING.search(why)
        until = parse_time(found[1]) if found else None
        if until and clock.passed(until):
            continue
        why = why[: found.start()] if found and until else why
        ending = "." if why in ("", "true") else f": “{why}”."
        span = f" until {in_words(until)}" if until else ""
        if isinstance(holder, Pool | Cluster) and holder.loses_freeze and holder.gitops:
            ending += (
                f" {holder.gitops.tool} will remove this freeze at its next sync, because kubectl set it."
                " Unfreeze it, and freeze it again here."
            )
        return Freeze(holder, f"{holder.kind} {holder.name} is frozen{span}{ending}", until)
    return None


def freeze_note(reason: str, until: datetime | None) -> str:
    """The end is part of the annotation's value, so that an old end can never cut short a new freeze."""
    return f"{reason} (until {until:%Y-%m-%dT%H:%M:%SZ})" if until else reason


def in_words(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M} UTC"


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
    PoolType.MACHINE_SET: (
        "It neither scales nor replaces a machine.",
        "A machine that is deleted is still drained.",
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
