"""Adds up pools' ready machines, so that a total agrees with the rows that it is made of."""

from collections.abc import Iterable
from typing import NamedTuple

from pools.status.summary import PoolSummary


class ReadyTotals(NamedTuple):
    desired: int
    confirmed: int  # ready, in pools whose count is verified
    unverified: int  # ready by a count that is not verified
    unknown: int  # desired, in pools that give no current count
    unchecked: int  # desired, in every pool whose count is not verified

    @property
    def ready(self) -> int | None:
        """None where no pool gives a count, since zero would say that no machine is ready."""
        ready = self.confirmed + self.unverified
        return None if not ready and 0 < self.unknown == self.desired else ready

    @property
    def verified(self) -> bool:
        return not (self.unchecked or self.unverified)


def ready_totals(pools: Iterable[tuple[PoolSummary, bool]]) -> ReadyTotals:
    """Each pool comes with whether its data is live. An old count is not added to current ones."""
    desired = confirmed = unverified = unknown = unchecked = 0
    for pool, live in pools:
        wanted = pool.desired or 0
        desired += wanted
        if pool.ready is None or not live:
            unknown += wanted
        elif pool.ready_verified:
            confirmed += pool.ready
            continue
        else:
            unverified += pool.ready
        unchecked += wanted
    return ReadyTotals(desired, confirmed, unverified, unknown, unchecked)
