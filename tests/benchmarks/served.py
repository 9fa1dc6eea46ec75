"""Measures the real `serve` on a real API server that holds a fleet of some size."""

import contextlib
import time
from dataclasses import dataclass
from statistics import median

from tests.benchmarks import campaign, crowd, live, memory, pages
from tests.benchmarks.churn import Churn
from tests.benchmarks.dashboard import Browser, Site, children, cpu_seconds, is_live, new_site
from tests.benchmarks.fleet import MACHINES_PER_CLUSTER
from tests.benchmarks.report import Report, show, timed
from tests.benchmarks.server import Server, loaded_server

TARGET_SIZE = 10_000
# History's first write is over by then. The measure is long enough for every watch to be renewed.
SETTLE_SECONDS, IDLE_SECONDS = 45, 60
PARTS = {
    "cold": pages.cold_pool_pages,  # first, before any other page is served
    "fleet": pages.fleet_page,
    "clusters": pages.clusters_page,
    "machines": pages.machines_page,
    "pools": pages.pool_pages,
    "others": pages.other_pages,
    "search": pages.search,
    "plan": pages.plan,
    "change": pages.change_visible,
    "browsing": crowd.browsing,
    "poll": live.empty_poll,
    "tabs": crowd.open_tabs,
    "bytes": live.one_machine,
    "screen": live.on_screen,
    "streams": live.streams,
}


@dataclass
class Run:
    report: Report
    machines: int
    earlier: dict  # what the run on a smaller fleet left for comparison
    server: Server
    site: Site
    churn: Churn
    browser: Browser
    people: list[Browser]
    worker: int = 0
    web: tuple[int, ...] = ()

    @property
    def clusters(self):
        return self.machines // MACHINES_PER_CLUSTER

    @property
    def tabs(self):
        return self.machines // 10

    def judge(self, measure, figure, target, met):
        self.report.add(measure, figure, target, met if self.machines == TARGET_SIZE else None)


def measure(report, machines, parts, churn_minutes, earlier):
    report.begin(f"{machines:,} machines on a real API server")
    with contextlib.ExitStack() as stack:
        drains = "campaign" in parts
        server = stack.enter_context(loaded_server(machines, campaign.with_shared_nodes if drains else list))
        if drains:
            stack.enter_context(campaign.workload_cluster(server.cluster, machines // MACHINES_PER_CLUSTER))
        site = stack.enter_context(
            new_site(KUBECONFIG=server.kubeconfig, CONTEXTS="local", WORKLOAD_SECRETS=drains)
        )
        browser, *people = site.sign_in([("operator", None), *crowd.grants(machines // MACHINES_PER_CLUSTER)])
        run = Run(report, machines, earlier, server, site, Churn(server), browser, people)
        _describe(run)
        serve = _cold_start(run, stack, compare="start" in parts)
        (run.worker,), (master,) = children(serve.pid, "worker"), children(serve.pid, "web")
        run.web = children(master, "web")
        if "idle" in parts:
            _idle(run)
        stack.enter_context(run.churn.running())
        for each in (browser, *people):
            stack.callback(each.close)
        if "memory" in parts:
            stack.enter_context(memory.followed(run, churn_minutes))
        for name, part in PARTS.items():
            if name in parts:
                part(run)
        if "campaign" in parts:
            campaign.measure(run)
        assert is_live(browser)


def _describe(run):
    sizes = [len(each) for machines in run.server.machines.values() for each in machines.values()]
    assert len(sizes) == run.machines
    figure = f"{run.clusters} clusters, {run.server.counts['MachinePool']} MachinePools; a Machine is "
    figure += f"{min(sizes) / 1000:.1f} to {max(sizes) / 1000:.1f} kB, median {median(sizes) / 1000:.1f}"
    run.report.add("Fleet", figure)


def _cold_start(run, stack, compare):
    """From launching `serve`, with an empty Redis, until the API says `live`."""
    run.report.say("Waiting for the API server to take in what was loaded")
    run.server.wait_until_settled()
    if compare:
        run.report.say("Fetching every object")
        theirs = timed(run.server.fetch_everything)
    run.report.say("Starting the dashboard")
    started = time.monotonic()
    serve = stack.enter_context(run.site.started("serve"))
    serve.wait_until(lambda: is_live(run.browser), timeout=600)
    ours = time.monotonic() - started
    pools = run.browser.get("/api/v1/pools?limit=1").json()["count"]
    assert pools == len(run.server.machines), f"It is live with only {pools} pools."
    if compare:
        figure = f"{show(ours)}; fetching {show(theirs)}; {ours / theirs:.2f} times as long"
        run.judge("Cold start to live", figure, "at most 1.5 times", ours <= 1.5 * theirs)
    return serve


def _idle(run):
    """The whole worker process: its watches, its mirror, its history and its periodic tasks."""
    time.sleep(SETTLE_SECONDS)
    started, spent = time.monotonic(), cpu_seconds(run.worker)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(run.worker) - spent) / (time.monotonic() - started)
    run.judge("Worker, while nothing changes", f"{share:.1%} of a core", "under 2%", share < 0.02)
