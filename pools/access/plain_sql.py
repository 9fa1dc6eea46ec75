"""The reads that every request makes, as plain SQL. The ORM takes ten times as long to write them as to run.

Nothing is kept between requests, so a change of access holds from the next one.
"""

import json
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from pools.access.models import Membership, Token, stored_scope
from pools.access.roles import Role, ScopedRole

_ACCOUNT = """
SELECT u.id, u.password, u.username, u.email, m.id, m."groups", m.confirmed_at
FROM auth_user u LEFT JOIN access_membership m ON m.user_id = u.id WHERE u.id = %s AND u.is_active
"""


def select(sql: str, *values: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall())


def session_data(key: str | None) -> str | None:
    """Still signed and encoded. None if the session has ended."""
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    sql = "SELECT session_data FROM django_session WHERE session_key = %s AND expire_date > %s"
    return next((data for (data,) in select(sql, key, now)), None)


def enabled_account(pk: int) -> User | None:
    """With its membership. Django loads any other field when it is used."""
    if not (found := select(_ACCOUNT, pk)):
        return None
    *own, membership_id, groups, confirmed_at = found[0]
    user = User.from_db(connection.alias, ["id", "password", "username", "email", "is_active"], [*own, True])
    membership = None
    if membership_id is not None:
        # SQLite's times come without their zone.
        if confirmed_at and timezone.is_naive(confirmed_at):
            confirmed_at = confirmed_at.replace(tzinfo=UTC)
        fields = {"id": membership_id, "user_id": pk, "groups": json.loads(groups)}
        fields["confirmed_at"] = confirmed_at
        membership = Membership.from_db(connection.alias, list(fields), list(fields.values()))
    # As select_related does, so that asking for one that is absent costs no query.
    Membership.user.field.remote_field.set_cached_value(user, membership)
    return user


def granted_roles(user_id: int, groups: Sequence[str]) -> set[ScopedRole]:
    sql = "SELECT role, management, namespace, selector FROM access_grant WHERE user_id = %s"
    if groups:
        sql += f' OR "group" IN ({", ".join(["%s"] * len(groups))})'
    rows = select(sql, user_id, *groups)
    return {ScopedRole(Role.parse(role), stored_scope(*scope)) for role, *scope in rows}


def token_with(digest: str) -> Token | None:
    return next(iter(Token.objects.raw("SELECT * FROM access_token WHERE digest = %s", [digest])), None)
