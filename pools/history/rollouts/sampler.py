"""Samples each pool's size and each namespace's versions, when they change."""

from collections import Counter
from datetime import UTC, datetime

from pools.history.rollouts.models import SizeSample, VersionSample
from pools.history.rollouts.store import UnsavedRows
from topology.records import PoolKey
from topology.records.versions import parse_version

# Changes within one step share a row, so churn cannot write faster than this.
SIZE_STEP = 5
VERSION_STEP = 10


class Sampler:
    def __init__(self, management: str) -> None:
        self.management = management
        self.stale_namespaces: set[str] = set()  # those whose versions need counting again
        self._sizes: dict[PoolKey, tuple[int | None, int | None]] = {}
        self._versions: dict[str, dict[PoolKey, dict[str, int]]] = {}

    def note(
        self,
        batch: UnsavedRows,
        key: PoolKey,
        size: tuple[int | None, int | None],
        versions: dict[str, int],
        now: datetime,
    ) -> None:
        if self._sizes.get(key) != size:
            self._sizes[key] = size
            self._add(batch, key, now, desired=size[0], ready=size[1])
        versions = {version: count for version, count in versions.items() if parse_version(version)}
        pools = self._versions.setdefault(key.namespace, {})
        if pools.get(key) != versions:
            pools[key] = versions
            self.stale_namespaces.add(key.namespace)

    def forget(self, batch: UnsavedRows, key: PoolKey, now: datetime) -> None:
        self._sizes.pop(key, None)
        self._versions.get(key.namespace, {}).pop(key, None)
        self.stale_namespaces.add(key.namespace)
        self._add(batch, key, now, gone=True)

    def count_versions(self, batch: UnsavedRows, now: datetime) -> None:
        at = _step(now, VERSION_STEP)
        while self.stale_namespaces:
            namespace = self.stale_namespaces.pop()
            machines = dict(sum(map(Counter, self._versions.get(namespace, {}).values()), Counter[str]()))
            row = VersionSample(management=self.management, namespace=namespace, at=at, machines=machines)
            batch.versions[namespace, at] = row

    def _add(self, batch: UnsavedRows, key: PoolKey, now: datetime, **values: int | None) -> None:
        at = _step(now, SIZE_STEP)
        batch.sizes[key, at] = SizeSample(management=self.management, **key._asdict(), at=at, **values)


def _step(now: datetime, seconds: int) -> datetime:
    return datetime.fromtimestamp(now.timestamp() // seconds * seconds, UTC)
