"""How soon a change is on screen, alone and among a thousand tabs, and what idle tabs and polls cost."""

import contextlib
import itertools
import random
import time
from collections import Counter
from statistics import mean, median

from playwright.sync_api import sync_playwright

from tests.benchmarks import crowd
from tests.benchmarks.dashboard import cpu_seconds, resident_bytes
from tests.benchmarks.fleet import LARGE, pool_of
from tests.benchmarks.pages import lone_fleet_page
from tests.benchmarks.report import p95, show
from tests.benchmarks.tabs import MARK, Tab, opened
from tests.support.browser import launch

# In this order the first rows stay the same, so a change to FIRST is always on the page.
FLEET = "/?sort=name"
FIRST = pool_of(1, "general")
TIMED_POLL = {"HX-Request": "true", "X-Timed-Poll": "true", "X-Keeps-Sections": "true"}
SAMPLES = 30
IDLE_SECONDS = 40
LAST_CHANGE_SECONDS = 15
QUIET_SECONDS = 2
CHARTS_SECONDS = 16
NOTE_MARKS = f"""window.seen = {{}};
for (const name of ["DOMContentLoaded", "htmx:afterSwap"]) {{
  document.addEventListener(name, () => {{
    for (const [mark] of document.querySelector("main").textContent.matchAll(/{MARK.pattern}/g)) {{
      if (!seen[mark]) requestAnimationFrame(() => (seen[mark] ??= Date.now() / 1000));
    }}
  }});
}}"""

_patches = itertools.count(9000)


class Marks:
    """Changes that the fleet page and a pool's page both show: a wanted version that no other pool has."""

    def __init__(self, run):
        self._run, self._versions, self.written = run, {}, []

    def write(self, pool):
        if pool not in self._versions:
            self._versions[pool] = self._run.browser.get(f"/api/v1{pool.path()}").json()["version"]
        mark = f"{self._versions[pool].rpartition('.')[0]}.{next(_patches)}"
        self.written.append((pool, mark, time.time()))
        self._run.churn.set_version(pool, mark)

    def delays(self, pool, seen):
        """A later mark counts for one that it overwrote. One that never showed is infinitely late."""
        marks = [(mark, at) for each, mark, at in self.written if each == pool]
        shown = [seen.get(mark, float("inf")) for mark, _ in marks]
        return [min(shown[index:]) - at for index, (_, at) in enumerate(marks)]

    def close(self):
        for pool, version in self._versions.items():
            self._run.churn.set_version(pool, version)


@contextlib.contextmanager
def _in_chromium(run):
    """Gives a function that returns the marks that the fleet page and FIRST's page have shown."""
    origin = f"http://127.0.0.1:{run.site.port}"
    pairs = [each.split("=") for each in run.browser.headers["Cookie"].split("; ")]
    with sync_playwright() as playwright, contextlib.closing(launch(playwright)) as chromium:
        # Each has a window of its own, since a tab behind another draws only one frame a second.
        pages = [chromium.new_page(), chromium.new_page()]
        for page in pages:
            page.context.add_cookies([{"name": name, "value": text, "url": origin} for name, text in pairs])
            page.add_init_script(NOTE_MARKS)
        # The first change is written as soon as both documents have arrived, before their scripts have.
        for page, path in zip(pages, (FLEET, FIRST.path()), strict=True):
            page.goto(origin + path, wait_until="commit", timeout=120_000)
        yield lambda: [page.evaluate("() => seen") for page in pages]


def _wait_for_last(delays):
    deadline = time.monotonic() + LAST_CHANGE_SECONDS
    while float("inf") in (found := delays()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return found


def _spread(delays):
    return f"p95 {show(p95(delays))}, median {show(median(delays))}"


def on_screen(run):
    with contextlib.closing(Marks(run)) as marks, _in_chromium(run) as seen:
        for _ in range(SAMPLES):
            marks.write(FIRST)
            time.sleep(random.uniform(0.3, 0.9))
        delays = _wait_for_last(lambda: [each for page in seen() for each in marks.delays(FIRST, page)])
    run.judge("A change on screen, in Chromium", _spread(delays), "under 1 s", p95(delays) < 1)
    later = [each for number, each in enumerate(delays) if number % SAMPLES >= SAMPLES // 3]
    run.report.add("  without the first third", _spread(later))


def _tabs(run):
    """Each tab, with the pool whose changes it is sure to show."""
    chance = random.Random(0)
    for number in range(run.tabs):
        turn, person = divmod(number, crowd.PEOPLE)
        narrow = crowd.is_scoped(person)
        pool = pool_of(crowd.home(person if narrow else chance.randrange(10_000), run.clusters), "general")
        on_fleet = (person + turn) % 2
        tab = Tab(run.site.port, run.people[person].headers, FLEET if on_fleet else pool.path())
        yield tab, FIRST if on_fleet and not narrow else pool


def streams(run):
    lone, tabs = lone_fleet_page(run), dict(_tabs(run))
    with contextlib.ExitStack() as stack:
        with run.churn.paused():
            before = sum(map(resident_bytes, run.web))
            run.report.say(f"Opening {len(tabs):,} tabs")
            stack.enter_context(opened(list(tabs)))
            _idle(run, tabs, before)
        _busy(run, tabs, lone)


def _idle(run, tabs, memory_before):
    began, cpu = time.monotonic(), sum(map(cpu_seconds, run.web))
    time.sleep(IDLE_SECONDS)
    cores = (sum(map(cpu_seconds, run.web)) - cpu) / (time.monotonic() - began)
    each = (sum(map(resident_bytes, run.web)) - memory_before) / len(tabs)
    lost = sum(bool(tab.errors) for tab in tabs)
    figure = f"{cores:.1%} of a core; {lost} streams lost"
    run.judge(f"{len(tabs):,} tabs while nothing changes", figure, "under 5%", cores < 0.05 and not lost)
    run.judge(
        "  server memory for each", f"{each / 1000:.0f} kB", "under 100 kB", each < 100_000 and not lost
    )


def _processor_time(run):
    return cpu_seconds(run.worker), sum(map(cpu_seconds, run.web))


def _busy(run, tabs, lone):
    chance, clicks, pools = random.Random(0), [], sorted(set(tabs.values()))
    with contextlib.closing(Marks(run)) as marks, _in_chromium(run) as seen:
        began, before, changes = time.monotonic(), _processor_time(run), run.churn.changes
        for _ in range(SAMPLES):
            marks.write(FIRST)
            marks.write(chance.choice(pools))
            time.sleep(chance.uniform(0.3, 0.9))
            clicks.append(run.browser.get("/", 'id="pools"').seconds)
        took = time.monotonic() - began
        worker, web = (
            (after - each) / took for after, each in zip(_processor_time(run), before, strict=True)
        )
        rate = (run.churn.changes - changes) / took
        delays = _wait_for_last(
            lambda: [d for tab, pool in tabs.items() for d in marks.delays(pool, tab.seen)]
        )
        shown = _wait_for_last(lambda: [each for page in seen() for each in marks.delays(FIRST, page)])
    errors = Counter(error for tab in tabs for error in tab.errors)
    figure, met = f"{_spread(shown)}; {errors.total()} errors", p95(shown) < 2 and not errors
    run.judge(f"A change on screen among {len(tabs):,} tabs", figure, "under 2 s, with no errors", met)
    run.judge("  its arrival at those tabs", _spread(delays), "under 2 s", p95(delays) < 2)
    if on_pools := [
        d for tab, pool in tabs.items() if tab.path != FLEET for d in marks.delays(pool, tab.seen)
    ]:
        run.report.add("  at those on pools", _spread(on_pools))
    figure = f"p95 {show(p95(clicks))}, {p95(clicks) / lone:.1f} times a lone page ({show(lone)})"
    run.judge("  a click meanwhile", figure, "at most 5 times", p95(clicks) <= 5 * lone)
    figure = f"{worker + web:.2f} cores: worker {worker:.2f}, web {web:.2f}; {rate:.0f} changes a second"
    run.judge("  processor time meanwhile", figure, "under 0.75 of a core", worker + web < 0.75)
    if errors:
        run.report.say(f"The errors: {errors.most_common(3)}")


def one_machine(run):
    """What a tab on the large pool is sent for a change that shows, and for one that does not."""
    tab, sizes = Tab(run.site.port, run.browser.headers, LARGE.path()), {}
    pool = list(run.server.machines[LARGE.name])
    machines = pool[len(pool) // 2 :][:5]
    with run.churn.paused(), opened([tab]):
        for name, change in {"shown": run.churn.kill_node, "unseen": run.churn.relabel}.items():
            time.sleep(CHARTS_SECONDS)  # The charts may still owe an update for earlier changes.
            for machine in machines:
                time.sleep(QUIET_SECONDS)
                tab.updates.clear()
                change(LARGE.name, machine)
                time.sleep(QUIET_SECONDS)
                sizes.setdefault(name, []).append(sum(tab.updates))
    for machine in machines:
        run.churn.revive_node(LARGE.name, machine)
    shown, unseen = sizes["shown"], sizes["unseen"]
    figure, met = f"{median(shown) / 1000:.1f} kB, at most {max(shown) / 1000:.1f}", max(shown) < 10_000
    run.judge("Sent for a dead Node in the large pool", figure, "under 10 kB", met and min(shown) > 0)
    run.judge("  for a label that is not shown", f"{unseen} bytes", "nothing", not any(unseen))


def empty_poll(run):
    """At a tab's own pace, and by the mean, so that the polls that reach Django count with the rest."""
    people = [each for person, each in enumerate(run.people[:12]) if not crowd.is_scoped(person)]
    polls, probes = [], []
    with run.churn.paused():
        revisions = {each: each.get("/").revision for each in people}
        for person in people * 10:
            time.sleep(1 / len(people))
            answer = person.send("/", headers={"X-Revision": revisions[person], **TIMED_POLL})
            revisions[person] = answer.revision
            polls += [answer.seconds] if answer.status == 204 else []
            time.sleep(1 / len(people))
            probes.append(person.get("/healthz").seconds)
    ours, theirs = mean(polls), mean(probes)
    figure = f"{show(ours)}; /healthz {show(theirs)}; {ours / theirs:.1f} times as long"
    run.judge("A poll with nothing new", figure, "at most 3 times", ours <= 3 * theirs)
