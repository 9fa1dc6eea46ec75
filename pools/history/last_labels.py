"""The labels that a pool or a cluster last had. They come from SQL, so a transaction may ask."""

import msgspec

from pools.history.location import pool_id, stable_id
from pools.history.machines.changes import FollowedPool
from pools.history.models import HistoryEntry, LastSeen
from topology.records import ClusterKey, PoolKey


def last_labels(management: str, holder: PoolKey | ClusterKey) -> dict[str, str] | None:
    if seen := LastSeen.objects.filter(id=stable_id(management, *holder)).first():
        return dict(msgspec.json.decode(seen.working, type=FollowedPool).location.labels)
    if isinstance(holder, ClusterKey):
        return None
    # The pool is gone, as when its deletion ends a rollout.
    entries = HistoryEntry.objects.filter(pool_id=pool_id(management, holder))
    return entries.order_by("-at").values_list("place__labels", flat=True).first()
