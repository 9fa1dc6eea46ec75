"""Forecasts a rollout's end, as a range that should contain the real finish four times in five."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

# A wave is the time in which as many machines are replaced as are in flight at once.
USUAL_SPREAD = 0.4  # of a wave's length, assumed until this rollout shows its own
SPREAD_WEIGHT = 1  # that assumption counts as this many waves
HISTORY_WEIGHT = 2.0  # and the pool's earlier rollouts as this many
DRIFT = 0.02  # the least uncertainty in the pace, however long it has been measured
STRAGGLER = 0.65  # the last wave waits for its slowest machine
QUANTILE = 1.36  # a little over the normal distribution's 1.28, as the spread is itself a guess
MIN_MACHINES = 2


class Remaining(NamedTuple):
    """Seconds after the latest mark."""

    earliest: float
    likely: float
    latest: float


def forecast(marks: Sequence[float], left: int, width: int, earlier: Sequence[float]) -> Remaining | None:
    """`marks` are the start and then each finished replacement, in seconds of rolling time.

    `left` machines remain, `width` are replaced at once, and `earlier` holds the wave lengths of earlier
    rollouts. None means that there is too little to go on.
    """
    waves = _waves(marks, width)
    if left < 1 or not (earlier or (waves and len(marks) > MIN_MACHINES)):
        return None
    seen = (len(marks) - 1) / width if waves else 0
    history = HISTORY_WEIGHT if earlier else 0
    own = wave_length(marks, width) or 0
    length = (own * seen + (median(earlier) if earlier else 0) * history) / (seen + history)
    if length <= 0:
        return None
    squares = fmean((each / length - 1) ** 2 for each in waves) if waves else 0
    degrees = max(0, seen - (not earlier))
    variance = (USUAL_SPREAD**2 / math.sqrt(width) * SPREAD_WEIGHT + squares * seen) / (
        SPREAD_WEIGHT + degrees
    )

    # Count whole waves, from the machine that finished a whole number of them before the last.
    ahead = math.ceil(left / width)
    anchor = max(0, len(marks) - 1 - (ahead * width - left))
    spent = marks[-1] - marks[anchor] if marks else 0
    tail = STRAGGLER * math.sqrt(variance * math.sqrt(width)) * math.log(width)
    likely = length * (ahead + tail)
    error = math.sqrt(
        variance / ahead + variance / (seen + history) + (tail / (ahead + tail)) ** 2 / 2 + DRIFT**2
    )
    factor = math.exp(QUANTILE * error)
    return Remaining(*(max(0, each - spent) for each in (likely / factor, likely, likely * factor)))


def wave_length(marks: Sequence[float], width: int) -> float | None:
    waves = _waves(marks, width)
    return fmean(waves) if waves else None


def _waves(marks: Sequence[float], width: int) -> list[float]:
    """The time from each replacement to the one `width` before it. The first are timed from the start."""
    if len(marks) <= width:
        return []
    return [marks[index] - marks[max(0, index - width)] for index in range(1, len(marks))]
