"""`python -m tests.support.snapshot` dumps a database that the demo has used, for this version.

Run it at each release and keep the older dumps: every later migration is tested against all of them.
"""

import contextlib
import os
import sqlite3
import tempfile
import tomllib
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
Token.objects.update(digest=digest_of("{TOKEN}"))
user = create_account("on-call@example.com")
SocialAccount.objects.create(user=user, provider="sso", uid="on-call")
Membership.objects.create(user=user, groups=["sre"])
"""
# The demo fills these with hundreds of rows, which are all alike.
LONG_TABLES = "rollouts_knownpool rollouts_sizesample rollouts_versionsample webhooks_delivery"


def act(dashboard, action, kind, name, **params):
    target = {"management": "demo", "namespace": "staging", "kind": kind, "name": name}
    plan = dashboard.api("actions", {"action": action, "target": target, "params": params})
    warnings = [guard["code"] for guard in plan["guards"] if guard["level"] == "warn"]
    body = {"reason": "A row to migrate", "confirm": name, "acknowledge": warnings}
    dashboard.api(f"actions/{plan['id']}/confirm", body)
    return lambda: dashboard.api(f"actions/{plan['id']}")


def dump(folder):
    # Nothing listens there, so notifications stay in the outbox.
    os.environ["CAPI_DASHBOARD_WEBHOOK_URL"] = f"http://127.0.0.1:{free_port()}/"
    with running_dashboard(folder) as dashboard:
        scale = act(dashboard, "scale", "machinedeployment", "staging-apps", replicas=4)
        wait_for(lambda: scale()["state"] == "succeeded", timeout=600)
        # It is left in progress, one machine at a time, as an upgrade may find it.
        rollout = act(dashboard, "rollout", "machinepool", "staging-pool", max_unavailable=1)
        wait_for(lambda: "to be ready" in str(rollout()), timeout=600)
        dashboard.run("shell", "--command", ACCOUNTS)
    with contextlib.closing(sqlite3.connect(dashboard.data_dir / "dashboard.sqlite3")) as database:
        for table in LONG_TABLES.split():
            database.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM {table} LIMIT 2)")
        database.execute("DELETE FROM rollouts_rollout WHERE namespace NOT IN ('staging', 'ml')")
        return "\n".join(database.iterdump())


if __name__ == "__main__":
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    with tempfile.TemporaryDirectory() as scratch:
        header = "-- Made by `python -m tests.support.snapshot`, from the simulated fleet."
        (SNAPSHOTS / f"{version}.sql").write_text(f"{header}\n{dump(Path(scratch))}\n")
