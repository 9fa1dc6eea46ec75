"""A campaign over the whole fleet: its preview, and the pages while the worker starts and follows its steps.

This fleet has no controllers, so the steps that start never finish. One thing is simulated: each changed
control plane's status says that the change was seen, since a campaign rightly stops where it was not.
"""

import contextlib
import time
from collections import Counter
from datetime import datetime
from statistics import median

from tests.benchmarks import pages
from tests.benchmarks.fleet import LARGE, MACHINES_PER_CLUSTER, cluster_name
from tests.benchmarks.report import show
from tests.support.workload import (
    add_budget,
    add_node,
    add_pod,
    put_secret,
    reader_access,
    running_workload_cluster,
)

VERSIONS = ["v1.32.19", "v1.33.19", "v1.34.19"]
AT_A_TIME = 50
START_SECONDS = 600
PODS_PER_NODE = 10


def with_shared_nodes(objects):
    """Every cluster's Nodes get the same names, so that one API server can stand for all their clusters."""
    machines = (each for each in objects if each["kind"] == "Machine")
    for number, machine in enumerate(
        () if objects[0]["metadata"]["namespace"] == LARGE.namespace else machines
    ):
        machine["status"]["nodeRef"]["name"] = f"node-{number}"
    return objects


@contextlib.contextmanager
def workload_cluster(management, clusters):
    with running_workload_cluster() as workload:
        pods, access = workload.new_namespace(), reader_access(workload)
        add_budget(workload, pods, "web", {}, healthy=500, needed=400)
        for node in range(MACHINES_PER_CLUSTER):
            add_node(workload, f"node-{node}")
            for number in range(PODS_PER_NODE):
                add_pod(workload, pods, f"web-{node}-{number}", f"node-{node}")
        for name in map(cluster_name, range(clusters)):
            put_secret(management, name, name, access)
        yield


def measure(run):
    # A Node that dies in a cluster that the campaign has touched would halt it.
    run.churn.pools = [LARGE.name]
    at_a_time = min(AT_A_TIME, run.clusters // 4)
    wave = {"selector": f"cluster.x-k8s.io/cluster-name!={LARGE.namespace}", "concurrency": at_a_time}
    intent = {"name": "Patch", "change": {"versions": VERSIONS}, "waves": [wave]}
    checks = []
    previews = [run.browser.send("/api/v1/campaigns", intent)]
    _, beside_churn = _checked(run, previews[0])
    for _ in range(2):
        previews.append(run.browser.send("/api/v1/campaigns", intent))
        with run.churn.paused():
            plan, seconds = _checked(run, previews[-1])
        checks.append(seconds)
    slowest = max(pages.seconds(previews))
    clusters = {step["cluster"] for step in plan["steps"]}
    assert len(clusters) == run.clusters - 1, plan["skipped"][:3]
    figure = f"{show(slowest)} at most, for {len(plan['steps'])} steps in {len(clusters)} clusters"
    run.judge("A campaign's preview", figure, "under 5 s", slowest < 5)
    run.report.add("  each in turn", ", ".join(map(show, pages.seconds(previews))))
    results = Counter(f"{one['name']} {one['result']}" for each in plan["checks"] for one in each["checks"])
    run.judge("  its checks, just after the start", show(beside_churn), "under 60 s", beside_churn < 60)
    figure = f"{', '.join(map(show, checks))}: {dict(results)}"
    run.judge("  with the churn paused", figure, "under 60 s", max(checks) < 60)
    _page(run, "  its page", plan["url"], 'id="campaign-confirm"')

    path = f"/api/v1/campaigns/{plan['id']}"
    answers = {"reason": "A benchmark", "confirm": plan["confirm"], "acknowledge": plan["to_acknowledge"]}
    assert run.browser.send(f"{path}/confirm", answers).status == 200
    began, started = time.monotonic(), set()
    while len(started) < at_a_time:
        time.sleep(3)
        shown = run.browser.get(path).json()
        assert shown["state"] != "halted" and time.monotonic() - began < START_SECONDS, shown["cause"]
        running = {(step["namespace"], step["name"]) for step in shown["steps"] if step["state"] == "running"}
        for namespace, name in running - started:
            _observe(run.server.cluster, "KubeadmControlPlane", namespace, name)
        started |= running
    run.report.add(f"Starting {at_a_time} steps", show(time.monotonic() - began))

    _page(run, "The running campaign's page", plan["url"], 'id="progress"')
    _page(run, "Campaigns page", "/campaigns", plan["id"])
    for part in (pages.fleet_page, pages.clusters_page, pages.machines_page):
        part(run)
    shown = run.browser.get(path).json()
    figure = f"{shown['state']} {shown['cause']}"
    run.report.add("The campaign meanwhile", figure, "running", shown["state"] == "running")


def _checked(run, preview):
    """The plan once its checks have finished, and how long after its steps that was."""
    assert preview.status == 200, preview.body[:300]
    plan = preview.json()
    began = datetime.fromisoformat(plan["planned_at"]).timestamp()
    while plan["checking"]:
        assert time.time() - began < START_SECONDS
        time.sleep(3)
        plan = run.browser.get(f"/api/v1/campaigns/{plan['id']}").json()
    return plan, time.time() - began - preview.seconds


def _observe(cluster, *control_plane):
    generation = cluster.get(*control_plane)["metadata"]["generation"]
    cluster.patch(*control_plane, {"status": {"observedGeneration": generation}}, status=True)


def _page(run, name, path, holding):
    run.report.add(name, show(median(run.browser.get(path, holding).seconds for _ in range(9))))
