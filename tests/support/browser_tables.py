"""Reads and uses the tables of machines in a browser, on the demo's pool of two pages."""

import csv

from playwright.sync_api import expect

from capi_dashboard.demo import keys
from tests.support.browser_actions import Objects
from tests.support.waiting import wait_for

POOL, SIZE = "edge-rke2-gateways", 32
POOL_PATH = f"/pools/demo/edge/machinedeployment/{POOL}"
# The demo rolls a pool of this team out for its first quarter of an hour, so those rows come and go.
AT_REST = "selector=team!%3Dpayments"


class LargePool:
    def __init__(self, dashboard):
        self.dashboard, self.objects, self._dead = dashboard, Objects(dashboard, "edge"), []

    def machines(self):
        return self.dashboard.api(f"machines?pool={POOL}")["items"]

    def names(self):
        return sorted(each["name"] for each in self.machines())

    def kill_node(self, name):
        self._dead.append(name)
        self._set_dead(name, "")

    def _set_dead(self, name, value):
        self.objects.patch("Machine", name, {"metadata": {"annotations": {keys.DEAD_NODE: value}}})

    def delete(self, name):
        client = self.dashboard.client
        client.delete(client.resource("cluster.x-k8s.io", "Machine"), "edge", name)
        wait_for(lambda: name not in self.names())

    def restore(self):
        while self._dead:
            self.objects.patch(
                "Machine", self._dead.pop(), {"metadata": {"annotations": {keys.DEAD_NODE: None}}}
            )
        wait_for(lambda: [each["state"] for each in self.machines()] == ["ready"] * SIZE)


def box(page, name):
    return page.get_by_label(f"Select {name}", exact=True)


def expect_count(page, text):
    expect(page.locator("#selection-count")).to_have_text(text)


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export selection").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    return sorted(row["name"] for row in rows if row["name"])


def follow(page, name):
    """Presses a link that changes the page in place, and waits for the change."""
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("main")).not_to_have_attribute("aria-busy", "true")
