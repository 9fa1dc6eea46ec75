"""Finds the action, if any, that started a rollout."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q

from pools.actions.models import Action
from pools.actions.planning.action import TargetKind
from pools.actions.planning.actions import actions_on
from pools.history.rollouts.models import Rollout

# How long after an action its rollout can be noticed, and how long before the action is marked as written.
NOTICED_WITHIN = timedelta(seconds=90)
RECORDED_WITHIN = timedelta(seconds=10)


class Starter(NamedTuple):
    action_id: str
    author: str


def _that_roll(target: TargetKind) -> list[str]:
    return [name for name, action in actions_on(target).items() if action.replaces_all]


def starter_of(rollout: Rollout) -> Starter | None:
    on_pool = Q(action__in=_that_roll("pool"), pool_kind=rollout.kind, pool_name=rollout.name)
    # An upgrade of a whole cluster starts a rollout in each of its pools.
    on_cluster = Q(action__in=_that_roll("cluster"), pool_kind="", cluster=rollout.cluster)
    actions = (
        Action.objects.all()
        .carried_out()
        .filter(
            on_pool | on_cluster,
            management=rollout.management,
            namespace=rollout.namespace,
            written_at__range=(rollout.started_at - NOTICED_WITHIN, rollout.started_at + RECORDED_WITHIN),
        )
    )
    found = actions.order_by("-written_at").first()
    return Starter(str(found.pk), found.by) if found else None
