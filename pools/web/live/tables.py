"""Makes each SQL table a topic: notes which ones a thread reads, and announces those that are written."""

import contextlib
import functools
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from redis import RedisError

from pools.fleet.connections import redis_client
from topology.mirror.keys import CHANGES

_READ = re.compile(r'\b(?:FROM|JOIN) "?(\w+)')
_WRITTEN = re.compile(r'(?:INSERT (?:OR \w+ )?INTO|UPDATE|DELETE FROM) "?(\w+)')
# Writes that come together are announced together.
_GATHER_SECONDS = 0.05

_thread = threading.local()


def table_topic(table: str) -> str:
    return f"sql:{table}"


def follow_sql() -> None:
    """Call it once, before the process connects to the database."""
    connection_created.connect(_wrap)


@contextlib.contextmanager
def tables_read() -> Iterator[set[str]]:
    """The topics of the tables that this thread reads meanwhile."""
    _thread.read = read = set[str]()
    try:
        yield read
    finally:
        _thread.read = None


def _wrap(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if _execute not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _execute)


def _execute(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    result = execute(sql, params, many, context)
    if written := _WRITTEN.match(sql):
        # SQLite counts the rows of a statement with RETURNING only once they are fetched.
        if context["cursor"].rowcount or "RETURNING" in sql:
            context["connection"].on_commit(lambda: _outbox(os.getpid()).put(table_topic(written[1])))
    elif (read := getattr(_thread, "read", None)) is not None:
        read.update(map(table_topic, _READ.findall(sql)))
    return result


@functools.cache
def _outbox(process: int) -> "queue.SimpleQueue[str]":
    """A thread of each process sends them, so that no write waits for Redis."""
    outbox: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_announce, args=[outbox], name="announcer", daemon=True).start()
    return outbox


def _announce(outbox: "queue.SimpleQueue[str]") -> None:
    unsent: set[str] = set()
    while True:
        unsent = unsent or {outbox.get()}
        time.sleep(_GATHER_SECONDS)
        while not outbox.empty():
            unsent.add(outbox.get())
        try:
            redis_client().publish(CHANGES, " ".join(unsent))
            unsent.clear()
        except RedisError:
            time.sleep(1)
