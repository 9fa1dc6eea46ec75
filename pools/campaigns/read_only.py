"""A read-only dashboard runs a campaign only if every step that is left goes through Git."""

from collections.abc import Iterable

from django.conf import settings

from pools.actions.authorization import READ_ONLY
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import OVER
from pools.status.wording import listed

_MOST_NAMED = 20
# For those who may see only a part of the campaign.
NOT_ALL_IN_GIT = f"{READ_ONLY} Some of the steps do not go through Git."


def why_read_only(steps: Iterable[CampaignStep]) -> str:
    """Names the steps that cannot be run here. Empty if there is none."""
    direct = [step for step in steps if settings.READ_ONLY and not step.gitops and step.state not in OVER]
    if not direct:
        return ""
    names = listed([f"step {step.number} ({step})" for step in direct], _MOST_NAMED)
    return f"{READ_ONLY} These do not go through Git: {names}."
