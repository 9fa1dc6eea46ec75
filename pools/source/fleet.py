"""Reads the mirror for pages and the API: applies the caller's scope, and never lets old data look live."""

from collections.abc import Iterable

from django.http import Http404
from msgspec import Struct
from msgspec.structs import replace
from ninja.errors import HttpError

from pools.access.principal import Principal
from pools.connections import mirror
from pools.health.findings import Finding, Health
from pools.rollouts.measure.progress import RolloutState
from pools.summary import ClusterSummary, PoolSummary
from topology.mirror.reader import ClusterData, ManagementStatus, PoolData
from topology.records import ClusterKey, PoolKey, Unreadable

STALE = "data-stale"
_LISTED = ("Cluster", "MachinePool", "MachineDeployment")


class PoolRow(Struct, frozen=True, gc=False):
    management: str
    summary: PoolSummary
    live: bool


class ClusterRow(Struct, frozen=True, gc=False):
    management: str
    summary: ClusterSummary
    live: bool


class Fleet(Struct, frozen=True):
    statuses: list[ManagementStatus]
    pools: list[PoolRow]
    clusters: list[ClusterRow]

    @property
    def complete(self) -> bool:
        """Whether "nothing is wrong" and "there is nothing" can be said at all."""
        return not (not_live(self.statuses) or partly_read(self.statuses))


def not_live(statuses: list[ManagementStatus]) -> list[str]:
    return [status.name for status in statuses if status.state != "live"]


def partly_read(statuses: list[ManagementStatus]) -> list[str]:
    return [status.name for status in statuses if is_partial(status)]


def is_partial(status: ManagementStatus) -> bool:
    return bool(blind_spots(status) or left_out(status))


def left_out(status: ManagementStatus) -> list[Unreadable]:
    """The pools and Clusters that exist, and that we could not make sense of."""
    return [each for each in status.unreadable if each.kind in _LISTED or each.kind.endswith("ControlPlane")]


def blind_spots(status: ManagementStatus) -> list[str]:
    """The kinds that exist, or may, and that we cannot read."""
    return sorted({each.unseen_kind for each in status.unseen if each.reason in ("forbidden", "error")})


def read_statuses(principal: Principal) -> list[ManagementStatus]:
    return [
        scoped(each, principal) for each in mirror().statuses() if principal.can_see_management(each.name)
    ]


def version_of(statuses: Iterable[ManagementStatus], *, with_data: bool = True) -> object:
    """For render_live: changes with the states, and unless told otherwise with any data."""
    return [
        (each.name, each.state, each.message, each.unseen, each.unreadable, with_data and each.revision)
        for each in statuses
    ]


def read_fleet(principal: Principal) -> Fleet:
    fleet = Fleet([], [], [])
    for found in mirror().summaries(PoolSummary, ClusterSummary):
        status, name, live = found.status, found.status.name, found.status.state == "live"
        if not principal.can_see_management(name):
            continue
        namespaces = {key.namespace for keys in (found.pools, found.clusters) for key in keys}
        visible = {namespace for namespace in namespaces if principal.can_see(name, namespace)}
        fleet.statuses.append(scoped(status, principal))
        fleet.pools.extend(
            PoolRow(name, summary if live else _doubted(summary, status), live)
            for key, summary in found.pools.items()
            if key.namespace in visible
        )
        fleet.clusters.extend(
            ClusterRow(name, summary, live)
            for key, summary in found.clusters.items()
            if key.namespace in visible
        )
    return fleet


def read_pool(principal: Principal, management: str, key: PoolKey) -> PoolData[PoolSummary]:
    found = (
        mirror().pool(management, key, PoolSummary) if principal.can_see(management, key.namespace) else None
    )
    if found is None:
        raise absence(principal, management, key.namespace, f"pool {key.name}", key.kind)
    return _shown(found, principal)


def read_summary(principal: Principal, management: str, key: PoolKey) -> tuple[ManagementStatus, PoolSummary]:
    """As `read_pool`, without the cost of its records."""
    visible = principal.can_see(management, key.namespace)
    found = mirror().pool_summary(management, key, PoolSummary) if visible else None
    if found is None:
        raise absence(principal, management, key.namespace, f"pool {key.name}", key.kind)
    status, summary = found
    return scoped(status, principal), summary if status.state == "live" else _doubted(summary, status)


def pool_version(principal: Principal, management: str, key: PoolKey) -> object:
    """For render_live: cheaper than `read_pool`, and changes whenever its answer does."""
    found = mirror().pool_revision(management, key) if principal.can_see(management, key.namespace) else None
    if found is None:
        raise absence(principal, management, key.namespace, f"pool {key.name}", key.kind)
    return version_of([found[0]], with_data=False), found[1]


def read_cluster(
    principal: Principal, management: str, key: ClusterKey
) -> ClusterData[PoolSummary, ClusterSummary]:
    visible = principal.can_see(management, key.namespace)
    found = mirror().cluster(management, key, PoolSummary, ClusterSummary) if visible else None
    if found is None:
        raise absence(principal, management, key.namespace, f"cluster {key.name}", "cluster")
    pools = tuple(_shown(pool, principal) for pool in found.pools)
    return replace(found, status=scoped(found.status, principal), pools=pools)


def absence(principal: Principal, management: str, namespace: str, what: str, kind: str = "") -> Exception:
    """Something is known not to exist only while the data is live, and its `kind` (in lower case) is read."""
    status = mirror().status(management) if principal.can_see(management, namespace) else None
    if status and status.state != "live":
        return HttpError(503, f"The {what} cannot be shown: {management} is {status.state}. {status.message}")
    if status and (doubt := _doubt(status, namespace, kind)):
        return HttpError(503, f"The {what} cannot be shown: {doubt}.")
    return Http404(
        f"There is no {what} in the namespace {namespace} of {management}, or it is not yours to see."
    )


def _doubt(status: ManagementStatus, namespace: str, kind: str) -> str:
    for each in status.unseen:
        here = each.namespace in ("", namespace) and each.unseen_kind.lower() == kind
        if here and each.reason != "not installed":
            return f"the dashboard cannot read {each.unseen_kind} objects ({each.reason})"
    for lost in left_out(status):
        # A pool that is left out takes its Machines with it.
        if lost.namespace == namespace and kind in ("machine", lost.kind.lower()):
            return f"{lost.kind} {lost.name} is left out, because {lost.reason}"
    return ""


def _shown(pool: PoolData[PoolSummary], principal: Principal) -> PoolData[PoolSummary]:
    summary = pool.summary if pool.status.state == "live" else _doubted(pool.summary, pool.status)
    return replace(pool, status=scoped(pool.status, principal), summary=summary)


def _doubted(summary: PoolSummary, status: ManagementStatus) -> PoolSummary:
    reason = f"Out of date; was {summary.health}"
    finding = Finding(STALE, "unknown", f"This data is out of date. {status.message}", status.last_contact)
    return replace(
        summary,
        health=Health.UNKNOWN,
        reason=reason,
        ready_verified=False,
        findings=(finding, *summary.findings),
        progress=replace(summary.progress, state=RolloutState.UNKNOWN, cause=finding.message, forecast=None),
    )


def scoped(status: ManagementStatus, principal: Principal) -> ManagementStatus:
    if principal.can_see(status.name, ""):
        return status

    def visible(namespace: str) -> bool:
        return principal.can_see(status.name, namespace)

    return replace(
        status,
        namespaces=tuple(filter(visible, status.namespaces)),
        unseen=tuple(each for each in status.unseen if not each.namespace or visible(each.namespace)),
        unreadable=tuple(each for each in status.unreadable if visible(each.namespace)),
    )
