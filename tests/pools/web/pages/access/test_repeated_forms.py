"""The same form, sent twice by one browser that may not have seen the first reply."""

import copy
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.utils import timezone

from pools.access.links import link_for
from pools.access.models import Grant, LoginLink, SentForm, SentSignIn, Token
from tests.support.people import account, signed_in

pytestmark = [pytest.mark.django_db, pytest.mark.postgres]

PASSWORD = dict.fromkeys(["new_password1", "new_password2"], "four plain words together")
SECRET = re.compile(r"(?:capid_|/accounts/link/)([\w-]{43})")
MAKERS = [("/access/tokens", {"name": "ci", "role": "viewer"}), ("/access/accounts", {"name": "guest"})]


@pytest.fixture
def admin(mirrored):
    mirrored()
    return signed_in("admin", enforce_csrf_checks=True)


def filled(client, page, fields=()):
    key = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(page).text)[1]
    return {"csrfmiddlewaretoken": key, **dict(fields)}


def twin_of(client):
    """The same browser, if it drops the next reply."""
    twin = Client(enforce_csrf_checks=True)
    twin.cookies = copy.deepcopy(client.cookies)
    return twin


def age(model):
    model.objects.update(sent_at=timezone.now() - timedelta(seconds=61))


@pytest.mark.parametrize(("page", "fields"), MAKERS)
def test_a_secret_is_shown_again_for_a_minute_and_is_stored_nowhere(admin, page, fields):
    form = filled(admin, page, fields)
    first, second = (SECRET.search(admin.post(page, form).text)[1] for _ in range(2))
    assert first == second
    stored = str([list(model.objects.values()) for model in apps.get_models()]) + str(dict(admin.session))
    assert first not in stored and form["csrfmiddlewaretoken"] not in stored
    age(SentForm)
    late = admin.post(page, form, follow=True).text
    assert "cannot be shown again" in late and first not in late
    assert Token.objects.count() + User.objects.filter(username="guest").count() == 1


@pytest.mark.parametrize(("page", "fields"), MAKERS)
def test_another_admin_is_not_shown_the_secret(admin, page, fields):
    form = filled(admin, page, fields)
    admin.post(page, form)
    assert not SECRET.search(signed_in("admin").post(page, form, follow=True).text)


def test_a_revoked_token_is_not_shown_again(admin):
    form = filled(admin, *MAKERS[0])
    admin.post("/access/tokens", form)
    Token.objects.update(revoked_at=timezone.now())
    assert not SECRET.search(admin.post("/access/tokens", form, follow=True).text)


def test_a_form_that_failed_fails_again(admin):
    taken, form = filled(admin, "/access", {"name": admin.user.username}), filled(admin, "/access")
    remove = f"/access/grants/{admin.user.grants.get().pk}/remove"
    for _ in range(2):
        assert "already an account" in admin.post("/access/accounts", taken).text
        assert "leave no admin" in admin.post(remove, form, follow=True).text


def test_removing_a_grant_twice_is_no_error_and_a_repeat_does_not_grant_it_again(admin):
    granting = filled(admin, "/access", {"holder": "group", "name": "sre", "role": "viewer"})
    admin.post("/access", granting)
    remove, form = f"/access/grants/{Grant.objects.get(group='sre').pk}/remove", filled(admin, "/access")
    assert [admin.post(remove, form).status_code for _ in range(2)] == [302, 302]
    admin.post("/access", granting)
    assert not Grant.objects.filter(group="sre").exists()


@pytest.mark.parametrize("fields", [{}, PASSWORD], ids=["a link", "an invitation"])
def test_a_link_gives_its_one_session_only_to_the_browser_that_used_it(fields):
    user, browser, other = (
        account("viewer"),
        Client(enforce_csrf_checks=True),
        Client(enforce_csrf_checks=True),
    )
    link = link_for(user, sets_password=bool(fields))
    form, others_form = filled(browser, link, fields), filled(other, link, fields)
    prompt, late = twin_of(browser), twin_of(browser)
    assert [each.post(link, form).url for each in (browser, prompt, browser)] == ["/"] * 3
    assert (get_user(prompt), prompt.session.session_key) == (user, browser.session.session_key)
    assert [other.post(link, each).status_code for each in (others_form, form)] == [410, 403]
    age(SentSignIn)
    assert late.post(link, form).status_code == 410
    assert not get_user(other).is_authenticated and not get_user(late).is_authenticated


def test_a_repeat_does_not_undo_signing_out():
    browser, link = Client(enforce_csrf_checks=True), link_for(account("viewer"))
    form = filled(browser, link)
    twin = twin_of(browser)
    browser.post(link, form)
    browser.logout()
    assert twin.post(link, form).status_code == 410


def test_a_link_whose_password_was_refused_still_works():
    browser, link = Client(enforce_csrf_checks=True), link_for(account("viewer"), sets_password=True)
    form = filled(browser, link, dict.fromkeys(PASSWORD, "short"))
    assert [browser.post(link, form).status_code for _ in range(2)] == [400, 400]
    assert browser.post(link, form | PASSWORD).url == "/"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("page", "fields"), MAKERS)
def test_two_at_once_show_one_secret(admin, page, fields):
    form = filled(admin, page, fields)

    def send(browser):
        with closing(connection):
            return SECRET.search(browser.post(page, form).text)[1]

    with ThreadPoolExecutor() as threads:
        assert len(set(threads.map(send, [twin_of(admin) for _ in range(4)]))) == 1
    assert Token.objects.count() + LoginLink.objects.count() == 1


def test_a_link_that_a_script_used_with_a_blank_csrf_field_is_spent_for_everyone_else():
    link = link_for(account("viewer"))

    def use():
        script = Client(enforce_csrf_checks=True)
        header = {"X-CSRFToken": filled(script, "/accounts/login/")["csrfmiddlewaretoken"]}
        return script.post(link, {"csrfmiddlewaretoken": ""}, headers=header).status_code

    assert [use(), use()] == [302, 410]
