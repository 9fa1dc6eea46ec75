"""Every page and dialog of the demo, for the browser tests and for the screenshots."""

from typing import NamedTuple

from tests.support.waiting import wait_for

DISPLAYS = {
    "light": {"color_scheme": "light"},
    "dark": {"color_scheme": "dark"},
    "phone": {"viewport": {"width": 390, "height": 844}},
}
_SETTLED = """() => ![...document.querySelectorAll(".loading")].some((each) => each.checkVisibility())
    && (window.drawEveryChart?.(), true)
    && [...document.querySelectorAll("[data-figure]")].every((each) => each.querySelector("svg"))"""


class Stop(NamedTuple):
    path: str
    button: str = ""  # opens a dialog
    status: int = 200


def pause_and_resume(dashboard):
    """Leaves two actions in the log and the pool as it was. Returns the last one's ID."""
    target = {"management": "demo", "namespace": "storefront", "kind": "machinedeployment"}
    for action, reason in (("pause", "Waiting for the network change"), ("resume", "The change is done")):
        plan = dashboard.api(
            "actions", {"action": action, "target": target | {"name": "storefront-prod-web"}}
        )
        answers = {"reason": reason, "acknowledge": [guard["code"] for guard in plan["guards"]]}
        dashboard.api(f"actions/{plan['id']}/confirm", answers)
    return plan["id"]


def _plan_campaign(dashboard, **more):
    waves = [{"selector": f"environment={each}", "approval": True} for each in ("dev", "staging", "prod")]
    intent = {"name": "October patches", "change": {"versions": ["v1.33.9", "v1.34.9"]}, "waves": waves}
    wait_for(dashboard.is_live)  # A preview skips a management cluster that is not.
    return dashboard.api("campaigns", intent | more)


def waiting_campaign(dashboard):
    """Nobody approves it, so it changes nothing. It holds its pools, so every walk shares the one."""
    if waiting := dashboard.api("campaigns?state=waiting")["items"]:
        return waiting[0]["id"]
    plan = _plan_campaign(dashboard, clusters=["demo/tools/internal-tools", "demo/edge/edge-rke2"])
    answers = {"reason": "Security fixes", "confirm": plan["confirm"], "acknowledge": plan["to_acknowledge"]}
    return dashboard.api(f"campaigns/{plan['id']}/confirm", answers)["id"]


def _stops(dashboard):
    def machine(pool, wanted):
        machines = dashboard.api(f"pools/demo/{pool}/machines")["items"]
        name = next((each for each in machines if each["state"] == wanted), machines[0])["name"]
        return f"/machines/demo/{pool.partition('/')[0]}/{name}"

    stuck = machine("payments/machinedeployment/payments-prod-ledger", "deleting")
    guarded = machine("analytics/machinedeployment/analytics-eks-kafka", "ready")
    rolling = "payments/machinepool/payments-prod-api"
    cluster = "/clusters/demo/ci/ci-runners"
    return {
        "fleet": Stop("/"),
        "pool": Stop(f"/pools/demo/{rolling}"),
        "pool-degraded": Stop("/pools/demo/ml/machinedeployment/ml-training-gpu"),
        "pool-unverified": Stop("/pools/demo/storefront/machinepool/storefront-prod-spot"),
        "pool-nodes": Stop("/pools/demo/analytics/machinepool/analytics-eks-spark"),
        "machine": Stop(stuck),
        "cluster": Stop(cluster),
        "class": Stop("/classes/demo/ci/standard"),
        "object": Stop("/objects/demo/payments/azuremachinepool/payments-prod-api"),
        "search": Stop("/search?q=ledger"),
        "rollouts": Stop("/rollouts"),
        "rollout": Stop(f"/rollouts/{dashboard.api('rollouts')['items'][0]['id']}"),
        "clusters": Stop("/clusters"),
        "machines": Stop("/machines"),
        "lookup": Stop("/search?q=staging-pool-none-1,10.255.0.1"),
        "report": Stop("/rollouts/upgrade"),
        "campaign-form": Stop("/campaigns/new?from=report&version=v1.34.9"),
        "campaign-preview": Stop(f"/campaigns/{_plan_campaign(dashboard)['id']}"),
        "campaign": Stop(f"/campaigns/{waiting_campaign(dashboard)}"),
        "campaigns": Stop("/campaigns"),
        "scale": Stop("/pools/demo/payments/machinepool/payments-prod-workers", "Scale"),
        "replace": Stop(guarded, "Replace"),
        "skip-drain": Stop(stuck, "Skip"),
        "remove": Stop(guarded, "Remove and shrink"),
        "roll-out": Stop("/pools/demo/payments/machinepool/payments-prod-workers", "Roll out"),
        "upgrade": Stop(cluster, "Upgrade"),
        "pause": Stop(cluster, "Pause"),
        "action": Stop(f"/actions/{pause_and_resume(dashboard)}"),
        "activity": Stop("/activity"),
        "access": Stop("/access"),
        "tokens": Stop("/access/tokens"),
        "accounts": Stop("/access/accounts"),
        "password": Stop("/accounts/password/"),
        "missing": Stop("/pools/demo/payments/machinepool/no-such-pool", status=404),
    }


def walk(page, dashboard, names=None):
    """Opens the sign-in page, signs in and opens each stop. Returns each name while its page is open."""
    if not names:
        _open(page, dashboard, Stop("/accounts/login/"))
        yield "sign-in"
    dashboard.sign_in(page)
    for name, stop in _stops(dashboard).items():
        if not names or name in names:
            _open(page, dashboard, stop)
            yield name


def _open(page, dashboard, stop):
    assert page.goto(dashboard.url + stop.path).status == stop.status, stop.path
    page.errors[:] = [error for error in page.errors if f"status of {stop.status}" not in error]
    if stop.button:
        page.locator(".page-head").get_by_role("button", name=stop.button).click()
        page.locator("dialog[open] h2").wait_for()
    page.wait_for_function(_SETTLED)
