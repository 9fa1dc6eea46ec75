"""Faults in several pools are one problem only with evidence, and a mass failure is always one."""

from collections import defaultdict

from tests.simulation.checks.expected import LAG, subject_of
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import time_of
from tests.simulation.truth import OTHER, REFUSED


def check(expected, recorded, readings, messages):
    members = defaultdict(dict)
    for problem in [*recorded, *(each for reading in readings for each in reading.problems)]:
        members[problem["id"]] |= {each["id"]: each for each in problem["faults"]}
    for message in messages:
        members[message.problem] |= {each["id"]: each for each in message.faults}
    for faults in members.values():
        yield from _unrelated(expected, sorted(faults.values(), key=lambda each: each["opened_at"]))
    for reading in readings:
        yield from _split(expected, reading)
    yield from _storms(expected, messages)


def _unrelated(expected, faults):
    groups = []  # each is the evidence that its faults share, and the first of them
    for fault in faults:
        evidence = _evidence(expected, fault)
        linked = [each for each in groups if each[0] & evidence]
        groups = [each for each in groups if each not in linked]
        groups.append((evidence.union(*(each[0] for each in linked)), linked[0][1] if linked else fault))
    if len(groups) > 1:
        one, other = (first for _, first in groups[:2])
        at = max(time_of(one["opened_at"]), time_of(other["opened_at"])) + 60
        text = f"{subject_of(one)} and {subject_of(other)} are one problem, and have nothing in common"
        yield Failure(at, "unrelated", text, (one["name"], other["name"]))


def _evidence(expected, fault):
    subject = subject_of(fault)
    began, over = expected.life(subject, time_of(fault["opened_at"])) or (0, 0)
    # What follows from a fault, such as a machine that is late, shares that fault's evidence.
    causes = (
        [each for each in expected.truth.faults if each.pool == subject.pool]
        if subject.sort == OTHER
        else [subject]
    )
    bursts = {
        index
        for index, burst in enumerate(expected.bursts)
        if any(each in causes and began <= at <= over for each, at in burst.starts)
    }
    return {subject.pool, *bursts, *expected.truth.errors.get(subject, ())}


def _split(expected, reading):
    """The faults that must be in one problem at this moment."""
    at = reading.at
    groups = [_born_in(expected, burst, at) for burst in expected.bursts if burst.together.between(0, at)]
    by_error = defaultdict(list)
    for subject, errors in expected.truth.errors.items():
        if subject.sort == REFUSED and len(errors) == 1 and at in expected.sure[subject]:
            by_error[min(errors)].append(subject)
    for group in [*groups, *by_error.values()]:
        problems = [each for each in reading.problems if set(map(subject_of, each["faults"])) & set(group)]
        if len(problems) > 1:
            text = f"{', '.join(map(str, group))} have one cause, and are {len(problems)} problems"
            yield Failure(at, "split", text, tuple(each.pool for each in group))


def _born_in(expected, burst, time):
    """Its faults that still hold, or have come back. One that was older than the burst keeps its problem.

    A fault is in one problem, so one that came back in a later burst may have left this one.
    """
    others = [start for each in expected.bursts if each is not burst for start in each.starts]
    return [
        subject
        for subject, start in burst.sure
        if expected.life(subject, start)[0] > start - 2 * LAG
        and time in expected.sure[subject]
        and not expected.may_have_ended(subject, start, time)
        and not any(each == subject and start < at <= time for each, at in others)
    ]


def _storms(expected, messages):
    """Nodes that die at the same moment are one message."""
    for burst in expected.bursts:
        for start, end in burst.together:
            subjects = set(_born_in(expected, burst, start))
            times = [at for _, at in burst.starts]
            opened = [
                each
                for each in messages
                if (each.route, each.event) == ("fleet", "opened")
                and start <= each.at < end
                and any(_is_of(expected, fault, subjects, start) for fault in each.faults)
            ]
            if len(opened) > 1 and max(times) - min(times) < 2:
                text = f"One mass failure opens {len(opened)} problems"
                yield Failure(opened[-1].at, "split", text, tuple(each.pool for each in subjects))


def _is_of(expected, fault, subjects, time):
    """After an outage, two failures of the same Nodes are told at the same moment."""
    began, over = expected.life(subject_of(fault), time) or (0, 0)
    return subject_of(fault) in subjects and began <= time_of(fault["opened_at"]) < over
