"""The fleet as one caller sees it, and how far its data can be trusted."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.status.health.findings import Finding, Health
from pools.status.progress.progress import RolloutState
from pools.status.summary import MAX_FINDINGS, ClusterSummary, PoolSummary
from topology.controllers.dependence import stopped
from topology.mirror.status import ManagementStatus
from topology.records import Controller, Unreadable

STALE = "data-stale"
_LISTED = ("Cluster", "MachinePool", "MachineDeployment")


class PoolRow(Struct, frozen=True, gc=False):
    management: str
    summary: PoolSummary
    live: bool

    @property
    def cluster_id(self) -> tuple[str, str, str]:
        return self.management, self.summary.namespace, self.summary.cluster

    @property
    def labels(self) -> dict[str, str]:
        return self.summary.labels

    @property
    def needs_attention(self) -> bool:
        return self.summary.needs_attention


class ClusterRow(Struct, frozen=True, gc=False):
    management: str
    summary: ClusterSummary
    live: bool

    @property
    def cluster_id(self) -> tuple[str, str, str]:
        return self.management, self.summary.namespace, self.summary.name


class Fleet(Struct, frozen=True):
    statuses: list[ManagementStatus]
    pools: list[PoolRow]
    clusters: list[ClusterRow]

    @property
    def complete(self) -> bool:
        """Whether all data is live and readable, so that a page may say "nothing is wrong" or "no pools"."""
        down = any(map(stopped_controllers, self.statuses))
        return not (down or not_live(self.statuses) or partly_read(self.statuses))


def not_live(statuses: list[ManagementStatus]) -> list[str]:
    return [status.name for status in statuses if status.state != "live"]


def partly_read(statuses: list[ManagementStatus]) -> list[str]:
    return [status.name for status in statuses if is_partial(status)]


def is_partial(status: ManagementStatus) -> bool:
    return bool(blind_spots(status) or left_out(status))


def left_out(status: ManagementStatus) -> list[Unreadable]:
    """The pools and Clusters that exist but could not be parsed."""
    return [each for each in status.unreadable if each.kind in _LISTED or each.kind.endswith("ControlPlane")]


def blind_spots(status: ManagementStatus) -> list[str]:
    """The kinds that exist, or may, and that we cannot read."""
    return sorted({each.unseen_kind for each in status.unseen if each.reason in ("forbidden", "error")})


def hidden_kinds(status: ManagementStatus) -> list[str]:
    """The unreadable kinds, other than those with a failing webhook."""
    failing = failing_webhooks(status)
    return [kind for kind in blind_spots(status) if kind not in failing]


def failing_webhooks(status: ManagementStatus) -> list[str]:
    """The kinds whose conversion webhook fails."""
    return sorted({each.unseen_kind for each in status.unseen if each.webhook})


def stopped_controllers(status: ManagementStatus) -> tuple[Controller, ...]:
    return stopped(status.controllers)


def as_shown(summary: PoolSummary, status: ManagementStatus) -> PoolSummary:
    """On data that is not live, health and progress are unknown."""
    if status.state == "live":
        return summary
    reason = f"Out of date; was {summary.health}"
    finding = Finding(STALE, "unknown", f"This data is out of date. {status.message}", status.last_contact)
    return replace(
        summary,
        health=Health.UNKNOWN,
        reason=reason,
        ready_verified=False,
        # The earlier problems have not been seen to recover, so they stay first.
        findings=tuple(sorted((*summary.findings, finding), key=lambda each: each.rank)),
        progress=replace(summary.progress, state=RolloutState.UNKNOWN, cause=finding.message, forecast=None),
    )


def scoped(status: ManagementStatus, principal: Principal) -> ManagementStatus:
    if principal.can_see(status.name, ""):
        return status

    def visible(namespace: str) -> bool:
        return principal.reaches(status.name, namespace)

    def is_theirs(each: Unreadable) -> bool:
        # A team must hear that its Cluster is left out, since its pools go with it.
        cluster = status.name, each.namespace, each.meta.cluster
        judge = principal.knowing(cluster, each.meta.labels) if each.kind == "Cluster" else principal
        return judge.can_see(*cluster)

    return replace(
        status,
        namespaces=tuple(filter(visible, status.namespaces)),
        unseen=tuple(each for each in status.unseen if not each.namespace or visible(each.namespace)),
        unreadable=tuple(filter(is_theirs, status.unreadable)),
        controllers=tuple(
            replace(each, used_in=each.used_in and tuple(filter(visible, each.used_in)))
            for each in status.controllers
            if (not each.watch_namespace or visible(each.watch_namespace))
            and (_concerns_everyone(each) or any(map(visible, each.used_in or ())))
        ),
    )


def without_others_stopped(
    status: ManagementStatus, principal: Principal, pools: Collection[PoolRow]
) -> ManagementStatus:
    """Without the stopped controllers on which only other teams in the principal's namespaces depend."""
    others = [
        each
        for each in status.controllers
        if each.state == "down" and not _concerns_everyone(each)
        if not any(principal.can_see(status.name, namespace) for namespace in each.used_in or ("",))
        if not any(_depends(row.summary, each) for row in pools)
    ]
    return replace(status, controllers=tuple(each for each in status.controllers if each not in others))


def for_pools(status: ManagementStatus, pools: Sequence[PoolRow]) -> ManagementStatus:
    """Without the stopped controllers that none of these pools depends on."""
    controllers = tuple(
        each
        for each in status.controllers
        if _concerns_everyone(each)
        or any(row.management == status.name and _depends(row.summary, each) for row in pools)
    )
    return replace(status, controllers=controllers)


def _concerns_everyone(controller: Controller) -> bool:
    watches_all = not (controller.watch_namespace or controller.watch_filter)
    return controller.used_in is None or (controller.is_core and watches_all)


def _depends(pool: PoolSummary, controller: Controller) -> bool:
    if pool.namespace not in (controller.used_in or ()):
        return False
    # A full list of findings may have been cut short.
    return len(pool.findings) >= MAX_FINDINGS or any(each.subject == controller.ref for each in pool.findings)
