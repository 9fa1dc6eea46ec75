"""Callers with a role, for tests that have database access."""

from datetime import timedelta
from itertools import count

from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from pools.access.accounts import create_account
from pools.access.models import Grant, Membership, scope_columns
from pools.access.principal import Principal, principal_of_user
from pools.access.roles import Role, Scope
from pools.access.tokens import create_token

_numbers = count(1)


def grant(user, role, scope=None) -> Grant:
    return Grant.objects.create(user=user, role=Role.parse(role).label, **scope_columns(Scope.parse(scope)))


def selecting(selector, scope=None) -> Scope:
    """A scope with a label selector, for any `scope` below."""
    return Scope.parse(scope).selecting(selector)


def account(role, scope=None, name=None) -> User:
    """`role` is a Role, its label or None; `scope` is "MANAGEMENT[/NAMESPACE]", or None for everything."""
    user = create_account(name or f"{role or 'newcomer'}-{next(_numbers)}")
    if role:
        grant(user, role, scope)
    return user


def principal(role, scope=None, name=None) -> Principal:
    return principal_of_user(account(role, scope, name))


def signed_in(role, scope=None, name=None, **client_options) -> Client:
    """A client with a session. Its account is `client.user`."""
    client = Client(**client_options)
    client.user = account(role, scope, name)
    client.force_login(client.user)
    return client


def bearer(role, scope=None, name=None, **options) -> dict[str, str]:
    return {"Authorization": f"Bearer {create_token(name or f'{role}-script', role, scope, **options)}"}


def through_a_group(user, role="operator") -> None:
    """Makes it a single sign-on account that has just signed in, and whose only role is its group's."""
    user.grants.all().delete()
    Membership.objects.create(user=user, groups=["sre"])
    Grant.objects.get_or_create(group="sre", role=role)


def signed_on(hours_ago) -> None:
    """Moves everyone's last single sign-on."""
    Membership.objects.update(confirmed_at=timezone.now() - timedelta(hours=hours_ago))


def bearer_made_by(maker, role, scope=None, **options) -> dict[str, str]:
    made_by = {"created_by": maker.username, "maker_id": f"user:{maker.pk}"}
    return {"Authorization": f"Bearer {create_token('script', role, scope, **made_by | options)}"}
