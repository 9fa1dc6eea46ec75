"""The account or token that holds each stream, and whether it still has access."""

from collections.abc import Collection
from typing import NamedTuple

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import close_old_connections
from django.http import HttpRequest
from django.utils import timezone

from pools.access.models import Grant, Token
from pools.access.principal import Principal, load_principal, maker_of, principal_of


class StreamReader(NamedTuple):
    principal: Principal
    session: str = ""
    password: str = ""
    """The password's hash. A new password ends an account's sessions, but leaves their rows."""


def reader_of(request: HttpRequest) -> StreamReader:
    principal = principal_of(request)
    if isinstance(request.user, User) and principal.source != "token":
        return StreamReader(principal, request.session.session_key or "", request.user.password)
    return StreamReader(principal)


class AccessCheck:
    """Asks the database itself, so that a lost announcement cannot keep a stream open."""

    def __init__(self) -> None:
        self._rules: object = None
        self._principals: dict[tuple[str, str], Principal | None] = {}

    def refused(self, readers: Collection[StreamReader]) -> set[StreamReader]:
        """The readers who have signed out, or whose roles have changed."""
        close_old_connections()
        ids = {reader.principal.id for reader in readers}
        makers = {each: maker_of(each) for each in Token.objects.filter(pk__in=_keys(ids, "token:"))}
        users = User.objects.filter(pk__in=_keys({*ids, *makers.values()}, "user:"))
        accounts = {f"user:{each.pk}": each for each in users.select_related("membership")}
        rules = list(Grant.objects.order_by("pk").values_list())
        if rules != self._rules:
            self._rules, self._principals = rules, {}
        facts: dict[str, object] = {id: _facts_of(user) for id, user in accounts.items()}
        facts |= {
            f"token:{token.pk}": (token.state, token.scoped_role, facts.get(maker))
            for token, maker in makers.items()
        }
        self._principals = {
            key: self._principals[key] if key in self._principals else load_principal(key[0])
            for key in ((each, repr(facts.get(each))) for each in ids)
        }
        current = {id: principal for (id, _), principal in self._principals.items()}
        passwords = {id: user.password for id, user in accounts.items()}
        sessions = Session.objects.filter(expire_date__gt=timezone.now())
        alive = set(sessions.filter(pk__in={each.session for each in readers}).values_list("pk", flat=True))
        return {
            reader
            for reader in readers
            if current[reader.principal.id] != reader.principal
            or passwords.get(reader.principal.id, "") != reader.password
            or (reader.principal.source != "token" and reader.session not in alive)
        }


def _facts_of(user: User) -> object:
    membership = getattr(user, "membership", None)
    return user.password, user.is_active, membership and (membership.groups, membership.has_expired)


def _keys(ids: set[str], kind: str) -> list[str]:
    return [each.removeprefix(kind) for each in ids if each.startswith(kind)]
