"""Starts one step: plans its action afresh as the sponsor, and confirms that action."""

import contextlib
import operator
from datetime import timedelta
from typing import Any, Literal

import msgspec
from django.conf import settings
from django.utils import timezone
from msgspec.structs import replace

from pools.access.principal import Principal
from pools.actions import log_writer
from pools.actions.authorization import READ_ONLY, client_as
from pools.actions.commits import clashing_wait
from pools.actions.execution.confirm import confirm
from pools.actions.execution.lease import LeaseLost
from pools.actions.models import Action, Via
from pools.actions.planning.fresh_reads import read_pool
from pools.actions.planning.git_change import as_fragments
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.other_writers import is_for_git
from pools.actions.planning.plan import BadRequest, Plan, Request, TargetNotFound
from pools.actions.planning.request import parse_request
from pools.actions.previews import create_preview
from pools.campaigns import state_changes
from pools.campaigns.models import CampaignStep
from pools.campaigns.planning.cap import room_for, why_over_cap
from pools.campaigns.planning.own_plans import OwnPlan, own_plans
from pools.campaigns.planning.set_bounds import NO_RETURN_IN_GIT
from pools.campaigns.running.fleet_checks import RECREATED, FleetChecks, changed, given_another_value
from pools.campaigns.running.fresh_settings import read_settings
from pools.campaigns.running.lease import CampaignLease
from pools.campaigns.running.next_moves import Objection
from pools.campaigns.states import DELETED, NO_CHANGE, UNDONE, StepState
from pools.fleet.connections import profiles
from pools.fleet.errors import NotFoundError, RefusedError, UnavailableError
from pools.fleet.thread_limits import WORKER_THREADS, thread_for
from pools.fleet.view import FleetView
from pools.history.rollouts.previous_recipe import recipe_history
from topology.kube.errors import KubeError
from topology.records.versions import same_release

TRY_AGAIN_AFTER = timedelta(seconds=10)
_WAITED_FOR = (Code.FROZEN, Code.NO_FRESH_READ)
_STATE_FOR = {"skip": StepState.SKIPPED, "hold": StepState.HELD, "wait": StepState.PENDING}
_MACHINES_GONE = Objection("skip", NO_CHANGE, "The machines that the preview listed have all gone.")
_LEFT_GIT = Objection("hold", "changed", "GitOps no longer applies it. Resuming writes it directly.")
_LEFT_GIT_READ_ONLY = Objection("hold", "changed", f"GitOps no longer applies it. {READ_ONLY}")


class _Stopped(Exception):
    def __init__(self, objection: Objection) -> None:
        self.objection = objection


def start_step(lease: CampaignLease, step: CampaignStep, sponsor: Principal, fleet: FleetChecks) -> None:
    """The next pass reads the outcome from the action."""
    with lease.saving():
        pending = CampaignStep.objects.filter(pk=step.pk, state=StepState.PENDING)
        if not pending.update(state=StepState.STARTING, action=None):
            raise LeaseLost
    step.state = StepState.STARTING
    try:
        with thread_for(step.management, WORKER_THREADS):
            _StepStart(lease, step, sponsor, fleet).run()
        return
    except _Stopped as stopped:
        objection = stopped.objection
    except (KubeError, TargetNotFound, NotFoundError, UnavailableError) as error:
        # If the target was deleted, a later pass sees that in the mirror and skips the step.
        objection = Objection("wait", Code.NO_FRESH_READ, str(error))
    except BadRequest as error:
        objection = Objection("hold", "changed", str(error))
    except RefusedError as refusal:
        objection = Objection(
            "wait" if refusal.code == "unreachable" else "hold", refusal.code, refusal.message
        )
    with lease.saving():
        state_changes.update(step, not_before=timezone.now() + TRY_AGAIN_AFTER)
        state_changes.move_step(step, _STATE_FOR[objection.calls_for], str(objection.code), objection.message)


class _StepStart:
    def __init__(
        self, lease: CampaignLease, step: CampaignStep, sponsor: Principal, fleet: FleetChecks
    ) -> None:
        self.lease, self.campaign = lease, lease.campaign
        self.step, self.sponsor, self.fleet = step, sponsor, fleet

    def run(self) -> None:
        days = None if self.step.started_at else self.campaign.intent.change.older_than_days
        if days and (objection := self.fleet.why_no_longer_due(self.step, days)):
            raise _Stopped(objection)
        if self.step.changes_control_plane and not self.step.arrived_at:
            self._check_the_rest()
        action = create_preview(FleetView(self.sponsor), self._request(), recipe_history, for_campaign=True)
        if left := _left_git(self.step, action.plan):
            with self.lease.saving():
                _allow_direct_write(self.step, left)
            raise _Stopped(left)
        if is_for_git(action.plan.guards):
            self._ask_for_commit(action)
        else:
            self._write(action)

    def _request(self) -> Request:
        step = self.step
        kind, names = step.kind, [step.name]
        if step.verb == "replace":
            records = read_pool(client_as(step.management, ()), step.pool_keys[0], profiles())
            if records is None:
                raise TargetNotFound(f"{step.name} cannot be read.")
            left = [each for each in records.machines if each.uid in step.machines]
            if not left:
                raise _Stopped(_MACHINES_GONE)
            if going := next((each for each in left if each.deleting), None):
                raise _Stopped(
                    Objection("wait", Code.TARGET_DELETING, f"{going.name} is already being deleted.")
                )
            kind, names = "machine", [each.name for each in left]
        return parse_request(step.verb, step.management, step.namespace, kind, names, step.params)

    def _check_the_rest(self) -> None:
        """A control plane or a class may have no way back, so its cluster's other steps are checked first."""
        step = self.step
        cluster = {"management": step.management, "namespace": step.namespace, "cluster": step.cluster}
        rest = list(self.campaign.steps.filter(**cluster, state=StepState.PENDING))
        if not rest:
            return
        plans = dict(zip(rest, own_plans(rest, self.sponsor, after=step), strict=True))
        holds = {later: hold for later, own in plans.items() if (hold := self._would_hold(later, own))}
        done = "upgraded" if step.verb == "upgrade" else "changed"
        with self.lease.saving():
            for later, hold in holds.items():
                state_changes.update(later, **_as_planned(plans[later].plan))
                _allow_direct_write(later, hold)
                message = f"{hold.message} So {step.name} has not been {done} yet."
                state_changes.move_step(later, StepState.HELD, hold.code, message)
        if holds:
            raise _Stopped(Objection("wait", "later-step-held", "A later step of its cluster is held."))

    def _would_hold(self, later: CampaignStep, own: OwnPlan) -> Objection | None:
        # At its turn, a step waits for a freeze, and hands its change to Git.
        guards = tuple(each for each in own.plan.guards if each.code not in (Code.FROZEN, Code.GITOPS))
        found = (
            _left_git(later, own.plan),
            _objection(replace(own.plan, guards=guards), later),
            *self.fleet.of_target(later, touched=False),
        )
        objections = list(filter(None, found))
        for each in objections:
            if each.code == Code.NO_FRESH_READ or each.calls_for == "doubt":
                message = f"Step {later.number}, {later}, cannot be checked. {each.message}"
                raise _Stopped(Objection("wait", Code.NO_FRESH_READ, message))
        return next((each for each in objections if each.calls_for == "hold" and each.code != DELETED), None)

    def _ask_for_commit(self, action: Action) -> None:
        if "until" in self.step.params:
            raise _Stopped(Objection("hold", Code.GITOPS, NO_RETURN_IN_GIT))
        self._check(action.plan)
        if not (commit := action.plan.commit):
            raise _Stopped(Objection("hold", Code.GITOPS, "GitOps applies it, and no commit can make this."))
        if other := clashing_wait(action):
            message = f"{other.author}'s {other} awaits a commit to the same field."
            raise _Stopped(Objection("wait", "busy", message))
        owner, fragments = msgspec.structs.asdict(commit.owner), as_fragments(commit.edits)
        self._confirm(action, Via.GIT, gitops=owner, to_commit=fragments, arrived_at=None)

    def _write(self, action: Action) -> None:
        plan = action.plan
        self._check(plan)
        if not plan.exempt and Action.objects.filter(lock=f"{action.management}/{plan.lock}").exists():
            raise _Stopped(Objection("wait", "busy", "Another action is writing to it."))
        self._confirm(action, Via.CLUSTER)

    def _confirm(self, action: Action, via: Via, **fields: object) -> None:
        campaign, step, name = self.campaign, self.step, action.plan.target_name
        with self.lease.saving():
            author = f"{action.author[:180]} (campaign “{campaign.name}”)"
            log_writer.update(action, campaign=str(campaign.id), author=author)
            self._begin(action=action, attempts=step.attempts + 1, **fields)
        with contextlib.suppress(RefusedError):  # The next pass reads the refusal from the action's log.
            confirm(self.sponsor, action, campaign.reason, name, step.accepted, recipe_history, via)

    def _begin(self, **fields: object) -> None:
        step, now = self.step, timezone.now()
        if not step.is_in_window(now):
            raise _Stopped(Objection("wait", "window", "Its window closed while it was being planned."))
        if step.started_at is None:
            fields |= {"started_at": now, "known_findings": self.fleet.known_findings(step)}
        state_changes.update(step, **fields)

    def _check(self, plan: Plan) -> None:
        with self.lease.saving():
            state_changes.update(self.step, **_as_planned(plan))
        if objection := _objection(plan, self.step):
            raise _Stopped(objection)
        # `set-bounds` takes no `from`. Confirming checks that nothing has changed since this plan.
        if self.step.verb == "set-bounds" and (
            other := given_another_value(self.step, read_settings(self.step))
        ):
            raise _Stopped(other)
        if repeat := self.campaign.intent.repeat:
            self._keep_within_cap(len(plan.members or plan.instances), repeat.max_machines)

    def _keep_within_cap(self, machines: int, cap: int) -> None:
        """Its pool may have grown since the run was planned."""
        if guard := why_over_cap(machines, room_for(self.step, cap), cap):
            # A step that is tried again may still be rolling, so a person decides whether to leave it.
            calls_for: Literal["hold", "skip"] = "hold" if self.step.started_at else "skip"
            raise _Stopped(Objection(calls_for, guard.code, f"It has grown. {guard.message} {guard.instead}"))
        with self.lease.saving():
            state_changes.update(self.step, machine_count=machines)


def _left_git(step: CampaignStep, plan: Plan) -> Objection | None:
    """A plan that is blocked for another reason may not have got as far as asking what applies it."""
    is_blocked = any(each.code != Code.READ_ONLY for each in plan.blocks)
    if not step.gitops or is_for_git(plan.guards) or is_blocked:
        return None
    return _LEFT_GIT_READ_ONLY if settings.READ_ONLY else _LEFT_GIT


def _allow_direct_write(step: CampaignStep, hold: Objection) -> None:
    if hold is _LEFT_GIT:
        state_changes.update(step, gitops=None)


def _as_planned(plan: Plan) -> dict[str, Any]:
    return {
        "encoded_guards": msgspec.to_builtins(plan.guards),
        "encoded_checks": msgspec.to_builtins(plan.checks),
    }


def _objection(plan: Plan, step: CampaignStep) -> Objection | None:
    """Why this fresh plan is not the step that was confirmed, or cannot be carried out now."""
    if plan.uids and (plan.uids[0] != step.uid or not set(plan.uids[1:]) <= set(step.machines)):
        return RECREATED
    if waited := next((guard for guard in plan.guards if guard.code in _WAITED_FOR), None):
        return Objection("wait", waited.code, waited.message)
    if blocks := plan.blocks:
        first = blocks[0]
        if first.code == Code.NO_CHANGE:
            return Objection("skip", first.code, first.message)
        return Objection("hold", first.code, f"{first.message} {first.instead}")
    if (
        step.verb == "rollout"
        and step.machines
        and not any(each.uid in step.machines for each in plan.members)
    ):
        return _MACHINES_GONE
    if step.sets_values and step.arrived_at:
        return Objection("hold", UNDONE, "Its old values were put back after this step had changed them.")
    for change in (change for write in plan.writes for change in write.changes):
        for param, before in step.before.items() if step.verb == "upgrade" else ():
            same = same_release if param == "version" else operator.eq
            if same(str(change.after), step.params[param]) and not same(str(change.before), before):
                return changed(param, before, change.before)
            if (
                step.arrived_at
                and change.before != change.after
                and same(str(change.after), step.params[param])
            ):
                return Objection("hold", UNDONE, f"Its {param} was put back after this step had changed it.")
    # A step that was planned as a commit writes nothing that Git could undo.
    warnings = (plan.through_git() if step.gitops else plan).warnings
    if new := [guard for guard in warnings if guard.code not in step.accepted]:
        return Objection(
            "hold", new[0].code, f"A warning was not accepted. {' '.join(each.message for each in new)}"
        )
    return None
