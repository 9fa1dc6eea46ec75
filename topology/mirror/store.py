"""Remembers what Redis holds for a management cluster, and writes only the difference."""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec
from redis import Redis

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror import packing, search
from topology.mirror.batch import Batch
from topology.mirror.keys import (
    CHANGES,
    Holder,
    Keys,
    Table,
    holder_named,
    name_of,
    place,
    summary_table,
    topic,
)
from topology.mirror.leases import Lease
from topology.records import ClusterClass, ClusterKey, Controller, Record, Ref, Unseen, Workload

_encode = msgspec.json.Encoder().encode


class _Held(msgspec.Struct):
    records: dict[Ref, tuple[Record, int]] = {}
    """Each with the digest of its encoding."""
    records_digest: int = 0
    summary: bytes = b""
    search_digest: int = 0
    machines_digest: int = 0

    @property
    def digest(self) -> str:
        """A digest of the content only, so that all writers agree on it and it can be a cache key."""
        tables = self.search_digest ^ self.machines_digest ^ _digest(self.summary)
        return f"{self.records_digest ^ tables:016x}"


class Store:
    """Starts empty, so the first commit must be given everything. Discard it if a commit fails."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._keys = keys = lease.keys
        pipeline = lease.redis.pipeline()
        pipeline.hgetall(keys.digests)
        pipeline.hget(keys.meta, "revision")
        pipeline.time()
        digests, revision, (seconds, microseconds) = pipeline.execute()
        self._inherited = {holder_named(name.decode()): digest.decode() for name, digest in digests.items()}
        self._committed = int(revision or 0)
        # Revisions start from the clock, so that none is reused even if Redis loses the last one.
        self._next = max(seconds * 1_000_000 + microseconds, self._committed + 1)
        self._held: dict[Holder, _Held] = {}
        self._holders: dict[str, tuple[Holder, ...]] = {}
        self._moved: set[str] = set()
        self._changed_namespaces: set[str] = set()
        self._batch = Batch()
        self._batch.command("DEL", keys.places, keys.classes)
        self._reset_readers()

    @property
    def pending(self) -> bool:
        return bool(self._batch)

    def inherited(self) -> list[Holder]:
        """What an earlier writer left, and we have not yet saved or dropped."""
        return list(self._inherited)

    def save(
        self,
        joined: PoolRecords | ClusterRecords,
        summary: object,
        *,
        records_changed: bool,
        machines: object = None,
    ) -> None:
        holder, name = joined.key, name_of(joined.key)
        new = holder not in self._held
        held = self._held.setdefault(holder, _Held())
        written: dict[str, bytes] = {}
        deleted: list[str] = []
        rows: dict[Table, bytes] = {}
        before = held.records
        if new or records_changed:
            written, deleted = self._compare(holder, held, joined.records())
        if deleted or (written and not _found_alike(before, held.records)):
            row = _encode(
                search.pool_row(joined) if isinstance(joined, PoolRecords) else search.cluster_row(joined)
            )
            if held.search_digest != _digest(row):
                held.search_digest, rows["search"] = _digest(row), row
        if machines is not None and held.machines_digest != (digest := _digest(row := _encode(machines))):
            held.machines_digest, rows["machines"] = digest, row
        if held.summary != (encoded := _encode(summary)):
            held.summary = rows[summary_table(holder)] = encoded
        if not (written or deleted or rows) or self._inherited.pop(holder, None) == held.digest:
            return

        self._changed_namespaces.add(holder.namespace)
        if new:
            self._batch.command("DEL", self._keys.records(name))
        self._batch.set_fields(self._keys.records(name), {f: packing.compress(v) for f, v in written.items()})
        self._batch.delete_fields(self._keys.records(name), deleted)
        self._batch.command("HSET", self._keys.digests, name, held.digest)
        for table, value in rows.items():
            self._batch.command("HSET", self._keys.table(table), name, value)
            self._batch.command("ZADD", self._keys.journal(table), self._next, name)

    def drop(self, holder: Holder) -> None:
        held = self._held.pop(holder, None)
        if held:
            self._compare(holder, held, iter(()))
        elif not self._inherited.pop(holder, None):
            return
        name = name_of(holder)
        self._changed_namespaces.add(holder.namespace)
        self._batch.command("DEL", self._keys.records(name))
        self._batch.command("HDEL", self._keys.digests, name)
        tables: tuple[Table, ...] = (summary_table(holder), "search", "machines")
        for table in tables:
            self._batch.command("HDEL", self._keys.table(table), name)
            self._batch.command("ZREM", self._keys.journal(table), name)
        self._reset_readers()

    def save_class(self, ref: Ref, record: ClusterClass | None) -> None:
        field = place(ref.namespace, ref.kind, ref.name)
        self._changed_namespaces.add(ref.namespace)
        if record:
            self._batch.command("HSET", self._keys.classes, field, packing.compress(packing.encode(record)))
        else:
            self._batch.command("HDEL", self._keys.classes, field)

    def commit(self, report: bytes, contact_age: float | None) -> bool:
        self._save_places()
        batch, self._batch = self._batch, Batch()
        changed = bool(batch)
        if changed:
            batch.command("HSET", self._keys.meta, "revision", self._next)
            self._announce(batch)
        batch.command("HSET", self._keys.meta, "report", report)
        if not batch.commit(self._lease, onto=self._committed, contact_age=contact_age):
            return False
        if changed:
            self._committed = self._next
            self._next += 1
        return True

    def _announce(self, batch: Batch) -> None:
        namespaces, self._changed_namespaces = self._changed_namespaces, set()
        batch.set_fields(self._keys.revisions, dict.fromkeys(namespaces, self._next))
        topics = [topic(self._keys.management, each) for each in ("", *namespaces)]
        batch.command("PUBLISH", CHANGES, " ".join([topic(), *topics]))

    def _compare(
        self, holder: Holder, held: _Held, records: Iterator[Record]
    ) -> tuple[dict[str, bytes], list[str]]:
        """Brings `held` up to date. Returns the fields to write, and those to delete."""
        before, held.records = dict(held.records), {}
        written = {}
        for record in records:
            ref = record.meta.ref
            old = before.pop(ref, None)
            if old and old[0] is record:
                held.records[ref] = old
            elif ref not in held.records:
                encoded = packing.encode(record)
                digest = _digest(encoded)
                held.records[ref] = (record, digest)
                if not old:
                    self._place(record, holder, present=True)
                if not old or old[1] != digest:
                    held.records_digest ^= digest ^ (old[1] if old else 0)
                    written[_field(ref)] = encoded
        for record, digest in before.values():
            held.records_digest ^= digest
            self._place(record, holder, present=False)
        return written, [_field(ref) for ref in before]

    def _place(self, record: Record, holder: Holder, present: bool) -> None:
        if isinstance(record, Controller | Unseen | Workload):
            return
        field = place(record.namespace, record.kind, record.name)
        others = tuple(each for each in self._holders.pop(field, ()) if each != holder)
        if holders := (*others, holder) if present else others:
            self._holders[field] = holders
        self._moved.add(field)

    def _save_places(self) -> None:
        moved, self._moved = self._moved, set()
        found = {
            field: name_of(_home(field, self._holders[field])) for field in moved if field in self._holders
        }
        self._batch.set_fields(self._keys.places, found)
        self._batch.delete_fields(self._keys.places, moved - found.keys())

    def _reset_readers(self) -> None:
        """The journals record no removals, so a reader whose copy is older than this must fetch it all."""
        self._batch.command("HSET", self._keys.meta, "floor", self._next)


def stored_records(redis: Redis, management: str) -> Iterator[Record]:
    """Every record that Redis holds for a management cluster. Shared ones come more than once."""
    keys = Keys(management)
    names: Any = redis.hkeys(keys.digests)
    for key in [*(keys.records(name.decode()) for name in names), keys.classes]:
        values: Any = redis.hvals(key)
        for value in values:
            try:
                yield packing.unpack(value)
            except ValueError:
                continue  # Written by another release, and about to be replaced.


def _found_alike(before: dict[Ref, tuple[Record, int]], after: dict[Ref, tuple[Record, int]]) -> bool:
    """Most changes are to a machine's conditions, which leave its pool's search terms as they were."""
    return len(before) == len(after) and all(
        (old := before.get(ref)) is each or (old and search.same_terms(old[0], each[0]))
        for ref, each in after.items()
    )


def _home(field: str, holders: tuple[Holder, ...]) -> Holder:
    """The pool or cluster under which a record is stored. Records that pools share go under their cluster."""
    return min(holders, key=lambda each: (name_of(each) != field, not isinstance(each, ClusterKey), each))


def _field(ref: Ref) -> str:
    return f"{ref.kind}/{ref.name}/{ref.namespace}/{ref.group}"


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
