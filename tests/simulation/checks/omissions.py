"""Every fault that lasts is told to each route that covers it, unless it is acknowledged. So is its end."""

from itertools import chain
from math import inf

from tests.simulation.checks.expected import LAG, SAME_FAULT_WITHIN, TOLD_WITHIN
from tests.simulation.checks.failure import Failure
from tests.simulation.clock import MINUTE, written

EASED_WITHIN = 6 * MINUTE


def check(expected, quiet, listener):
    def failure(deadline, check, subject, text):
        return Failure(min(deadline, expected.end), check, f"{route.name}: {subject} {text}", (subject.pool,))

    route, tellings = listener.route, listener.tellings
    for subject in expected.truth.faults:
        if not route.covers(expected.pools[subject.pool]):
            continue
        loud = expected.sure[subject] - quiet.maybe[subject]
        for start, deadline in _lasting(expected, quiet, subject, loud):
            if route.level != "failed" and not any(
                each.at <= deadline for each in _of(expected, tellings, subject, start)
            ):
                yield failure(deadline, "not told", subject, f"is not told, since {written(start - LAG)}")

        failing = loud & expected.truth.faults[subject].narrowed(LAG) & expected.sure_failed[subject.pool]
        for start, deadline in _lasting(expected, quiet, subject, failing):
            found = _of(expected, tellings, subject, start)
            if deadline not in failing:
                # It is over, as after an outage. Any fault of the pool can say that the pool had failed.
                found = [
                    each for each in tellings if each.subject.pool == subject.pool and each.ended_at > start
                ]
            if not any(at <= deadline for each in found for at in each.failed_at):
                yield failure(
                    deadline, "not told", subject, f"is not told as failed, since {written(start - LAG)}"
                )

    for told in tellings:
        deadline = _end_deadline(expected, quiet, told, tellings)
        if told.ended_at > deadline or told.ended_at == inf:
            yield failure(
                deadline, "end not told", told.subject, f"was told at {written(told.at)}, and its end is not"
            )
    for problem, message in listener.open_problems.items():
        pools = tuple(each["name"] for each in message.faults)
        yield Failure(expected.end, "end not told", f"{route.name}: {problem[:4]} is never closed", pools)


def _lasting(expected, quiet, subject, spans):
    """The start of each span that must be told, and by when."""
    for start, end in spans:
        deadline = expected.deadline(start + TOLD_WITHIN)
        if end - start > TOLD_WITHIN and not quiet.maybe[subject].between(start, deadline):
            yield start, deadline


def _of(expected, tellings, subject, time):
    """The tellings of the fault that the subject had at that time, unless its end had been told."""
    began, over = expected.life(subject, time)
    return [
        each
        for each in tellings
        if each.subject == subject and began <= each.opened_at < over and each.ended_at > time
    ]


def _end_deadline(expected, quiet, told, tellings):
    began, _, due = _ending(expected, told)
    due = max([due, *quiet.silence_ends[told.subject]])
    # Only another fault can keep its problem open.
    if not any(
        expected.maybe[each].between(began - SAME_FAULT_WITHIN, due + TOLD_WITHIN)
        or max(quiet.silence_ends[each], default=0) > began
        for each in expected.truth.faults
        if each != told.subject
    ):
        return expected.deadline(due + TOLD_WITHIN)

    deadline = _calm_round(expected, quiet, due + EASED_WITHIN)
    others = [
        each
        for each in tellings
        if each is not told and each.problem == told.problem and each.at <= deadline <= each.ended_at
    ]
    if any(deadline in expected.sure[each.subject] for each in others):
        return deadline
    # The whole problem may be over, and then its end is one message, which waits for the last of its faults.
    for each in others:
        _, over, its_due = _ending(expected, each)
        # A silence holds back for long only the end of what was silenced.
        longest = inf if quiet.silence_ends[told.subject] else over + SAME_FAULT_WITHIN
        due = max([due, its_due, *(min(end, longest) for end in quiet.silence_ends[each.subject])])
    return max(deadline, _calm_round(expected, quiet, due + TOLD_WITHIN))


def _ending(expected, told):
    """When its fault may have begun and ended, and from when the end can be told."""
    began, over = expected.life(told.subject, told.opened_at) or (told.at, told.at)
    sure = expected.sure[told.subject].between(began, over)
    # Unless it was surely there from its start to its end, it may have come back.
    came_back = len(sure) != 1 or expected.maybe[told.subject].between(began, over) - sure.widened(3 * LAG)
    return began, over, max(over + SAME_FAULT_WITHIN * bool(came_back), told.at)


def _calm_round(expected, quiet, time):
    """Bad news goes before an end. This is the first round from that time at which none can be waiting."""
    raised = (*expected.maybe.values(), *expected.maybe_failed.values())
    news = [*(at for spans in raised for at in spans.starts()), *chain(*quiet.silence_ends.values())]
    at = expected.deadline(time)
    while any(at - TOLD_WITHIN < each <= at for each in news):
        at = expected.deadline(at + 1)
    return at
