"""Simulated rollouts with uneven machine times, for checking the forecast. It knows nothing of the method."""

import heapq
import random
from dataclasses import dataclass
from statistics import fmean, median

from pools.status.progress.forecast import forecast, wave_length

SHAPES = {
    "lognormal": lambda rng: rng.lognormvariate(0, 0.4),
    "steady": lambda rng: rng.lognormvariate(0, 0.15),
    "wild": lambda rng: rng.lognormvariate(0, 0.7),
    "uniform": lambda rng: rng.uniform(0.4, 1.6),
    "gamma": lambda rng: rng.gammavariate(4, 0.25),
    "slow drains": lambda rng: rng.uniform(0.8, 1.2) + (rng.uniform(1, 3) if rng.random() < 0.15 else 0),
    "long tail": lambda rng: 0.5 + 0.4 * rng.paretovariate(2.5),
}
TUNED_ON = ("lognormal", "steady", "wild")
HELD_OUT = tuple(shape for shape in SHAPES if shape not in TUNED_ON)


@dataclass
class Score:
    coverage: float
    width: float  # the median range, as a share of the time that was really left
    forecasts: int


def finishes(rng, shape, machines, width, seconds):
    """The start, then when each machine was done, with `width` being replaced at once."""
    slots, done = [0.0] * width, [0.0]
    for _ in range(machines):
        done.append(heapq.heappop(slots) + seconds * SHAPES[shape](rng))
        heapq.heappush(slots, done[-1])
    return sorted(done)


def score(shapes, seed, rollouts, history=(0, 0, 1, 3), widths=(1, 1, 1, 2, 3, 5, 10)):
    """Asks at five random moments of each rollout, as a reader would."""
    rng, hits, ranges = random.Random(seed), [], []
    for _ in range(rollouts):
        shape, width, seconds = rng.choice(shapes), rng.choice(widths), rng.uniform(60, 600)
        machines = width * rng.randint(3, 20) + rng.randrange(width)

        def run(shape=shape, machines=machines, width=width, seconds=seconds):
            return finishes(rng, shape, machines, width, seconds * rng.lognormvariate(0, 0.15))

        earlier, marks = [wave_length(run(), width) for _ in range(rng.choice(history))], run()
        for now in (rng.uniform(0, marks[-1]) for _ in range(5)):
            seen = [mark for mark in marks if mark <= now]
            if left := forecast(seen, machines + 1 - len(seen), width, earlier):
                hits.append(left.earliest <= marks[-1] - seen[-1] <= left.latest)
                shown = max(0, seen[-1] + left.latest - now) - max(0, seen[-1] + left.earliest - now)
                ranges.append(shown / (marks[-1] - now))
    return Score(fmean(hits), median(ranges), len(hits))


if __name__ == "__main__":
    for name, shapes in (*((shape, [shape]) for shape in SHAPES), ("all held out", HELD_OUT)):
        result = score(shapes, seed=2026, rollouts=2000)
        print(f"{name:14} held {result.coverage:.0%} of {result.forecasts}, width {result.width:.0%}")
