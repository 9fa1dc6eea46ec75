import pytest
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from pools.access.links import create_login_link, find_link, spend_link
from pools.access.models import LoginLink
from pools.access.principal import principal_of_user
from tests.support.people import account

pytestmark = pytest.mark.django_db

PASSWORD = "nine lanterns in the rain"


@pytest.fixture
def user():
    user = account("viewer", name="on-call")
    user.set_password(PASSWORD)
    user.save()
    return user


def sign_in(client, password=PASSWORD, name="on-call", query="", **options):
    return client.post(f"/accounts/login/{query}", {"login": name, "password": password}, **options)


def test_a_password_signs_in_and_returns_to_the_page_asked_for(client, user):
    assert sign_in(client, query="?next=/activity").url == "/activity"
    assert get_user(client) == user


def test_signing_in_never_redirects_to_another_site(client, user):
    assert sign_in(client, query="?next=https://elsewhere.example/").url == "/"


def test_guessing_is_throttled_however_the_name_host_or_address_varies(client, user):
    for n, name in enumerate(["on-call", "ON-CALL", "On-call", "on-Call", "oN-call"]):
        reply = sign_in(
            client, "wrong", name, headers={"Host": f"localhost:{n + 1}"}, REMOTE_ADDR=f"127.0.0.{n + 2}"
        )
        assert "not correct" in reply.text
    assert "Too many failed login attempts" in sign_in(client).text
    assert not get_user(client).is_authenticated


def test_guessing_across_accounts_is_throttled_by_address(client, user):
    for n in range(10):
        sign_in(client, "wrong", f"account-{n}")
    assert "Too many failed login attempts" in sign_in(client).text
    assert sign_in(client, REMOTE_ADDR="127.0.0.2").status_code == 302


def test_signing_in_clears_away_expired_sessions(client, user):
    Session.objects.create(session_key="expired", expire_date=timezone.now())
    sign_in(client)
    assert Session.objects.get().session_key == client.session.session_key


def test_nobody_can_sign_up(client):
    client.post("/accounts/signup/", {"username": "new", "password1": PASSWORD})
    assert not User.objects.exists()


def test_a_link_survives_previews_and_then_works_once(client):
    link = create_login_link("first")
    preview = Client()
    assert (preview.head(link).status_code, preview.get(link).status_code) == (200, 200)
    assert not get_user(preview).is_authenticated
    assert client.post(link).url == "/"
    assert principal_of_user(get_user(client)).is_fleet_admin
    assert preview.post(link).status_code == 410
    assert not get_user(preview).is_authenticated


def test_only_one_of_two_racing_requests_spends_a_link():
    secret = create_login_link().rpartition("/")[2]
    assert secret not in str(list(LoginLink.objects.values()))
    first, second = find_link(secret), find_link(secret)
    assert (spend_link(first), spend_link(second)) == (True, False)


def test_a_link_expires(client):
    link = create_login_link()
    LoginLink.objects.update(expires_at=timezone.now())
    assert client.post(link).status_code == 410


def test_the_command_line_link_recovers_a_disabled_account(client, user):
    User.objects.update(is_active=False)
    client.post(create_login_link(user.username, make_admin=True))
    assert principal_of_user(get_user(client)).is_fleet_admin


def test_a_forgotten_password_is_replaced_only_after_a_link(client, user):
    new = {"new_password1": "eleven quiet harbours", "new_password2": "eleven quiet harbours"}
    sign_in(client)
    assert client.post("/accounts/password/", new).status_code == 400
    other = Client()
    other.post(create_login_link(user.username))
    assert other.post("/accounts/password/", dict.fromkeys(new, "short")).status_code == 400
    assert other.post("/accounts/password/", new).status_code == 302
    assert not get_user(client).is_authenticated
    assert sign_in(Client(), "eleven quiet harbours").status_code == 302
