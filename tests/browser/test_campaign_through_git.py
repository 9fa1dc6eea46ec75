"""A read-only dashboard, with no write permission, changes the image of three Flux pools in two waves."""

import subprocess

import pytest
import yaml
from playwright.sync_api import expect

from capi_dashboard.demo import flux, keys
from capi_dashboard.local.programs import find_program
from tests.support.browser import strict_page
from tests.support.browser_campaigns import confirm_preview, expect_campaign
from tests.support.campaigning import FLUX, build
from tests.support.cluster import running_cluster
from tests.support.commands import output
from tests.support.serving import serving
from tests.support.simulation import new_world, simulate
from tests.support.waiting import wait_for

OLD, NEW = "ami-0aaaaaaa1", "ami-0bbbbbbb2"
ENVIRONMENTS = {"blog": "staging", "docs": "staging", "shop": "prod"}
READS = {"get", "list", "watch"}
GROUPS = [
    f"{each}cluster.x-k8s.io" for each in ("", "infrastructure.", "controlplane.", "bootstrap.", "addons.")
]
GROUPS += [flux.KUSTOMIZATIONS.group, flux.REPOSITORIES.group]


class Checkout:
    """A file for each cluster's workers. kubectl stands in for Flux."""

    def __init__(self, root, server, namespace):
        self.root, self.folder, self.server, self.namespace = root, root / "shop", server, namespace
        self.folder.mkdir(parents=True)
        flux.install(server.server, [self.folder.name])
        for name in ENVIRONMENTS:
            found = [self._manifest(kind, name) for kind in ("MachineDeployment", "AWSMachineTemplate")]
            (self.folder / f"{name}.yaml").write_text(f"# The workers of {name}\n{yaml.safe_dump_all(found)}")

    def _manifest(self, kind, cluster):
        found = self.server.get(kind, self.namespace, f"{cluster}-web")
        metadata = {"name": f"{cluster}-web", "namespace": self.namespace, "labels": dict(FLUX)}
        return {"apiVersion": found["apiVersion"], "kind": kind, "metadata": metadata, "spec": found["spec"]}

    def files(self):
        return {path.stem: path.read_text() for path in self.folder.iterdir()}

    def suspend(self, value):
        path = f"{flux.KUSTOMIZATIONS.path(keys.FLUX_HOME)}/{self.folder.name}"
        self.server.request("PATCH", path, {"spec": {"suspend": value}})

    def apply(self):
        as_flux = ["--server-side", "--force-conflicts"]
        where = ["--kubeconfig", self.server.kubeconfig, "--cache-dir", self.root.parent / "kubectl"]
        subprocess.run([find_program("kubectl"), *where, "apply", *as_flux, "-f", self.folder], check=True)


@pytest.mark.slow
def test_a_read_only_campaign_runs_on_apply_changes_and_kubectl_alone(browser, tmp_path):
    with running_cluster(audit=True) as server:
        world = new_world(server.new_namespace())
        for name, environment in ENVIRONMENTS.items():
            build(world, name, provider="aws", environment=environment)
            with world.edit(world.find("AWSMachineTemplate", f"{name}-web")) as template:
                template["spec"]["template"]["spec"]["ami"] = {"id": OLD}
        controllers = simulate(server, world)
        checkout = Checkout(tmp_path / "fleet", server, world.namespace)
        checkout.apply()
        server.user("dashboard", [{"apiGroups": GROUPS, "resources": ["*"], "verbs": sorted(READS)}])
        before = {each["metadata"]["name"] for each in server.list("Machine")}

        dashboard = serving(tmp_path, {"local": server}, "dashboard", READ_ONLY=True)
        with controllers.running(), dashboard as site, strict_page(browser) as page:
            run_the_campaign(page, site, checkout)

        assert len(before - {each["metadata"]["name"] for each in server.list("Machine")}) == 6
        sent = [each for each in server.audit_events() if each["user"].get("username") == "dashboard"]
        # Asking what one may do is a `create`, which stores nothing.
        asked = [each for each in sent if not each["requestURI"].startswith("/apis/authorization.k8s.io/")]
        assert {each["verb"] for each in asked} == READS


def run_the_campaign(page, site, checkout):
    token = output("token", "ci", "--role", "viewer", DATA_DIR=site.folder / "data").strip()

    def changed_by_apply_changes():
        before = checkout.files()
        output("apply-changes", checkout.root, "--management", "local", URL=site.url, TOKEN=token)
        return sorted(name for name, text in checkout.files().items() if text != before.get(name))

    def expect_wave(number, *states):
        expect(page.locator(f"#wave-{number} li > div > .status")).to_have_text(states, timeout=240_000)

    site.sign_in(page)
    page.goto(f"{site.url}/campaigns/new?image={OLD}&new.image={NEW}")
    page.locator("#change").get_by_label("Name", exact=True).fill("New image")
    page.locator("#wave1").get_by_label("Labels").fill("environment=staging")
    page.locator("#wave1").get_by_label("Steps at a time").fill("2")
    page.get_by_role("button", name="Add a wave").click()
    page.locator("#wave2").get_by_label("Labels").fill("environment=prod")
    page.get_by_role("button", name="Preview").click()
    confirm_preview(page, "New image")

    expect_wave(1, "Awaiting commit", "Awaiting commit")
    page.get_by_role("button", name="Pause").click()
    expect_campaign(page, "Paused")
    expect(page.locator("#wave-1")).not_to_contain_text("Commit its change")
    assert changed_by_apply_changes() == []
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#wave-1")).to_contain_text("Commit its change")
    assert changed_by_apply_changes() == ["blog", "docs"]
    assert changed_by_apply_changes() == []
    expect_wave(2, "Pending")
    checkout.suspend(True)
    expect(page.locator("#step-1 .notice")).to_contain_text("suspended")
    checkout.suspend(False)
    checkout.apply()

    expect_wave(1, "Succeeded", "Succeeded")
    expect_wave(2, "Awaiting commit")
    assert changed_by_apply_changes() == ["shop"]
    checkout.apply()
    expect_campaign(page, "Succeeded")
    assert changed_by_apply_changes() == []

    assert all(text.startswith("# The workers of") and NEW in text for text in checkout.files().values())
    assert site.operator.api(f"pools?image={NEW}")["count"] == 3
    actions = site.operator.api("actions")["items"]
    assert [(each["via"], each["state"]) for each in actions] == [("git", "succeeded")] * 3
    started = {each["id"] for each in actions}
    wait_for(lambda: {each["action"] for each in site.operator.api("rollouts")["items"]} == started)
