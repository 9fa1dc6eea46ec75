"""Reads from history what keeps happening in each pool, as records for the mirror."""

from collections import defaultdict
from datetime import datetime

from django.db.models import F, Q

from pools.history.models import GoneBecause, HistoryEntry, MachineLife
from pools.history.problems.grouping import BURST_TIME
from pools.history.problems.models import Fault
from pools.status.health.rules.repeats import RECENT, RECENTLY_LOST, REPEATS
from topology.records import Meta, Ref
from topology.records.repeats import LostMachine, PoolRepeats, ReplicaChange

# Of each sort of event, a pool's memory keeps this many of the latest.
_MOST = 50
_POOL = ("place__namespace", "place__pool_kind", "place__pool_name")
_BROKEN = (
    Q(gone_because__in=(GoneBecause.REMEDIATION, GoneBecause.INSTANCE_LOST))
    # A cloud that replaces instances by itself leaves no reason, only a Node that was down or never came.
    | Q(gone_because=GoneBecause.UNKNOWN, down_at__isnull=False)
    | Q(gone_because=GoneBecause.DELETED, node="", place__pool_kind="machinepool")
)


def recall(management: str, now: datetime) -> list[PoolRepeats]:
    """Only for pools where something has happened often enough to be a pattern."""
    lost, outages, changes = _lost(management, now), _outages(management, now), _changes(management, now)
    return [
        PoolRepeats(
            meta=Meta(ref),
            lost=tuple(lost[ref][-_MOST:]),
            outages=outages[ref],
            replica_changes=tuple(changes[ref][-_MOST:]),
        )
        for ref in {*lost, *outages, *changes}
        if len(lost[ref]) >= REPEATS or outages[ref] or len(changes[ref]) > REPEATS
    ]


def _lost(management: str, now: datetime) -> dict[Ref, list[LostMachine]]:
    lives = MachineLife.objects.filter(
        _BROKEN, place__management=management, gone_at__gte=now - RECENTLY_LOST, created_at__isnull=False
    )
    found = defaultdict(list)
    columns = "name", "created_at", "leaving_at", "gone_at", "node"
    for *pool, name, created, leaving, gone, node in lives.values_list(*_POOL, *columns):
        found[PoolRepeats.ref_for(*pool)].append(LostMachine(name, created, leaving or gone, bool(node)))
    for machines in found.values():
        machines.sort(key=lambda each: (each.left, each.name))
    return found


def _outages(management: str, now: datetime) -> dict[Ref, dict[str, tuple[datetime, ...]]]:
    entries = HistoryEntry.objects.filter(
        place__management=management, at__gte=now - RECENT, kind="not-ready", machine__gone_at=None
    ).exclude(at__lt=F("machine__joined_at"))
    bursts = defaultdict(list)
    shared = Fault.states.filter(in_burst=True, onset__gte=now - RECENT - BURST_TIME)
    for pool, onset in shared.values_list("pool_id", "onset").distinct():
        bursts[pool].append(onset)
    times = defaultdict(list)
    for *names, pool, name, at in entries.order_by("at").values_list(
        *_POOL, "pool_id", "machine__name", "at"
    ):
        # A Node that went down with many others is not itself at fault.
        if all(abs(at - onset) > BURST_TIME for onset in bursts[pool]):
            times[PoolRepeats.ref_for(*names), name].append(at)
    found: dict[Ref, dict[str, tuple[datetime, ...]]] = defaultdict(dict)
    for (ref, name), each in times.items():
        if len(each) >= REPEATS:
            found[ref][name] = tuple(each[-_MOST:])
    return found


def _changes(management: str, now: datetime) -> dict[Ref, list[ReplicaChange]]:
    entries = HistoryEntry.objects.filter(place__management=management, at__gte=now - RECENT, kind="replicas")
    found = defaultdict(list)
    for *pool, at, data, by in entries.order_by("at", "id").values_list(*_POOL, "at", "data", "by"):
        found[PoolRepeats.ref_for(*pool)].append(ReplicaChange(at, data["from"], data["to"], by))
    return found
