"""A scope is understood as people type it, and one that matches nothing is pointed out."""

import re
from datetime import UTC, datetime

import pytest
from django.test import Client

from capi_dashboard.doctor.site import group_roles
from pools.access.models import Grant
from pools.access.roles import EVERYTHING, Scope
from pools.access.tokens import create_token
from pools.fleet.scopes import read_scope
from tests.support.objects import Fleet
from tests.support.people import signed_in

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def prod(mirrored):
    shop = Fleet(namespace="team-a")
    mirrored("prod").load(shop.objects, now=datetime.now(UTC))


def grant(scope, admin=None):
    form = {"holder": "group", "name": "sre", "role": "viewer", "scope": scope}
    return (admin or signed_in("admin")).post("/access", form, follow=True).text


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("everything", EVERYTHING), (" Everything ", EVERYTHING), ("prod / team-a", Scope("prod", "team-a"))],
)
def test_a_scope_is_read_as_it_is_typed(typed, meant):
    assert "matches nothing" not in grant(typed).lower()
    assert Grant.objects.get(group="sre").scope == meant


def test_the_placeholder_gives_no_more_than_the_admin_has():
    assert "You are not an admin of everything" in grant("everything", signed_in("admin", "prod"))


def test_blanks_and_a_cluster_called_everything_never_widen_a_scope(mirrored):
    with pytest.raises(ValueError, match="must be MANAGEMENT"):
        read_scope(" ")
    mirrored("everything")
    assert read_scope("everything") == Scope("everything")


@pytest.mark.parametrize(
    ("typed", "warning"),
    [
        ("team-a", "no management cluster is called team-a. Did you mean prod/team-a?"),
        ("Prod", "no management cluster is called Prod. Did you mean prod?"),
        ("prod/taem-a", "prod has no cluster in the namespace taem-a. Did you mean prod/team-a?"),
    ],
)
def test_a_scope_that_matches_nothing_is_granted_with_a_warning(typed, warning):
    page = grant(typed)
    assert warning in page
    assert "Matches nothing" in page


def test_the_real_choices_are_offered():
    page = signed_in("admin").get("/access").text
    assert re.findall(r'<option value="([^"]+)"></option>', page) == ["everything", "prod", "prod/team-a"]


@pytest.mark.parametrize(
    ("scope", "warnings"),
    [
        ("prod/team-a", None),
        ("team-a", ["The scope team-a matches nothing: no management cluster is called team-a."]),
        ("prod/b", ["The scope prod/b matches nothing: prod has no cluster in the namespace b."]),
    ],
)
def test_the_api_says_why_a_token_reads_an_empty_fleet_and_names_nothing_out_of_scope(scope, warnings):
    script = Client(headers={"Authorization": f"Bearer {create_token('ci', 'viewer', scope)}"})
    assert script.get("/api/v1/pools").json().get("scope_warnings") == warnings


def test_scopes_in_the_settings_are_checked_on_the_page_and_by_doctor(settings):
    settings.OIDC_GROUP_ROLES = ["a=viewer", "b=viewer@prod", "c=admin@everything", "d=viewer@prod/taem-a"]
    page = signed_in("admin").get("/access").text
    warnings = [each.message for each in group_roles()]
    assert [each.rpartition(". ")[2] for each in warnings] == [
        "For the whole fleet, give no scope.",
        "Did you mean prod/team-a?",
    ]
    assert page.count("Matches nothing") == 2 and all(each in page for each in warnings)
