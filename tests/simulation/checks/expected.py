"""What the dashboard should make of the truth, by the manual's rules.

Close to a change or a threshold, either answer is right. So each fact has two sets of times: `sure`, when
the dashboard must hold it, and `maybe`, when it is allowed to.
"""

from bisect import bisect_left
from collections import defaultdict
from math import inf

from tests.simulation.checks.bursts import bursts
from tests.simulation.clock import HOUR, MINUTE, time_of
from tests.simulation.spans import Spans, union
from tests.simulation.truth import DOWN, OTHER, REFUSED, Subject

# The controllers report a change, and its events arrive, within this time.
LAG = 6
# The manual's longest wait for a new fault, with its wait for others and the lag.
TOLD_WITHIN = 80
SAME_FAULT_WITHIN = 10 * MINUTE
# Findings that rest on history wait for the next round, and timers for the next commit.
HISTORY_LAG = 90
# In a pool that shrinks, a silent Node is taken for one that is leaving for this long.
MAY_BE_LEAVING = MINUTE
# Nothing says that an error in an Event is over, except that the Event is not repeated for this long.
EVENT_HOLDS = 21 * MINUTE
# A pool that stays short for this long is alarmed, though nothing says why.
SHORT_FOR = 15 * MINUTE
SORTS = {
    **dict.fromkeys(("node-not-ready", "node-gone", "instance-gone", "node-flapping"), DOWN),
    **dict.fromkeys(("provisioning-failed", "provider-error"), REFUSED),
}


def subject_of(fault):
    sort = SORTS.get(fault["code"], OTHER)
    return Subject(fault["name"], "" if sort == OTHER else fault["machine"], sort)


class Expected:
    def __init__(self, stage):
        truth = self.truth = stage.truth
        self.pools = {each.name: each for each in stage.fleet.pools}
        self.end = stage.clock.now
        self.blind = truth.stale | truth.no_worker
        self.halted = truth.no_database | truth.no_worker
        self._rounds = [at for at in stage.rounds if not self.halted.between(at - TOLD_WITHIN, at + 1e-3)]

        self.sure, self.maybe = defaultdict(Spans), defaultdict(Spans)
        for subject, real in truth.faults.items():
            held = Spans((start, end + EVENT_HOLDS) for start, end in truth.only_an_event.get(subject, ()))
            self.sure[subject] = self._surely_seen(real - self._excused(subject))
            self.maybe[subject] = self._maybe_seen(real | held)
        self.bursts = bursts(truth.faults, self.sure)
        self.maybe_flapping = defaultdict(Spans)
        for subject in truth.faults:
            if subject.sort == DOWN:
                self._add_flapping(subject)
        self.looks_lost = set()  # provider IDs
        self.looks_down = defaultdict(Spans)  # by subject
        for pool in truth.instances:
            self._add_hidden_refreshes(pool)
        self.sure_failed, self.maybe_failed = defaultdict(Spans), defaultdict(Spans)
        for pool in self.pools:
            self.maybe[Subject(pool, "", OTHER)] |= self._maybe_seen(truth.troubled[pool] | self._loop(pool))
            self.maybe_failed[pool] = self._maybe_seen(truth.at_risk[pool])
            # Beside another cause, the manual does not say which fault takes the pool's level.
            refused = union(
                spans for each, spans in truth.faults.items() if (each.pool, each.sort) == (pool, REFUSED)
            )
            excused = union(self._excused(each) for each in truth.faults if each.pool == pool)
            self.sure_failed[pool] = self._surely_seen(
                truth.failed[pool] - refused - excused - self._loop(pool)
            )
        self.sure_short = defaultdict(Spans)
        for (pool, *_), spans in truth.starved.items():
            # The wait starts again with a worker that has not seen it begin.
            watched = spans - self.blind.widened(LAG)
            self.sure_short[pool] |= Spans(
                (start + SHORT_FOR + HISTORY_LAG, end - LAG) for start, end in watched
            )

    def deadline(self, time):
        """The first round from then on at which the worker has had time to catch up with any outage."""
        index = bisect_left(self._rounds, time)
        return self._rounds[index] if index < len(self._rounds) else inf

    def life(self, subject, time):
        """The longest that the fault of that time can have lasted, with its returns."""
        spans = self.maybe[subject] | self.truth.faults.get(subject, Spans()).widened(LAG)
        return spans.bridged(SAME_FAULT_WITHIN).around(time)

    def may_have_ended(self, subject, since, until):
        """Whether it may have been over for so long, between these times, that a return is a new fault."""
        if len(self.truth.errors.get(subject, ())) > 1:
            return True  # Another error is another fault, however soon it comes.
        # Of a fault that began while the dashboard could not see, it cannot know what came before.
        real = self.truth.faults.get(subject, Spans()).narrowed(LAG)
        unknown = Spans(gap for gap in self.blind if Spans([gap]) - real)
        _, until = unknown.widened(LAG).around(until) or (until, until)
        breaks = Spans([(since, until)]) - (self.sure[subject] - unknown)
        return bool(breaks.narrowed(SAME_FAULT_WITHIN / 2))

    def _add_hidden_refreshes(self, pool):
        """An instance looks lost if nothing that the dashboard saw points to the refresh that ended it."""
        truth, gaps = self.truth, self.blind.widened(LAG)
        for instance in truth.instances[pool].values():
            if not (refresh := truth.unannounced.get(instance.provider_id)):
                continue
            gap = gaps.around(refresh.at)
            undone = gap and sum(gap[0] <= each.at < gap[1] for each in truth.refreshes[pool]) > 1
            if undone or (not refresh.edited and (gap or refresh.new_token)):
                self.looks_lost.add(instance.provider_id)
                lingers = truth.reported[instance.provider_id].between(time_of(instance.ended_at), inf)
                machine = truth.machine_of.get(instance.provider_id)
                subject = Subject(pool, machine, DOWN) if machine else Subject(pool, "", OTHER)
                self.looks_down[subject] |= lingers
                self.maybe[subject] |= self._maybe_seen(lingers)

    def _excused(self, subject):
        """When a dead Node looks the same as one whose instance its group ended on purpose."""
        truth = self.truth
        fresh = Spans(
            (start, start + MAY_BE_LEAVING + HISTORY_LAG) for start in truth.faults[subject].starts()
        )
        shrinking = truth.shrinking.get(subject.pool, Spans()) if subject.sort == DOWN else Spans()
        return (fresh & shrinking) | (truth.ended.get(subject, Spans()) & truth.faults[subject])

    def _surely_seen(self, real):
        """What was true as sight was lost stays so until it returns."""
        sure, outages = real.narrowed(LAG), self.blind.widened(LAG)
        kept = (
            (start, end if end - LAG in sure else end - 2 * LAG)
            for start, end in outages
            # Between two outages, a moment of sight is enough.
            if not Spans([(start, end - LAG - 1)]) - self.blind - sure
        )
        return (sure - outages) | Spans(kept)

    def _maybe_seen(self, real):
        seen, outages = real.widened(LAG) - self.blind, self.blind.widened(LAG)
        return seen | Spans((start, end) for start, end in outages if seen.between(start, end - 2 * LAG))

    def _add_flapping(self, subject):
        """Three drop-outs within an hour, not counting bursts."""
        drops = self.truth.faults[subject].starts()
        present = self.truth.present[subject.pool, subject.machine]
        surely_burst = {at for burst in self.bursts for each, at in burst.sure if each == subject}
        maybe_burst = {at for burst in self.bursts for each, at in burst.starts if each == subject}
        maybe = [at for at in drops if at not in surely_burst]
        spans = Spans(
            (third, first + HOUR + HISTORY_LAG) for first, third in zip(maybe, maybe[2:], strict=False)
        )
        self.maybe_flapping[subject] = self._maybe_seen(spans & present)
        self.maybe[subject] |= self.maybe_flapping[subject]

        sure = [at for at in drops if at not in maybe_burst and not self.blind.between(at - LAG, at + LAG)]
        spans = Spans(
            (third + HISTORY_LAG, first + HOUR) for first, third in zip(sure, sure[2:], strict=False)
        )
        unrecorded = (self.blind | self.halted).widened(HISTORY_LAG)
        self.sure[subject] |= (spans & present).narrowed(LAG) - unrecorded

    def _loop(self, pool):
        """Three broken machines that were replaced within three hours may be a replacement loop."""
        left = sorted(self.truth.departures[pool].values())
        return Spans(
            (third, first + 3 * HOUR + HISTORY_LAG) for first, third in zip(left, left[2:], strict=False)
        )
