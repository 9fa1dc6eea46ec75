"""Counts a pool's old and new machines, from the best evidence that it offers."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from pools.status.state.machine_state import MachineState
from pools.status.state.members import Members, Traits
from pools.status.state.target import RolloutMemory, pending_version, replace_before
from pools.status.state.up_to_date import is_managed, reports_model, runs, turnover_applies, wanted_kubelet
from topology.graph.joined import PoolRecords
from topology.records import Machine, PoolType
from topology.records.versions import plain_version, same_release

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
    up_to_date: dict[str, bool | None] = {}  # empty where the count is not of single members
    ready: int | None = None  # old and new; None where nothing shows it
    states: dict[str, MachineState] = {}  # of the Machines in `moving`


def count_machines(members: Members, memory: RolloutMemory) -> MachineCounts:
    records, pool = members.records, members.records.pool
    if records.has_machines:
        return _of_machines(members, memory)
    wanted, managed = wanted_kubelet(records), is_managed(records)
    if pool.hosted:
        if not (wanted and pool.observed_version):
            return MachineCounts("none")
        done = runs(pool.observed_version, wanted, managed)
        return MachineCounts(
            "service", int(done), old=int(not done), old_version=plain_version(pool.observed_version)
        )
    if turnover_applies(records, memory, bool(records.nodes or pool.versions)):
        return _of_instances(members, "turnover")
    if wanted and records.nodes:
        return _of_instances(members, "nodes")
    if wanted and pool.versions:
        old = Counter(
            {each: count for each, count in pool.versions.items() if not runs(each, wanted, managed)}
        )
        joined = sum(pool.versions.values())
        coming = max(0, len(members.by_key) - joined)
        return MachineCounts(
            "versions", joined - old.total(), coming, old.total(), old_version=_commonest(old)
        )
    if (pending := pending_version(records)) and not same_release(records.effective(pending), pool.version):
        return MachineCounts("turnover", old=len(members.by_key), old_version=plain_version(pool.version))
    return MachineCounts("none")


def _of_machines(members: Members, memory: RolloutMemory) -> MachineCounts:
    moving = [
        each
        for each in members.notable
        if not each.last_known.ready and (each.last_known.state == "deleting" or each.up_to_date is not False)
    ]
    old = members.versions(_is_old)
    return MachineCounts(
        _machine_source(members.records, memory),
        updated=_count(members, lambda each: each.ready and not _is_old(each)),
        coming=sum(each.last_known.state != "deleting" for each in moving),
        old=old.total(),
        leaving=sum(each.up_to_date is False for each in moving),
        old_version=_commonest(old),
        moving=tuple(each.machine for each in moving if each.machine),
        up_to_date=members.up_to_date,
        ready=_count(members, lambda each: each.ready),
        states={each.name: each.last_known for each in moving},
    )


def _machine_source(records: PoolRecords, memory: RolloutMemory) -> Source:
    if records.pool.type is PoolType.DEPLOYMENT:
        return "sets"
    if records.pool.type is PoolType.CONTROL_PLANE or replace_before(records):
        return "machines"
    if reports_model(records):
        return "provider"
    if turnover_applies(records, memory, has_versions=True):
        return "turnover"
    return "kubelets" if wanted_kubelet(records) else "none"


def _of_instances(members: Members, source: Source) -> MachineCounts:
    records, total, old = members.records, len(members.by_key), _count(members, _is_old)
    if records.nodes:
        updated = _count(members, lambda each: each.ready and not _is_old(each))
    else:
        # Only a count of Nodes is known. New instances are the likeliest to lack one.
        updated = max(0, total - old - max(0, total - len(records.pool.node_names)))
    return MachineCounts(
        source,
        updated=updated,
        coming=total - old - updated,
        old=old,
        leaving=_count(members, lambda each: each.cordoned and _is_old(each)),
        old_version=_commonest(members.versions(lambda each: each.joined and _is_old(each))),
        up_to_date=members.up_to_date,
        ready=_count(members, lambda each: each.ready) if records.nodes else None,
    )


def _is_old(traits: Traits) -> bool:
    return traits.up_to_date is False


def _count(members: Members, wanted: Callable[[Traits], bool]) -> int:
    return sum(count for traits, count in members.tally.items() if wanted(traits))


def _commonest(versions: Counter[str]) -> str:
    return plain_version(max(sorted(versions), key=versions.__getitem__, default=""))
