"""Where something happened, and the IDs that every worker gives to the same thing."""

import functools
import hashlib
from typing import NamedTuple

import msgspec

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.records import BaseRecord, ClusterKey, PoolKey

Labels = tuple[tuple[str, str], ...]  # sorted


def stable_id(*parts: object) -> int:
    """Eight bytes, so that the indexes stay small."""
    return int.from_bytes(hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).digest(), signed=True)


def cluster_id(management: str, namespace: str, name: str) -> int:
    return stable_id("cluster", management, namespace, name)


def pool_id(management: str, key: PoolKey) -> int:
    return stable_id("pool", management, *key)


class Location(NamedTuple):
    management: str
    namespace: str = ""  # empty for what concerns a whole management cluster
    cluster: str = ""
    pool_kind: str = ""  # lower case
    pool_name: str = ""
    labels: Labels = ()

    @property
    def pool(self) -> PoolKey:
        return PoolKey(self.namespace, self.pool_kind, self.pool_name)

    @property
    def holder(self) -> PoolKey | ClusterKey:
        return self.pool if self.pool_name else ClusterKey(self.namespace, self.cluster)


class LocationIds(NamedTuple):
    place_id: int
    cluster_id: int
    pool_id: int | None


@functools.lru_cache(maxsize=4096)
def ids_of(location: Location) -> LocationIds:
    return LocationIds(
        stable_id(*location),
        cluster_id(location.management, location.namespace, location.cluster),
        pool_id(location.management, location.pool) if location.pool_name else None,
    )


@functools.lru_cache(maxsize=4096)
def shared(location: Location) -> Location:
    """One copy for all the machines of a pool."""
    return location


def location_of(
    management: str, records: PoolRecords | ClusterRecords, machine: BaseRecord | None = None
) -> Location:
    if isinstance(records, ClusterRecords):
        return Location(management, *records.key, labels=_labels(records.cluster))
    namespace, kind, name = records.key
    cluster = records.cluster.name if records.cluster else records.pool.meta.cluster
    labels = _labels(records.cluster, records.pool, machine)
    return shared(Location(management, namespace, cluster, kind, name, labels))


def _labels(*records: BaseRecord | None) -> Labels:
    merged = {key: value for each in records if each for key, value in each.meta.labels.items()}
    return tuple(sorted(merged.items()))
