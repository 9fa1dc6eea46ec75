"""Where a campaign's sponsor needs a role."""

from collections.abc import Iterable

from pools.campaigns.models import CampaignStep
from pools.campaigns.states import StepState


def places_needing_a_role(steps: Iterable[CampaignStep]) -> set[tuple[str, str, str]]:
    return {step.cluster_id for step in steps if step.state != StepState.SKIPPED}
