"""One of two teams that share a namespace asks for machines, and an operator approves from the link."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import strict_page
from tests.support.browser_actions import COUNT_CLICKS, dialog, expect_state
from tests.support.commands import output
from tests.support.receiver import receiving
from tests.support.serving import serving
from tests.support.simulation import ClusterBuilder, new_world, simulate
from tests.support.waiting import wait_for

TEAMS = {"vision": "ml", "ledger": "bank"}
PASSWORD = "a long enough password"
PEOPLE = """
from tests.support.people import account, selecting
dana = account("requester", selecting("team=ml", "prod/{namespace}"), "dana")
for user in dana, account("operator", name="omar"):
    user.set_password("{password}")
    user.save()
"""


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def site(api_server, namespace, receiver, tmp_path):
    world = new_world(namespace)
    for name in TEAMS:
        cluster = ClusterBuilder(world, name)
        cluster.control_plane(1)
        cluster.deployment("workers", 3)
    controllers = simulate(api_server, world)
    for name, team in TEAMS.items():
        api_server.patch("Cluster", namespace, name, {"metadata": {"labels": {"team": team}}})
    settings = {"NAMESPACES": namespace, "WEBHOOK_URL": f"{receiver.url}/hook", "WEBHOOK_EVENTS": "action"}
    with controllers.running(), serving(tmp_path, {"prod": api_server}, **settings) as served:
        people = PEOPLE.format(namespace=namespace, password=PASSWORD)
        output("shell", "-v0", "-c", people, DATA_DIR=tmp_path / "data")
        yield served


def sign_in(page, url, name):
    """Clicks are counted from here on."""
    page.goto(url)
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill(PASSWORD)
    page.add_init_script(COUNT_CLICKS)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(url)


def clicks(page):
    return int(page.evaluate("sessionStorage.clicks"))


def test_a_requester_asks_for_two_more_machines_and_an_operator_approves(
    site, page, browser, receiver, api_server, namespace
):
    sign_in(page, f"{site.url}/", "dana")
    expect(page.get_by_role("main")).to_contain_text("vision-workers")
    assert "ledger" not in page.content()
    theirs = f"{site.url}/pools/prod/{namespace}/machinedeployment/ledger-workers"
    assert page.request.get(theirs).status == 404

    with strict_page(browser) as watching, strict_page(browser) as approver:
        sign_in(watching, f"{site.url}/activity", "omar")
        page.get_by_role("link", name="vision-workers").first.click()
        page.get_by_role("button", name="Scale").click()
        expect(page.get_by_label("Replicas")).to_be_focused()
        page.keyboard.type("5\n")
        expect(dialog(page)).to_contain_text("This needs the on-call role")
        expect(page.get_by_label("Reason", exact=True)).to_be_focused()
        page.keyboard.type("Training run on Monday")
        dialog(page).get_by_role("button", name="Propose scale").click()
        expect_state(page, "Proposed")
        assert clicks(page) == 3
        expect(watching.locator("#waiting")).to_contain_text("Training run on Monday")
        expect(page.get_by_role("main")).to_contain_text("Waiting for approval:")

        (asked,) = wait_for(lambda: receiver.at("/hook"), 60)
        assert (asked["event"], "from 3 to 5" in asked["text"]) == ("action.proposed", True)
        sign_in(approver, asked["url"], "omar")
        approver.get_by_role("button", name="Review and approve").click()
        expect(dialog(approver)).to_contain_text("Training run on Monday")
        expect(approver.locator("#dialog-effect")).to_be_focused()
        dialog(approver).get_by_role("button", name="Approve scale").click()
        expect(dialog(approver).locator(".verdict .status")).to_have_text("Succeeded")
        assert clicks(approver) == 2
        expect(watching.locator("#waiting")).to_have_count(0)
        expect(watching.locator("#log")).to_contain_text("by dana, approved by omar")

    expect_state(page, "Succeeded")
    sizes = {
        each["metadata"]["name"]: each["spec"]["replicas"]
        for each in api_server.list("MachineDeployment", namespace)
    }
    assert sizes == {"vision-workers": 5, "ledger-workers": 3}
    wait_for(
        lambda: [each["event"] for each in receiver.at("/hook")] == ["action.proposed", "action.approved"], 60
    )
