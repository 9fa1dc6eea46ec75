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
from topology.mirror.keys import Holder, Keys, Table, holder_named, name_of, summary_table
from topology.mirror.packing import unpack
from topology.records import PoolKey, Ref

# About 50 MB, with their indexes.
MAX_RECORDS_KEPT = 8_000

# Values are joined in Redis because one long reply is parsed far faster than a thousand short ones.
_TABLE = """
local meta, rows, journal, have = KEYS[1], KEYS[2], KEYS[3], ARGV[1]
local revision, floor = unpack(redis.call('HMGET', meta, 'revision', 'floor'))
if not revision then return {'0', 1, '', ''} end
if revision == have then return {revision, 0, '', ''} end
local whole = tonumber(have) < tonumber(floor) or tonumber(have) > tonumber(revision)
local names, values = redis.call('ZRANGEBYSCORE', journal, whole and '-inf' or '(' .. have, '+inf'), {}
for at, name in ipairs(names) do values[at] = redis.call('HGET', rows, name) end
return {revision, whole and 1 or 0, table.concat(names, '\\n'), table.concat(values, ',')}
"""
_HOLDER = """
local digests, summaries, records, name, have = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
local digest = redis.call('HGET', digests, name)
if not digest then return {} end
if digest == have then return {digest} end
return {digest, redis.call('HGET', summaries, name), redis.call('HVALS', records)}
"""


class Rows(msgspec.Struct, frozen=True):
    revision: bytes = b"0"
    by_holder: dict[Holder, Any] = {}


class Tables:
    def __init__(self) -> None:
        self._copies: dict[tuple[Keys, Table, type], Rows] = {}

    def read(self, pipeline: Pipeline, keys: Keys, table: Table, shape: type) -> Callable[[Any], Rows]:
        slot = (keys, table, shape)
        have = self._copies.get(slot, Rows())
        pipeline.eval(_TABLE, 3, keys.meta, keys.table(table), keys.journal(table), have.revision)

        def finish(reply: Any) -> Rows:
            revision, whole, names, values = reply
            rows = {} if whole else have.by_holder
            if names:
                decoded = msgspec.json.decode(b"[%s]" % values, type=list[shape])  # type: ignore[valid-type]
                # A new dict, because other threads may be iterating over the old one.
                rows = rows | dict(zip(map(holder_named, names.decode().split("\n")), decoded, strict=True))
                if whole or len(rows) != len(have.by_holder):
                    rows = {holder: rows[holder] for holder in sorted(rows)}
            fresh = self._copies[slot] = Rows(revision, rows)
            return fresh

        return finish


class Joined(msgspec.Struct, frozen=True):
    digest: str
    summary: bytes
    records: PoolRecords | ClusterRecords


class _Copy:
    """One pool or cluster. When a few of a thousand records change, only those are decoded again."""

    def __init__(self, holder: Holder) -> None:
        self.joined: Joined | None = None
        self._holder = holder
        self._lock = threading.Lock()
        self._index = Index()
        self._refs: dict[bytes, Ref] = {}

    def update(self, digest: bytes, summary: bytes, values: list[bytes]) -> Joined | None:
        # Many requests arrive together after a change. The first decodes, and the rest reuse its result.
        with self._lock:
            if not self.joined or self.joined.digest != digest.decode():
                added = {value: unpack(value) for value in values if value not in self._refs}
                for value in self._refs.keys() - values:
                    self._index.remove(self._refs.pop(value))
                for value, record in added.items():
                    self._refs[value] = record.ref
                    self._index.put(record)
                key = self._holder
                records = self._index.pool(key) if isinstance(key, PoolKey) else self._index.cluster(key)
                self.joined = Joined(digest.decode(), summary, records) if records else None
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
        pipeline.eval(
            _HOLDER, 3, keys.digests, summaries, keys.records(name), name, have.digest if have else ""
        )

        def finish(reply: Any) -> Joined | None:
            match reply:
                case [digest, summary, values]:
                    self._keep((keys, holder), copy, len(values))
                    return copy.update(digest, summary, values)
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
