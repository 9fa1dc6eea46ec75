"""Follows the memory of the worker, Redis and the web processes while objects change."""

import contextlib
import threading
import time
from statistics import median

from tests.benchmarks.dashboard import cpu_seconds, resident_bytes
from tests.benchmarks.report import megabytes

EVERY = 2
# Flat: the last fifth of the time is within this of the second fifth. The first is for warming up.
MOST_GROWTH = 0.05


@contextlib.contextmanager
def followed(run, minutes):
    """Other measurements go on inside the block, and it then waits out the rest of the time."""
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(EVERY):
            samples.append((resident_bytes(run.worker), run.site.redis_bytes()))

    thread = threading.Thread(target=sample)
    started, cpu = time.monotonic(), cpu_seconds(run.worker)
    thread.start()
    try:
        yield
        while (left := started + 60 * minutes - time.monotonic()) > 0:
            run.report.say(f"Churning for {left:.0f} s more; worker {megabytes(resident_bytes(run.worker))}")
            time.sleep(min(left, 60))
    finally:
        stop.set()
        thread.join()
    lasted = time.monotonic() - started
    figure = f"{run.churn.changes:,} changes in {lasted / 60:.1f} minutes; "
    run.report.add("Churn", f"{figure}worker {(cpu_seconds(run.worker) - cpu) / lasted:.2f} cores")
    _judge(run, *zip(*samples, strict=True), long_enough=lasted >= 600)


def _judge(run, worker, redis, long_enough):
    peak, each = resident_bytes(run.worker, "VmHWM"), max(redis) / run.machines
    run.judge("Worker memory, peak", megabytes(peak), "under 400 MB", peak < 400e6)
    run.judge("Redis memory per machine, highest sample", f"{each / 1000:.2f} kB", "under 4 kB", each < 4000)
    most = run.site.redis.info("memory")["used_memory_peak"] / run.machines
    run.judge("  its own peak, commits included", f"{most / 1000:.2f} kB", "under 4 kB", most < 4000)
    for name, sizes in (("Worker", worker), ("Redis", redis)):
        fifth = max(len(sizes) // 5, 1)
        early, late = median(sizes[fifth : 2 * fifth]), median(sizes[-fifth:])
        figure = f"{early / 1e6:.1f} MB, then {late / 1e6:.1f} MB ({late / early - 1:+.1%})"
        met = late <= early * (1 + MOST_GROWTH) if long_enough else None
        run.judge(
            f"{name} memory over the churn", figure, f"flat for 10 minutes: within {MOST_GROWTH:.0%}", met
        )
    run.report.add(
        "Web process memory, peak", megabytes(max(resident_bytes(pid, "VmHWM") for pid in run.web))
    )
