"""A set of Redis writes that is applied atomically, and only while the writer holds the lease."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from topology.mirror.leases import Lease

# Lua can pass only so many arguments to one call.
_FIELDS_PER_COMMAND = 500
# While a script runs, Redis holds its arguments twice over, beside the data. More than this goes in parts.
PART_BYTES = 1_500_000
_OVERHEAD_PER_WORD = 32

_COMMIT = """
local lease, meta = KEYS[1], KEYS[2]
local token, revision, part, heartbeat, contact_age = unpack(ARGV, 1, 5)
if redis.call('GET', lease) ~= token then return 0 end
local stored = redis.call('HMGET', meta, 'revision', 'part')
if revision ~= '' and ((stored[1] or '0') ~= revision or (stored[2] or '') ~= part) then return 0 end

local at = 6
while at <= #ARGV do
    local length = tonumber(ARGV[at])
    -- An account that may not publish must still be able to commit.
    local call = ARGV[at + 1] == 'PUBLISH' and redis.pcall or redis.call
    call(unpack(ARGV, at + 1, at + length))
    at = at + length + 1
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('HSET', meta, 'heartbeat', string.format('%d', heartbeat == '1' and now or 0))
if contact_age ~= '' then redis.call('HSET', meta, 'contact', string.format('%d', now - contact_age)) end

-- The arguments of a large commit take megabytes, which Redis would collect only over minutes.
pcall(function()
    if collectgarbage('count') < 2048 then return end
    for index = #ARGV, 1, -1 do ARGV[index] = nil end
    collectgarbage()
end)
return 1
"""

Value = str | bytes | int


class Position(NamedTuple):
    """How far the writes to Redis have come."""

    revision: int
    part: str = ""  # the last that was written of an unfinished commit


class Batch:
    def __init__(self) -> None:
        self._steps: list[tuple[list[Value], int]] = []  # arguments that must go together, and their size
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._steps)

    @property
    def is_large(self) -> bool:
        return self._size > PART_BYTES

    def command(self, *words: Value) -> None:
        size = sum(len(each) for each in words if not isinstance(each, int))
        self._add([len(words), *words], size + _OVERHEAD_PER_WORD * len(words))

    def extend(self, other: "Batch", *, divisible: bool = False) -> None:
        if divisible:
            for step in other._steps:
                self._add(*step)
        else:
            self._add(other._arguments(), other._size)

    def parts(self) -> Iterator["Batch"]:
        part = Batch()
        for arguments, size in self._steps:
            if part and part._size + size > PART_BYTES:
                yield part
                part = Batch()
            part._add(arguments, size)
        yield part

    def set_fields(self, key: str, fields: Mapping[str, Value]) -> None:
        flat = [part for pair in fields.items() for part in pair]
        for start in range(0, len(flat), 2 * _FIELDS_PER_COMMAND):
            self.command("HSET", key, *flat[start : start + 2 * _FIELDS_PER_COMMAND])

    def delete_fields(self, key: str, fields: Collection[str]) -> None:
        names = list(fields)
        for start in range(0, len(names), _FIELDS_PER_COMMAND):
            self.command("HDEL", key, *names[start : start + _FIELDS_PER_COMMAND])

    def commit(
        self,
        lease: Lease,
        *,
        onto: Position | None = None,
        contact_age: float | None = None,
        alive: bool = True,
    ) -> bool:
        """Returns False, and writes nothing, if the lease is not ours or Redis is not at `onto`.

        Times are stamped by Redis, so that the clocks of workers and web servers need not agree.
        """
        header: list[Value] = [
            lease.token,
            *(onto or ("", "")),
            int(alive),
            "" if contact_age is None else round(contact_age * 1000),
        ]
        return bool(
            lease.redis.eval(_COMMIT, 2, lease.keys.lease, lease.keys.meta, *header, *self._arguments())
        )

    def _add(self, arguments: list[Value], size: int) -> None:
        self._steps.append((arguments, size))
        self._size += size

    def _arguments(self) -> list[Value]:
        return [each for arguments, _ in self._steps for each in arguments]
