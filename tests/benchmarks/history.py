"""History's size, and the cost of the timeline and of Activity as they grow, on SQLite."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict

from tests.benchmarks.report import show, timed

FEW, MANY, RUNS, TURNS = 10_000, 1_000_000, 50, 10
CHURN_ROUNDS = 4


def measure(report, many=MANY, few=FEW):
    report.begin(f"History, with {few:,} entries and with {many:,}")
    size, *times = _in_a_new_database("timeline", few, many)
    report.add("Storage for each departed machine", f"{size:,.0f} bytes", "under 4,000", size < 4000)
    _compare(report, *times)
    first, *_, last = _in_a_new_database("churn", few, many)
    figure = f"{first / 1e6:.1f} MB, then {last / 1e6:.1f} MB"
    name = f"Storage after {CHURN_ROUNDS} times the churn"
    report.add(name, figure, "within 10%", last <= 1.1 * first)

    most_actions = max(many // 10, few)
    report.begin(f"Activity, with {few:,} actions and with {most_actions:,}")
    _compare(report, *_in_a_new_database("activity", few, most_actions))


def _compare(report, short, long):
    for name, before in short.items():
        figure = f"{show(before)}, then {show(long[name])}"
        report.add(name[0].upper() + name[1:], figure, "at most twice", long[name] <= 2 * before)


def _in_a_new_database(part, few, many):
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since Django can be given its database only once.
        environment = os.environ | {"CAPI_DASHBOARD_DATA_DIR": folder}
        command = [sys.executable, "-m", __name__, part, str(few), str(many)]
        return json.loads(subprocess.check_output(command, env=environment))


def _times(grow_to, few, many):
    """A copy of the short database and the long one take turns, since a machine's speed drifts."""
    from django.db import connection

    file, short = connection.settings_dict["NAME"], grow_to(few)
    connection.close()
    databases = {shutil.copy(file, f"{file}.short"): short, file: grow_to(many)}
    times = {path: defaultdict(list) for path in databases}
    for name, _, path in itertools.product(short, range(TURNS), databases):
        connection.close()
        connection.settings_dict["NAME"] = path
        databases[path][name]()  # fills the new connection's cache
        times[path][name] += [timed(databases[path][name]) for _ in range(RUNS // TURNS)]
    return [{name: statistics.median(runs) for name, runs in each.items()} for each in times.values()]


def _timeline(few, many):
    from tests.support.long_history import LOOKUPS, LongHistory, database_bytes

    history, empty = LongHistory(), database_bytes()

    def grow_to(entries):
        history.grow_to(entries)
        return LOOKUPS

    times = _times(grow_to, few, many)
    return [(database_bytes() - empty) / history.departed, *times]


def _churn(few, many):
    """With each pool's limit lowered, so that `few` entries reach it."""
    from pools.history import retention
    from tests.support.long_history import PLACES, LongHistory, database_bytes
    from tests.support.objects import NOW

    history, empty, sizes = LongHistory(), database_bytes(), []
    retention.MAX_DEPARTED_PER_POOL = history.grow_to(few).departed // len(PLACES)
    # Indexes leave room in their pages once rows have come and gone, so the first turnover is not counted.
    for round in range(2, 2 * CHURN_ROUNDS + 1):
        history.grow_to(few * round)
        retention.prune(NOW)
        sizes.append(database_bytes() - empty)
    return sizes


def _activity(few, many):
    from tests.support.long_log import LongLog

    log = LongLog()
    return _times(lambda actions: log.grow_to(actions).lookups, few, many)


def main(part, few, many):
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    parts = {"timeline": _timeline, "churn": _churn, "activity": _activity}
    print(json.dumps(parts[part](int(few), int(many))))


if __name__ == "__main__":
    main(*sys.argv[1:])
