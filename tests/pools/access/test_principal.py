import pytest
from django.contrib.auth.models import User

from pools.access.models import Grant, Membership, Token
from pools.access.principal import ANONYMOUS, load_principal, principal_of_user
from pools.access.roles import Role, Scope, ScopedRole, parse_group_role
from pools.access.tokens import create_token
from tests.support.people import account, grant, principal

pytestmark = pytest.mark.django_db


def test_the_highest_role_that_covers_a_namespace_applies():
    user = account("viewer", "prod")
    grant(user, "operator", "prod/shop")
    caller = principal_of_user(user)
    assert caller.role_in("prod", "shop") is Role.OPERATOR
    assert caller.role_in("prod", "shop-2") is Role.VIEWER
    assert caller.role_in("prod-2", "shop") is None


def test_a_namespace_does_not_open_the_rest_of_its_management_cluster():
    caller = principal("admin", "prod/shop")
    assert caller.can_see_management("prod")
    assert not caller.can_see_management("staging")
    assert not caller.can_see("prod", "")
    assert caller.is_admin
    assert not caller.is_fleet_admin


def test_groups_bring_granted_and_configured_roles(settings):
    settings.OIDC_GROUP_ROLES = ["sre=on-call@prod", "others=admin"]
    user = account(None)
    Membership.objects.create(user=user, groups=["sre", "staff"])
    Grant.objects.create(group="staff", role="viewer")
    Grant.objects.create(group="Staff", role="admin")
    assert load_principal(f"user:{user.pk}").scoped_roles == (
        ScopedRole(Role.VIEWER),
        ScopedRole(Role.ON_CALL, Scope("prod")),
    )


@pytest.mark.parametrize(
    ("role", "scope", "seen"),
    [
        ("viewer", None, {"a", "b", "c"}),
        ("viewer", "prod", {"a", "b"}),
        ("viewer", "prod/shop", {"a"}),
        (None, None, set()),
    ],
)
def test_the_scope_filter_selects_rows_in_scope(role, scope, seen):
    for name, where in {"a": "prod/shop", "b": "prod/bank", "c": "staging/shop"}.items():
        create_token(name, "viewer", where)
    assert {token.name for token in Token.objects.filter(principal(role, scope).place_filter())} == seen
    assert not Token.objects.filter(ANONYMOUS.place_filter()).exists()


def test_loading_again_sees_lost_grants_and_disabled_accounts():
    before = principal("operator")
    Grant.objects.update(role="viewer")
    after = load_principal(before.id)
    assert after.role_in("prod", "shop") is Role.VIEWER
    assert after.scoped_roles != before.scoped_roles
    User.objects.update(is_active=False)
    assert load_principal(before.id) is None


@pytest.mark.parametrize("text", ["/shop", "prod/", "prod/shop/x", "prod/Shop", "*", " ", "prod\n"])
def test_a_malformed_scope_is_refused_rather_than_widened(text):
    with pytest.raises(ValueError, match="MANAGEMENT/NAMESPACE"):
        Scope.parse(text)


def test_a_group_name_may_hold_the_separators():
    assert parse_group_role("ou=sre@example.com=viewer@prod") == (
        "ou=sre@example.com",
        ScopedRole(Role.VIEWER, Scope("prod")),
    )


@pytest.mark.parametrize("entry", ["admin", "=admin", "sre=root", "sre=admin@"])
def test_a_malformed_group_role_is_refused(entry):
    with pytest.raises(ValueError, match=r"GROUP=ROLE|Unknown role"):
        parse_group_role(entry)
