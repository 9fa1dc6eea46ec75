"""Samples each pool's size and each namespace's versions, when they change."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

from pools.history.batch import HistoryBatch, Size, VersionCounts
from pools.history.entries import storable
from pools.status.summary import PoolSummary
from topology.records import PoolKey
from topology.records.versions import parse_version

# Changes within one step share a row, so churn cannot write faster than this.
SIZE_STEP = 5
VERSION_STEP = 10


class _Namespace:
    """Running totals, so that a change to one pool does not count them all again."""

    def __init__(self) -> None:
        self.pools: dict[PoolKey, tuple[dict[str, int], dict[str, str]]] = {}  # versions and labels
        self._machines = Counter[str]()
        self._labels: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, key: PoolKey, versions: dict[str, int], labels: dict[str, str]) -> None:
        self.remove(key)
        self.pools[key] = versions, labels
        self._machines.update(versions)
        for name, value in labels.items():
            self._labels[name][value] += 1

    def remove(self, key: PoolKey) -> None:
        versions, labels = self.pools.pop(key, ({}, {}))
        self._machines.subtract(versions)
        for name, value in labels.items():
            self._labels[name][value] -= 1
            if not self._labels[name][value]:
                del self._labels[name][value]

    def counts(self) -> VersionCounts:
        labels: dict[str, str | None] = {}
        for name, values in self._labels.items():
            if values:
                value = next(iter(values))
                labels[storable(name)] = storable(value) if values[value] == len(self.pools) else None
        return VersionCounts(dict(+self._machines), labels)


class Sampler:
    def __init__(self, namespaces: set[str]) -> None:
        self._changed = set(namespaces)  # those whose versions need a new sample
        self._sizes: dict[PoolKey, Size] = {}
        self._totals: dict[str, _Namespace] = defaultdict(_Namespace)

    @property
    def namespaces(self) -> set[str]:
        return {*self._changed, *self._totals}

    def note(self, batch: HistoryBatch, summary: PoolSummary, now: datetime) -> None:
        key, size = summary.key, Size(summary.desired, summary.ready)
        if self._sizes.get(key) != size:
            self._sizes[key] = batch.sizes[key, _step(now, SIZE_STEP)] = size
        versions = {version: count for version, count in summary.versions.items() if parse_version(version)}
        namespace = self._totals[key.namespace]
        if namespace.pools.get(key) != (versions, summary.labels):
            namespace.add(key, versions, summary.labels)
            self._changed.add(key.namespace)

    def forget(self, batch: HistoryBatch, key: PoolKey, now: datetime) -> None:
        self._sizes.pop(key, None)
        self._totals[key.namespace].remove(key)
        self._changed.add(key.namespace)
        batch.sizes[key, _step(now, SIZE_STEP)] = Size(gone=True)

    def count_versions(self, batch: HistoryBatch, now: datetime) -> None:
        while self._changed:
            namespace = self._changed.pop()
            batch.versions[namespace, _step(now, VERSION_STEP)] = self._totals[namespace].counts()


def _step(now: datetime, seconds: int) -> datetime:
    return datetime.fromtimestamp(now.timestamp() // seconds * seconds, UTC)
