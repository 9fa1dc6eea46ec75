"""Reads history for pages and the API, within the caller's scope."""

from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet

from pools.access.principal import Principal
from pools.fleet.errors import NotFoundError
from pools.fleet.view import FleetView
from pools.history.gaps import GAP
from pools.history.rollouts.models import Rollout, SizeSample, Watch
from pools.history.rollouts.sampler import SIZE_STEP
from topology.records import PoolKey

CHART_PIXELS = 1000


class Gap(NamedTuple):
    start: datetime
    end: datetime

    @property
    def seconds(self) -> float:
        return (self.end - self.start).total_seconds()


def visible_rollouts(principal: Principal) -> QuerySet[Rollout]:
    rows = Rollout.objects.filter(principal.scope_filter(began="started_at"))
    return rows.defer("detail").order_by("-started_at", "id")


def load_rollout(view: FleetView, id: str) -> Rollout:
    found = visible_rollouts(view.principal).filter(id=id).first() if id.isalnum() else None
    if found is None:
        raise NotFoundError(
            "There is no such rollout: it is older than the history kept, or not yours to see."
        )
    return found


def gaps(management: str, start: datetime, end: datetime) -> list[Gap]:
    """The periods between `start` and `end` with no live data."""
    found, reached = [], start
    for watch in Watch.objects.filter(management=management, end__gte=start - GAP, start__lte=end).order_by(
        "start"
    ):
        if watch.start > reached:
            found.append(Gap(reached, watch.start))
        reached = max(reached, watch.end)
    # The latest watch is extended only every few seconds.
    return [*found, Gap(reached, end)] if end - reached > GAP else found


def wide_gaps(managements: list[str], start: datetime, end: datetime) -> list[Gap]:
    """The gaps that are long enough to show on a chart of the whole period."""
    found = (gap for management in managements for gap in gaps(management, start, end))
    return sorted(gap for gap in found if (gap.end - gap.start) * CHART_PIXELS > end - start)


def sizes(view: FleetView, management: str, key: PoolKey, since: datetime) -> list[SizeSample]:
    """Size samples, oldest first, starting with the one in effect at `since`."""
    samples = SizeSample.objects.filter(management=management, **key._asdict())
    if not view.can_see(management, key.namespace):
        # Samples name no cluster, and another team's pool may have had this name before.
        created = view.pool(management, key).records.pool.meta.created or view.now
        samples = samples.filter(at__gt=created - timedelta(seconds=SIZE_STEP), gone=False)
    earlier = samples.filter(at__lt=since).order_by("-at")[:1]
    return [*earlier, *samples.filter(at__gte=since).order_by("at")]
