"""Feeds a fleet, and one ten times its size, into writers in several processes, with the real `web`."""

import contextlib
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.process import Process
from pools.status.state.thresholds import Thresholds
from tests.benchmarks.dashboard import ROOT, children, cpu_seconds, is_live, new_site, resident_bytes
from tests.benchmarks.feeder import TIMED_POOL
from tests.benchmarks.fleet import MACHINES_PER_CLUSTER, pool_of
from tests.benchmarks.pages import (
    PAUSE,
    after_changes,
    lone_clusters_page,
    lone_machines_page,
    searches,
    seconds,
)
from tests.benchmarks.report import megabytes, show
from tests.benchmarks.served import TARGET_SIZE
from tests.support import commands
from tests.support.rolling import stamp

MANAGEMENTS = (2, 20)
GROWTH = MANAGEMENTS[1] / MANAGEMENTS[0]
# How much a figure may grow, where that is less than the fleet does.
MOST_GROWTH = {"Fleet page": 2}
WRITER_PROCESSES = 4
# Nothing connects to it: there is no watch here, and pages read only Redis.
NO_SERVER = {"cluster": {"server": "https://127.0.0.1:1"}, "user": {}}


def measure(report, machines):
    each = machines // MANAGEMENTS[1]
    sizes = " and ".join(f"{each * count:,} machines in {count}" for count in MANAGEMENTS)
    report.begin(f"Fed into the writers: {sizes} management clusters")
    small, large = (_figures(report, count, each) for count in MANAGEMENTS)
    for name, (after, shown) in large.items():
        before, _ = small[name]
        figure = f"{shown(before)}, then {shown(after)}; {after / before:.1f} times"
        most = MOST_GROWTH.get(name, GROWTH)
        report.add(name, figure, f"at most {most:.0f} times", after <= most * before)


def _figures(report, count, machines):
    report.say(f"Feeding {count * machines:,} machines")
    names = [f"region-{number:02}" for number in range(count)]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kubeconfig = write_kubeconfig(folder / "kubeconfig", dict.fromkeys(names, NO_SERVER))
        site = stack.enter_context(new_site(KUBECONFIG=kubeconfig, CONTEXTS=",".join(names)))
        (browser,) = site.sign_in([("operator", None)])
        web = stack.enter_context(site.started("web"))
        stack.callback(browser.close)
        program = [sys.executable, "-m", "tests.benchmarks.feeder", str(machines), str(folder)]
        options = {"log": folder / "log", "cwd": ROOT, "env": commands.variables(site.settings)}
        feeders = []
        for number in range(min(count, WRITER_PROCESSES)):
            feeders.append(Process([*program, *names[number::WRITER_PROCESSES]], **options))
            stack.callback(feeders[-1].stop)
        feeders[0].wait_until(lambda: is_live(browser) or not all(each.running for each in feeders), 1200)
        assert all(each.running for each in feeders), (folder / "log").read_text()
        (folder / "loaded").touch()

        report.say(f"Measuring pages, with {browser.get('/api/v1/pools?limit=1').json()['count']:,} pools")
        started, cpu = time.monotonic(), [cpu_seconds(each.pid) for each in feeders]
        fleet = median(seconds(after_changes(browser, "/", 'id="pools"')))
        clusters, listed = lone_clusters_page(browser), lone_machines_page(browser)
        pool = _first_openings(browser, names[0], machines // MACHINES_PER_CLUSTER)
        search = searches(browser, machines // MACHINES_PER_CLUSTER)
        lasted = time.monotonic() - started
        cores = [(cpu_seconds(each.pid) - was) / lasted for each, was in zip(feeders, cpu, strict=True)]
        delay = _delay_of_a_timed_finding(browser, names, folder / "deletion")
        judged = delay < 2 if count == MANAGEMENTS[1] else None
        report.add(f"A finding after its threshold, worst of {count}", show(delay), "under 2 s", judged)
        peak = site.redis.info("memory")["used_memory_peak"] / (count * machines)
        judged = peak < 4000 if count * machines >= TARGET_SIZE else None
        report.add("Redis at its peak, for each machine", f"{peak / 1000:.2f} kB", "under 4 kB", judged)
        assert is_live(browser)
        return {
            "Fleet page": (fleet, show),
            "Clusters page": (clusters, show),
            "Machines page, filtered": (listed, show),
            "A pool's page, opened for the first time": (pool, show),
            "Search": (search, show),
            "Writers' memory, peak": (sum(resident_bytes(each.pid, "VmHWM") for each in feeders), megabytes),
            "Writers' processor time": (sum(cores), "{:.2f} cores".format),
            "  of the busiest process": (max(cores), "{:.2f} cores".format),
            "Redis memory": (site.redis_bytes(), megabytes),
            "Web process memory": (max(map(resident_bytes, children(web.pid, "web"))), megabytes),
        }


def _first_openings(browser, management, clusters):
    answers = []
    for number in range(min(clusters, 20)):
        time.sleep(PAUSE)
        answers.append(browser.get(pool_of(number, "general").path(management), 'id="vertex-'))
    return median(seconds(answers))


def _delay_of_a_timed_finding(browser, managements, deletion_file):
    """A deletion becomes overdue in every management cluster at once, with no change to any object."""
    threshold = int(time.time()) + 10
    draft = deletion_file.with_suffix(".new")
    draft.write_text(stamp(datetime.fromtimestamp(threshold - Thresholds().deletion, UTC)))
    draft.rename(deletion_file)

    def is_degraded(management):
        return browser.get(f"/api/v1{TIMED_POOL.path(management)}").json()["health"] == "degraded"

    time.sleep(threshold - 3 - time.time())
    assert not any(map(is_degraded, managements))
    time.sleep(max(threshold - time.time(), 0))
    waiting = managements
    while waiting and time.time() < threshold + 120:
        waiting = [each for each in waiting if not is_degraded(each)]
    return time.time() - threshold
