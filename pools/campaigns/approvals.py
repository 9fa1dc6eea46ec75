"""Which waves need approval, who counts as a second person, and where a sponsor needs a role."""

from collections.abc import Iterable

from django.conf import settings

from pools.access.models import Token
from pools.access.principal import maker_of
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import StepState
from pools.fleet.selector import parse_selector

TOKEN_MAY_NOT_APPROVE = (
    "This token was not made to approve. Approve while signed in, or with a token that was made with "
    "--may-approve or the box May approve."
)


def setting_requires_approval(*labels: dict[str, str]) -> bool:
    """Give the Cluster's own labels too, so that a pool's label cannot take it out of the rule."""
    selector = parse_selector(settings.REQUIRE_APPROVAL)
    return bool(selector) and any(map(selector.matches, labels))


def places_needing_a_role(steps: Iterable[CampaignStep]) -> set[tuple[str, str, str]]:
    return {step.cluster_id for step in steps if step.state != StepState.SKIPPED}


def same_person(first_id: str, second_id: str) -> bool:
    """Also true of a token and its maker, and of two tokens with one maker."""
    return _person_behind(first_id) == _person_behind(second_id)


def _person_behind(principal_id: str) -> str:
    """A token cannot make a token, so there is no chain to follow."""
    kind, _, key = principal_id.partition(":")
    token = Token.objects.filter(pk=key).first() if kind == "token" else None
    return (token and maker_of(token)) or principal_id
