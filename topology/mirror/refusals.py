"""Why a Redis that answers still takes no write."""

from redis import Redis, RedisError
from redis.exceptions import OutOfMemoryError, ReadOnlyError

from topology.mirror import keys

FULL = "Redis is full, so the fleet's data cannot be kept up to date. Raise its maxmemory."
REPLICA = "Redis is a read-only replica, so the fleet's data cannot be kept up to date. Use its primary."


def try_write(redis: Redis) -> None:
    """Raises what a write would, and stores nothing: the key never exists."""
    redis.set(keys.turn("never"), 1, xx=True)


def explain_refusal(error: BaseException | None) -> str:
    """Empty for any other fault. A script's or a transaction's error only quotes the cause."""
    if not isinstance(error, RedisError):
        return ""
    if isinstance(error, OutOfMemoryError) or "'maxmemory'" in str(error):
        return FULL
    return REPLICA if is_replica(error) else ""


def is_replica(error: RedisError) -> bool:
    # redis-py's Sentinel connection words it in the second way.
    return isinstance(error, ReadOnlyError) or any(
        words in str(error) for words in ("read only replica", "master is now a slave")
    )


def write_refusal(redis: Redis) -> str:
    try:
        try_write(redis)
    except RedisError as error:
        return explain_refusal(error)
    return ""
