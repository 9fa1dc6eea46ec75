"""How workers share work: a lease per management cluster, a list of live workers, and periodic job turns."""

import secrets
import time
from collections.abc import Sequence
from typing import Any

from redis import Redis

from topology.mirror import keys
from topology.mirror.keys import Keys

# The task takes about a second to be sent and another to start, so a standby takes over in about 10 s.
LEASE_MS = 8_000
RENEW_EVERY = 1.0
WORKER_GONE_AFTER_MS = 5_000
ASK_MS = 2_000

# A free lease is taken again, so that a flushed Redis is refilled from memory with no new list.
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return {0, 0} end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
if not holder then redis.call('DEL', KEYS[2]) end
return {1, redis.call('EXISTS', KEYS[2])}
"""
_RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"
_CHECK_IN = """
local now = redis.call('TIME')[1] * 1000
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
local new = redis.call('ZADD', KEYS[1], now, ARGV[1])
return {new, redis.call('ZRANGE', KEYS[1], 0, -1)}
"""


class LeaseLost(Exception):
    """Another writer has this management cluster."""


class Lease:
    """The right to write one management cluster.

    A worker that was frozen may wrongly believe that it still holds the lease, so every commit checks the
    token again inside Redis.
    """

    def __init__(self, redis: Redis, management: str, worker: str = "") -> None:
        self.redis = redis
        self.keys = Keys(management)
        self.token = f"{worker}:{secrets.token_hex(16)}"
        self.is_asked_for = False
        """Another writer is ready to carry on, as of the last renewal."""
        self._renewed = float("-inf")

    def acquire(self) -> bool:
        reply: Any = self.redis.eval(_HOLD, 2, self.keys.lease, self.keys.heir, self.token, LEASE_MS)
        held, self.is_asked_for = map(bool, reply)
        if held:
            self._renewed = time.monotonic()
        return held

    def ask(self) -> None:
        """Asks the holder to let go. Repeat it until `acquire` succeeds."""
        self.redis.set(self.keys.heir, self.token, px=ASK_MS)

    def keep(self) -> None:
        """Renews the lease.

        Cheap to call often. Only the writer's thread calls it, so a stuck writer loses it.
        """
        if time.monotonic() - self._renewed >= RENEW_EVERY and not self.acquire():
            raise LeaseLost

    def release(self) -> None:
        self.redis.eval(_RELEASE, 1, self.keys.lease, self.token)


def holders(redis: Redis, managements: Sequence[str]) -> dict[str, str | None]:
    """The worker that has each lease, if any has."""
    tokens: Any = redis.mget([Keys(name).lease for name in managements]) if managements else []
    workers = (token and token.decode().partition(":")[0] for token in tokens)
    return dict(zip(managements, workers, strict=True))


def check_in(redis: Redis, worker: str) -> tuple[list[str], bool]:
    """Records that this worker is alive. Returns the live workers, and whether it was among them before."""
    reply: Any = redis.eval(_CHECK_IN, 1, keys.WORKERS, worker, WORKER_GONE_AFTER_MS)
    new, workers = reply
    return [each.decode() for each in workers], not new


def check_out(redis: Redis, worker: str) -> None:
    redis.zrem(keys.WORKERS, worker)


def take_turn(redis: Redis, job: str, seconds: float) -> bool:
    """True for one caller in each period, across all workers."""
    return bool(redis.set(keys.turn(job), 1, nx=True, px=max(int(seconds * 1000), 1)))
