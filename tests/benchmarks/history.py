"""The timeline's size, and its lookups with ten thousand entries and with a million, on SQLite."""

import json
import os
import statistics
import subprocess
import sys
import tempfile

from tests.benchmarks.report import show, timed

FEW, MANY, RUNS = 10_000, 1_000_000, 101


def measure(report, many=MANY):
    report.begin(f"History, with {FEW:,} entries and with {many:,}")
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since Django can be given its database only once.
        environment = os.environ | {"CAPI_DASHBOARD_DATA_DIR": folder}
        output = subprocess.check_output([sys.executable, "-m", __name__, str(many)], env=environment)
    size, short, long = json.loads(output)
    report.add("Storage for each departed machine", f"{size:,.0f} bytes", "under 4,000", size < 4000)
    for name, before in short.items():
        figure = f"{show(before)}, then {show(long[name])}"
        report.add(name[0].upper() + name[1:], figure, "at most twice", long[name] <= 2 * before)


def main(many):
    import django
    from django.core.management import call_command

    django.setup()
    call_command("migrate", verbosity=0)
    from tests.support.long_history import LOOKUPS, LongHistory, database_bytes

    history, empty, times = LongHistory(), database_bytes(), []
    for entries in (FEW, many):
        history.grow_to(entries)
        times.append(
            {name: statistics.median(timed(job) for _ in range(RUNS)) for name, job in LOOKUPS.items()}
        )
    print(json.dumps([(database_bytes() - empty) / history.departed, *times]))


if __name__ == "__main__":
    main(int(sys.argv[1]))
