"""A patch in three waves, with a halt and a rollback, in a browser on a demo of its own."""

from playwright.sync_api import expect

from tests.support.browser import strict_page
from tests.support.browser_actions import Objects, confirm, expect_state
from tests.support.browser_campaigns import confirm_preview, count_clicks, expect_campaign
from tests.support.dashboard import running_dashboard

QUOTA = {"metadata": {"annotations": {"simulator.capi-dashboard.io/out-of-quota": "No vCPUs left"}}}
# One at a time, the demo's large pool would roll for eight minutes.
SURGE = {"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxSurge": "25%"}}}}}
# The demo's other clusters are broken on purpose, or wait for a commit or a deletion.
WAVES = ("team=it", "team=platform,environment=staging", "team=edge")
POOL = "pools/demo/staging/machinedeployment/staging-apps"


def test_a_quota_error_halts_the_second_wave_and_a_rollback_restores_the_pool(browser, tmp_path):
    with running_dashboard(tmp_path) as dashboard:
        token = dashboard.run("token", "manager", "--role", "viewer", "--scope", "demo/staging")
        scoped = {"extra_http_headers": {"Authorization": f"Bearer {token}"}}
        with strict_page(browser) as page, strict_page(browser, **scoped) as viewer:
            _run_campaign(dashboard, page, viewer)


def _machines(dashboard):
    return {
        (each["name"], each["version"], each["ready"]) for each in dashboard.api(f"{POOL}/machines")["items"]
    }


def _run_campaign(dashboard, page, viewer):
    staging = Objects(dashboard, "staging")
    before = _machines(dashboard)
    template = staging.get("MachineDeployment", "staging-apps")["spec"]["template"]
    staging.patch("MachineDeployment", "staging-apps", QUOTA)
    Objects(dashboard, "edge").patch("MachineDeployment", "edge-rke2-gateways", SURGE)
    dashboard.sign_in(page)
    page.goto(dashboard.url)
    clicks = count_clicks(page)

    page.get_by_role("navigation", name="Main").get_by_role("link", name="Rollouts").click()
    page.get_by_role("link", name="Upgrade report").click()
    page.get_by_role("link", name="Start a campaign").click()
    page.locator("#change").get_by_label("Name", exact=True).click()
    page.keyboard.type("October patches")
    page.get_by_label("Versions").click()
    page.get_by_label("Versions").fill("v1.33.9, v1.33.9+rke2r1, v1.34.9")
    page.locator("#wave1").get_by_label("Labels").click()
    for number, selector in enumerate(WAVES, 1):
        if number > 1:
            page.get_by_role("button", name="Add a wave").click()
        expect(page.locator(f"#wave{number}").get_by_label("Labels")).to_be_focused()
        page.keyboard.type(selector)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#wave-2")).to_contain_text("staging-apps")
    confirm_preview(page, "October patches")
    viewer.goto(page.url)

    expect_campaign(page, "Halted")
    for each in (page, viewer):
        expect(each.locator("#cause")).to_contain_text("No vCPUs left")
    expect(page.locator("#wave-1 .status")).to_have_text(["Succeeded"] * 2)
    expect(page.locator("#wave-3 .status")).to_have_text(["Pending"] * 2)
    expect(viewer.locator("#campaign-controls")).to_have_count(0)

    page.get_by_role("button", name="Roll back").click()
    confirm(page, "Out of quota", "staging-apps")
    expect_state(page, "Succeeded")
    page.keyboard.press("Escape")
    assert _machines(dashboard) == before
    assert staging.get("MachineDeployment", "staging-apps")["spec"]["template"] == template
    expect(page.locator("#cause")).to_contain_text("was rolled back")
    page.get_by_label("Your reason").click()
    page.keyboard.type("It waits for more quota")
    page.get_by_role("button", name="and carry on").click()

    for each in (page, viewer):
        expect_campaign(each, "Ended incomplete")
    expect(page.locator("#progress")).to_contain_text("6 of 7 steps succeeded, 1 rolled back")
    expect(viewer.locator("#progress")).to_contain_text("2 of 3 steps succeeded, 1 rolled back")
    assert not any(name in viewer.content() for name in ("internal-tools", "edge-rke2", "team=it"))
    assert clicks() < 20
