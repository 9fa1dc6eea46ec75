"""The error that keeps a provider from managing a MachinePool, wherever the provider puts it."""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from pools.status.clock import Clock
from pools.status.state.conditions import error_of, words_of
from topology.graph.joined import PoolRecords
from topology.records import Condition, InfraPool, LatestWarning
from topology.records.related import REPEATED_WITHIN

_FAILURE = re.compile(r"(?i)fail|error|denied|unauthori[sz]ed|forbidden|expired|throttl|unable|timeout")
# A controller waits twice as long after each failure, and its Events may be held back for five minutes.
_SOONEST_REPEAT = timedelta(minutes=6)
# The API server keeps an Event for this long.
_KEPT = timedelta(hours=1)
# A write makes the provider try again, and so fail again, within this long.
_RETRIES_WITHIN = timedelta(minutes=1)


class ProviderError(NamedTuple):
    words: str
    since: datetime | None
    from_event: bool = False


def provider_error_of(records: PoolRecords, clock: Clock) -> ProviderError | None:
    infra = records.infra_pool
    if infra is None or infra.failure:
        return None
    error = error_of(infra) or _failed_check(infra)
    listed = "" if infra.ready else infra.last_error
    if error or listed or infra.lifecycle == "failed":
        words = listed or (words_of(error) if error else "the last operation failed")
        return ProviderError(words, error.since if error else None)
    warning, reasons = records.related.warnings.get(infra.uid), infra.profile and infra.profile.error_events
    if warning and reasons and warning.reason in reasons and _still_holds(warning, infra, records, clock):
        return ProviderError(warning.message or warning.reason, warning.first or warning.seen, True)
    return None


def may_be_unlisted(records: PoolRecords) -> str:
    """Says so if the instances that a pool lacks may be running already."""
    infra, profile = records.infra_pool, records.profile
    if not (infra and infra.ready and profile and profile.lists_late) or records.has_machines:
        return ""
    if len(infra.provider_ids) >= (records.pool.desired or 0):
        return ""
    return (
        f"New instances may be running already: the provider looks at the {profile.title} only now and then."
    )


def _failed_check(infra: InfraPool) -> Condition | None:
    """A provider that cannot ask its cloud says Unknown, and leaves the other conditions as they were."""
    return next((c for c in infra.conditions if c.status == "Unknown" and _FAILURE.search(c.message)), None)


def _still_holds(warning: LatestWarning, infra: InfraPool, records: PoolRecords, clock: Clock) -> bool:
    """Nothing says when such an error ends, except that the Event is no longer repeated."""
    if (seen := warning.seen) is None:
        return False
    failing_for = seen - warning.first if warning.first else REPEATED_WITHIN
    ends = seen + min(max(2 * failing_for, _SOONEST_REPEAT), REPEATED_WITHIN)
    changed_since = records.pool.written is not None and records.pool.written > ends
    if infra.written and infra.written > seen:
        ends = min(ends, infra.written + _RETRIES_WITHIN)
    elif len(infra.provider_ids) != records.pool.desired and not changed_since:
        ends = seen + _KEPT
    return not clock.passed(ends)
