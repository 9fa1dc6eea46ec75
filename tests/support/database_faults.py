"""Makes the test database refuse writes, as it does after a failover."""

from contextlib import contextmanager
from itertools import count

from django import db

from pools.worker.database_watch import DatabaseWatch


def _set_read_only(value):
    db.connection.ensure_connection()
    raw = db.connection.connection
    if db.connection.vendor == "sqlite":
        raw.execute(f"PRAGMA query_only = {value}")
    else:
        raw.execute(f"SET default_transaction_read_only = {value}")
        if db.connection.in_atomic_block:
            raw.execute(f"SET transaction_read_only = {value}")


def _lose_connection():
    raise db.OperationalError("server closed the connection unexpectedly")


@contextmanager
def failing_database(when=lambda number: True, *, lost=False):
    """For this thread, once `when(number of statements so far)`. Gives the statements that met the fault."""
    numbers, met = count(), []

    def execute(run, sql, *rest):
        if when(next(numbers)):
            met.append(sql)
            _lose_connection() if lost else _set_read_only("on")
        return run(sql, *rest)

    try:
        with db.connection.execute_wrapper(execute):
            yield met
    finally:
        _set_read_only("off")


@contextmanager
def noticed_outage():
    """A read-only database that a worker has tried to write."""
    with failing_database():
        DatabaseWatch().check()
        yield
