"""Who counts as a second person, for a proposal or a campaign's wave."""

from pools.access.models import Token
from pools.access.principal import maker_of

TOKEN_MAY_NOT_APPROVE = (
    "This token was not made to approve. Approve while signed in, or with a token that was made with "
    "--may-approve or the box May approve."
)


def same_person(first_id: str, second_id: str) -> bool:
    """Also true of a token and its maker, and of two tokens with one maker."""
    return _person_behind(first_id) == _person_behind(second_id)


def ids_of_person(principal_id: str) -> list[str]:
    """Of the account behind it and all that account's tokens, or of a token that has no maker."""
    person = _person_behind(principal_id)
    tokens = Token.objects.filter(maker_id=person).values_list("pk", flat=True)
    return [principal_id, person, *(f"token:{each}" for each in tokens)]


def _person_behind(principal_id: str) -> str:
    """A token cannot make a token, so there is no chain to follow."""
    kind, _, key = principal_id.partition(":")
    token = Token.objects.filter(pk=key).first() if kind == "token" else None
    return (token and maker_of(token)) or principal_id
