"""One process at a time works on an action or a campaign. If it dies, a worker takes over its lease."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import Model, QuerySet
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.models import Action, PoolRollout

LEASE_TIME = timedelta(seconds=10)
RENEW_EVERY = 3.0
AFTER_A_FAULT = 30.0


class LeaseLost(Exception):
    """Another process, or a person, has changed the row. The next pass starts from the state in SQL."""


class Lease:
    """Kept in two columns of a row: `runner` is the holder, and `due` is when a worker may take it."""

    def __init__(self, record: Model, row: QuerySet[Any]) -> None:
        self.token = secrets.token_hex(16)
        self.next_pass_in = AFTER_A_FAULT  # A pass that ends well sets its own delay.
        self._record, self._row, self._ours = record, row, row.filter(runner=self.token)

    def take_if_due(self) -> bool:
        now = timezone.now()
        # If several workers find the row due, the UPDATE matches for only one.
        if not self._row.filter(due__lte=now).update(runner=self.token, due=now + LEASE_TIME):
            return False
        self._record.refresh_from_db()
        return True

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Renews the lease during slow requests, and then releases it to the workers."""
        over = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[over], name="lease", daemon=True)
        renewer.start()
        try:
            yield
        except LeaseLost:
            self.next_pass_in = 0
        finally:
            over.set()
            renewer.join()
            self._release(timezone.now() + timedelta(seconds=self.next_pass_in))

    @contextlib.contextmanager
    def _transaction(self, **unchanged: object) -> Iterator[None]:
        """Locks the row. Raises LeaseLost unless we hold the lease and the columns have these values."""
        with transaction.atomic():
            if not self._renew(**unchanged):
                raise LeaseLost
            yield

    def _release(self, due: datetime) -> None:
        self._ours.update(runner="", due=due)

    def _renew(self, **unchanged: object) -> bool:
        return bool(self._ours.filter(**unchanged).update(due=timezone.now() + LEASE_TIME))

    def _renew_until(self, over: threading.Event) -> None:
        with contextlib.closing(connection):
            while not over.wait(RENEW_EVERY):
                # Losing the lease is safe: the next transaction notices.
                with contextlib.suppress(DatabaseError):
                    self._renew()


class ActionLease(Lease):
    def __init__(self, action: Action) -> None:
        super().__init__(action, Action.objects.filter(pk=action.pk))
        self.action = action

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """A transaction that runs only while we hold the lease, and that sees any pause or cancel."""
        with self._transaction():
            self.action.refresh_from_db(fields=["state", "outcome", "lock"])
            yield

    def _release(self, due: datetime) -> None:
        with contextlib.suppress(LeaseLost), self.saving():
            log_writer.update(self.action, runner="", due=due if self._needs_a_worker() else None)

    def _needs_a_worker(self) -> bool:
        action = self.action
        unpublished = PoolRollout.objects.filter(action=action).exclude(published=action.state)
        return action.needs_a_worker or bool(action.lock) or unpublished.exists()
