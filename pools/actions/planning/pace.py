"""How many machines a rollout adds and takes at a time, rounded as the pool's controller rounds."""

import re
from typing import NamedTuple

from topology.graph.joined import PoolRecords
from topology.records import Strategy

# An instance refresh keeps 90% of its group healthy unless told otherwise.
_REFRESH_TAKES = "10%"


class Pace(NamedTuple):
    surge: int
    unavailable: int  # working machines that go before their replacements are ready


def strategy_of(records: PoolRecords) -> Strategy:
    return (records.infra_pool or records.pool).strategy


def pace_of(records: PoolRecords, replicas: int, strategy: Strategy | None = None) -> Pace:
    """At this size, and with the pool's own strategy unless another is given."""
    strategy, profile = strategy or strategy_of(records), records.profile
    surge, unavailable = strategy.max_surge, strategy.max_unavailable
    if control := records.pool.control:
        return Pace(0, 1) if control.updates == "deletes-first" or surge in (0, "0") else Pace(1, 0)
    if profile and profile.refresh_tags:
        # The cloud goes by the group's own size, which replicas only follows if it is autoscaled.
        replicas = max(replicas, len(records.provider_ids))
        unavailable = _REFRESH_TAKES if unavailable is None else unavailable
    # These clouds do not say how they round a share, so assume the worst.
    by_share = profile is not None and not profile.fields.max_surge and unavailable is not None
    pace = Pace(
        count_of((0 if by_share else 1) if surge is None else surge, replicas, round_up=True),
        min(count_of(unavailable, replicas, round_up=by_share), replicas),
    )
    # With both at 0 a controller takes one, except a provider that picks its own victims: that one waits.
    waits = profile is not None and profile.scale_down == "marked-at-once"
    return pace if any(pace) or waits else Pace(0, min(replicas, 1))


def machines_at_once(records: PoolRecords) -> int:
    """How many machines one round of the pool's own rollout replaces. At least 1."""
    return max(sum(pace_of(records, records.pool.desired or 0)), 1)


def count_of(size: int | str | None, total: int, *, round_up: bool = False) -> int:
    """A count, or a percentage of `total`."""
    if not isinstance(size, str):
        return max(size or 0, 0)
    if not (found := re.fullmatch(r"([0-9]{1,9})(%?)", size)):
        return 0
    return (int(found[1]) * total + 99 * round_up) // 100 if found[2] else int(found[1])
