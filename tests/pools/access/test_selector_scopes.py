"""Scopes with a label selector: how they are written, compared and stored."""

import pytest

from capi_dashboard.config.parsers import group_roles
from pools.access.models import Grant, Token
from pools.access.principal import principal_of_user, why_suspended
from pools.access.roles import Role, Scope, ScopedRole, parse_group_role
from tests.support.people import account, bearer_made_by, grant, selecting


def roles_in(text):
    return [parse_group_role(entry) for entry in group_roles(text)]


def test_a_groups_selector_goes_in_braces_and_may_hold_commas():
    text = "ml=operator@prod/shared{team=ml,env in (a,b)} , sre=on-call; cn=qa,dc=example=viewer {!legacy}"
    assert roles_in(text) == [
        ("ml", ScopedRole(Role.OPERATOR, Scope("prod", "shared", "team=ml,env in (a,b)"))),
        ("sre", ScopedRole(Role.ON_CALL)),
        ("cn=qa,dc=example", ScopedRole(Role.VIEWER, Scope(selector="!legacy"))),
    ]


def test_braces_in_a_groups_name_are_no_selector():
    assert [group for group, _ in roles_in("{a}=viewer,b{c=viewer,d}=admin")] == ["{a}", "b{c", "d}"]


@pytest.mark.parametrize(
    "text",
    [
        "ml=viewer{}",
        "ml=viewer{ }",
        'ml=viewer{""}',
        "ml=viewer{team:ml}",
        "ml=viewer{team=ml",
        "ml=viewer{team=admin",
        "ml=viewer@prod{team=ml,level=admin",
        "ml=viewer{team=ml}@prod",
        "ml=viewer{a=b}{c=d}",
        "ml=viewer@{team=ml}",
    ],
)
def test_a_mistyped_selector_never_gives_a_role_without_one(text):
    try:
        roles = roles_in(text)
    except ValueError:
        return
    assert "ml" not in dict(roles)


@pytest.mark.parametrize(
    ("own", "wanted", "covered"),
    [
        ("team=ml", "env=prod,team==ml", True),
        ("team in (ml,web)", "team=web", True),
        ("team", "team in (a,b)", True),
        ("team!=bank", "team=ml", True),
        ("team!=bank", "team notin (bank,tax)", True),
        ("team!=bank", "!team", True),
        ("tier>1", "tier=2", True),
        ("team=ml", "", False),
        ("team=ml", "team", False),
        ("team=ml", "team in (ml,bank)", False),
        ("team=ml", "team!=bank", False),
        ("team=ml,env=dev", "team=ml", False),
        ("team notin (bank,tax)", "team!=bank", False),
        ("team", "team!=ml", False),
        ("!team", "team!=ml", False),
    ],
)
def test_a_selector_covers_only_what_can_never_be_wider(own, wanted, covered):
    assert selecting(own, "prod").covers(selecting(wanted, "prod/shared")) == covered
    assert not selecting(own, "prod/shared").covers(selecting(wanted, "prod"))


@pytest.mark.django_db
def test_a_selector_counts_only_for_a_cluster_that_exists():
    caller, cluster = principal_of_user(account("admin", selecting("team!=bank"))), ("prod", "shared", "shop")
    assert caller.knowing(cluster, {}).role_in(*cluster) is Role.ADMIN
    assert not caller.knowing(cluster, {}).can_see("prod", "shared")
    assert not caller.knowing(cluster, {"team": "bank"}).can_see(*cluster)
    assert not caller.knowing(cluster, None).can_see(*cluster)
    assert not caller.is_fleet_admin


@pytest.mark.django_db
@pytest.mark.parametrize("place", [None, "prod", "prod/shared"])
def test_a_release_without_selectors_finds_no_management_cluster_in_the_row(place):
    stored = grant(account(None), "admin", selecting("team=ml", place))
    assert Grant.objects.get().scope == selecting("team=ml", place)
    with pytest.raises(ValueError, match="must be MANAGEMENT"):
        Scope.parse(stored.management)


@pytest.mark.parametrize(
    "entry", ["ml=viewer@prod{tier=admin", "ml=viewer{team=ml}@prod", "ml=viewer[team=ml]"]
)
def test_a_groups_misplaced_selector_is_not_taken_for_part_of_its_name(entry):
    with pytest.raises(ValueError, match="must end with its selector in braces"):
        parse_group_role(entry)


@pytest.mark.django_db
def test_a_token_is_suspended_once_its_maker_no_longer_covers_its_selector():
    maker = account("admin", selecting("team=ml"))
    bearer_made_by(maker, "viewer", selecting("team=ml,env=dev", "prod"))
    assert not why_suspended(Token.objects.get())
    maker.grants.update(selector="team=ml,env=prod")
    assert "clusters with team=ml,env=dev in prod" in why_suspended(Token.objects.get())
