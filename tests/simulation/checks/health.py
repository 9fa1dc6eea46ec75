"""No pool is healthy with a fault, and none is alarmed without one."""

from itertools import pairwise
from math import inf

from tests.simulation.checks.failure import Failure
from tests.simulation.spans import Spans, union


def check(expected, dashboard):
    for pool in sorted({*expected.pools, *dashboard.alarms}):
        maybe = union(spans for subject, spans in expected.maybe.items() if subject.pool == pool)
        changes = pairwise([*dashboard.alarms[pool], (inf, [])])
        alarms = [(start, end, codes) for (start, codes), (end, _) in changes if codes]
        # Readers are shown no health while the data is stale.
        for start, end, codes in alarms:
            for at in (Spans([(start, end)]) - maybe - expected.blind.widened(1)).starts()[:1]:
                yield Failure(
                    at, "false alarm", f"{pool} has no fault, and shows {', '.join(codes)}", (pool,)
                )

        calm = dashboard.healthy[pool] | (Spans([(0, inf)]) - Spans(each[:2] for each in alarms))
        for subject, sure in expected.sure.items():
            if subject.pool == pool:
                for at in ((sure & calm) - expected.blind).starts()[:1]:
                    yield Failure(at, "missed fault", f"{pool} shows no alarm beside {subject}", (pool,))
