"""Which waves need approval, and who counts as a second person."""

from django.conf import settings
from django.contrib.auth.models import User

from pools.access.models import Token
from pools.fleet.selector import parse_selector


def setting_requires_approval(*labels: dict[str, str]) -> bool:
    """Give the Cluster's own labels too, so that a pool's label cannot take it out of the rule."""
    selector = parse_selector(settings.REQUIRE_APPROVAL)
    return bool(selector) and any(map(selector.matches, labels))


def same_person(first_id: str, second_id: str) -> bool:
    """Also true of a token and its maker, and of two tokens with one maker."""
    return _person_behind(first_id) == _person_behind(second_id)


def _person_behind(principal_id: str) -> str:
    """A token cannot make a token, so there is no chain to follow."""
    kind, _, key = principal_id.partition(":")
    token = Token.objects.filter(pk=key).first() if kind == "token" else None
    if token is None or token.maker_id:
        return token.maker_id if token else principal_id
    # Tokens from release 0.1.0 have only their maker's name.
    maker = User.objects.filter(username=token.created_by).first()
    return f"user:{maker.pk}" if maker else principal_id
