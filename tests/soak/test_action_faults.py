"""Actions and campaigns under `serve` with three workers, while one is killed and a mirror is handed over."""

import contextlib
import json
import os
import re
import signal
from collections import Counter

import pytest
from celery import Celery

from capi_dashboard.celery import broker_url
from capi_dashboard.demo.keys import DEAD_NODE
from capi_dashboard.local.apiserver import AUDIT_POLICY
from tests.support.campaigning import NEW, build
from tests.support.cluster import running_cluster
from tests.support.serving import frozen, serving, workers_under
from tests.support.simulation import new_world, simulate
from tests.support.waiting import wait_for
from topology.mirror.keys import BROKER

NAMESPACE = "default"


class Installation:
    """Three management clusters, whose controllers move only when the test tells them to."""

    def __init__(self, servers, controllers, site):
        self.servers, self.controllers, self.site, self.api = servers, controllers, site, site.operator.api

    def act(self, action, management, kind, name):
        target = {"management": management, "namespace": NAMESPACE, "kind": kind, "name": name}
        plan = self.api("actions", {"action": action, "target": target})
        return self._confirm(f"actions/{plan['id']}", plan, [guard["code"] for guard in plan["guards"]])

    def upgrade(self, *selectors):
        waves = [{"selector": f"{each},tier=web", "concurrency": 2} for each in selectors]
        plan = self.api("campaigns", {"name": "Patch", "change": {"versions": [NEW]}, "waves": waves})
        path = f"campaigns/{plan['id']}"
        wait_for(lambda: not self.api(path)["checking"], 120)
        return self._confirm(path, plan, self.api(path)["to_acknowledge"])

    def _confirm(self, path, plan, codes):
        self.api(f"{path}/confirm", {"reason": "CVE", "confirm": plan["confirm"], "acknowledge": codes})
        return path

    def replace_a_worker(self):
        """The new one is held back until another has the mirror, so that a handover follows."""
        first = workers_under(self.site.process)
        os.kill(min(first), signal.SIGKILL)
        (heir,) = wait_for(lambda: workers_under(self.site.process) - first)
        with frozen(heir):
            wait_for(lambda: len(self.logged("Mirroring ")) > len(self.servers), 120)
        return heir

    def repeat_messages(self):
        """Makes the workers race for whatever is due, which they seldom do by themselves."""
        url = json.loads((self.site.folder / "data" / "running.json").read_text())["REDIS_URL"]
        app = Celery(set_as_current=False)
        with app.connection(broker_url(url), transport_options={"global_keyprefix": BROKER}) as connection:
            for kind in ("actions", "campaigns") * 3:
                app.send_task(f"pools.{kind}.tasks.advance_{kind}", queue="default", connection=connection)

    def logged(self, pattern):
        return re.findall(pattern, self.site.log.read_text())

    def machines(self, management, pool):
        found = {
            each["metadata"]["name"]: each for each in self.servers[management].list("Machine", NAMESPACE)
        }
        return {name: each for name, each in found.items() if name.startswith(pool)}

    def writes(self):
        """What the API servers accepted from the dashboard, by their own audit logs."""
        return Counter(
            (name, event["objectRef"]["name"])
            for name, server in self.servers.items()
            for event in server.audit_events()
            if event["stage"] == "ResponseComplete" and event["responseStatus"]["code"] < 300
            if "dryRun" not in event["requestURI"] and "dryRun" not in event["requestObject"]
        )


@pytest.fixture
def installation(tmp_path, monkeypatch):
    # Only its body says that a deletion is a dry run.
    rule = {"level": "Request", "users": ["admin"], "verbs": ["patch", "delete"]}
    monkeypatch.setitem(AUDIT_POLICY, "rules", [rule])
    with contextlib.ExitStack() as stack:
        servers, controllers = {name: stack.enter_context(running_cluster(audit=True)) for name in "abc"}, {}
        for name, server in servers.items():
            server.kubeconfig = server.user("controllers", groups=["system:masters"])
            world = new_world(NAMESPACE)
            build(world, "staging", env="staging", site=name)
            build(world, "prod", env="prod")
            build(world, "solo", pool={} if name == "c" else None)
            controllers[name] = simulate(server, world)
            for pool in ("staging-web", "prod-web"):
                server.patch("MachineDeployment", NAMESPACE, pool, {"metadata": {"labels": {"tier": "web"}}})
        site = stack.enter_context(serving(tmp_path, servers, WORKER_PROCESSES=3, WEB_PROCESSES=1))
        yield Installation(servers, controllers, site)
    assert "Traceback" not in site.log.read_text()


def test_each_write_is_made_once_within_the_limit_and_each_success_is_true(installation):
    api, machines = installation.api, installation.machines
    pools = {(name, pool) for name in "abc" for pool in ("staging-web", "prod-web")}
    replaced, removed, rolled = (
        min(machines("a", "solo-web")),
        min(machines("b", "solo-web")),
        machines("c", "solo-web"),
    )

    def is_upgraded(management, pool):
        return {each["spec"]["version"] for each in machines(management, pool).values()} == {NEW}

    def check():
        """Returns whether all has ended."""
        installation.repeat_messages()
        for path, (management, gone, size) in actions.items():
            if api(path)["state"] == "succeeded":
                left = machines(management, "solo-web")
                assert (left.keys() & gone, len(left)) == (set(), size)
        shown = api(campaign)
        assert shown["state"] != "halted", shown["cause"]
        for step in shown["steps"]:
            assert step["state"] != "succeeded" or is_upgraded(step["management"], step["name"])
        assert sum(not is_upgraded(*pool) for pool in pools & installation.writes().keys()) <= 2
        return all(api(path)["finished_at"] for path in (campaign, *actions))

    def play():
        for each in installation.controllers.values():
            each.step()
        return check()

    campaign = installation.upgrade("env")
    actions = {
        installation.act("rollout", "c", "machinepool", "solo-web"): ("c", rolled.keys(), 2),
        installation.act("replace", "a", "machine", replaced): ("a", {replaced}, 2),
    }
    installation.replace_a_worker()
    # The controllers stand still, so that the campaign lasts until the handover.
    wait_for(lambda: check() or installation.logged("Preparing to take over"), 120)
    actions[installation.act("remove", "b", "machine", removed)] = "b", {removed}, 1
    wait_for(play, 600)

    assert {api(path)["state"] for path in (campaign, *actions)} == {"succeeded"}
    assert installation.logged("Handing over")
    once = [*pools, ("a", replaced), ("b", removed), ("b", "solo-web"), *(("c", each) for each in rolled)]
    # A MachinePool is annotated when its rollout starts, and again when it ends.
    assert installation.writes() == dict.fromkeys(once, 1) | {("c", "solo-web"): 2}


def test_a_fault_that_a_killed_workers_mirror_missed_stops_the_next_wave(installation):
    # The handover shows which management cluster the new worker has.
    heir = installation.replace_a_worker()
    (name,) = wait_for(lambda: installation.logged(r"Handing over (\w+)"), 120)
    campaign = installation.upgrade(f"site={name}", "env=prod")
    wait_for(lambda: installation.api(campaign)["steps"][0]["state"] == "running")
    (broken,) = installation.machines(name, "staging-control-plane")

    os.kill(heir, signal.SIGKILL)
    installation.servers[name].patch(
        "Machine", NAMESPACE, broken, {"metadata": {"annotations": {DEAD_NODE: ""}}}
    )
    installation.controllers[name].settle()
    wait_for(lambda: installation.api(campaign)["state"] == "halted", 120)
    assert installation.writes() == {(name, "staging-web"): 1}
