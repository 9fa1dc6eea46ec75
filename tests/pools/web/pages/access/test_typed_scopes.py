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
from tests.support.people import selecting, signed_in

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


@pytest.fixture
def labelled(mirrored):
    fleet = Fleet("models", "shared")
    fleet.cluster["metadata"]["labels"]["team"] = "ml"
    fleet.deployment()["metadata"]["labels"]["tier"] = "gold"
    mirrored("prod").put(*fleet.objects)


def grant_selector(selector, admin=None, scope="prod/shared"):
    form = {"holder": "group", "name": "sre", "role": "viewer", "scope": scope, "selector": selector}
    return (admin or signed_in("admin")).post("/access", form, follow=True).text


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("-l 'team=ml'", "Granted viewer on clusters with team=ml in prod/shared for group sre."),
        (
            "team=ML",
            "matches nothing: no Cluster has those labels. No Cluster there has team=ML. Did you mean ml?",
        ),
        ("tier=gold", "own labels do not count"),
    ],
)
def test_a_selector_is_granted_and_one_that_matches_nothing_is_pointed_out(labelled, typed, said):
    page = grant_selector(typed)
    assert said in page
    assert ("matches nothing" in page) == (not said.startswith("Granted"))
    assert Grant.objects.get(group="sre").scope.selector


@pytest.mark.parametrize(
    ("typed", "slip"),
    [
        ("team!=ML", "No Cluster there has team=ML. Did you mean ml?"),
        ("taem notin (ml)", "No Cluster there has the label taem. Did you mean team?"),
        ("team,tier!=gold", "No Cluster there has the label tier."),  # Only its pool has.
    ],
)
def test_a_slip_that_widens_a_selector_is_pointed_out(labelled, typed, slip):
    assert f"may leave out less than you mean. {slip}" in grant_selector(typed)


def test_a_teams_admin_is_not_told_that_the_teams_it_cannot_see_are_slips(labelled):
    page = grant_selector("team!=bank", signed_in("admin", selecting("team!=bank")))
    assert "Granted" in page and "may leave out" not in page


@pytest.mark.parametrize("typed", ["team:ml", "''", "team=ml,"])
def test_a_selector_that_cannot_be_read_grants_nothing(typed):
    assert "The selector " in grant_selector(typed)
    assert not Grant.objects.filter(group="sre").exists()


def test_an_admin_with_a_selector_sees_and_gives_nothing_beyond_it(labelled):
    admin = signed_in("admin", selecting("team=ml", "prod/shared"))
    wider = [signed_in("viewer", each).user for each in ("prod/shared", selecting("team", "prod/shared"))]
    assert 'value="team=ml"' in admin.get("/access").text
    for selector in ("", "team!=bank", "team in (ml,bank)"):
        assert "must include your own: team=ml" in grant_selector(selector, admin)
        form = {"name": "script", "role": "viewer", "scope": "prod/shared", "selector": selector}
        assert admin.post("/access/tokens", form).status_code == 400
    assert "not an admin of" in grant_selector("team=ml", admin, scope="prod")
    assert not Grant.objects.filter(group="sre").exists()
    for user in wider:
        assert user.username not in admin.get("/access").text
        assert admin.post(f"/access/grants/{user.grants.get().pk}/remove").status_code == 404
    assert "Granted viewer" in grant_selector("env=dev,team=ml", admin)
    narrower = Grant.objects.get(group="sre")
    assert f"/grants/{narrower.pk}/remove" in signed_in("admin", "prod/shared").get("/access").text
