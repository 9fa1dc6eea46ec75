"""Whether the database is being written, since when it is not, and why.

Any process whose write fails says so in Redis. A worker's own write ends the outage once no write has failed
for a while, since a nearly full disk can take a small write and refuse a large one.
"""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from django import db
from msgspec import Struct
from redis import RedisError

from pools.fleet.connections import redis_client
from topology.mirror.keys import DATABASE_OUTAGE

logger = logging.getLogger(__name__)

QUIET_SECONDS = 10
# With no worker to end it, an outage is forgotten this long after the last failure.
_FORGET_SECONDS = 120

EFFECTS = "History and problems are not being recorded, and notifications, campaigns and actions are held up."

_FULL = "The database's disk is full"
_READ_ONLY = "The database is read-only"
_OTHER = "The database is failing or cannot be reached"
# By SQLite's error name and PostgreSQL's SQLSTATE.
_CAUSES = {
    "SQLITE_FULL": _FULL,
    "SQLITE_IOERR_SHMSIZE": _FULL,
    "SQLITE_IOERR_WRITE": "The database's disk is failing, or a quota is used up",
    "SQLITE_READONLY": _READ_ONLY,
    "53100": _FULL,
    "25006": _READ_ONLY,
    "42501": "The dashboard's database account lacks a privilege",
}

# Times are Redis's, so that the processes' clocks need not agree.
_FAILED = """
local now = redis.call('TIME')[1]
local began = redis.call('HSETNX', KEYS[1], 'since', now)
redis.call('HSET', KEYS[1], 'cause', ARGV[1], 'failed_at', now)
redis.call('EXPIRE', KEYS[1], ARGV[2])
return began
"""
_WRITTEN = """
local failed_at = redis.call('HGET', KEYS[1], 'failed_at')
if failed_at and redis.call('TIME')[1] - failed_at >= tonumber(ARGV[1]) then
    return redis.call('DEL', KEYS[1])
end
return 0
"""


class DatabaseOutage(Struct, frozen=True):
    since: datetime
    cause: str
    """A sentence with no full stop. Anyone may be shown it, since it quotes no error."""

    @property
    def message(self) -> str:
        return f"{self.cause}. {EFFECTS}"


def why_unwritable(error: BaseException | None) -> str:
    """Empty unless the database answers and takes no write."""
    cause = error.__cause__ if isinstance(error, db.Error) else None
    code = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", "")
    return next((text for known, text in _CAUSES.items() if str(code).startswith(known)), "")


def outage_cause(error: BaseException | None) -> str:
    """Empty if the fault is not the database's, as with a row that it refuses."""
    unusable = isinstance(error, db.OperationalError | db.InterfaceError) or type(error) is db.DatabaseError
    return why_unwritable(error) or (_OTHER if unusable else "")


def current_outage() -> DatabaseOutage | None:
    """None without Redis too, because the action log must work without it."""
    try:
        found: Any = redis_client().hmget(DATABASE_OUTAGE, ["since", "cause"])
    except RedisError:
        return None
    since, cause = found
    if not since:
        return None
    _retire_connection()
    return DatabaseOutage(datetime.fromtimestamp(int(since), UTC), cause.decode())


def report_failure(error: BaseException | None, *, repeated: bool = False) -> None:
    """A lost connection or a deadlock may be over at once, so it counts only if it is `repeated`."""
    if not (cause := outage_cause(error) if repeated else why_unwritable(error)):
        return
    _retire_connection()
    with suppress(RedisError):
        if redis_client().eval(_FAILED, 1, DATABASE_OUTAGE, cause, _FORGET_SECONDS):
            logger.error("%s (%s). %s", cause, str(error).partition("\n")[0], EFFECTS)


def report_write() -> None:
    with suppress(RedisError):
        if redis_client().eval(_WRITTEN, 1, DATABASE_OUTAGE, QUIET_SECONDS):
            logger.info("The database is being written again")


def _retire_connection() -> None:
    """A connection that was opened read-only stays so. Django closes it after this request or task."""
    db.connection.close_at = 0
