"""Simulates a hundred users, each with their own account and connection."""

import heapq
import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from tests.benchmarks.dashboard import Browser, cpu_seconds
from tests.benchmarks.fleet import LARGE, SMALL, cluster_name, pool_of
from tests.benchmarks.pages import lone_fleet_page
from tests.benchmarks.report import p95, show
from tests.benchmarks.tabs import regions_of

PEOPLE = 100
BROWSING_SECONDS = 30
POLLING_TABS = 200
POLLING_SECONDS = 30


def home(person, clusters):
    return 1 + person % (clusters - 1)


def is_scoped(person):
    return person % 5 == 4


def grants(clusters):
    """Three roles. One person in five sees a single namespace."""
    return [
        (
            ("viewer", "on-call", "operator")[person % 3],
            f"local/{cluster_name(home(person, clusters))}" if is_scoped(person) else None,
        )
        for person in range(PEOPLE)
    ]


def _together(browsers, job):
    with ThreadPoolExecutor(len(browsers)) as threads:
        return [each for results in threads.map(job, range(len(browsers)), browsers) for each in results]


def browsing(run):
    """The mirror renews its watches regardless of users, so an idle period of equal length is the control."""

    def browse(person, browser):
        pool = pool_of(home(person, run.clusters), "general")
        machine = next(iter(run.server.machines[pool.name]))
        paths = ["/", pool.path(), f"/machines/local/{pool.namespace}/{machine}", "/rollouts", "/activity"]
        paths += [f"/clusters/local/{pool.namespace}/{pool.namespace}", f"/search?q={pool.name}-1"]
        paths += ["/api/v1/pools?limit=25", f"/api/v1{pool.path()}/graph"]
        chance, started = random.Random(person), time.monotonic()
        moments = sorted(chance.uniform(0, BROWSING_SECONDS) for _ in paths)
        for path, moment in zip(chance.sample(paths, len(paths)), moments, strict=True):
            time.sleep(max(started + moment - time.monotonic(), 0))
            assert browser.send(path).status in (200, 302), path
        return paths

    with run.server.audited() as control:
        run.browser.get(f"/objects/local/{SMALL.namespace}/machinepool/{SMALL.name}?show=yaml")
    assert any(verb == "get" for verb, _ in control), "The audit log missed a request that we know was made."
    with run.server.audited() as idle:
        time.sleep(BROWSING_SECONDS)
    with run.server.audited() as busy:
        pages = _together(run.people, browse)
    caused = [request for request in busy if request[0] != "watch" and request not in idle]
    figure = f"{len(caused)} from {len(pages)} pages; the mirror's own: {len(busy) - len(caused)}, "
    figure += f"and {len(idle)} with nobody there"
    run.judge(f"API server requests from {PEOPLE} people", figure, "0", not caused)
    if caused:
        run.report.say(f"They were: {sorted(set(caused))[:10]}")


def _tab_of(person, clusters):
    """Half are on the fleet page, a tenth on the large pool, and the rest each on a pool of their own."""
    if person % 2:
        return "/"
    return LARGE.path() if person % 10 == 0 else pool_of(home(person, clusters), "general").path()


def open_tabs(run):
    """Each tab polls every live region of its page, as static/js/live.js does without a stream."""
    lone = lone_fleet_page(run)
    opening, errors = 10, []
    start = time.monotonic() + opening + 2

    tabs = [Browser(run.site.port, run.people[tab % PEOPLE].headers) for tab in range(POLLING_TABS)]

    def poll(tab, browser):
        chance, path = random.Random(tab), _tab_of(tab % PEOPLE, run.clusters)
        time.sleep(chance.uniform(0, opening))
        page = browser.get(path)
        due = [
            (time.monotonic(), url, every, page.revision if url == path else "none")
            for url, every in regions_of(page.body.decode(), path).items()
        ]
        heapq.heapify(due)
        while due[0][0] < start + POLLING_SECONDS:
            moment, url, every, revision = heapq.heappop(due)
            time.sleep(max(moment - time.monotonic(), 0))
            counts = time.monotonic() >= start
            try:
                timed = {} if revision == "none" else {"X-Timed-Poll": "true"}
                headers = {"X-Revision": revision, "X-Keeps-Sections": "true", "HX-Request": "true"}
                answer = browser.send(url, headers=headers | timed)
            except (OSError, http.client.HTTPException) as error:
                errors.append(type(error).__name__)
            else:
                if answer.status not in (200, 204):
                    errors.append(f"status {answer.status}")
                else:
                    revision = answer.revision
                    if counts:
                        yield answer._replace(body=b"")
            # The script rests 0.3 s less than the interval, and looks at the clock every 0.2 s.
            heapq.heappush(due, (time.monotonic() + every - chance.uniform(0.1, 0.3), url, every, revision))

    began, cpu = time.monotonic(), sum(map(cpu_seconds, run.web))
    answers = _together(tabs, lambda tab, browser: list(poll(tab, browser)))
    for browser in tabs:
        browser.close()
    cores = (sum(map(cpu_seconds, run.web)) - cpu) / (time.monotonic() - began)
    slow, causes = p95([answer.seconds for answer in answers]), ", ".join(sorted(set(errors)))
    figure = f"{len(errors)} errors ({causes})" if errors else "no errors"
    figure += f"; p95 {show(slow)}, {slow / lone:.1f} times a lone fleet page ({show(lone)})"
    run.judge(
        f"{POLLING_TABS} tabs that poll",
        figure,
        "no errors; at most 5 times",
        not errors and slow <= 5 * lone,
    )
    drawn = [answer.seconds for answer in answers if answer.status == 200]
    figure = f"{len(answers) / POLLING_SECONDS:.0f} requests a second; web processes {cores:.2f} cores"
    run.report.add("  their load", figure)
    figure = f"{len(drawn) / len(answers):.0%}; median {show(median(drawn))}, p95 {show(p95(drawn))}"
    run.report.add("  the answers with new content", figure)
