"""The Roll back buttons of a halted campaign. Each button's own preview finds what blocks it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pools.actions.planning.guards.codes import Code
from pools.campaigns.models import CampaignStep
from pools.campaigns.states import CampaignState, StepState
from pools.campaigns.values import flat, nested
from pools.campaigns.visibility import CampaignPart
from pools.web.pages.action_buttons import Buttons, one_pool_button, reverse_button


class WayBack(NamedTuple):
    step: CampaignStep
    name: str  # of the pool or the Cluster
    to: str
    actions: Buttons


def ways_back(part: CampaignPart) -> Iterator[WayBack]:
    """For the step that it has halted on, and for any other that has failed."""
    view = part.view
    for step in part.steps if part.campaign.state == CampaignState.HALTED else ():
        is_at_fault = step.state == StepState.FAILED or step.number == part.campaign.cause_step
        if not (is_at_fault and step.can_be_undone and _may_be_written(step)):
            continue
        target = step.management, step.namespace, step.kind, step.name
        if step.verb == "set-bounds":
            # Setting the earlier bounds would cancel the return, though those may be for a time too.
            if "until" in step.params:
                yield WayBack(step, step.name, "bounds", reverse_button(view, "restore-bounds", {}, *target))
            elif step.before:
                yield WayBack(
                    step, step.name, "bounds", reverse_button(view, step.verb, step.before, *target)
                )
        elif step.verb == "change" and step.kind == "cluster":
            yield WayBack(
                step, step.name, "values", reverse_button(view, step.verb, _reversed(step), *target)
            )
        else:
            to = "values" if step.verb == "change" else "template and version"
            for key in step.pool_keys:
                yield WayBack(step, key.name, to, one_pool_button(view, "rollback", step.management, key))


def _may_be_written(step: CampaignStep) -> bool:
    if step.state in (StepState.PENDING, StepState.HELD):
        # It was resumed after its write, and its rollout is still stalled.
        return step.arrived_at is not None and step.code in ("", Code.ROLLOUT_UNDER_WAY)
    return step.state != StepState.ROLLED_BACK


def _reversed(step: CampaignStep) -> dict[str, Any]:
    """An object is left out of `from`, since Cluster API may have filled in its defaults."""
    new = {key: value for key, value in flat(step.params).items() if not isinstance(value, dict)}
    return {**step.params["from"], **({"from": nested(new)} if new else {})}
