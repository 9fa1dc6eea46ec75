"""A campaign's lease. A person's control outranks a pass that is under way."""

from contextlib import AbstractContextManager
from datetime import datetime

from pools.actions.execution.lease import Lease
from pools.campaigns.models import Campaign
from pools.campaigns.states import CampaignState


class CampaignLease(Lease):
    def __init__(self, campaign: Campaign) -> None:
        # A finished campaign must not become due again when its lease is released.
        super().__init__(campaign, Campaign.objects.filter(pk=campaign.pk, finished_at=None))
        self.campaign = campaign
        self.is_needed_again = True  # False once a preview has nothing left to check

    def saving(self) -> AbstractContextManager[None]:
        """A transaction that runs only while we hold the lease, and no person has acted since we took it."""
        return self._transaction(revision=self.campaign.revision)

    def _release(self, due: datetime) -> None:
        if not self.is_needed_again:
            self._ours.filter(state=CampaignState.PLANNED).update(runner="", due=None)
        super()._release(due)
