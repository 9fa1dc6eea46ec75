from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.utils import timezone

from capi_dashboard.signin.sessions import SessionStore
from pools.access.models import Grant, Membership
from pools.access.plain_sql import enabled_account, granted_roles
from tests.support.people import account

pytestmark = pytest.mark.django_db


def fields(row):
    return [getattr(row, each.attname) for each in row._meta.fields]


@pytest.mark.parametrize("confirmed_at", [None, timezone.now()], ids=["unconfirmed", "confirmed"])
def test_an_account_and_its_membership_are_as_the_orm_loads_them(confirmed_at):
    user = account("viewer")
    assert not hasattr(enabled_account(user.pk), "membership")
    Membership.objects.create(user=user, groups=["ops", 'a "b" é'], confirmed_at=confirmed_at)
    found, stored = enabled_account(user.pk), User.objects.get(pk=user.pk)
    assert (fields(found), fields(found.membership)) == (fields(stored), fields(stored.membership))
    User.objects.update(is_active=False)
    assert enabled_account(user.pk) is None


def test_roles_come_from_the_accounts_own_grants_and_its_groups():
    user, _ = account("viewer", "east/shop"), account("admin")
    ops, _ = (Grant.objects.create(group=each, role="operator", management=each) for each in ("ops", "dev"))
    own = user.grants.get().scoped_role
    assert granted_roles(user.pk, []) == {own}
    assert granted_roles(user.pk, ["ops", "%s') OR ('"]) == {own, ops.scoped_role}


def test_a_session_that_django_stored_opens_until_it_expires():
    stored = db.SessionStore()
    stored["who"] = "ann"
    stored.save()
    assert SessionStore(stored.session_key).load() == {"who": "ann"}
    Session.objects.update(expire_date=timezone.now() - timedelta(milliseconds=1))
    ended = SessionStore(stored.session_key)
    assert (ended.load(), ended.session_key) == ({}, None)
