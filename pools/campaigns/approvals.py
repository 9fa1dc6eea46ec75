"""Which waves need approval, and who counts as a second person."""

from django.conf import settings
from django.contrib.auth.models import User

from pools.access.models import Token
from pools.source.selector import parse_selector


def setting_requires_approval(*labels: dict[str, str]) -> bool:
    """Give the Cluster's own labels too, so that a pool's label cannot take it out of the rule."""
    selector = parse_selector(settings.REQUIRE_APPROVAL)
    return bool(selector) and any(map(selector.matches, labels))


def same_person(first_id: str, second_id: str) -> bool:
    """Also true of a token and its maker, and of two tokens with one maker."""
    return bool(_with_makers(first_id) & _with_makers(second_id))


def _with_makers(principal_id: str) -> set[str]:
    found: set[str] = set()
    waiting = {principal_id}
    while waiting:
        found.add(current := waiting.pop())
        kind, _, key = current.partition(":")
        token = Token.objects.filter(pk=key).first() if kind == "token" else None
        if token and token.created_by:
            # The maker is recorded by name, and may itself be a token.
            makers = {f"user:{each.pk}" for each in User.objects.filter(username=token.created_by)}
            makers |= {f"token:{each.pk}" for each in Token.objects.filter(name=token.created_by)}
            waiting |= makers - found
    return found
