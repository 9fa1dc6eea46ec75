"""No problem starts before its fault, and a past moment is true and never changes."""

from tests.simulation.checks.expected import LAG, subject_of
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import time_of, written
from tests.simulation.spans import Spans
from tests.simulation.truth import OTHER


def check(expected, recorded, readings, dashboard):
    for problem in recorded:
        yield from _starts(expected, problem)
    for reading in readings:
        yield from _is_true(expected, reading)
        again = dashboard.open_problems(at=reading.at)
        if again != reading.problems:
            pools = tuple(
                each["name"] for problem in (*again, *reading.problems) for each in problem["faults"]
            )
            text = (
                f"What was open at {written(reading.at)} has changed: {_difference(reading.problems, again)}"
            )
            yield Failure(expected.end, "past changed", text, pools)


def _could_hold(expected, subject):
    """When it was so, or the dashboard last saw it so. Objects give whole seconds."""
    if subject.sort == OTHER:
        real = expected.truth.troubled[subject.pool]
        # A routine shortage that a fault prolongs began when it did.
        real |= Spans(each for each in expected.truth.listed_short[subject.pool] if real.between(*each))
    else:
        real = expected.truth.faults.get(subject, Spans()) | expected.looks_down[subject]
    return (real | expected.maybe[subject].narrowed(LAG)).widened(2) | Spans(
        (start + LAG, end) for start, end in expected.maybe[subject]
    )


def _starts(expected, problem):
    pools = tuple(each["name"] for each in problem["faults"])
    if not problem["closed_at"]:
        yield Failure(expected.end, "left open", f"All is well, and {problem['code']} is open", pools)
    opened_at = time_of(problem["opened_at"])
    if not any(opened_at in _could_hold(expected, subject_of(each)) for each in problem["faults"]):
        text = f"A problem of {problem['code']} starts at {written(opened_at)}, before any of its faults"
        yield Failure(time_of(problem["closed_at"] or problem["opened_at"]), "backdated", text, pools)
    for fault in problem["faults"]:
        subject, opened_at = subject_of(fault), time_of(fault["opened_at"])
        if opened_at not in _could_hold(expected, subject):
            text = f"{subject} has {fault['code']} from {written(opened_at)}, when nothing was wrong with it"
            yield Failure(
                time_of(problem["closed_at"] or fault["opened_at"]), "backdated", text, (subject.pool,)
            )


def _is_true(expected, reading):
    at = reading.at
    shown = {subject_of(each) for problem in reading.problems for each in problem["faults"]}
    for subject in shown:
        if at not in _could_hold(expected, subject):
            yield Failure(
                at, "false past", f"{subject} is listed at this moment, and was well", (subject.pool,)
            )
    for subject, sure in expected.sure.items():
        if at in sure and subject not in shown:
            yield Failure(at, "false past", f"{subject} is not listed at this moment", (subject.pool,))


def _difference(before, after):
    if [each["id"] for each in before] != [each["id"] for each in after]:
        return (
            f"the problems {[each['id'][:4] for each in before]} are now {[each['id'][:4] for each in after]}"
        )
    old, new = next(pair for pair in zip(before, after, strict=True) if pair[0] != pair[1])
    return "; ".join(
        f"{key} {old[key]!r:.150} is now {new[key]!r:.150}" for key in old if old[key] != new[key]
    )
