"""An acknowledgement or a silence covers the faults that the person saw, for as long as they asked."""

from collections import defaultdict
from math import inf

from tests.simulation.checks.expected import LAG, subject_of
from tests.simulation.checks.failure import Failure
from tests.simulation.spans import Spans


class Quiet:
    """When someone has asked not to hear of a fault."""

    def __init__(self, expected, consents):
        self._expected = expected
        self.sure = defaultdict(Spans)  # by the ID of the fault that they were shown
        self.maybe = defaultdict(Spans)  # by subject
        self.silence_ends = defaultdict(list)  # by subject
        self._last_end = {}
        for each in consents:
            self._add(each)

    def _add(self, consent):
        expected, at, id, subject = self._expected, consent.at, consent.fault["id"], subject_of(consent.fault)
        sure_end = maybe_end = consent.until
        if consent.until is None:
            # A new note keeps the end of a silence.
            sure_end = min([inf, *(end for end in self.silence_ends[subject] if end > at)])
            maybe_end = self._last_end[id] if at in self.sure[id] else inf
        else:
            self.silence_ends[subject].append(consent.until)
        self._last_end[id] = maybe_end

        # It lapses when the fault gets worse than the person saw, and does not pass to a later fault.
        may_fail = expected.maybe_failed[subject.pool].between(consent.read_at - LAG, inf)
        fails = (
            expected.sure_failed[subject.pool] & expected.truth.faults.get(subject, Spans())
        ) - expected.blind
        if consent.fault["level"] == "failed":
            sure_end = min(
                [sure_end, *(start for start in may_fail.starts() if start > consent.read_at - LAG)]
            )
        else:
            sure_end = min([sure_end, *may_fail.starts()])
            maybe_end = min([maybe_end, *fails.between(consent.read_at, inf).starts()])
        _, over = expected.life(subject, consent.read_at) or (at, at)

        # A fault that changed while the form was open may have been left as it was.
        waited = Spans([(consent.read_at, at)])
        unchanged = not (waited - expected.sure[subject]) and not (waited & may_fail - fails)
        self.sure[id] = self.sure[id].between(0, at) | Spans([(at, sure_end)] * unchanged)
        earlier = self.maybe[subject].between(0, at if unchanged else inf)
        self.maybe[subject] = earlier | Spans([(at, min(maybe_end, over))])


def check(quiet, readings):
    for at, problems in readings:
        for problem in problems:
            for fault in problem["faults"]:
                subject, wrong = subject_of(fault), ""
                if at not in quiet.maybe[subject].widened(0.01):
                    if fault["acknowledged"] or problem["acknowledged"]:
                        wrong = "shows as acknowledged, and is not"
                elif at in quiet.sure[fault["id"]] and not fault["acknowledged"]:
                    wrong = "has lost its acknowledgement"
                noted = quiet.sure[fault["id"]].between(0, at) and not quiet.silence_ends[subject]
                if noted and not problem["acknowledgement"]:
                    wrong = "has lost its note"
                if wrong:
                    yield Failure(at, "consent", f"{subject} {wrong}", (subject.pool,))
