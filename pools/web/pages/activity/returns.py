"""What a pool's page and an action's page say of a temporary change's return."""

from typing import NamedTuple

from django.conf import settings
from django.urls import reverse

from pools.access.roles import Role
from pools.actions.models import LATE_AFTER, Action, ScheduledReturn
from pools.actions.returns import latest_return, may_have_written
from pools.fleet.view import FleetView
from pools.status.state.replica_owners import bounds_of
from topology.graph.joined import PoolRecords


class ShownReturn(NamedTuple):
    scheduled: ScheduledReturn
    late: bool
    edited: bool  # the pool no longer has the temporary values
    now_url: str  # empty if the reader cannot bring it forward


def return_of_action(view: FleetView, action: Action) -> ShownReturn | None:
    if not (action.plan.returns and may_have_written(action)):
        return None
    return _shown(view, ScheduledReturn.objects.get(action=action), edited=False)


def return_of_pool(view: FleetView, management: str, records: PoolRecords) -> ShownReturn | None:
    scheduled = latest_return(management, *records.key)
    if scheduled is None or scheduled.planned.pool != records.pool.uid:
        return None
    now, expected = bounds_of(records), scheduled.planned.meanwhile
    # With a maximum of 0, the autoscaler's bounds do not count.
    same = not expected.max or (now is not None and (now.min or 0, now.max) == (expected.min, expected.max))
    # The mirror may not have seen a write that was made a moment ago.
    settled = view.now > scheduled.action.at + LATE_AFTER and not scheduled.action.is_open
    return _shown(view, scheduled, edited=settled and not same)


def _shown(view: FleetView, scheduled: ScheduledReturn, *, edited: bool) -> ShownReturn:
    action, waits = scheduled.action, scheduled.ended_at is None
    place = action.management, action.namespace, action.cluster
    may = view.principal.holds(Role.REQUESTER, *place) and not settings.READ_ONLY
    target = {"management": action.management, "namespace": action.namespace, "kind": action.kind}
    url = reverse("action-new", query={"action": scheduled.planned.action, **target, "name": action.names})
    late = scheduled.state(view.now) == "late"
    return ShownReturn(scheduled, late, edited, url if waits and may and not edited else "")
