"""One process at a time works on an action. If it dies, its claim expires and a worker takes over."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from datetime import timedelta

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.utils import timezone

from pools.actions import log_writer
from pools.actions.models import Action, ActionState, PoolRollout

LEASE = timedelta(seconds=10)
RENEW_EVERY = 3.0
NEEDS_A_WORKER = (ActionState.EXECUTING, ActionState.VERIFYING, ActionState.ROLLING)


class ClaimLost(Exception):
    """Another process has taken over the action. The next claimant starts from the state in SQL."""


class Claim:
    def __init__(self, action: Action) -> None:
        self.action = action
        self.token = secrets.token_hex(16)
        self.look_again_in = 2.0

    def take_if_due(self) -> bool:
        now = timezone.now()
        # If several workers find the action due, the UPDATE matches for only one.
        if not Action.objects.filter(pk=self.action.pk, due__lte=now).update(
            runner=self.token, due=now + LEASE
        ):
            return False
        self.action.refresh_from_db()
        return True

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """A transaction that runs only while we hold the claim, and that sees any pause or cancel."""
        with transaction.atomic():
            if not self._renew():
                raise ClaimLost
            self.action.refresh_from_db(fields=["state", "outcome", "lock"])
            yield

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keep renewing the claim during slow requests, then release it to the workers."""
        over = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=[over], name="action-claim", daemon=True)
        renewer.start()
        try:
            with contextlib.suppress(ClaimLost):
                yield
        finally:
            over.set()
            renewer.join()
            with contextlib.suppress(ClaimLost), self.saving():
                due = timezone.now() + timedelta(seconds=self.look_again_in)
                log_writer.update(self.action, runner="", due=due if self._needs_a_worker() else None)

    def _needs_a_worker(self) -> bool:
        action = self.action
        unpublished = PoolRollout.objects.filter(action=action).exclude(published=action.state)
        return action.state in NEEDS_A_WORKER or bool(action.lock) or unpublished.exists()

    def _renew(self) -> bool:
        ours = Action.objects.filter(pk=self.action.pk, runner=self.token)
        return bool(ours.update(due=timezone.now() + LEASE))

    def _keep_renewing(self, over: threading.Event) -> None:
        with contextlib.closing(connection):
            while not over.wait(RENEW_EVERY):
                # Losing the claim is safe: the next `saving` notices.
                with contextlib.suppress(DatabaseError):
                    self._renew()
