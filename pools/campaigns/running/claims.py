"""One worker at a time passes over a campaign. If it dies, its claim expires and another carries on."""

import contextlib
import secrets
import threading
from collections.abc import Iterator
from datetime import timedelta
from uuid import UUID

from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from pools.actions.execution.claims import LEASE, RENEW_EVERY, ClaimLost
from pools.campaigns.models import Campaign


class CampaignClaim:
    def __init__(self, campaign_id: UUID | str) -> None:
        self._row = Campaign.objects.filter(pk=campaign_id)
        self._token = secrets.token_hex(16)
        self.look_again_in = 30.0  # unless the pass ends well

    def take_if_due(self) -> bool:
        now = timezone.now()
        if not self._row.filter(due__lte=now).update(runner=self._token, due=now + LEASE):
            return False
        self.campaign = self._row.get()
        return True

    @contextlib.contextmanager
    def saving(self) -> Iterator[None]:
        """A transaction that runs only if the claim holds, and no person has acted since it was taken."""
        with transaction.atomic():
            if not self._ours().filter(revision=self.campaign.revision).update(due=timezone.now() + LEASE):
                raise ClaimLost
            yield

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        over = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=[over], name="campaign-claim", daemon=True)
        renewer.start()
        try:
            yield
        except ClaimLost:
            self.look_again_in = 0
        finally:
            over.set()
            renewer.join()
            self._ours().update(runner="", due=timezone.now() + timedelta(seconds=self.look_again_in))

    def _ours(self) -> QuerySet[Campaign]:
        return self._row.filter(runner=self._token, finished_at=None)

    def _renew_until(self, over: threading.Event) -> None:
        with contextlib.closing(connection):
            while not over.wait(RENEW_EVERY):
                with contextlib.suppress(DatabaseError):
                    self._ours().update(due=timezone.now() + LEASE)
