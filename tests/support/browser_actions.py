"""Takes actions in a browser, and reads their results from the demo's API server."""

from playwright.sync_api import expect

from capi_dashboard.demo import keys

COUNT_CLICKS = """addEventListener("pointerdown", () => {
    sessionStorage.clicks = Number(sessionStorage.clicks ?? 0) + 1 }, true)"""


class Objects:
    def __init__(self, dashboard, namespace):
        self.client, self.namespace = dashboard.client, namespace

    def get(self, kind, name):
        return self.client.get(self._resource(kind), self.namespace, name)

    def patch(self, kind, name, changes):
        self.client.patch(self._resource(kind), self.namespace, name, changes)

    def hold_deletion(self, machine, held=True):
        """Keeps a rollout at one step for as long as the test needs to look at it."""
        hook = {f"{keys.PRE_DRAIN_HOOK}/test": "held" if held else None}
        self.patch("Machine", machine, {"metadata": {"annotations": hook}})

    def machines(self, label, pool):
        found = self.client.list(self._resource("Machine"), self.namespace, label_selector=f"{label}={pool}")
        return {machine["metadata"]["name"]: machine for machine in found}

    def _resource(self, kind):
        return self.client.resource("cluster.x-k8s.io", kind)


def dialog(page):
    return page.get_by_role("dialog")


def confirm(page, reason, name=None):
    """Answers whatever the preview asks, by pointer and keyboard."""
    expect(page.get_by_label("Reason", exact=True)).to_be_visible()
    if dialog(page).get_by_role("checkbox").count():
        dialog(page).get_by_role("checkbox").check()
    page.get_by_label("Reason", exact=True).fill(reason)
    if name:
        page.get_by_label("to confirm").fill(name)
    dialog(page).get_by_role("button", name="Confirm").click()


def expect_state(page, state):
    expect(page.locator(".verdict .status")).to_have_text(state)
