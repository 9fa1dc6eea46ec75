"""A web process's decoded copies of what is in Redis. Each read asks only for what is newer than its copy.

Every copy is checked against Redis on every read, so it is never behind. Reads are queued on the caller's
pipeline, and each gives back a function that takes its reply.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import msgspec
from redis.client import Pipeline

from topology.graph.index import Index
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.keys import (
    MAX_REMOVALS,
    Digests,
    Holder,
    Keys,
    Table,
    holder_named,
    name_of,
    summary_table,
)
from topology.mirror.packing import unpack
from topology.records import PoolKey, Ref

# About 50 MB, with their indexes.
MAX_RECORDS_KEPT = 8_000

# Values are joined in Redis because one long reply is parsed far faster than a thousand short ones.
_TABLE = """
local meta, rows, journal, removals = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local have, most_removals = ARGV[1], tonumber(ARGV[2])
local revision, floor = unpack(redis.call('HMGET', meta, 'revision', 'floor'))
if not revision then return {'0', 1, '', '', {}} end
if revision == have then return {revision, 0, '', '', {}} end
local whole = tonumber(have) < tonumber(floor) or tonumber(have) > tonumber(revision)
local removed = whole and {} or redis.call('ZRANGEBYSCORE', removals, '(' .. have, '+inf')
-- Earlier removals that this reader has not seen may have been forgotten.
if #removed >= most_removals then whole, removed = true, {} end
local names, values = redis.call('ZRANGEBYSCORE', journal, whole and '-inf' or '(' .. have, '+inf'), {}
for at, name in ipairs(names) do values[at] = redis.call('HGET', rows, name) end
return {revision, whole and 1 or 0, table.concat(names, '\\n'), table.concat(values, ','), removed}
"""
_HOLDER = """
local digests, summaries, records, machines = unpack(KEYS)
local name, have = ARGV[1], ARGV[2]
local digest = redis.call('HGET', digests, name)
if not digest then return {} end
if digest == have then return {digest} end
local buckets = {}
repeat
    local bucket = redis.call('HGET', machines, name .. '#' .. #buckets)
    buckets[#buckets + 1] = bucket or nil
until not bucket
return {digest, redis.call('HGET', summaries, name), redis.call('HVALS', records), buckets}
"""


class Rows(msgspec.Struct, frozen=True):
    revision: bytes = b"0"
    by_holder: dict[Holder, Any] = {}  # its summary, or a tuple of its buckets


class Tables:
    def __init__(self) -> None:
        self._copies: dict[tuple[Keys, Table, type], Rows] = {}

    def read(self, pipeline: Pipeline, keys: Keys, table: Table, shape: type) -> Callable[[Any], Rows]:
        slot = (keys, table, shape)
        have = self._copies.get(slot, Rows())
        names = keys.meta, keys.table(table), keys.journal(table), keys.removals(table)
        pipeline.eval(_TABLE, len(names), *names, have.revision, MAX_REMOVALS)

        def finish(reply: Any) -> Rows:
            revision, whole, fields, values, removed = reply
            rows = {} if whole else have.by_holder
            if fields or removed:
                decoded = msgspec.json.decode(b"[%s]" % values, type=list[shape])  # type: ignore[valid-type]
                # A field that was removed and is also here was written again afterwards.
                changes = dict.fromkeys(each.decode() for each in removed)
                changes |= zip(fields.decode().split("\n"), decoded, strict=False)
                rows = _updated(rows, changes, bucketed=table == "machines")
            fresh = self._copies[slot] = Rows(revision, rows)
            return fresh

        return finish


def _updated(rows: dict[Holder, Any], changes: dict[str, Any], *, bucketed: bool) -> dict[Holder, Any]:
    """A new dict in key order, since other threads may be iterating over the old one. None removes."""
    changed: dict[Holder, Any] = {}
    if bucketed:
        for field, bucket in changes.items():
            name, _, number = field.rpartition("#")
            holder = holder_named(name)
            if holder not in changed:
                changed[holder] = dict(enumerate(rows.get(holder, ())))
            changed[holder][int(number)] = bucket
        for holder, buckets in changed.items():
            changed[holder] = tuple(each for _, each in sorted(buckets.items()) if each is not None) or None
    else:
        changed = {holder_named(name): value for name, value in changes.items()}
    updated = rows | changed
    if len(updated) > len(rows) or any(each is None for each in changed.values()):
        return {holder: updated[holder] for holder in sorted(updated) if updated[holder] is not None}
    return updated


class Joined(msgspec.Struct, frozen=True):
    digests: Digests
    summary: bytes
    buckets: list[bytes]
    records: PoolRecords | ClusterRecords


class _Copy:
    """One pool or cluster. When a few of a thousand records change, only those are decoded again."""

    def __init__(self, holder: Holder) -> None:
        self.joined: Joined | None = None
        self._holder = holder
        self._lock = threading.Lock()
        self._index = Index()
        self._refs: dict[bytes, Ref] = {}

    def update(
        self, digests: Digests, summary: bytes, values: list[bytes], buckets: list[bytes]
    ) -> Joined | None:
        # Many requests arrive together after a change. The first decodes, and the rest reuse its result.
        with self._lock:
            if not self.joined or self.joined.digests != digests:
                added = {value: unpack(value) for value in values if value not in self._refs}
                gone = {self._refs.pop(value) for value in self._refs.keys() - values}
                for ref in gone - {record.ref for record in added.values()}:
                    self._index.remove(ref)
                for value, record in added.items():
                    self._refs[value] = record.ref
                    self._index.put(record)
                key = self._holder
                records = self._index.pool(key) if isinstance(key, PoolKey) else self._index.cluster(key)
                self.joined = Joined(digests, summary, buckets, records) if records else None
            return self.joined


class Holders:
    """A cache of the most recently read pools and clusters."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._copies: OrderedDict[tuple[Keys, Holder], tuple[_Copy, int]] = OrderedDict()
        self._size = 0

    def read(self, pipeline: Pipeline, keys: Keys, holder: Holder) -> Callable[[Any], Joined | None]:
        name = name_of(holder)
        copy, size = self._copies.get((keys, holder)) or (_Copy(holder), 0)
        have = copy.joined
        summaries = keys.table(summary_table(holder))
        names = keys.digests, summaries, keys.records(name), keys.table("machines")
        pipeline.eval(_HOLDER, len(names), *names, name, str(have.digests) if have else "")

        def finish(reply: Any) -> Joined | None:
            match reply:
                case [digests, summary, values, buckets]:
                    self._keep((keys, holder), copy, len(values))
                    return copy.update(Digests.parse(digests), summary, values, buckets)
                case [_unchanged]:
                    self._keep((keys, holder), copy, size)
                    return have
                case _:
                    return None

        return finish

    def _keep(self, slot: tuple[Keys, Holder], copy: _Copy, size: int) -> None:
        with self._lock:
            self._size += size - self._copies.pop(slot, (copy, 0))[1]
            self._copies[slot] = (copy, size)
            while self._size > MAX_RECORDS_KEPT and len(self._copies) > 1:
                self._size -= self._copies.popitem(last=False)[1][1]
