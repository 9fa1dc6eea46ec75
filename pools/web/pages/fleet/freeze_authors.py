"""Who set a freeze. The annotation holds only the reason, so this comes from the log."""

from pools.actions.models import Action
from pools.actions.planning.actions import freeze, unfreeze


def last_freeze_action(unfreezing: Action) -> Action | None:
    """The latest freeze or unfreeze that was written to the same pool or Cluster."""
    same_target = Action.objects.all().on_pool(
        unfreezing.management, unfreezing.namespace, unfreezing.pool_kind, unfreezing.pool_name
    )
    found = same_target.filter(
        cluster=unfreezing.cluster, action__in=(freeze.ACTION.name, unfreeze.ACTION.name)
    )
    return found.carried_out().order_by("-written_at").first()


def frozen_by(unfreezing: Action) -> Action | None:
    """The action that set the freeze that this plan would lift. None if something else set it."""
    latest = last_freeze_action(unfreezing)
    if not (latest and unfreezing.plan.writes):
        return None
    wrote, lifts = latest.plan.writes[0], unfreezing.plan.writes[0]
    return latest if (wrote.uid, wrote.changes[0].after) == (lifts.uid, lifts.changes[0].before) else None
