"""A set of Redis writes that is applied atomically, and only while the writer holds the lease."""

from collections.abc import Collection, Mapping

from topology.mirror.leases import Lease

# Lua can pass only so many arguments to one call.
_FIELDS_PER_COMMAND = 500

_COMMIT = """
local lease, meta = KEYS[1], KEYS[2]
local token, revision, heartbeat, contact_age = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if redis.call('GET', lease) ~= token then return 0 end
if revision ~= '' and (redis.call('HGET', meta, 'revision') or '0') ~= revision then return 0 end

local at = 5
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

-- A whole fleet's arguments take megabytes, which Redis would collect only over minutes.
pcall(function()
    if collectgarbage('count') < 8192 then return end
    for index = #ARGV, 1, -1 do ARGV[index] = nil end
    collectgarbage()
end)
return 1
"""

Value = str | bytes | int


class Batch:
    def __init__(self) -> None:
        self._arguments: list[Value] = []

    def __bool__(self) -> bool:
        return bool(self._arguments)

    def command(self, *words: Value) -> None:
        self._arguments += (len(words), *words)

    def set_fields(self, key: str, fields: Mapping[str, Value]) -> None:
        flat = [part for pair in fields.items() for part in pair]
        for start in range(0, len(flat), 2 * _FIELDS_PER_COMMAND):
            self.command("HSET", key, *flat[start : start + 2 * _FIELDS_PER_COMMAND])

    def delete_fields(self, key: str, fields: Collection[str]) -> None:
        names = list(fields)
        for start in range(0, len(names), _FIELDS_PER_COMMAND):
            self.command("HDEL", key, *names[start : start + _FIELDS_PER_COMMAND])

    def commit(
        self, lease: Lease, *, onto: int | None = None, contact_age: float | None = None, alive: bool = True
    ) -> bool:
        """Returns False, and writes nothing, if the lease is not ours or the stored revision is not `onto`.

        Times are stamped by Redis, so that the clocks of workers and web servers need not agree.
        """
        header: list[Value] = [
            lease.token,
            "" if onto is None else onto,
            int(alive),
            "" if contact_age is None else round(contact_age * 1000),
        ]
        return bool(
            lease.redis.eval(_COMMIT, 2, lease.keys.lease, lease.keys.meta, *header, *self._arguments)
        )
