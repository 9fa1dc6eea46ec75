"""Who changed a pool, according to its field managers. The action log takes priority for our own users."""

import math
from datetime import datetime

from pools.status.progress.progress import NEW_IMAGE, Progress
from pools.status.state.target import PoolTarget
from topology.graph.joined import PoolRecords
from topology.records import Cluster, InfraPool, Pool
from topology.records.managers import LAST_APPLIED

# These write what someone else asked for, or cannot be told apart.
CONTROLLERS = ("capi-topology", "manager", "last-applied", "before-first-apply")


def started_by(records: PoolRecords, origin: PoolTarget, target: PoolTarget, progress: Progress) -> str:
    if progress.change == NEW_IMAGE:
        return "the provider"
    if progress.blocker and progress.blocker == records.pool.template.bootstrap:
        return ""  # Who edits a bootstrap config is not read.
    sources: list[Cluster | Pool | InfraPool | None] = [records.pool, records.infra_pool]
    if origin.version != target.version:
        field, sources = "version", [records.cluster] if records.pool.topology_owned else sources
    else:
        field = "rollout_after" if target.after and target.same_machines(origin) else "template"
    writes: list[tuple[datetime, str]] = [
        (writer.time, _name(writer.manager, source))
        for source in filter(None, sources)
        for writer in source.writers
        if writer.time and field in writer.fields and writer.manager not in CONTROLLERS
    ]
    if writes:
        return max(writes)[1]
    return "the cluster's topology" if records.pool.topology_owned else ""


def last_writer(source: Cluster | Pool | InfraPool, field: str) -> str:
    """The tool that wrote a field which has just changed, or nothing if that cannot be told."""
    # A write that changes a value takes it from its other owners. One through `scale` carries no time.
    owners = [each for each in source.writers if field in each.fields and each.manager != LAST_APPLIED]
    latest = max(owners, key=lambda each: each.time.timestamp() if each.time else math.inf, default=None)
    if latest and latest.manager == "capi-topology":
        return "the cluster's topology"
    return _name(latest.manager, source) if latest and latest.manager not in CONTROLLERS else ""


def _name(manager: str, source: Cluster | Pool | InfraPool) -> str:
    if source.gitops and source.gitops.is_manager(manager):
        return f"{source.gitops.tool} ({source.gitops.name})"
    return "kubectl" if "kubectl" in manager else manager
