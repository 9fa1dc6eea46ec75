"""The real `serve` on real API servers, with its processes in reach of a test."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.process import free_port
from tests.support.commands import Caller, output, started
from tests.support.waiting import wait_for


def processes():
    """Process ID -> its parent's and its command line, for those that have not ended."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if not row[2].startswith("Z")}


def children(parent, pattern):
    table = processes().items()
    return [pid for pid, (ppid, command) in table if ppid == parent and re.search(pattern, command)]


def child(parent, pattern):
    return next(iter(children(parent, pattern)), None)


def workers_under(process):
    return set(children(process.pid, "^(?!/bin/sh).* worker$"))


@contextlib.contextmanager
def frozen(pid, kill=os.kill):
    kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGCONT)


class ServedSite:
    prefix = ""

    def __init__(self, folder):
        self.folder, self.port, self.log = folder, free_port(), folder / "serve.log"
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = self.operator = None

    def people(self, *grants):
        """The headers of a signed-in account for each (role, scope)."""
        settings = "DJANGO_SETTINGS_MODULE=capi_dashboard.settings"
        program = ["env", settings, sys.executable, "-m", "tests.benchmarks.people"]
        root, data = Path(__file__).parents[2], self.folder / "data"
        redis = json.loads((data / "running.json").read_text())["REDIS_URL"]
        return json.loads(
            output(json.dumps(grants), program=program, cwd=root, DATA_DIR=data, REDIS_URL=redis)
        )

    def sign_in(self, page):
        """As an admin."""
        link = output("login-link", DATA_DIR=self.folder / "data")
        page.goto(self.url + re.search(r"https?://[^/\s]+(/\S+)", link)[1])
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(f"{self.url}/")

    def get(self, path, headers):
        return Caller(self.url, headers).request(path)

    def child(self, name):
        return child(self.process.pid, "redis-server" if name == "redis" else f" {name}$")

    def web_processes(self):
        # Anchored, since the shell that watches `web` is its child too, and ends with the same words.
        return children(self.child("web"), f"^{re.escape(sys.executable)} ")

    def wait_until_live(self):
        wait_for(lambda: set(self.operator.states().values()) == {"live"}, 120)


@contextlib.contextmanager
def serving(folder, servers, user=None, **settings):
    """`servers` maps the names of management clusters to their API servers. It is `user` there, or admin."""
    site = ServedSite(folder)
    contexts = {name: each.server.access(*((user, ()) if user else ())) for name, each in servers.items()}
    settings |= {"KUBECONFIG": write_kubeconfig(folder / "kubeconfig", contexts), "PORT": site.port}
    settings = {"PUBLIC_URL": site.url} | settings
    settings |= {"CONTEXTS": ",".join(servers), "DATA_DIR": folder / "data", "WRITES_PER_MINUTE": 0}
    with started("serve", log=site.log, **settings) as site.process:
        site.process.wait_until(lambda: "Sign in:" in site.log.read_text())
        site.operator = Caller(site.url, *site.people(("operator", None)))
        site.wait_until_live()
        yield site
