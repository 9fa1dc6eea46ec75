"""Which installation a Redis database belongs to. Two that shared one would share a mirror and a queue."""

from typing import Any, NamedTuple

from redis import ConnectionError, Redis

from topology.mirror import keys
from topology.mirror.leases import WORKER_GONE_AFTER_MS

_HAS_WORKERS = "redis.call('ZCOUNT', KEYS[2], redis.call('TIME')[1] * 1000 - ARGV[1], '+inf') > 0"
# One script, so that no process that starts at the same time sees or adds to what the last owner left.
_CLAIM = f"""
local owner = redis.call('GET', KEYS[1])
if owner then
    local id = string.match(owner, '%S*')
    if id == ARGV[2] or id ~= ARGV[4] or {_HAS_WORKERS} then return owner end
    for pattern = 5, #ARGV do
        local cursor = '0'
        repeat
            local page = redis.call('SCAN', cursor, 'MATCH', ARGV[pattern], 'COUNT', 1000)
            cursor = page[1]
            for _, key in ipairs(page[2]) do redis.call('UNLINK', key) end
        until cursor == '0'
    end
end
redis.call('SET', KEYS[1], ARGV[2] .. ' ' .. ARGV[3])
return redis.call('GET', KEYS[1])
"""
# The mirror and the queue, Django's cache, and the counts of requests.
_OUR_KEYS = ("capi:*", "capi-cache:*", "capi-site:*")


class Installation(NamedTuple):
    id: str
    database: str  # for people, with no credential

    @classmethod
    def parse(cls, stored: Any) -> "Installation":
        id, _, database = stored.decode(errors="replace").partition(" ")
        return cls(id, database)


class ForeignRedisError(ConnectionError):
    def __init__(self, owner: Installation) -> None:
        super().__init__(f"Redis belongs to another installation, which uses the {owner.database}.")
        self.owner = owner


# Only a server has one.
_ours: Installation | None = None


def act_for(installation: Installation) -> None:
    global _ours
    _ours = installation


def owner_of(redis: Redis) -> Installation | None:
    stored = redis.get(keys.OWNER)
    return Installation.parse(stored) if stored else None


def has_workers(redis: Redis) -> bool:
    return bool(redis.eval(f"return {_HAS_WORKERS}", 2, keys.OWNER, keys.WORKERS, WORKER_GONE_AFTER_MS))


def claim(redis: Redis, ours: Installation, instead_of: str = "") -> Installation:
    """Takes a Redis that has no owner, or whose owner is `instead_of` and has no worker. Gives the owner."""
    arguments = (WORKER_GONE_AFTER_MS, ours.id, ours.database, instead_of, *_OUR_KEYS)
    return Installation.parse(redis.eval(_CLAIM, 2, keys.OWNER, keys.WORKERS, *arguments))


def keep(redis: Redis) -> None:
    """Claims a Redis again that was flushed or restarted. Raises if another installation was quicker."""
    if _ours and (owner := claim(redis, _ours)).id != _ours.id:
        raise ForeignRedisError(owner)


def check_on_connect(connection: Any) -> None:
    """A Redis that was down at start, or has been replaced, may turn out to be someone else's."""
    connection.on_connect()
    if _ours:
        connection.send_command("GET", keys.OWNER)
        if (stored := connection.read_response()) and (owner := Installation.parse(stored)).id != _ours.id:
            raise ForeignRedisError(owner)
