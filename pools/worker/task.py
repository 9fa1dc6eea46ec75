"""The class of every task."""

from typing import Any

from celery import Task
from django import db

from pools.fleet.database_outage import report_failure, why_unwritable


class WaitingTask(Task):  # type: ignore[misc]
    """Work that cannot be stored stays due, and is tried every second. Each try must not log a traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.run(*args, **kwargs)
        except db.Error as error:
            if not why_unwritable(error):
                raise
            report_failure(error)
            return None
