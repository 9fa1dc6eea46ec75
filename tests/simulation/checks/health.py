"""No pool is healthy with a fault, and none is alarmed without one."""

from itertools import pairwise
from math import inf

from tests.simulation.checks.failure import Failure
from tests.simulation.spans import Spans, union


def check(expected, dashboard):
    stale = expected.blind.widened(1)  # Readers are shown no health then.
    for pool in sorted({*expected.pools, *dashboard.alarms}):
        maybe = union(spans for subject, spans in expected.maybe.items() if subject.pool == pool)
        changes = pairwise([*dashboard.alarms[pool], (inf, [])])
        alarms = [(start, end, codes) for (start, codes), (end, _) in changes if codes]
        for start, end, codes in alarms:
            for at in (Spans([(start, end)]) - maybe - stale).starts()[:1]:
                yield Failure(
                    at, "false alarm", f"{pool} has no fault, and shows {', '.join(codes)}", (pool,)
                )

        calm = dashboard.healthy[pool] | (Spans([(0, inf)]) - Spans(each[:2] for each in alarms))
        for subject, sure in expected.sure.items():
            if subject.pool == pool:
                for at in ((sure & calm) - stale).starts()[:1]:
                    yield Failure(at, "missed fault", f"{pool} shows no alarm beside {subject}", (pool,))
        for at in (expected.sure_short[pool] & calm).starts()[:1]:
            yield Failure(at, "missed fault", f"{pool} shows no alarm, and has long been short", (pool,))
