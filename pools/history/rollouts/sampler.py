"""Samples each pool's size and each namespace's versions, when they change."""

from collections import Counter, defaultdict
from datetime import UTC, datetime

from pools.history.batch import HistoryBatch, Size
from pools.status.summary import PoolSummary
from topology.records import PoolKey
from topology.records.versions import parse_version

# Changes within one step share a row, so churn cannot write faster than this.
SIZE_STEP = 5
VERSION_STEP = 10


class Sampler:
    def __init__(self, namespaces: set[str]) -> None:
        self._changed = set(namespaces)  # those whose versions need a new sample
        self._sizes: dict[PoolKey, Size] = {}
        self._versions: dict[PoolKey, dict[str, int]] = {}
        self._totals: dict[str, Counter[str]] = defaultdict(Counter)

    @property
    def namespaces(self) -> set[str]:
        return {*self._changed, *self._totals}

    def note(self, batch: HistoryBatch, summary: PoolSummary, now: datetime) -> None:
        key, size = summary.key, Size(summary.desired, summary.ready)
        if self._sizes.get(key) != size:
            self._sizes[key] = batch.sizes[key, _step(now, SIZE_STEP)] = size
        versions = {version: count for version, count in summary.versions.items() if parse_version(version)}
        if self._versions.get(key) != versions:
            self._uncount(key)
            self._versions[key] = versions
            self._totals[key.namespace].update(versions)

    def forget(self, batch: HistoryBatch, key: PoolKey, now: datetime) -> None:
        self._sizes.pop(key, None)
        self._uncount(key)
        batch.sizes[key, _step(now, SIZE_STEP)] = Size(gone=True)

    def count_versions(self, batch: HistoryBatch, now: datetime) -> None:
        while self._changed:
            namespace = self._changed.pop()
            batch.versions[namespace, _step(now, VERSION_STEP)] = dict(+self._totals[namespace])

    def _uncount(self, key: PoolKey) -> None:
        self._totals[key.namespace].subtract(self._versions.pop(key, {}))
        self._changed.add(key.namespace)


def _step(now: datetime, seconds: int) -> datetime:
    return datetime.fromtimestamp(now.timestamp() // seconds * seconds, UTC)
