"""How workers share work: a lease per management cluster, a list of live workers, and periodic job turns."""

import secrets
import time
from collections.abc import Sequence

from redis import Redis

from topology.mirror import keys
from topology.mirror.keys import Keys

# The task takes about a second to be sent and another to start, so a standby takes over in about 10 s.
LEASE_MS = 8_000
RENEW_EVERY = 1.0
WORKER_GONE_AFTER_MS = 5_000

# A free lease is taken again, so that a flushed Redis is refilled from memory with no new list.
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_CHECK_IN = """
local now = redis.call('TIME')[1] * 1000
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
return redis.call('ZCARD', KEYS[1])
"""


class LeaseLost(Exception):
    """Another writer has this management cluster."""


class Lease:
    """The right to write one management cluster.

    A worker that was frozen may wrongly believe that it still holds the lease, so every commit checks the
    token again inside Redis.
    """

    def __init__(self, redis: Redis, management: str) -> None:
        self.redis = redis
        self.keys = Keys(management)
        self.token = secrets.token_hex(16)
        self._renewed = float("-inf")

    def acquire(self) -> bool:
        held = bool(self.redis.eval(_HOLD, 1, self.keys.lease, self.token, LEASE_MS))
        if held:
            self._renewed = time.monotonic()
        return held

    def keep(self) -> None:
        """Renews the lease.

        Cheap to call often. Only the writer's thread calls it, so a stuck writer loses it.
        """
        if time.monotonic() - self._renewed >= RENEW_EVERY and not self.acquire():
            raise LeaseLost

    def release(self) -> None:
        self.redis.eval(_RELEASE, 1, self.keys.lease, self.token)


def unleased(redis: Redis, managements: Sequence[str]) -> list[str]:
    holders = redis.mget([Keys(name).lease for name in managements]) if managements else []
    return [name for name, holder in zip(managements, holders, strict=True) if holder is None]


def check_in(redis: Redis, worker: str) -> int:
    """Record that this worker is alive, and return the number of live workers."""
    return int(redis.eval(_CHECK_IN, 1, keys.WORKERS, worker, WORKER_GONE_AFTER_MS))


def check_out(redis: Redis, worker: str) -> None:
    redis.zrem(keys.WORKERS, worker)


def take_turn(redis: Redis, job: str, seconds: float) -> bool:
    """True for one caller in each period, across all workers."""
    return bool(redis.set(keys.turn(job), 1, nx=True, px=max(int(seconds * 1000), 1)))
