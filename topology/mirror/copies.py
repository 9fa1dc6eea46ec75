"""A web process's decoded copies of what is in Redis. Each read asks only for what is newer than its copy.

Every copy is checked against Redis on every read, so it is never behind. Reads are queued on the caller's
pipeline, and each gives back a function that takes its reply.
"""

import functools
import threading
from collections.abc import Callable, Collection, Sequence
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
from topology.mirror.recent import Recent
from topology.records import PoolKey, Ref

# Room for 200 open pools of 25 machines, and two of 1,000. About 110 MB, with their indexes.
MAX_RECORDS_KEPT = 16_000

# Values are joined in Redis because one long reply is parsed far faster than many short ones. A script
# holds what it reads five times over, so it leaves much or all of a table to HGETALL.
_TABLES = """
local function changes(have, most_removals, meta, rows, journal, removals)
    local revision, floor = unpack(redis.call('HMGET', meta, 'revision', 'floor'))
    if not revision then return {'0'} end
    if revision == have then return {} end
    if tonumber(have) < tonumber(floor) or tonumber(have) > tonumber(revision) then return {revision} end
    local removed = redis.call('ZRANGEBYSCORE', removals, '(' .. have, '+inf')
    -- Earlier removals that this reader has not seen may have been forgotten.
    if #removed >= most_removals then return {revision} end
    local names, values = redis.call('ZRANGEBYSCORE', journal, '(' .. have, '+inf'), {}
    if #names > math.max(200, redis.call('HLEN', rows) / 4) then return {revision} end
    for at, name in ipairs(names) do values[at] = redis.call('HGET', rows, name) end
    return {revision, table.concat(names, '\\n'), table.concat(values, ','), removed}
end
local replies = {}
for at = 1, #KEYS / 4 do
    replies[at] = changes(ARGV[at + 1], tonumber(ARGV[1]), unpack(KEYS, 4 * at - 3, 4 * at))
end
return replies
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


Slot = tuple[str, Table, type]
"""A management cluster, one of its tables, and the type to decode that as."""


class Tables:
    def __init__(self) -> None:
        self._copies: dict[Slot, Rows] = {}

    def read(
        self, pipeline: Pipeline, slots: Sequence[Slot], whole: Collection[Slot]
    ) -> Callable[[list[Any]], list[Rows | None]]:
        """None stands for a table that must be read again, among the `whole` ones.

        One script reads them all, because each command costs more in Python than it does in Redis.
        """
        copies = [self._copies.get(slot) or Rows() for slot in slots]
        names = [name for management, table, _ in slots for name in _keys_of(management, table)]
        pipeline.eval(_TABLES, len(names), *names, MAX_REMOVALS, *(each.revision for each in copies))
        fetched = [slot for slot in slots if slot in whole or slot not in self._copies]
        for management, table, _ in fetched:
            pipeline.hgetall(Keys(management).table(table))

        def finish(replies: list[Any]) -> list[Rows | None]:
            tables = dict(zip(fetched, replies[1:], strict=True))
            return list(map(self._finish, slots, copies, replies[0], map(tables.get, slots)))

        return finish

    def _finish(self, slot: Slot, have: Rows, reply: Any, whole: dict[bytes, bytes] | None) -> Rows | None:
        _, table, shape = slot
        removed: list[bytes]
        match reply:
            case []:
                return have
            case [b"0" as revision]:
                rows, names, values, removed = {}, b"", b"", []
            case [revision, names, values, removed]:
                rows = have.by_holder
            case [revision] if whole is not None:
                rows, names, values, removed = {}, b"\n".join(whole), b",".join(whole.values()), []
            case _:
                return None
        if names or removed:
            decoded = _list_decoder(shape).decode(b"[%s]" % values)
            # A field that was removed and is also here was written again afterwards.
            changes = dict.fromkeys(each.decode() for each in removed)
            changes |= zip(names.decode().split("\n"), decoded, strict=False)
            rows = _updated(rows, changes, bucketed=table == "machines")
        fresh = self._copies[slot] = Rows(revision, rows)
        return fresh


@functools.cache
def _keys_of(management: str, table: Table) -> tuple[str, ...]:
    keys = Keys(management)
    return keys.meta, keys.table(table), keys.journal(table), keys.removals(table)


@functools.cache
def _list_decoder(shape: Any) -> "msgspec.json.Decoder[list[Any]]":
    """Making one takes longer than decoding a few values."""
    return msgspec.json.Decoder(list[shape])


def _updated(rows: dict[Holder, Any], changes: dict[str, Any], *, bucketed: bool) -> dict[Holder, Any]:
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
    return with_changes(rows, changed)


def with_changes(rows: dict[Any, Any], changed: dict[Any, Any]) -> dict[Any, Any]:
    """A new dict in key order, since other threads may be iterating over the old one. None removes."""
    if not changed:
        return rows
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

    @property
    def size(self) -> int:
        return len(self._refs)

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
        self._copies: Recent[_Copy] = Recent(MAX_RECORDS_KEPT)

    def read(self, pipeline: Pipeline, keys: Keys, holder: Holder) -> Callable[[Any], Joined | None]:
        name = name_of(holder)
        copy = self._copies.get((keys, holder)) or _Copy(holder)
        have = copy.joined
        summaries = keys.table(summary_table(holder))
        names = keys.digests, summaries, keys.records(name), keys.table("machines")
        pipeline.eval(_HOLDER, len(names), *names, name, str(have.digests) if have else "")

        def finish(reply: Any) -> Joined | None:
            match reply:
                case [digests, summary, values, buckets]:
                    self._copies.keep((keys, holder), copy, len(values))
                    return copy.update(Digests.parse(digests), summary, values, buckets)
                case [_unchanged]:
                    self._copies.keep((keys, holder), copy, copy.size)
                    return have
                case _:
                    return None

        return finish
