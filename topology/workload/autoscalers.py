"""Polls the cluster autoscaler's status in workload clusters, and gives each pool its part."""

import threading
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from topology.graph.index import Index
from topology.kube.client import Client
from topology.kube.errors import Forbidden, NotFound
from topology.records import AutoscalerReport, ClusterKey, InfraPool, Pool, PoolType, Ref
from topology.workload.autoscaler_status import Status, read_status
from topology.workload.client import CONFIG_MAPS, explain
from topology.workload.sources import Sources

NAMESPACE, NAME = "kube-system", "cluster-autoscaler-status"
# The autoscaler writes every 10 seconds, but one pass over a large cluster can take minutes.
POLL_EVERY = 15.0
STALE_AFTER = timedelta(minutes=5)
_TIMEOUT = 10.0
_ABSENT = (
    f"There is no ConfigMap {NAMESPACE}/{NAME} in its cluster. "
    "No autoscaler runs for it, or it reports elsewhere."
)


class AutoscalerReports:
    """Used only by the writer's thread, and never blocks it on a workload cluster."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._pollers: dict[ClusterKey, _Poller] = {}
        self._reported: set[Ref] = set()

    def sync(self, index: Index) -> None:
        pools = [
            pool
            for pool in (
                *index.pools_of_type(PoolType.DEPLOYMENT),
                *index.pools_of_type(PoolType.MACHINE_POOL),
            )
            if (pool.autoscaler or pool.replicas_managed_by is not None)
            and self._sources.covers(*pool.cluster_key)
        ]
        wanted = {pool.cluster_key for pool in pools}
        for key in self._pollers.keys() - wanted:
            self._pollers.pop(key).stop()
        for key in wanted - self._pollers.keys():
            self._pollers[key] = _Poller(self._sources, key)
            self._pollers[key].start()
        reports = [found for pool in pools if (found := self._report(pool, index))]
        for report in reports:
            index.put(report)
        before, self._reported = self._reported, {each.ref for each in reports}
        for ref in filter(index.get, before - self._reported):
            index.remove(ref)

    def stop(self) -> None:
        for poller in self._pollers.values():
            poller.stop()

    def _report(self, pool: Pool, index: Index) -> AutoscalerReport | None:
        latest = self._pollers[pool.cluster_key].latest
        if latest is None:
            return None
        infra = index.get(pool.template.infra) if pool.template.infra else None
        return report_for(
            pool, infra.group_name if isinstance(infra, InfraPool) else "", latest, datetime.now(UTC)
        )


def report_for(pool: Pool, group_name: str, latest: Status | str, now: datetime) -> AutoscalerReport | None:
    """`latest` is the status, or why there is none. It holds no time that changes with every report."""
    meta = AutoscalerReport.meta_for(pool)
    # The Cluster API provider names a group by its object, and a cloud's provider by the cloud's name.
    name = f"{pool.kind}/{pool.namespace}/{pool.name}" if pool.autoscaler else group_name
    if not pool.autoscaler and (isinstance(latest, str) or name not in latest.scale_ups):
        return None  # Some other autoscaler may size it.
    if isinstance(latest, str):
        return AutoscalerReport(meta=meta, state="unread", message=latest)
    if now - latest.at > STALE_AFTER:
        return AutoscalerReport(meta=meta, state="stale", since=latest.at)
    group = latest.scale_ups.get(name)
    if group is None:
        return AutoscalerReport(meta=meta, state="unlisted")
    if latest.health.status == "Unhealthy":
        return AutoscalerReport(meta=meta, state="halted", since=latest.health.since)
    match group.status:
        case "Backoff":
            return AutoscalerReport(meta=meta, state="backoff", since=group.since, message=group.error)
        case "Unhealthy":
            return AutoscalerReport(meta=meta, state="unhealthy", since=group.since)
        case "InProgress":
            return AutoscalerReport(meta=meta, state="growing", since=group.since)
        case "NoActivity" | "NotNeeded":
            return AutoscalerReport(meta=meta, state="idle")
    return AutoscalerReport(meta=meta, state="unread", message="It reports a state that is not known here.")


class _Poller(threading.Thread):
    def __init__(self, sources: Sources, key: ClusterKey) -> None:
        super().__init__(name=f"autoscaler of {key.name}", daemon=True)
        self.latest: Status | str | None = None
        self._sources, self._key = sources, key
        self._client: Client | None = None
        self._stopping = threading.Event()
        self._written: tuple[datetime, datetime] | None = None

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            self.latest = self._read()
            self._stopping.wait(POLL_EVERY)

    def _read(self) -> Status | str:
        try:
            self._client = self._client or self._sources.connect(*self._key).with_timeout(_TIMEOUT)
            return self._by_our_clock(read_status(self._client.get(CONFIG_MAPS, NAMESPACE, NAME)))
        except NotFound:
            return _ABSENT
        # The server is not trusted to send even the right shape.
        except Exception as error:
            if not isinstance(error, Forbidden):
                self._client = None  # Its Secret may have a new address.
            return explain(error, f"get the ConfigMap {NAME}")

    def _by_our_clock(self, status: Status) -> Status:
        """A report is no newer than when we first saw it, so a fast clock cannot keep it current."""
        if self._written is None or self._written[0] != status.at:
            self._written = status.at, min(status.at, datetime.now(UTC))
        return replace(status, at=self._written[1])
