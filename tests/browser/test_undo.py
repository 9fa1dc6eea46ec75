"""Seeing a change, undoing it and freezing, on the real demo."""

from playwright.sync_api import expect

from tests.support.browser_actions import Objects, confirm, dialog, expect_state
from tests.support.waiting import wait_for


def test_a_selection_is_frozen_shown_and_unfrozen(operator, dashboard):
    page = operator
    page.goto(f"{dashboard.url}/freezes?selector=team=platform")
    page.get_by_label("Why").fill("The sale")
    page.get_by_label("Last day").fill("2999-01-01")
    page.get_by_role("button", name="Freeze those ticked", exact=True).click()
    expect(page.locator("#freeze-results")).to_contain_text("Freeze Cluster staging and all its pools")
    page.goto(f"{dashboard.url}/?selector=team=platform")
    expect(page.get_by_role("row", name="staging-apps")).to_contain_text("Frozen")
    page.goto(f"{dashboard.url}/pools/demo/staging/machinedeployment/staging-apps")
    expect(page.locator("#freeze")).to_contain_text("until 2 Jan 2999, 00:00 UTC: “The sale”")

    page.goto(f"{dashboard.url}/pools/demo/staging/machinepool/staging-pool")
    page.get_by_role("button", name="Freeze", exact=True).click()
    dialog(page).get_by_label("Why").fill("An audit")
    dialog(page).get_by_role("button", name="Preview").click()
    dialog(page).get_by_role("button", name="Confirm freeze").click()
    wait_for(lambda: "An audit" in dashboard.api("pools/demo/staging/machinepool/staging-pool")["freeze"])

    page.goto(f"{dashboard.url}/freezes?selector=team=platform")
    expect(page.get_by_role("checkbox", name="staging-pool")).to_be_visible()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)
    page.get_by_role("listitem").filter(has_text="The sale").get_by_role("link").click()
    expect(page.get_by_role("checkbox", name="staging", exact=True)).to_be_checked()
    page.get_by_label("Why").fill("It is over")
    page.get_by_role("button", name="Unfreeze those ticked").click()
    expect(page.locator("#unfreeze-preview")).to_contain_text("“The sale”")
    page.get_by_role("button", name="Confirm unfreeze").click()
    expect(page.locator("#freeze-results")).to_contain_text("Lift the freeze of staging")
    assert "An audit" in dashboard.api("pools/demo/staging/machinepool/staging-pool")["freeze"]

    page.goto(f"{dashboard.url}/freezes")
    page.get_by_role("checkbox", name="staging-pool").check()
    page.get_by_label("Why").fill("It is over")
    page.get_by_role("button", name="Unfreeze those ticked").click()
    page.get_by_role("button", name="Confirm unfreeze").click()
    wait_for(lambda: not dashboard.api("pools/demo/staging/machinedeployment/staging-apps")["freeze"])


def test_a_changed_template_is_shown_and_rolled_back(operator, dashboard):
    page, objects = operator, Objects(dashboard, "staging")
    path = "pools/demo/staging/machinedeployment/staging-apps"
    old = objects.get("MachineDeployment", "staging-apps")["spec"]["template"]["spec"]["infrastructureRef"]

    page.goto(f"{dashboard.url}/{path}")
    page.get_by_role("button", name="Set strategy").click()
    expect(page.get_by_label("Surge")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Freeze").click()
    expect(page.get_by_label("Last day")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Upgrade").click()
    version = page.get_by_label("Version", exact=True)
    version.fill(version.input_value().rpartition(".")[0] + ".77")
    dialog(page).get_by_role("button", name="Preview").click()
    expect(dialog(page)).to_contain_text("No pool that you can see runs")
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Change", exact=True).click()
    page.get_by_label("Image", exact=True).fill("kindest/node:next")
    dialog(page).get_by_role("button", name="Preview").click()
    expect(dialog(page)).to_contain_text(f"as a copy of {old['name']}")
    confirm(page, "A new image", "staging-apps")
    rollout = wait_for(lambda: dashboard.api(path)["rollout"]["id"])
    wait_for(lambda: rollout in [each["id"] for each in dashboard.api("rollouts?namespace=staging")["items"]])
    assert "kindest/node:next" in [each["after"] for each in dashboard.api(f"rollouts/{rollout}")["changes"]]
    page.goto(f"{dashboard.url}/rollouts/{rollout}")
    expect(page.get_by_role("row", name="customImage")).to_contain_text("kindest/node:next")

    page.goto(f"{dashboard.url}/{path}")
    page.locator("#pool-actions").get_by_role("button", name="Roll back").click()
    expect(dialog(page).get_by_role("button", pressed=True)).to_contain_text("Ran a ready machine")
    expect(dialog(page)).to_contain_text(f"Return staging-apps to machine template {old['name']}")
    # The rollout goes on meanwhile, and a confirmation is refused if that has brought a new warning.
    for _ in range(5):
        with page.expect_response(lambda reply: reply.request.method == "POST") as answer:
            confirm(page, "The image is bad", "staging-apps")
        if answer.value.status != 409:
            break
        expect(dialog(page).get_by_role("checkbox")).not_to_be_checked()
        expect(dialog(page)).to_contain_text("The cluster changed after the preview")
        page.errors[:] = [each for each in page.errors if "409" not in each and not each.startswith("htmx:")]
    expect_state(page, "Succeeded")


def test_the_operator_chooses_among_earlier_settings(operator, dashboard):
    page, path = operator, "pools/demo/staging/machinedeployment/staging-apps"
    kind = dashboard.client.resource("cluster.x-k8s.io", "MachineDeployment")
    good = dashboard.client.get(kind, "staging", "staging-apps")["spec"]["template"]["spec"][
        "infrastructureRef"
    ]

    def name_template(name):
        patch = {"spec": {"template": {"spec": {"infrastructureRef": {"name": name}}}}}
        dashboard.client.patch(kind, "staging", "staging-apps", patch)

    def machine_sets():
        return len(
            dashboard.client.list(dashboard.client.resource("cluster.x-k8s.io", "MachineSet"), "staging")
        )

    for name in ("missing-1", "missing-2"):
        before = machine_sets()
        name_template(name)
        wait_for(lambda before=before: machine_sets() > before)
    page.goto(f"{dashboard.url}/{path}")
    page.locator("#pool-actions").get_by_role("button", name="Roll back").click()
    expect(dialog(page)).to_contain_text(f"Return staging-apps to machine template {good['name']}.")

    dialog(page).get_by_role("button", name="missing-1").click()
    expect(dialog(page)).to_contain_text("missing-1, has been deleted")
    dialog(page).get_by_role("button", name=f"template: {good['name']} Ran").click()
    expect(dialog(page)).to_contain_text(f"Return staging-apps to machine template {good['name']}.")
    name_template(good["name"])
    wait_for(lambda: dashboard.api(path)["health"] == "healthy")
