"""What a schedule records of each of its times, and how it moves on to the next."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from pools.access.principal import Principal
from pools.access.roles import Role
from pools.campaigns.models import Campaign, CampaignStep, Omission, Schedule, ScheduleRun
from pools.campaigns.states import RunOutcome, lacks_the_change
from pools.fleet.changes import publish_change

# Of the times that started no campaign. A campaign keeps its link to its schedule for good.
_QUIET_RUNS_KEPT = 50


def omissions_among(steps: Iterable[CampaignStep]) -> list[Omission]:
    return [
        Omission(step.management, step.namespace, step.cluster, step.name, step.code, step.message)
        for step in steps
        if step.left_out and lacks_the_change(step.state, step.code)
    ]


def clusters_covered(owner: Principal, steps: Iterable[CampaignStep]) -> set[tuple[str, str, str]]:
    """Also those whose pools are young enough, since a later run will take them."""
    return {step.cluster_id for step in steps if owner.holds(Role.OPERATOR, *step.cluster_id)}


def record_run(
    schedule: Schedule,
    at: datetime,
    outcome: RunOutcome,
    message: str,
    *,
    code: str = "",
    campaign: Campaign | None = None,
    omissions: Iterable[Omission] = (),
) -> None:
    ScheduleRun.objects.create(
        schedule=schedule,
        at=at,
        outcome=outcome,
        code=code,
        message=message,
        campaign=campaign,
        encoded_omissions=msgspec.to_builtins(list(omissions)),
    )
    old = schedule.runs.filter(campaign=None).values_list("pk", flat=True)[_QUIET_RUNS_KEPT:]
    schedule.runs.filter(pk__in=list(old)).delete()
    publish_change("campaigns")


def why_nothing_to_do(steps: Iterable[CampaignStep]) -> str:
    steps = list(steps)
    if not steps:
        return "No pool matched."
    return "Each pool was young enough, or left out." if omissions_among(steps) else "No pool was due."
