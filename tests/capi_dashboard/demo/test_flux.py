"""The demo's checkout, and the simulated Flux that applies it."""

import os
import subprocess

from capi_dashboard.demo import flux, keys
from tests.support.dashboard import MANAGE
from tests.support.waiting import wait_for

STAGING = {
    "management": "demo",
    "namespace": "media",
    "kind": "machinedeployment",
    "name": "media-staging-cdn",
}


def test_a_change_in_git_completes_through_apply_changes(dashboard):
    image, target = "ami-0123456789abcdef0", STAGING | {"name": "media-dev-cdn"}
    plan = dashboard.api("actions", {"action": "change", "target": target, "params": {"image": image}})
    codes = [guard["code"] for guard in plan["guards"]]
    answers = {"reason": "New image", "confirm": plan["confirm"], "acknowledge": codes, "via": "git"}
    assert dashboard.api(f"actions/{plan['id']}/confirm", answers)["state"] == "awaiting_commit"
    access = {"CAPI_DASHBOARD_URL": dashboard.url, "CAPI_DASHBOARD_TOKEN": dashboard.token("viewer")}

    command = [*MANAGE, "apply-changes", dashboard.data_dir / "checkout", "--management", "demo"]
    subprocess.run(command, env=os.environ | access | {"no_proxy": "*"}, check=True)

    wait_for(lambda: dashboard.api(f"actions/{plan['id']}")["finished_at"], timeout=240)
    assert dashboard.api(f"actions/{plan['id']}")["state"] == "succeeded"
    assert [each["image"] for each in dashboard.api("machines?pool=media-dev-cdn")["items"]] == [image]


def test_flux_says_why_it_does_not_apply_a_file_and_then_catches_up(dashboard):
    checkout, client = dashboard.data_dir / "checkout", dashboard.client
    file = checkout / "media/media-staging-cdn.yaml"
    written = file.read_text()
    pools = client.resource("cluster.x-k8s.io", "MachineDeployment")

    def trouble():
        plan = dashboard.api("actions", {"action": "scale", "target": STAGING, "params": {"replicas": 2}})
        return plan["commit"]["source"]["trouble"]

    def suspend(value):
        client.patch(flux.KUSTOMIZATIONS, keys.FLUX_HOME, "media", {"spec": {"suspend": value}})

    def labels():
        return client.get(pools, "media", STAGING["name"])["metadata"]["labels"]

    assert trouble() == ""
    file.write_text(written + "spec: [\n")
    assert file.name in wait_for(trouble)

    suspend(True)
    file.write_text(written.replace("  labels:\n", "  labels:\n    tier: edge\n", 1))
    flux.SimulatedFlux(client.connection).reconcile(checkout)
    assert "suspended" in trouble() and "tier" not in labels()

    suspend(False)
    wait_for(lambda: "tier" in labels() and not trouble())
    # Only a server-side apply removes what a manifest no longer has.
    file.write_text(written)
    wait_for(lambda: "tier" not in labels())


def test_a_direct_write_stays_while_its_folder_is_unchanged(dashboard):
    def surge(machines):
        return {"spec": {"rollout": {"strategy": {"rollingUpdate": {"maxSurge": machines}}}}}

    client = dashboard.client
    pool = (client.resource("cluster.x-k8s.io", "MachineDeployment"), "media", "media-prod-cdn")
    simulated = flux.SimulatedFlux(client.connection)
    simulated.reconcile(dashboard.data_dir / "checkout")

    client.patch(*pool, surge(2))
    simulated.reconcile(dashboard.data_dir / "checkout")

    assert client.get(*pool)["spec"]["rollout"]["strategy"]["rollingUpdate"]["maxSurge"] == 2
    client.patch(*pool, surge(1))
