"""`python -m tests.support.snapshot` dumps a database that the demo has used, for this version.

Run it at each release and keep the older dumps: every later migration is tested against all of them.
"""

import contextlib
import os
import re
import sqlite3
import tempfile
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path

from capi_dashboard.local.process import free_port
from tests.support.dashboard import running_dashboard
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
SNAPSHOTS = ROOT / "tests/capi_dashboard/snapshots"
TOKEN = "snapshot"
ACCOUNTS = f"""
from allauth.socialaccount.models import SocialAccount
from pools.access.accounts import create_account
from pools.access.digests import digest_of
from pools.access.models import Membership, Token
Token.objects.filter(name="test-operator").update(digest=digest_of("{TOKEN}"))
user = create_account("on-call@example.com")
SocialAccount.objects.create(user=user, provider="sso", uid="on-call")
Membership.objects.create(user=user, groups=["sre"])
"""
REASON = "A row to migrate"
# The demo fills these with hundreds of rows, which are all alike.
LONG_TABLES = "rollouts_knownpool rollouts_sizesample rollouts_versionsample"
# History is kept for two namespaces. Whatever refers to a row that goes is deleted after it.
TRIM = """
DELETE FROM django_session;
DELETE FROM rollouts_rollout WHERE namespace NOT IN ('staging', 'ml');
DELETE FROM webhooks_delivery WHERE namespace NOT IN ('staging', 'ml');
DELETE FROM webhooks_delivery WHERE id NOT IN (SELECT max(id) FROM webhooks_delivery GROUP BY event);
DELETE FROM timeline_place WHERE namespace NOT IN ('staging', 'ml');
DELETE FROM timeline_lastseen WHERE CAST(working AS TEXT) ->> '$.where[1]' NOT IN ('staging', 'ml');
DELETE FROM timeline_machinelife WHERE place_id NOT IN (SELECT id FROM timeline_place);
DELETE FROM timeline_historyentry WHERE place_id NOT IN (SELECT id FROM timeline_place);
DELETE FROM timeline_occurrence WHERE place_id NOT IN (SELECT id FROM timeline_place);
DELETE FROM timeline_machinealias WHERE life_id NOT IN (SELECT id FROM timeline_machinelife);
DELETE FROM webhooks_followedproblem WHERE problem_id NOT IN (SELECT problem_id FROM timeline_occurrence);
"""


def act(dashboard, action, kind, name, **params):
    target = {"management": "demo", "namespace": "staging", "kind": kind, "name": name}
    plan = dashboard.api("actions", {"action": action, "target": target, "params": params})
    warnings = [guard["code"] for guard in plan["guards"] if guard["level"] == "warn"]
    body = {"reason": REASON, "confirm": name, "acknowledge": warnings}
    dashboard.api(f"actions/{plan['id']}/confirm", body)
    return lambda: dashboard.api(f"actions/{plan['id']}")


def start_campaign(dashboard):
    """Its first wave replaces a machine, and its second waits for an approval."""
    pools = ("staging/machinedeployment/staging-apps", "storefront/machinedeployment/storefront-prod-web")
    machines = [dashboard.api(f"pools/demo/{pool}/machines")["items"][0]["name"] for pool in pools]
    waves = [{"selector": "cluster.x-k8s.io/cluster-name=staging"}, {"selector": "", "approval": True}]
    plan = dashboard.api("campaigns", {"name": "Two waves", "change": {"replace": machines}, "waves": waves})
    body = {"reason": REASON, "confirm": plan["confirm"], "acknowledge": plan["to_acknowledge"]}
    dashboard.api(f"campaigns/{plan['id']}/confirm", body)
    return lambda: dashboard.api(f"campaigns/{plan['id']}")


def acknowledge_a_problem(dashboard):
    problem = next(each for each in dashboard.api("problems")["items"] if "ml-training-gpu" in str(each))
    dashboard.api(f"problems/{problem['id']}/acknowledge", {"note": REASON})


def invite_someone(dashboard):
    """Through the pages, which alone record sent forms."""
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    for url, fields in (
        (dashboard.login_link(), {}),
        (f"{dashboard.url}/access/accounts", {"name": "guest"}),
    ):
        with browser.open(url) as page:
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.read().decode())[1]
        browser.open(url, urllib.parse.urlencode(fields | {"csrfmiddlewaretoken": token}).encode()).close()


def use_the_demo(folder):
    """Leaves rows in every table, and returns the database's path."""
    # Nothing listens there, so notifications stay in the outbox.
    os.environ["CAPI_DASHBOARD_WEBHOOK_URL"] = f"http://127.0.0.1:{free_port()}/"
    with running_dashboard(folder) as dashboard:
        invite_someone(dashboard)
        scale = act(dashboard, "scale", "machinedeployment", "staging-apps", replicas=4)
        wait_for(lambda: scale()["state"] == "succeeded", timeout=600)
        campaign = start_campaign(dashboard)
        wait_for(lambda: campaign()["code"] == "approval", timeout=600)
        acknowledge_a_problem(dashboard)
        # It is left in progress, one machine at a time, as an upgrade may find it.
        rollout = act(dashboard, "rollout", "machinepool", "staging-pool", max_unavailable=1)
        wait_for(lambda: "to be ready" in str(rollout()), timeout=600)
        dashboard.run("shell", "--command", ACCOUNTS)
    return dashboard.data_dir / "dashboard.sqlite3"


def dump(path):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        with contextlib.closing(sqlite3.connect(path)) as used:
            used.backup(database)
        for table in LONG_TABLES.split():
            database.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM {table} LIMIT 2)")
        database.executescript(TRIM)
        return "\n".join(database.iterdump())


if __name__ == "__main__":
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    with tempfile.TemporaryDirectory() as scratch:
        header = "-- Made by `python -m tests.support.snapshot`, from the simulated fleet."
        (SNAPSHOTS / f"{version}.sql").write_text(f"{header}\n{dump(use_the_demo(Path(scratch)))}\n")
