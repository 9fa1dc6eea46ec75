"""Keeps each run of a repeating campaign within its cap on machines. A step replaces its whole pool."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from django.db.models import Max, Q, Sum

from pools.actions.planning.plan import Guard
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import LARGER_THAN_CAP, OVER_CAP, StepState
from pools.status.wording import counted

_NEVER = datetime.min.replace(tzinfo=UTC)


def keep_within_cap(steps: Sequence[CampaignStep], oldest: Mapping[str, datetime | None], cap: int) -> None:
    """The oldest pools get room first, so one that is left out comes sooner next time.

    `oldest` has, by the pool's UID, when its oldest machine was made. Without that, its last rollout counts.
    """
    rolled = _last_rolled() if None in oldest.values() else {}
    room = cap
    to_run = (step for step in steps if not step.left_out)
    for step in sorted(to_run, key=lambda step: oldest[step.uid] or rolled.get(step.uid, _NEVER)):
        if guard := why_over_cap(step.machine_count, room, cap):
            step.leave_out(guard)
        else:
            room -= step.machine_count


def room_for(step: CampaignStep, cap: int) -> int:
    """What the run's other steps leave. One that was skipped before it began takes none."""
    others = step.campaign.steps.exclude(pk=step.pk).exclude(Q(state=StepState.SKIPPED, started_at=None))
    taken: int = others.aggregate(taken=Sum("machine_count", default=0))["taken"]
    return cap - taken


def why_over_cap(machines: int, room: int, cap: int) -> Guard | None:
    if machines > cap:
        message = f"It has {counted(machines, 'machine')}, and the cap is {cap:,}, so no run can take it."
        return Guard(LARGER_THAN_CAP, "block", message, "Roll it by hand, or repeat with a higher cap.")
    if machines > room:
        message = f"This run has no room for it under the cap of {counted(cap, 'machine')}."
        return Guard(OVER_CAP, "block", message, "Each run takes the oldest pools first.")
    return None


def _last_rolled() -> dict[str, datetime]:
    steps = CampaignStep.objects.filter(verb="rollout", state=StepState.SUCCEEDED, finished_at__isnull=False)
    return dict(steps.order_by().values_list("uid").annotate(Max("finished_at")))
