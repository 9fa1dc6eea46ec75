"""One person's pages, search and plan beside kubectl, and how soon a change shows."""

import itertools
import random
import time
from statistics import median

from tests.benchmarks.churn import RATE
from tests.benchmarks.fleet import GENERAL, LARGE, SMALL, cluster_name, pool_of
from tests.benchmarks.report import highest_likely_median, p95, show, timed

SAMPLES = 40
# A little over the mirror's commit interval, so that each request finds new data.
PAUSE = 0.3
POLL = 0.05
BY_LABEL = ("get", "machines,azuremachinepoolmachines", "-n", SMALL.namespace)
BY_LABEL += ("-l", f"cluster.x-k8s.io/pool-name={SMALL.name}")
# About a sixth of the fleet.
FILTERED = "version=1.33&instance_type=Standard_D4s_v5&sort=-age"

_nodes = (f"renamed-{number}" for number in itertools.count())


def after_changes(browser, path, holding, change=lambda: None):
    """Whole pages, each of a newer revision than the one before, so that nothing decoded is simply reused."""
    answers = [browser.get(path, holding)]
    for _ in range(10 * SAMPLES):
        change()
        time.sleep(PAUSE)
        if (answer := browser.get(path, holding)).revision != answers[-1].revision:
            answers.append(answer)
        if len(answers) > SAMPLES:
            return answers[1:]
    raise AssertionError(f"{path} is not changing")


def seconds(answers):
    return [answer.seconds for answer in answers]


def kubectl_median(run, *arguments):
    """The first run fills its discovery cache, and is not counted."""
    return median([timed(run.server.kubectl, *arguments) for _ in range(12)][1:])


def faster(run, measure, ours, theirs, times):
    figure = f"{show(ours)}; kubectl {show(theirs)}; {theirs / ours:,.1f} times faster"
    run.judge(measure, figure, f"{times:,} times", theirs / ours >= times)


def lone_fleet_page(run):
    return median(seconds(after_changes(run.browser, "/", 'id="pools"')))


def fleet_page(run):
    faster(run, "Fleet page", lone_fleet_page(run), kubectl_median(run, "get", "machinepools", "-A"), 40)


def lone_clusters_page(browser):
    return median(seconds(after_changes(browser, "/clusters", 'id="row-')))


def lone_machines_page(browser, query=FILTERED):
    return median(seconds(after_changes(browser, f"/machines?{query}", 'name="machine"')))


def clusters_page(run):
    theirs = kubectl_median(run, "get", "clusters", "-A")
    faster(run, "Clusters page", lone_clusters_page(run.browser), theirs, 10)


def machines_page(run):
    theirs = median([timed(run.server.kubectl, "get", "machines", "-A") for _ in range(4)][1:])
    faster(run, "Machines page, filtered", lone_machines_page(run.browser), theirs, 100)
    run.report.add("  with no filter", show(lone_machines_page(run.browser, "")))


def _pool_pages(run, pool):
    machine = next(iter(run.server.machines[pool.name]))
    return after_changes(
        run.browser,
        pool.path(),
        'id="vertex-',
        lambda: run.churn.rename_node(pool.name, machine, next(_nodes)),
    )


def cold_pool_pages(run):
    """The first pages that `web` ever serves, each of a pool that it has not read before."""
    ours = []
    for number in range(run.clusters - 9, run.clusters):
        ours.append(run.browser.get(pool_of(number, "general").path(), 'id="vertex-').seconds)
        time.sleep(PAUSE)
    faster(run, "A pool's page just after a cold start", median(ours), kubectl_median(run, *BY_LABEL), 25)
    run.report.add("  the very first", show(ours[0]))


def pool_pages(run):
    small, theirs = seconds(_pool_pages(run, SMALL)), kubectl_median(run, *BY_LABEL)
    faster(run, f"Page of a pool of {GENERAL}", median(small), theirs, 25)
    if before := run.earlier.get("small pool"):
        most = highest_likely_median(before)
        figure = f"{show(median(small))}, from {show(median(before))}"
        target = f"no slower: within that median's 95% interval, up to {show(most)}"
        run.judge("  beside the smaller fleet", figure, target, median(small) <= most)
    run.earlier["small pool"] = small

    unopened = []
    for number in range(4, min(run.clusters, 24)):
        time.sleep(PAUSE)
        unopened.append(run.browser.get(pool_of(number, "general").path(), 'id="vertex-'))
    run.report.add("  opened for the first time", show(median(seconds(unopened))))

    first = run.browser.get(LARGE.path(), 'id="vertex-')
    large = _pool_pages(run, LARGE)
    ours, size = median(seconds(large)), max(len(answer.body) for answer in large)
    ratio, measure = ours / median(small), f"Page of the pool of {run.machines // 10:,}"
    run.judge(measure, f"{show(ours)}; {ratio:.1f} times the small pool's", "at most 5 times", ratio <= 5)
    run.judge("  its HTML, at most", f"{size / 1000:.0f} kB", "under 100 kB", size < 100_000)
    run.report.add("  opened for the first time", show(first.seconds))


def other_pages(run):
    """Those that have no target, each drawn whole."""
    cluster = f"/clusters/local/{LARGE.namespace}/{LARGE.namespace}"
    machine = f"/machines/local/{LARGE.namespace}/{next(iter(run.server.machines[LARGE.name]))}"
    for name, path in {
        "The fleet page's map": "/makeup",
        "The large pool's rollout panel": f"{LARGE.path()}/rollout",
        "Page of the large pool's cluster": cluster,
        "Page of a machine in the large pool": machine,
        "Rollouts page": "/rollouts",
        "Upgrade report": "/rollouts/upgrade",
    }.items():
        answers = []
        for _ in range(9):
            time.sleep(PAUSE)
            answers.append(run.browser.get(path))
        run.report.add(name, show(median(seconds(answers))))


def searches(browser, clusters):
    """Each for a different part of some Nodes' names, which ten of them share."""
    answers = []
    for number in itertools.islice(itertools.cycle(range(3, clusters, 3)), SAMPLES):
        time.sleep(PAUSE)
        answers.append(browser.get(f"/search?q={_part_of_node(number)}", f"{cluster_name(number)}-general-"))
    return median(seconds(answers))


def _part_of_node(number):
    return f"{number:03}-general00000"


def search(run):
    ours = searches(run.browser, run.clusters)
    theirs = [timed(run.server.kubectl_grep, _part_of_node(3), "get", "machines", "-A") for _ in range(3)]
    faster(run, "Search by part of a Node name", ours, median(theirs), 1000)


def plan(run):
    target = {"management": "local", "kind": "machinepool", **SMALL._asdict()}
    body = {"action": "scale", "target": target, "params": {"replicas": GENERAL - 1}}
    ours, theirs = [], []
    for _ in range(21):
        answer = run.browser.send("/api/v1/actions", body)
        assert answer.status < 300 and answer.json()["allowed"] and answer.json()["writes"], answer.body
        ours.append(answer.seconds)
        theirs.append(timed(run.server.kubectl, *BY_LABEL))
    ours, theirs = median(ours[1:]), median(theirs[1:])
    figure = f"{show(ours)}; kubectl {show(theirs)}; {ours / theirs:.1f} times as long"
    run.judge("Scale-down plan", figure, "at most 2 times", ours <= 2 * theirs)


def change_visible(run):
    """From before the PATCH is sent until an answer that shows it has been read."""
    path = f"/api/v1{LARGE.path()}/machines?limit=1"
    machine, delays = run.browser.get(path).json()["items"][0]["name"], []
    run.churn.pools = [LARGE.name]
    began, changes = time.monotonic(), run.churn.changes
    for node in itertools.islice(_nodes, 60):
        time.sleep(random.uniform(0, PAUSE))
        started = time.monotonic()
        run.churn.rename_node(LARGE.name, machine, node)
        while run.browser.get(path).json()["items"][0]["node"] != node:
            assert time.monotonic() - started < 60, "The change never showed."
            time.sleep(POLL)
        delays.append(time.monotonic() - started)
    rate = (run.churn.changes - changes + len(delays)) / (time.monotonic() - began)
    run.churn.pools = run.churn.everywhere
    figure = f"p95 {show(p95(delays))}, median {show(median(delays))}, at {rate:.1f} changes a second"
    met = p95(delays) < 1 and rate >= RATE
    run.judge("A change in the large pool shows in the API", figure, f"under 1 s at {RATE} a second", met)
