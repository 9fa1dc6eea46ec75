"""Follows a step that was skipped or rolled back, since Cluster API goes on replacing its machines."""

from collections.abc import Sequence
from datetime import datetime

from pools.actions.models import OPEN_STATES, Action
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.lease import CampaignLease
from pools.campaigns.states import BY_HAND, StepState
from pools.campaigns.values import has_new_values
from pools.status.health.findings import Health
from pools.status.summary import PoolSummary
from topology.records.versions import same_release


def follow_still_rolling(
    lease: CampaignLease, steps: Sequence[CampaignStep], fleet: FleetChecks, now: datetime
) -> None:
    """Without current data, each step stays as it was last seen."""
    for step in steps:
        if step.still_rolling and _is_at_rest(step, fleet):
            with lease.saving():
                state_changes.update(step, still_rolling=False)
                message = f"{step}: no longer rolling."
                state_changes.note(lease.campaign, "step-at-rest", message, step=step.number)
        elif _commit_came_late(step, fleet):
            with lease.saving():
                state_changes.update(step, still_rolling=True, arrived_at=now)
                message = f"{step}: its change has arrived, although it was skipped."
                state_changes.note(lease.campaign, "step-arrived", message, step=step.number)


def _is_at_rest(step: CampaignStep, fleet: FleetChecks) -> bool:
    pools = fleet.current_pools(step)
    if pools is None or any(_is_moving(step, pool) for pool in pools):
        return False
    # An open action covers the time before the mirror shows its rollout.
    action = Action.objects.filter(pk=step.action_id, state__in=OPEN_STATES)
    return step.state != StepState.SKIPPED or not action.exists()


def _is_moving(step: CampaignStep, pool: PoolSummary) -> bool:
    progress = pool.progress
    if progress.dormant:
        return progress.in_flight > 0
    return pool.health is Health.PROGRESSING or (progress.under_way and step.starts_rollout)


def _commit_came_late(step: CampaignStep, fleet: FleetChecks) -> bool:
    """Skipping cannot take back a commit that was already pushed."""
    if not (step.gitops and step.started_at and step.code == BY_HAND) or step.arrived_at:
        return False
    if step.verb == "upgrade":
        return same_release(fleet.settings_of(step).get("version", ""), step.params["version"])
    if step.sets_values:
        return has_new_values(step.written, fleet.settings_of(step))
    return any(pool.progress.under_way for pool in fleet.current_pools(step) or ())
