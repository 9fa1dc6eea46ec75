import re

import pytest
from django.contrib.auth.models import User
from django.test import Client

from pools.access.models import Grant, LoginLink, Membership, Token
from pools.access.principal import principal_of_user
from pools.access.roles import Role
from pools.access.tokens import create_token
from tests.support.people import account, grant, selecting, signed_in

pytestmark = pytest.mark.django_db

WIDER_THAN_SHOP = ["", "prod", "prod/bank", "staging/shop"]


@pytest.fixture(autouse=True)
def managements(mirrored):
    mirrored("prod")
    mirrored("staging")


def test_only_scopes_within_reach_are_suggested():
    suggested = re.findall(
        r'<option value="([^"]+)"></option>', signed_in("admin", "prod").get("/access").text
    )
    assert suggested == ["prod"]


def link_in(reply):
    return re.search(r"/accounts/link/[\w-]+", reply.text)[0]


def test_an_admin_grants_and_removes_a_role():
    admin, user = signed_in("admin", "prod"), account(None)
    form = {"holder": "user", "name": user.username, "role": "on-call", "scope": "prod/shop"}
    admin.post("/access", form)
    admin.post("/access", form)
    assert principal_of_user(user).role_in("prod", "shop") is Role.ON_CALL
    admin.post(f"/access/grants/{user.grants.get().pk}/remove")
    assert principal_of_user(user).scoped_roles == ()


def test_a_group_is_granted_before_its_members_arrive_and_its_name_stays_text():
    reply = signed_in("admin").post(
        "/access", {"holder": "group", "name": "<script>", "role": "viewer"}, follow=True
    )
    assert Grant.objects.get(group="<script>").role == "viewer"
    assert "&lt;script&gt;" in reply.text
    assert "<script>" not in reply.text


def test_a_grant_to_an_unknown_account_is_refused():
    reply = signed_in("admin").post("/access", {"holder": "user", "name": "nobody", "role": "viewer"})
    assert reply.status_code == 400
    assert "No account has that name" in reply.text


@pytest.mark.parametrize("scope", WIDER_THAN_SHOP)
@pytest.mark.parametrize("page", ["/access", "/access/tokens"])
def test_a_scoped_admin_cannot_give_roles_elsewhere(page, scope):
    admin = signed_in("admin", "prod/shop")
    grant(admin.user, "operator")
    reply = admin.post(
        page, {"holder": "user", "name": admin.user.username, "role": "viewer", "scope": scope}
    )
    assert "You are not an admin of" in reply.text
    assert (Grant.objects.count(), Token.objects.count()) == (2, 0)


@pytest.mark.parametrize("scope", WIDER_THAN_SHOP)
def test_a_scoped_admin_neither_sees_nor_removes_what_is_elsewhere(scope):
    admin = signed_in("admin", "prod/shop")
    grant(admin.user, "operator")
    other = account("viewer", scope, name="elsewhere")
    create_token("elsewhere", "viewer", scope)
    assert "elsewhere" not in admin.get("/access").text + admin.get("/access/tokens").text
    assert admin.post(f"/access/grants/{other.grants.get().pk}/remove").status_code == 404
    assert admin.post(f"/access/tokens/{Token.objects.get().pk}/revoke").status_code == 404


def test_a_scoped_admin_cannot_take_over_an_account_or_a_token_name():
    admin, other = signed_in("admin", "prod"), account("admin")
    create_token("deploys", "operator")
    assert admin.post(f"/access/accounts/{other.pk}/link").status_code == 403
    assert (
        admin.post("/access/tokens", {"name": "deploys", "role": "viewer", "scope": "prod"}).status_code
        == 400
    )
    assert (LoginLink.objects.count(), Token.objects.count()) == (0, 1)


def test_a_token_is_shown_once_and_works_until_revoked():
    admin = signed_in("admin")
    reply = admin.post("/access/tokens", {"name": "ci", "role": "admin", "scope": "prod", "days": 2})
    secret = re.search(r"capid_[\w-]{40,}", reply.text)[0]
    script = Client(headers={"Authorization": f"Bearer {secret}"})
    token = Token.objects.get()
    assert round((token.expires_at - token.created_at).total_seconds() / 86400) == 2
    assert secret not in admin.get("/access/tokens").text
    assert script.get("/access").status_code == 200
    admin.post(f"/access/tokens/{token.pk}/revoke")
    assert script.get("/access").status_code == 401


def test_a_new_account_comes_with_a_link_and_no_role(client):
    admin = signed_in("admin")
    client.post(link_in(admin.post("/access/accounts", {"name": "manager"})))
    assert "manager" in client.get("/access").text
    assert not User.objects.get(username="manager").grants.exists()
    assert "already an account" in admin.post("/access/accounts", {"name": "Manager"}).text
    assert "letters, digits" in admin.post("/access/accounts", {"name": "system:admin"}).text


def test_a_new_link_ends_the_old_one(client):
    admin, user = signed_in("admin"), account("viewer")
    old, new = (link_in(admin.post(f"/access/accounts/{user.pk}/link")) for _ in range(2))
    assert (client.get(old).status_code, client.get(new).status_code) == (410, 200)


def form_key(reply):
    return re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', reply.text)[1]


def test_a_reload_makes_no_second_token_and_a_new_form_does():
    admin = signed_in("admin")
    form = {"name": "ci", "role": "viewer", "csrfmiddlewaretoken": form_key(admin.get("/access/tokens"))}
    first = admin.post("/access/tokens", form)
    assert "already sent" in admin.post("/access/tokens", form, follow=True).text
    assert Token.objects.count() == 1
    second = admin.post("/access/tokens", form | {"csrfmiddlewaretoken": form_key(first)})
    endings = [re.search(r"capid_[\w-]{40,}", each.text)[0][-4:] for each in (second, first)]
    assert re.findall(r"ends in <code>(.*?)</code>", admin.get("/access/tokens").text) == endings


def test_a_reload_keeps_the_link_that_was_just_shown(client):
    admin, user = signed_in("admin"), account("viewer")
    form = {"csrfmiddlewaretoken": form_key(admin.get("/access/accounts"))}
    link = link_in(admin.post(f"/access/accounts/{user.pk}/link", form))
    assert link_in(admin.post(f"/access/accounts/{user.pk}/link", form)) == link
    assert client.get(link).status_code == 200


def test_an_invitation_sets_a_password_before_it_is_used_up(client):
    link = link_in(signed_in("admin").post("/access/accounts", {"name": "manager"}))
    assert re.findall(r"<button.*?>(.*?)</button>", client.get(link).text) == ["Set password and sign in"]
    assert client.post(link, {"new_password1": "short", "new_password2": "short"}).status_code == 400
    chosen = "four plain words together"
    assert client.post(link, {"new_password1": chosen, "new_password2": chosen}).url == "/"
    assert "manager" in client.get("/access").text
    assert User.objects.get(username="manager").check_password(chosen)
    assert Client().get(link).status_code == 410


def test_no_link_leads_around_the_identity_provider():
    user = account("viewer")
    Membership.objects.create(user=user)
    assert signed_in("admin").post(f"/access/accounts/{user.pk}/link").status_code == 404


def test_enabling_an_account_does_not_revive_its_sessions():
    admin, other = signed_in("admin"), signed_in("admin")
    admin.post(f"/access/accounts/{other.user.pk}/disable")
    admin.post(f"/access/accounts/{other.user.pk}/enable")
    assert User.objects.get(pk=other.user.pk).is_active
    assert other.get("/access").status_code == 302


def test_the_last_admin_cannot_lock_everyone_out():
    admin = signed_in("admin")
    account("admin", "prod")
    account("admin", selecting("team=ml"))
    User.objects.filter(pk=account("admin").pk).update(is_active=False)
    Grant.objects.create(group="nobody-is-in-it", role="admin")
    remove = f"/access/grants/{admin.user.grants.get().pk}/remove"
    for change in (remove, f"/access/accounts/{admin.user.pk}/disable"):
        assert "leave no admin" in admin.post(change, follow=True).text
    Membership.objects.create(user=account(None), groups=["nobody-is-in-it"])
    admin.post(remove)
    assert not admin.user.grants.exists()
