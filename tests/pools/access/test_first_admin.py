"""Who a server's start and `login-link` make an admin, and when a start prints a link."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest
from django.contrib.auth.models import User
from django.db import connection

from pools.access.accounts import fleet_admins
from pools.access.links import create_login_link, find_link, link_at_start
from pools.access.models import Grant, LoginLink
from tests.support.people import account, signed_on, through_a_group

pytestmark = pytest.mark.django_db


def admins():
    return sorted(each.username for each in fleet_admins())


def holder(link):
    return find_link(link.rpartition("/")[2]).user.username


def test_each_start_prints_a_link_until_the_first_admin_has_a_password(settings):
    assert [holder(link_at_start()), holder(link_at_start()), admins()] == ["admin", "admin", ["admin"]]
    User.objects.update(password="a hash")
    assert link_at_start() == ""
    assert holder(create_login_link()) == "admin"
    settings.SIMULATED = True
    assert holder(link_at_start()) == "admin"


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_servers_that_start_together_make_one_first_admin():
    together = Barrier(4)

    def start(_):
        with closing(connection):
            together.wait()
            return holder(link_at_start())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(start, range(4))) == ["admin"] * 4
    assert Grant.objects.count() == 1


def test_a_start_prints_no_link_once_someone_else_is_an_admin():
    link_at_start()
    account("admin")
    assert link_at_start() == ""


@pytest.mark.parametrize("simulated", [False, True])
def test_a_disabled_or_demoted_admin_stays_so(settings, simulated):
    settings.SIMULATED = simulated
    first, _ = account("admin", name="admin"), account("admin", name="dana")
    User.objects.filter(pk=first.pk).update(is_active=False)
    assert link_at_start() == ""
    with pytest.raises(ValueError, match=r"disabled.*--make-admin"):
        create_login_link()
    assert admins() == ["dana"]

    User.objects.update(is_active=True)
    first.grants.update(role="viewer")
    said = []
    assert (link_at_start(), holder(create_login_link(say=said.append)), admins()) == ("", "admin", ["dana"])
    assert "keeps the roles that it has" in said[0]


def test_an_admin_through_a_group_counts_while_they_are_away():
    through_a_group(account(None, name="dana"), "admin")
    signed_on(hours_ago=100)
    assert (link_at_start(), admins()) == ("", ["dana"])


def test_a_group_counts_before_anyone_signs_in_and_the_owner_still_has_a_way_in(settings):
    settings.OIDC_ISSUER, settings.OIDC_GROUP_ROLES = "https://login.example.com", ["platform=admin"]
    assert link_at_start() == ""
    with pytest.raises(ValueError, match="--make-admin"):
        create_login_link()
    assert not User.objects.exists()
    assert (holder(create_login_link(make_admin=True)), admins()) == ("admin", ["admin"])


@pytest.mark.parametrize(
    ("issuer", "entry"), [("", "platform=admin"), ("https://login.example.com", "platform=admin@prod")]
)
def test_a_group_that_cannot_sign_in_or_has_a_scope_does_not_count(settings, issuer, entry):
    settings.OIDC_ISSUER, settings.OIDC_GROUP_ROLES = issuer, [entry]
    assert holder(link_at_start()) == "admin"


def test_with_no_admin_left_only_the_account_admin_is_restored():
    account("admin", name="admin")
    User.objects.update(is_active=False)
    account("admin", "prod", name="dana")
    assert (holder(create_login_link("dana")), admins()) == ("dana", [])
    assert (holder(link_at_start()), admins()) == ("admin", ["admin"])


def test_a_mistyped_name_makes_nothing():
    account("admin", name="dana")
    with pytest.raises(ValueError, match=r"No account is named dnaa\. Did you mean dana"):
        create_login_link("dnaa")
    assert (User.objects.count(), Grant.objects.count(), LoginLink.objects.count()) == (1, 1, 0)
