"""Plays many seeds on every core, or one seed with its whole story: python -m tests.simulation --help"""

import argparse
import multiprocessing
import os
import sys
import time
from collections import Counter
from functools import partial

from tests.simulation.process import play_seed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("seed", type=int, help="the first seed")
    parser.add_argument("--count", type=int, default=1, help="how many seeds to play")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--days", action="store_true", help="play the long story, as `make test` does")
    kind.add_argument("--actions", action="store_true", help="play a story of actions and campaigns")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()

    # A seed must play the same way again, and the order of a set of strings differs in each process.
    os.environ["PYTHONHASHSEED"] = "0"
    seeds, started = range(options.seed, options.seed + options.count), time.monotonic()
    failed, checks = [], Counter()
    play = partial(play_seed, days=options.days, actions=options.actions, whole_story=options.count == 1)
    with multiprocessing.get_context("spawn").Pool(min(options.processes, options.count)) as pool:
        for done, (seed, broken, report) in enumerate(pool.imap_unordered(play, seeds), 1):
            if report:
                print(report, end="\n\n", flush=True)
            failed += [seed] if broken else []
            checks.update(broken)
            if done % 100 == 0:
                print(f"{done:,} seeds played, {len(failed):,} failed", flush=True)
    print(f"{len(seeds):,} seeds in {time.monotonic() - started:.0f} s. Failed: {sorted(failed) or 'none'}")
    for check, count in checks.most_common():
        print(f"  {check}: {count:,}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
