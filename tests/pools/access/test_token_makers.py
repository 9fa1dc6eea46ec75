"""A token works only while its maker's account and role do."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from pools.access.models import Grant, Membership, Token
from pools.access.principal import load_principal
from pools.web.live import readers
from pools.web.live.readers import AccessCheck, StreamReader
from tests.support.people import account, bearer, bearer_made_by, grant, signed_in, signed_on, through_a_group

pytestmark = pytest.mark.django_db

LOSSES = {
    "disabled": lambda maker: User.objects.filter(pk=maker.pk).update(is_active=False),
    "deleted": lambda maker: maker.delete(),
    "demoted": lambda maker: Grant.objects.update(role="on-call"),
    "narrowed": lambda maker: Grant.objects.update(management="local", namespace="shop"),
    "left the group": lambda maker: Membership.objects.update(groups=["staff"]),
}


@pytest.fixture
def maker(mirrored):
    mirrored().store()
    maker = account(None)
    through_a_group(maker, "admin")
    return maker


@pytest.fixture
def check(monkeypatch):
    # It would close the connection that holds the test's transaction.
    monkeypatch.setattr(readers, "close_old_connections", lambda: None)
    return AccessCheck()


def answers(headers):
    paths = ("/", "/api/v1/pools", "/metrics")
    return {Client(headers=headers).get(path).status_code for path in paths}


@pytest.mark.parametrize("stored", [{}, {"maker_id": ""}], ids=["by id", "by name"])
@pytest.mark.parametrize("loss", LOSSES)
def test_it_stops_on_routes_in_streams_and_for_workers(maker, check, loss, stored):
    headers, from_the_command_line = bearer_made_by(maker, "operator", "local", **stored), bearer("operator")
    id = f"token:{Token.objects.get(name='script').pk}"
    reader = StreamReader(load_principal(id))
    assert (answers(headers), check.refused([reader])) == ({200}, set())
    LOSSES[loss](maker)
    assert (answers(headers), check.refused([reader]), load_principal(id)) == ({401}, {reader}, None)
    assert answers(from_the_command_line) == {200}


def test_it_works_while_its_maker_keeps_its_role_or_is_only_away(maker):
    headers = bearer_made_by(maker, "operator")
    Grant.objects.update(role="operator")
    signed_on(hours_ago=100)
    assert answers(headers) == {200}


def test_the_list_says_why_it_is_suspended_and_it_returns_with_its_maker(maker):
    admin, headers = signed_in("admin"), bearer_made_by(maker, "operator")
    admin.post(f"/access/accounts/{maker.pk}/disable")
    page = admin.get("/access/tokens").text
    assert "account is disabled or deleted" in page and "Revoke token script" in page
    assert ">Active<" not in page
    Grant.objects.filter(group="sre").delete()
    admin.post(f"/access/accounts/{maker.pk}/enable")
    assert "no longer has the operator role on everything" in admin.get("/access/tokens").text
    grant(maker, "operator")
    assert answers(headers) == {200}


def test_a_stream_ends_when_its_readers_groups_expire(maker, check):
    client = Client()
    client.force_login(maker)
    reader = StreamReader(load_principal(f"user:{maker.pk}"), client.session.session_key, maker.password)
    assert check.refused([reader]) == set()
    signed_on(hours_ago=13)
    assert check.refused([reader]) == {reader}
    assert "sign in that way again" in client.get("/").text
