"""Tells rollout history which action started a rollout."""

from django.db.models import Q

from pools.actions.models import Action
from pools.actions.planning.action import TargetKind
from pools.actions.planning.actions import actions_on
from pools.rollouts.models import Rollout
from pools.rollouts.recording.starters import Starter
from pools.rollouts.recording.store import NOTICED_WITHIN, RECORDED_WITHIN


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
    return Starter(str(found.pk), found.author) if found else None
