"""Finds that someone has undone a step's change, whether by a rollback, with kubectl or in Git."""

from collections.abc import Mapping, Sequence

from pools.actions.models import Action, Step
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.fresh_settings import read_settings
from pools.campaigns.running.next_moves import Objection
from pools.campaigns.states import UNDONE, StepState
from pools.fleet.thread_limits import WORKER_THREADS, thread_for
from topology.kube.errors import KubeError
from topology.records.versions import builds_ahead, parse_version, same_release

_NOT_MADE = [each for each in Step.Status if each not in (Step.Status.DONE, Step.Status.SKIPPED)]


def note_arrivals(steps: Sequence[CampaignStep]) -> None:
    """Dates each step whose action has made all its writes. Only such a change can be rolled back."""
    waiting = {step.action_id: step for step in steps if step.action_id and not step.arrived_at}
    made = Action.objects.filter(pk__in=waiting, written_at__isnull=False)
    for pk, at in made.exclude(steps__status__in=_NOT_MADE).values_list("pk", "written_at"):
        state_changes.update(waiting[pk], arrived_at=at)


def find_rollback(step: CampaignStep, fleet: FleetChecks) -> Objection | None:
    """The mirror may be behind the step's own write, so only a fresh read decides."""
    if not step.can_be_undone or not step.arrived_at or step.state == StepState.ROLLED_BACK:
        return None
    if not _what_is_back(step, fleet.settings_of(step)):
        return _of_one_pool(step, fleet)
    try:
        with thread_for(step.management, WORKER_THREADS):
            back = _what_is_back(step, read_settings(step))
    except KubeError as error:
        return Objection("doubt", UNDONE, f"It may have been rolled back, which cannot be checked. {error}")
    if back:
        what = f"upgrade to {step.params['version']}" if step.verb == "upgrade" else "change"
        return Objection("undo", UNDONE, f"Its {what} was rolled back: {back}.")
    if step.state == StepState.SUCCEEDED:
        return Objection("doubt", UNDONE, "The dashboard's data does not show its change yet.")
    return None


def _of_one_pool(step: CampaignStep, fleet: FleetChecks) -> Objection | None:
    """A mirror that has the Cluster's new value is not behind the step, so this needs no fresh read."""
    for pool, move in fleet.pools_put_back(step):
        message = f"Its change was rolled back for {pool.name}, whose {move.what} is {move.old} again."
        return Objection("undo", UNDONE, message)
    return None


def _what_is_back(step: CampaignStep, present: Mapping[str, str]) -> str:
    if step.verb == "upgrade":
        wanted, version = step.params["version"], present.get("version", "")
        now, target = parse_version(version), parse_version(wanted)
        is_older = now and target and (now.order, builds_ahead(version, wanted)) < (target.order, 0)
        if is_older and not same_release(version, wanted):
            return f"it is set to {version}"
    for move in step.written:
        if move.key != "version" and present.get(move.key) == move.old != move.new:
            return f"its {move.what} is {move.old} again"
    return ""
