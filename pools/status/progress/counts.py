"""Counts a pool's old and new machines, from the best evidence that it offers."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from pools.status.state.machine_state import MachineState
from pools.status.state.machines import machine_states
from pools.status.state.nodes import node_state
from pools.status.state.target import RolloutMemory, pending_version, replace_before
from pools.status.state.up_to_date import (
    freshness,
    is_managed,
    reports_model,
    runs,
    turnover_applies,
    wanted_kubelet,
)
from topology.graph.joined import PoolRecords
from topology.records import Machine, PoolType
from topology.records.versions import plain_version

Source = Literal[
    "sets", "machines", "provider", "kubelets", "nodes", "versions", "turnover", "service", "none"
]


class MachineCounts(Struct, frozen=True):
    source: Source
    updated: int = 0  # new, and working
    coming: int = 0  # new, and not working yet
    old: int = 0  # including those that are being deleted
    leaving: int = 0
    old_version: str = ""  # the commonest among the old
    moving: tuple[Machine, ...] = ()  # the Machines that are starting or being deleted
    fresh: dict[str, bool | None] = {}
    ready: int | None = None  # old and new; None where nothing shows it
    states: dict[str, MachineState] = {}  # of the Machines in `moving`


def count_machines(records: PoolRecords, now: datetime, memory: RolloutMemory | None) -> MachineCounts:
    pool = records.pool
    if records.has_machines:
        return _of_machines(records, now, memory, machine_states(records, now))
    wanted, managed = wanted_kubelet(records), is_managed(records)
    if pool.hosted:
        if not (wanted and pool.observed_version):
            return MachineCounts("none")
        done = runs(pool.observed_version, wanted, managed)
        return MachineCounts(
            "service", int(done), old=int(not done), old_version=plain_version(pool.observed_version)
        )
    if turnover_applies(records, memory, bool(records.nodes or pool.versions)):
        return _of_instances(records, "turnover", freshness(records, now, memory), now)
    if wanted and records.nodes:
        return _of_instances(records, "nodes", freshness(records, now, memory), now)
    if wanted and pool.versions:
        old = Counter(
            {each: count for each, count in pool.versions.items() if not runs(each, wanted, managed)}
        )
        joined = sum(pool.versions.values())
        coming = max(0, len(pool.provider_ids) - joined)
        return MachineCounts(
            "versions", joined - old.total(), coming, old.total(), old_version=_commonest(old)
        )
    if pending_version(records):
        return MachineCounts("turnover", old=len(pool.provider_ids), old_version=plain_version(pool.version))
    return MachineCounts("none")


def _of_machines(
    records: PoolRecords, now: datetime, memory: RolloutMemory | None, every_state: Sequence[MachineState]
) -> MachineCounts:
    fresh = freshness(records, now, memory)
    updated = coming = leaving = ready = 0
    versions: list[str] = []
    moving = []
    states = {}
    for machine, state in zip(records.machines, every_state, strict=True):
        up_to_date = fresh[machine.name]
        if up_to_date is False:
            versions.append(machine.kubelet_version or machine.version)
        if state.ready:
            ready += 1
            updated += up_to_date is not False
        elif state.state == "deleting" or up_to_date is not False:
            leaving += up_to_date is False
            coming += state.state != "deleting"
            moving.append(machine)
            states[machine.name] = state
    source, version = _machine_source(records, memory), _commonest(Counter(versions))
    return MachineCounts(
        source, updated, coming, len(versions), leaving, version, tuple(moving), fresh, ready, states
    )


def _machine_source(records: PoolRecords, memory: RolloutMemory | None) -> Source:
    if records.pool.type is PoolType.DEPLOYMENT:
        return "sets"
    if records.pool.type is PoolType.CONTROL_PLANE or replace_before(records):
        return "machines"
    if reports_model(records):
        return "provider"
    if turnover_applies(records, memory, has_versions=True):
        return "turnover"
    return "kubelets" if wanted_kubelet(records) else "none"


def _of_instances(
    records: PoolRecords, source: Source, fresh: dict[str, bool | None], now: datetime
) -> MachineCounts:
    old = [records.nodes.get(each) for each, up_to_date in fresh.items() if up_to_date is False]
    new = [records.nodes.get(each) for each, up_to_date in fresh.items() if up_to_date is not False]
    if records.nodes:
        updated = sum(bool(node_state(node, now).ready) for node in new)
    else:
        # Only a count of Nodes is known. New instances are the likeliest to lack one.
        updated = max(0, len(new) - max(0, len(fresh) - len(records.pool.node_names)))
    leaving = sum(node is not None and node.cordoned for node in old)
    version = _commonest(Counter(node.kubelet_version for node in old if node))
    ready = (
        sum(bool(node_state(node, now).ready) for node in records.nodes.values()) if records.nodes else None
    )
    return MachineCounts(source, updated, len(new) - updated, len(old), leaving, version, (), fresh, ready)


def _commonest(versions: Counter[str]) -> str:
    return plain_version(max(sorted(versions), key=versions.__getitem__, default=""))
