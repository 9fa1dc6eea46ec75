"""Search, old links and the API, with a real Redis."""

import re

import pytest

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole
from pools.fleet.selector import parse_selector
from pools.fleet.view import FleetView
from pools.history import queries
from pools.web.api.departed import departed_items
from pools.web.api.schemas import Window
from tests.support.people import bearer, signed_in
from tests.support.timeline import Night, gone
from topology.records import ClusterKey, PoolKey

URL = "/machines/local/default/workers-a-0"


@pytest.fixture
def night(db):
    return Night()


@pytest.fixture
def viewer(night, mirrored):
    mirrored().load(night.fleet.objects)
    return signed_in("viewer")


def words(response):
    return " ".join(re.sub(r"<[^>]+>", " ", response.text).split())


@pytest.mark.parametrize(
    "text",
    [Night.INSTANCE, f" “{Night.INSTANCE.upper()}” ", f"node/{Night.NODE}", Night.PROVIDER_ID, "workers-a-0"],
)
def test_an_old_id_leads_to_when_why_how_long_and_the_successor(viewer, text):
    page = viewer.get("/search", {"q": text}, follow=True)

    for part in (
        "This machine no longer exists",
        "Stopped working 01 Jun 12:00 UTC",
        "Gone 01 Jun 12:05 UTC",
        "Why Remediated by a health check",
        "The kubelet has stopped reporting.",
        "Pool short For 7 minutes",
        "Replaced by new-1",
    ):
        assert part in words(page)
    successor = re.search(r'href="([^"]*/new-1[^"]*)"', page.text)[1]
    assert "Which machine this is" in viewer.get(successor).text


def test_an_old_link_and_an_open_tab_show_the_gone_page(viewer):
    assert "Remediated by a health check" in viewer.get(URL).text
    assert "Remediated by a health check" in viewer.get(URL, headers={"X-Revision": "old"}).text
    for path in (f"{URL}x", *(f"{URL}?life={each}" for each in ("1", "x", "²", "9" * 20, "9" * 5000))):
        assert viewer.get(path).status_code == 404


def test_the_gone_come_after_the_living_and_a_reused_address_shows_each_holder(viewer):
    by_name = words(viewer.get("/search", {"q": "workers-a"}))
    assert (
        by_name.index("workers-a-2")
        < by_name.index("Machines that are gone")
        < by_name.index("workers-a-0 Gone")
    )

    by_address = words(viewer.get("/search", {"q": f"{Night.ADDRESS}:9100"}))
    assert "new-1 Machine, since 01 Jun 12:05 UTC" in by_address
    assert "workers-a-0 Gone Machine of workers 22 May 12:00 UTC to 01 Jun 12:05 UTC" in by_address

    export = viewer.get("/search", {"q": Night.ADDRESS, "format": "csv"}).getvalue().decode()
    assert [line.split(",")[0] for line in export.splitlines()[1:]] == ["Machine", "Gone machine"]
    found = viewer.get("/api/v1/search", {"q": Night.ADDRESS}, headers=bearer("viewer")).json()
    assert [each["name"] for each in found["items"]] == ["new-1"]
    assert [(each["name"], each["gone_because"]) for each in found["gone"]] == [
        ("workers-a-0", "remediation")
    ]


def test_a_reused_name_opens_the_living_machine_and_keeps_the_old_one(night, viewer, mirrored):
    night.fleet.machine(night.owner, "workers-a-0", night.owner["metadata"]["labels"])
    mirrored().load(night.fleet.objects)

    assert "Which machine this is" in viewer.get(URL).text
    assert "has this name now" in viewer.get(gone()["workers-a-0"].get_absolute_url()).text


def test_scope_holds(viewer):
    life, outsider = gone()["workers-a-0"], signed_in("viewer", "local/other")

    for path in (URL, life.get_absolute_url(), f"/machines/local/other/workers-a-0?life={life.id}"):
        assert outsider.get(path).status_code == 404
    for path in ("/search?q=i-0", "/search?q=i-0&format=csv", "/api/v1/search?q=i-0"):
        assert "workers-a-0" not in outsider.get(path).getvalue().decode()
        assert "workers-a-0" in signed_in("viewer", "local/default").get(path).getvalue().decode()


def view(scope=EVERYTHING, selector=""):
    return FleetView(
        Principal("", "", "token", (ScopedRole(role=Role.VIEWER, scope=scope),)), parse_selector(selector)
    )


@pytest.mark.parametrize(
    ("seeing", "found"),
    [
        (view(), True),
        (view(Scope("local", "default"), "team=ml,cluster.x-k8s.io/set-name=workers-a"), True),
        (view(Scope("local", "default")), True),
        (view(selector="team=web"), False),
        (view(Scope("local", "other")), False),
        (view(Scope("other", ""), "team=ml"), False),
    ],
)
def test_lists_follow_scope_and_selector(night, seeing, found):
    pool, cluster = PoolKey("default", "machinedeployment", "workers"), ClusterKey("default", "shop")
    for within in ((), ("local",), ("local", pool), ("local", cluster)):
        assert queries.lives(seeing, *within).exclude(gone_at=None).count() == found
        assert queries.entries(seeing, *within).filter(kind="gone").count() == found


def test_the_api_shape(night):
    answer = departed_items(queries.departed(view()), Window())

    (item,) = answer["items"]
    assert (answer["count"], item.pool, item.state, item.zone) == (1, "workers", "gone", "eu-west-1a")
    assert (item.gone_because, item.replaced_by, item.instance_id) == ("remediation", "new-1", Night.INSTANCE)
