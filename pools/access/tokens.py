"""Bearer tokens: shown once, stored hashed, and good until they expire, are revoked or lose their maker."""

import re
from datetime import datetime, timedelta

from django.utils import timezone

from pools.access.digests import digest_of, new_secret
from pools.access.models import Token, scope_columns
from pools.access.plain_sql import token_with
from pools.access.principal import token_works
from pools.access.roles import Role, Scope

# The prefix lets secret scanners recognise a leaked token.
PREFIX = "capid_"
NAME = re.compile(r"[\w.@+-]([\w .@+-]{0,98}[\w.@+-])?")
CANNOT_APPROVE = "Approving needs at least the on-call role, so this token still cannot approve."
# Writing the time of every use would turn each read into a write.
LAST_USED_PRECISION = timedelta(minutes=5)


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise ValueError("A token's name is 1 to 100 letters, digits, inner spaces or the signs . @ + - _")


def create_token(
    name: str,
    role: Role | str,
    scope: Scope | str | None = None,
    *,
    expires_at: datetime | None = None,
    created_by: str = "",
    maker_id: str = "",
    may_approve: bool = False,
    secret: str = "",
) -> str:
    """Make a token and return its secret. Raises ValueError for a bad name, role or scope."""
    check_name(name)
    where = Scope.parse(scope)
    secret = secret or PREFIX + new_secret()
    Token.objects.create(
        name=name,
        digest=digest_of(secret),
        ending=secret[-4:],
        role=Role.parse(role).label,
        **scope_columns(where),
        expires_at=expires_at,
        created_by=created_by,
        maker_id=maker_id,
        may_approve=may_approve,
    )
    return secret


def find_token(secret: str) -> Token | None:
    """The working token with this secret."""
    token = token_with(digest_of(secret))
    return token if token and token_works(token) else None


def use_is_new(token: Token) -> bool:
    return token.last_used_at is None or timezone.now() - token.last_used_at > LAST_USED_PRECISION


def note_use(token: Token) -> None:
    Token.objects.filter(pk=token.pk).update(last_used_at=timezone.now())
