"""Remembers what Redis holds for a management cluster, and writes only the difference."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec.structs import replace
from redis import Redis

from topology.graph.differences import changed_items
from topology.graph.joined import ClusterRecords
from topology.mirror import packing
from topology.mirror.batch import Batch, Position
from topology.mirror.commit import Snapshot
from topology.mirror.keys import (
    MAX_REMOVALS,
    Digests,
    Holder,
    Keys,
    Table,
    bucket_name,
    holder_named,
    name_of,
    place,
    summary_table,
)
from topology.mirror.leases import Lease
from topology.mirror.status import Report
from topology.mirror.topics import CHANGES, LABELS, STATES, holder_topic, topics_changed
from topology.records import (
    AutoscalerReport,
    ClusterClass,
    ClusterKey,
    Controller,
    Record,
    Ref,
    Unseen,
    Workload,
)

_encode = msgspec.json.Encoder().encode


class _HeldRecord(NamedTuple):
    record: Record
    stored: int
    details: int


class _Held(msgspec.Struct):
    """The digests of several things are combined by XOR, so that one can be taken out again."""

    groups: list[Collection[Record]] = []
    records: dict[Ref, _HeldRecord] = {}
    buckets: list[tuple[object, int]] = []  # each with its digest
    summary: bytes = b""
    rows_digest: int = 0
    details_digest: int = 0
    stored_digest: int = 0
    cluster: ClusterKey | None = None
    labels: dict[str, str] | None = None  # a Cluster's own

    @property
    def digests(self) -> Digests:
        parts = _digest(self.summary), self.rows_digest, self.details_digest, self.stored_digest
        return Digests(*(f"{each:016x}" for each in parts))


class Store:
    """Starts empty, so the first commit must be given everything. Discard it if a commit fails."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._keys = keys = lease.keys
        pipeline = lease.redis.pipeline()
        pipeline.hgetall(keys.digests)
        pipeline.hmget(keys.meta, "revision", "part")
        pipeline.hgetall(keys.places)
        for table in ("pools", "clusters", "machines"):
            pipeline.hkeys(keys.table(table))
        pipeline.time()
        digests, (revision, part), places, pools, clusters, buckets, (seconds, micros) = pipeline.execute()
        # One that has a summary and no digests was left half-written.
        digests = dict.fromkeys([*pools, *clusters], b"unfinished") | digests
        self._inherited = {holder_named(name.decode()): digest.decode() for name, digest in digests.items()}
        self._inherited_places = {field.decode(): name.decode() for field, name in places.items()}
        self._inherited_buckets = Counter(name.decode().rpartition("#")[0] for name in buckets)
        self._committed = Position(int(revision or 0), (part or b"").decode())
        # Revisions start from the clock, so that none is reused even if Redis loses the last one.
        self._next = max(seconds * 1_000_000 + micros, self._committed.revision + 1)
        self._announced_live: bool | None = None
        self._held: dict[Holder, _Held] = {}
        self._holders: dict[str, tuple[Holder, ...]] = {}
        self._moved: set[str] = set()
        self._changed_namespaces: set[str] = set()
        self._changed_holders: set[Holder] = set()
        self._relabelled = False
        if part:  # Nothing was announced of the parts that an earlier writer left.
            namespaces: Any = lease.redis.hkeys(keys.revisions)
            self._changed_namespaces.update(each.decode() for each in namespaces)
            self._changed_holders.update(self._inherited)
        self._batch = Batch()
        self._batch.command("DEL", keys.classes, *map(keys.removals, get_args(Table)))
        # Redis may have been flushed or rolled back, so readers must not build on their earlier copies.
        self._batch.command("HSET", keys.meta, "floor", self._next)

    @property
    def pending(self) -> bool:
        return bool(self._batch)

    def inherited(self) -> list[Holder]:
        """What an earlier writer left, and we have not yet saved or dropped."""
        return list(self._inherited)

    def save(self, snapshot: Snapshot[Any]) -> None:
        holder, keys = snapshot.records.key, self._keys
        name, new = name_of(holder), holder not in self._held
        held = self._held.setdefault(holder, _Held())
        had_buckets = self._inherited_buckets.pop(name, len(held.buckets))
        before = held.digests
        self._note_cluster(held, snapshot)
        written, deleted = self._compare(holder, held, snapshot.records.groups())
        buckets = _compare_buckets(name, held, snapshot.buckets)
        held.summary = _encode(snapshot.summary)
        digests = held.digests
        if digests == before or self._inherited.pop(holder, None) == str(digests):
            return

        if digests.shown != before.shown:
            self._changed_holders.add(holder)
        head, rest = Batch(), Batch()
        if digests.summary != before.summary:
            self._write(head, summary_table(holder), name, held.summary)
        if new:
            rest.command("DEL", keys.records(name))
        rest.set_fields(keys.records(name), {f: packing.compress(v) for f, v in written.items()})
        rest.delete_fields(keys.records(name), deleted)
        for field, value in buckets.items():
            self._write(rest, "machines", field, value)
        self._delete_buckets(rest, name, range(len(held.buckets), had_buckets))
        rest.command("HSET", keys.digests, name, str(digests))
        if rest.is_large:
            # Until it has digests again, no reader keeps a copy of it, and no successor trusts it.
            head.command("HDEL", keys.digests, name)
            self._batch.extend(head)
            self._batch.extend(rest, divisible=True)
        else:
            head.extend(rest)
            self._batch.extend(head)

    def _note_cluster(self, held: _Held, snapshot: Snapshot[Any]) -> None:
        records, cluster = snapshot.records, snapshot.records.cluster
        if isinstance(records, ClusterRecords):
            labels = cluster.meta.labels if cluster else None
            self._relabelled |= labels != held.labels
            held.cluster, held.labels = records.key, labels
        else:
            held.cluster = (cluster or records.pool).cluster_key

    def drop(self, holder: Holder) -> None:
        held, name = self._held.pop(holder, None), name_of(holder)
        if held:
            self._compare(holder, held, [() for _ in held.groups])
        elif not self._inherited.pop(holder, None):
            return
        self._changed_holders.add(holder)
        batch, buckets = Batch(), len(held.buckets) if held else self._inherited_buckets.pop(name, 0)
        batch.command("DEL", self._keys.records(name))
        batch.command("HDEL", self._keys.digests, name)
        if isinstance(holder, ClusterKey):
            self._relabelled = True
            batch.command("HDEL", self._keys.cluster_revisions, name)
        self._delete(batch, summary_table(holder), name)
        self._delete_buckets(batch, name, range(buckets))
        self._batch.extend(batch)

    def save_class(self, ref: Ref, record: ClusterClass | None) -> None:
        field = place(ref.namespace, ref.kind, ref.name)
        self._changed_namespaces.add(ref.namespace)
        if record:
            self._batch.command("HSET", self._keys.classes, field, packing.compress(packing.encode(record)))
        else:
            self._batch.command("HDEL", self._keys.classes, field)

    def commit(self, report: Report, contact_age: float | None) -> bool:
        self._save_places()
        batch, self._batch = self._batch, Batch()
        changed = bool(batch)
        if batch.is_large:
            *parts, batch = batch.parts()
            self._announced_live = None
            if not all(self._commit_part(part, number, report) for number, part in enumerate(parts)):
                return False
        if changed:
            batch.command("HDEL", self._keys.meta, "part")
            batch.command("HSET", self._keys.meta, "revision", self._next)
            self._announce(batch)
        if (live := not (report.problem or report.syncing)) != self._announced_live:
            # Pages poll states only each second, and one may have been drawn during a shorter spell.
            batch.command("PUBLISH", CHANGES, STATES)
            self._announced_live = live
        batch.command("HSET", self._keys.meta, "report", _encode(report))
        if not batch.commit(self._lease, onto=self._committed, contact_age=contact_age):
            return False
        if changed:
            self._committed = Position(self._next)
            self._next += 1
        return True

    def _commit_part(self, part: Batch, number: int, report: Report) -> bool:
        """Nothing is live until the last part. Each needs the one before it, in case Redis has lost that."""
        onto, self._committed = self._committed, self._committed._replace(part=f"{self._next}:{number}")
        unfinished = _encode(replace(report, syncing=True))
        part.command("HSET", self._keys.meta, "part", self._committed.part, "report", unfinished)
        self._lease.keep()
        return part.commit(self._lease, onto=onto)

    def _announce(self, batch: Batch) -> None:
        holders, self._changed_holders = self._changed_holders, set()
        namespaces, self._changed_namespaces = self._changed_namespaces, set()
        namespaces.update(each.namespace for each in holders)
        batch.set_fields(self._keys.revisions, dict.fromkeys(namespaces, self._next))
        # A pool that goes changes its cluster's records too.
        clusters = {held.cluster for held in map(self._held.get, holders) if held and held.cluster}
        batch.set_fields(self._keys.cluster_revisions, dict.fromkeys(map(name_of, clusters), self._next))
        topics = topics_changed("mirror", self._keys.management, namespaces)
        topics.update([LABELS] if self._relabelled else [])
        self._relabelled = False
        topics.update(holder_topic(self._keys.management, each) for each in holders)
        batch.command("PUBLISH", CHANGES, " ".join(topics))

    # A part may end after any of these commands. Their order keeps every field of a journal in its table,
    # and leaves no hole among a holder's buckets.

    def _write(self, batch: Batch, table: Table, field: str, value: bytes) -> None:
        batch.command("HSET", self._keys.table(table), field, value)
        batch.command("ZADD", self._keys.journal(table), self._next, field)

    def _delete(self, batch: Batch, table: Table, field: str) -> None:
        batch.command("ZREM", self._keys.journal(table), field)
        batch.command("HDEL", self._keys.table(table), field)
        batch.command("ZADD", self._keys.removals(table), self._next, field)
        batch.command("ZREMRANGEBYRANK", self._keys.removals(table), 0, -MAX_REMOVALS - 1)

    def _delete_buckets(self, batch: Batch, holder: str, numbers: range) -> None:
        for number in reversed(numbers):
            self._delete(batch, "machines", bucket_name(holder, number))

    def _compare(
        self, holder: Holder, held: _Held, groups: list[Collection[Record]]
    ) -> tuple[dict[str, bytes], list[str]]:
        """Brings `held` up to date. Returns the fields to write, and those to delete."""
        changes = [changed_items(*pair) for pair in zip_longest(held.groups, groups, fillvalue=())]
        come = {record.meta.ref: record for _, records in changes for record in records}
        gone = {record.meta.ref for records, _ in changes for record in records} - come.keys()
        if gone:  # Two Machines can name one InfraMachine, so it may still be there.
            gone -= {record.meta.ref for group in groups for record in group}
        held.groups, written = groups, {}
        for ref in gone:
            old = held.records.pop(ref)
            held.stored_digest ^= old.stored
            held.details_digest ^= old.details
            self._place(old.record, holder, present=False)
        for ref, record in come.items():
            encoded, earlier = packing.encode(record), held.records.get(ref)
            unversioned = replace(record, meta=replace(record.meta, resource_version=""))
            new = held.records[ref] = _HeldRecord(
                record, _digest(encoded), _digest(packing.encode(unversioned))
            )
            held.stored_digest ^= new.stored ^ (earlier.stored if earlier else 0)
            held.details_digest ^= new.details ^ (earlier.details if earlier else 0)
            if not earlier:
                self._place(record, holder, present=True)
            if not earlier or earlier.stored != new.stored:
                written[_field(ref)] = encoded
        return written, list(map(_field, gone))

    def _place(self, record: Record, holder: Holder, present: bool) -> None:
        if isinstance(record, Controller | Unseen | Workload | AutoscalerReport):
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
        inherited, self._inherited_places = self._inherited_places, {}
        self._batch.set_fields(self._keys.places, dict(found.items() - inherited.items()))
        self._batch.delete_fields(self._keys.places, (moved | inherited.keys()) - found.keys())


def stored_records(redis: Redis, management: str) -> Iterator[Record]:
    """Every record that Redis holds for a management cluster. Shared ones come more than once."""
    keys = Keys(management)
    if not redis.hexists(keys.meta, "revision"):
        return  # Anything there is part of a first commit that was never finished.
    names: Any = redis.hkeys(keys.digests)
    for key in [*(keys.records(name.decode()) for name in names), keys.classes]:
        values: Any = redis.hvals(key)
        for value in values:
            try:
                yield packing.unpack(value)
            except ValueError:
                continue  # Written by another release, and about to be replaced.


def _compare_buckets(holder: str, held: _Held, buckets: Sequence[object]) -> dict[str, bytes]:
    """Brings `held` up to date, and returns the fields to write."""
    before, held.buckets, held.rows_digest, written = held.buckets, [], 0, {}
    for number, bucket in enumerate(buckets):
        old, old_digest = before[number] if number < len(before) else (None, 0)
        digest = old_digest
        if bucket is not old:
            field, encoded = bucket_name(holder, number), _encode(bucket)
            digest = _digest(field.encode() + encoded)
            if digest != old_digest:
                written[field] = encoded
        held.buckets.append((bucket, digest))
        held.rows_digest ^= digest
    return written


def _home(field: str, holders: tuple[Holder, ...]) -> Holder:
    """The pool or cluster under which a record is stored. Records that pools share go under their cluster."""
    return min(holders, key=lambda each: (name_of(each) != field, not isinstance(each, ClusterKey), each))


def _field(ref: Ref) -> str:
    return f"{ref.kind}/{ref.name}/{ref.namespace}/{ref.group}"


def _digest(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
