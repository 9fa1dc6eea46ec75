"""A thread in every worker that tries a write, so that an outage is noticed, and ended, in a quiet fleet."""

import logging
import threading
from contextlib import suppress

from django import db
from django.utils import timezone
from redis import RedisError

from pools.fleet.database_outage import current_outage, outage_cause, report_failure, report_write
from pools.fleet.models import check_write
from pools.notifications.outage_messages import tell_of_outage, tell_of_recovery

log = logging.getLogger(__name__)

EVERY_SECONDS = 5.0


class DatabaseWatch(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="database", daemon=True)
        self._stopping = threading.Event()
        self._failing = False

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.check()
            except Exception:
                log.exception("The database could not be checked")
            self._stopping.wait(EVERY_SECONDS)
        db.connection.close()

    def check(self) -> None:
        try:
            check_write()
        except db.Error as error:
            if not outage_cause(error):
                raise
            report_failure(error, repeated=self._failing)
            self._failing = True
            db.connection.close()
        else:
            self._failing = False
            report_write()
        with suppress(RedisError):
            if outage := current_outage():
                tell_of_outage(outage, timezone.now())
            elif not self._failing:
                tell_of_recovery(timezone.now())
