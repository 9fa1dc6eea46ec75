"""Readers with a label selector beside an admin, on a fleet that is fed into the writer while it changes."""

import contextlib
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.process import Process
from tests.benchmarks.dashboard import ROOT, children, is_live, new_site
from tests.benchmarks.fleet import LARGE, MACHINES_PER_CLUSTER, TEAMS, pool_of
from tests.benchmarks.pages import FILTERED, PAUSE
from tests.benchmarks.report import show
from tests.benchmarks.scale import NO_SERVER
from tests.benchmarks.served import TARGET_SIZE
from tests.support import commands

ROUNDS = 20
# The first has a tenth of the clusters, the large pool's among them. The second has nearly all.
SELECTORS = ("team=team-0", "team!=team-1")
_OWN = pool_of(30, "general")
# Each with a text that shows that the page has its data.
PAGES = {
    "Fleet page": ("/", "tenant-"),
    "Clusters": ("/clusters", 'id="row-'),
    "Machines, filtered": (f"/machines?{FILTERED}", 'name="machine"'),
    "A pool's page": (_OWN.path(), 'id="vertex-'),
    "The large pool's page": (LARGE.path(), 'id="vertex-'),
    "Search": ("/search?q=030-general00000", _OWN.name),
    "Problems": ("/problems", ""),
    "Rollouts": ("/rollouts", ""),
    "Activity": ("/activity", ""),
    "Timeline": ("/timeline", "tenant-"),
    "Metrics": ("/metrics", _OWN.name),
}


def measure(report):
    report.begin(f"Readers with a selector, at {TARGET_SIZE:,} machines: processor time, and time to answer")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubeconfig = write_kubeconfig(folder / "kubeconfig", {"local": NO_SERVER})
        site = stack.enter_context(new_site(KUBECONFIG=kubeconfig, CONTEXTS="local", WEB_PROCESSES=1))
        readers = site.sign_in([("admin", None), *(("admin", None, each) for each in SELECTORS)])
        web = stack.enter_context(site.started("web"))
        for each in readers:
            stack.callback(each.close)
        program = [sys.executable, "-m", "tests.benchmarks.feeder", str(TARGET_SIZE), str(folder), "local"]
        feeder = Process(program, log=folder / "log", cwd=ROOT, env=commands.variables(site.settings))
        stack.callback(feeder.stop)
        feeder.wait_until(lambda: is_live(readers[0]), 1200)
        (folder / "loaded").touch()
        feeder.wait_until(lambda: _has_history(readers[1]), 600)
        clusters = TARGET_SIZE // MACHINES_PER_CLUSTER
        seen = [each.get("/api/v1/clusters?limit=1").json()["count"] for each in readers]
        assert seen == [clusters, clusters // TEAMS, clusters - clusters // TEAMS], seen

        processes = [web.pid, *children(web.pid, "web")]
        for name, (path, holding) in PAGES.items():
            admin, *others = _in_turns(readers, path, holding, processes)
            for selector, own in zip(SELECTORS, others, strict=True):
                parts = (
                    f"{show(a)} against {show(b)}, {a / b:.1f} times" for a, b in zip(own, admin, strict=True)
                )
                met = all(a <= 2 * b for a, b in zip(own, admin, strict=True))
                report.add(f"{name}, {selector}", "; ".join(parts), "at most 2 times the admin's", met)


def _has_history(reader):
    return reader.get("/api/v1/problems?limit=1").json()["count"] > 0


def _in_turns(readers, path, holding, processes):
    """Each reader's median processor time and time to answer. The first round only fills caches."""
    samples = defaultdict(list)
    for _ in range(ROUNDS + 1):
        for reader in readers:
            time.sleep(PAUSE)
            before = _processor_seconds(processes)
            seconds = reader.get(path, holding).seconds
            samples[reader].append((_processor_seconds(processes) - before, seconds))
    return [tuple(map(median, zip(*samples[each][1:], strict=True))) for each in readers]


def _processor_seconds(processes):
    """By each process's own clock, since /proc counts only hundredths of a second."""
    # That is the ID which clock_getcpuclockid gives on Linux.
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in processes)
