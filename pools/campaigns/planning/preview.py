"""Makes a preview from the mirror, and stores it for a worker to check and its author to confirm."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import transaction
from msgspec.structs import replace

from pools.actions.authorization import missing_role
from pools.actions.planning.plan import Guard
from pools.actions.previews import KEEP_UNCONFIRMED, signature
from pools.actions.proposals.approvers import setting_requires_approval
from pools.actions.suggestions import unknown_versions
from pools.campaigns.intent import ChosenMachine, Intent
from pools.campaigns.models import Campaign, CampaignStep, PoolHold, Schedule, WaveGate, steps_in_scope
from pools.campaigns.planning.cap import keep_within_cap
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.planning.estimates import machines_replaced, paces_in, seconds_for
from pools.campaigns.planning.fresh_machines import find_chosen, replace_steps, rollout_steps
from pools.campaigns.planning.health_warning import health_warning
from pools.campaigns.planning.lineup import behind, lineup_guards, pick_canaries
from pools.campaigns.planning.set_bounds import bounds_steps
from pools.campaigns.planning.set_values import value_steps
from pools.campaigns.planning.unmatched import unmatched_guards
from pools.campaigns.planning.versions import target_for, version_steps
from pools.campaigns.states import NO_CHANGE, CampaignState
from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import DomainError, ForbiddenError
from pools.fleet.view import FleetView
from pools.status.summary import ClusterSummary, PoolSummary
from pools.status.wording import are, listed
from topology.mirror.reader import ClusterData
from topology.records import ClusterKey

_Cluster = ClusterData[PoolSummary, ClusterSummary]
_ALREADY_REPEATS = Guard(
    "already-repeats",
    "warn",
    "You have a schedule of this name already. Confirming adds a second, with its own cap.",
    "To replace it, stop it first.",
)


class PlannedCampaign(NamedTuple):
    campaign: Campaign
    steps: list[CampaignStep]
    gated: set[int]  # the waves that need approval

    @transaction.atomic
    def save(self) -> None:
        self.campaign.save()
        CampaignStep.objects.bulk_create(self.steps, batch_size=200)
        WaveGate.objects.bulk_create(WaveGate(campaign=self.campaign, wave=each) for each in self.gated)


def create_campaign(view: FleetView, intent: Intent) -> Campaign:
    planned = plan_campaign(view, intent)
    same = Schedule.objects.filter(name=intent.name, owner_id=view.principal.id, stopped_at=None)
    if intent.repeat and same.exists():
        planned.campaign.encoded_guards.append(msgspec.to_builtins(_ALREADY_REPEATS))
    Campaign.objects.filter(confirmed_at=None, planned_at__lt=view.now - KEEP_UNCONFIRMED).delete()
    planned.save()
    return planned.campaign


def plan_campaign(view: FleetView, intent: Intent) -> PlannedCampaign:
    """Raises ForbiddenError if the caller has the role nowhere. Other obstacles skip a step or block it."""
    principal, role = view.principal, intent.change.role
    if not any(scoped_role.role >= role for scoped_role in principal.scoped_roles):
        raise ForbiddenError(f"This campaign needs the {role} role.")
    campaign = Campaign(
        name=intent.name,
        encoded_intent=msgspec.json.encode(intent).decode(),
        author=signature(principal),
        author_id=principal.id,
        sponsor=signature(principal),
        sponsor_id=principal.id,
        state=CampaignState.PLANNED,
        planned_at=view.now,
    )
    preview = _Preview(view, intent)
    steps = preview.steps(campaign)
    guards = list(preview.guards(steps))
    campaign.encoded_guards = msgspec.to_builtins(guards)
    if any(guard.level == "block" for guard in guards):
        campaign.checked_at = view.now
    else:
        campaign.due = view.now
    running = {step.wave for step in steps if not step.left_out}
    gated = {each for each in running if intent.waves[each - 1].approval or each in preview.gated}
    return PlannedCampaign(campaign, steps, gated)


def _holders(view: FleetView) -> dict[str, str]:
    """By pool. A hold is on a name, which another team's pool may have had when the hold was taken."""
    holds = list(PoolHold.objects.values_list("pool", "campaign", "campaign__name"))
    steps = steps_in_scope(view.principal).filter(campaign__in={id for _, id, _ in holds})
    seen = set(steps.order_by().values_list("campaign", flat=True).distinct())
    return {pool: f"The campaign “{name}”" if id in seen else "Another campaign" for pool, id, name in holds}


class _Preview:
    def __init__(self, view: FleetView, intent: Intent) -> None:
        self.view, self.intent, self.waves = view, intent, WaveChooser(intent.waves)
        self.gated: set[int] = set()  # the waves that need approval without having asked for it
        self._unread: list[str] = []
        self._list_faults: list[Guard] = []
        self._held = _holders(view)
        self._paces = {each.name: paces_in(each.name) for each in view.whole_fleet.statuses}

    def steps(self, campaign: Campaign) -> list[CampaignStep]:
        steps = []
        oldest: dict[str, datetime | None] = {}
        self._found = self._clusters()
        for data, drafts in self._drafts(self._found):
            for draft in drafts:
                self._check(data, draft, drafts)
                steps.append(self._row(campaign, data, draft))
                oldest[draft.target.uid] = draft.oldest
        if repeat := self.intent.repeat:
            keep_within_cap(steps, oldest, repeat.max_machines)
        pick_canaries(self.intent, steps)
        steps.sort(key=lambda step: (step.left_out, step.stage))
        for number, step in enumerate(steps, 1):
            step.number = number
        return steps

    def guards(self, steps: list[CampaignStep]) -> Iterator[Guard]:
        machines = (each for data in self._found for pool in data.pools for each in pool.records.machines)
        yield from lineup_guards(self.intent, steps, self.view.whole_fleet, machines, self.gated)
        yield from self._list_faults
        if values := self.intent.change.set:
            yield from unmatched_guards(values, steps, self.view.whole_fleet)
        classes = (each.records.cluster_class for each in self._found)
        if slip := unknown_versions(self.view, self.intent.change.versions, filter(None, classes)):
            yield slip
        statuses = self.view.whole_fleet.statuses
        if unseen := sorted({*not_live(statuses), *partly_read(statuses), *self._unread}):
            yield Guard("incomplete", "warn", f"{are(unseen)} not fully in view, so targets may be missing.")

    def _clusters(self) -> list[_Cluster]:
        """The clusters that may have a step, with all their records."""
        fleet, only = self.view.whole_fleet, set(self.intent.clusters)
        chosen = [each for each in self.intent.change.replace if isinstance(each, ChosenMachine)]
        if chosen:
            places = {(each.management, each.namespace) for each in chosen}
            wanted = {
                row.cluster_id
                for row in fleet.pools
                if places & {row.cluster_id[:2], ("", row.summary.namespace), (row.management, ""), ("", "")}
            }
        else:
            wanted = {row.cluster_id for row in fleet.pools if self.waves.first(row.labels)}
            wanted |= {row.cluster_id for row in fleet.clusters if self.waves.first(row.summary.labels)}
        if missing := sorted(only - {"/".join(row.cluster_id) for row in fleet.clusters}):
            self._list_faults.append(Guard("not-found", "warn", f"There is no {listed(missing, 20)}."))
        found = []
        for management, namespace, name in sorted(wanted):
            if not only or f"{management}/{namespace}/{name}" in only:
                try:
                    found.append(self.view.cluster(management, ClusterKey(namespace, name)))
                except DomainError:
                    self._unread.append(name)
        return [each for each in found if each.pools]

    def _drafts(self, clusters: list[_Cluster]) -> Iterator[tuple[_Cluster, list[StepDraft]]]:
        change, now = self.intent.change, self.view.now
        if change.next_minor is None:
            patches = (
                target_for(each.summary.version, change.versions, next_minor=False) for each in clusters
            )
            change = replace(change, next_minor=not any(patches))
        uids, faults = find_chosen(
            (each for each in change.replace if isinstance(each, ChosenMachine)),
            ((each.status.name, pool.records) for each in clusters if change.replace for pool in each.pools),
        )
        self._list_faults += faults
        for data in clusters:
            pools = [each.records for each in data.pools]
            if change.kind == "versions":
                yield data, version_steps(pools, change, self.waves, now)
            elif change.set:
                yield data, value_steps(pools, change.set, self.waves, now)
            elif change.bounds:
                yield data, bounds_steps(data.status.name, pools, change.bounds, self.waves, now)
            elif change.kind == "rollout":
                yield data, rollout_steps(pools, self.intent, self.waves, now)
            else:
                yield data, replace_steps(pools, uids[data.status.name], change.per_pool, self.waves, now)

    def _check(self, data: _Cluster, draft: StepDraft, siblings: list[StepDraft]) -> None:
        """The warnings that no single action's guards cover."""
        status, keys = data.status, [each.key for each in draft.pools]
        holders = (self._held.get("/".join((status.name, *key))) for key in keys)
        lead = next((each.skipped for each in siblings if each.leads and each is not draft), None)
        role = self.intent.change.role
        if status.state != "live":
            draft.skip("not-live", f"{status.name} is {status.state}.", "Plan again once it is live.")
        elif draft.skipped:
            return
        elif message := missing_role(self.view.principal, role, status.name, *data.summary.key):
            draft.skip("role", message, f"Ask someone with the {role} role.")
        elif holder := next(filter(None, holders), None):
            draft.skip("held", f"{holder} holds it.", "Let that one end, or cancel it.")
        elif draft.verb == "upgrade" and (guard := behind(lead)):
            draft.skip(guard.code, guard.message)
        else:
            summaries = [each.summary for each in data.pools if each.summary.key in keys]
            draft.guards += filter(None, map(health_warning, summaries))
            if setting_requires_approval(data.summary.labels, *(each.labels for each in summaries)):
                self.gated.add(draft.wave)
            if draft.chosen is None:
                self._check_own_waves(draft)

    def _check_own_waves(self, draft: StepDraft) -> None:
        """A pool goes with its control plane or its topology, even if another wave selects it, or none."""
        waves = self.intent.waves
        for records in draft.pools:
            number = self.waves.of_pool(records)
            own = waves[number - 1] if number else None
            if own and own.approval:
                self.gated.add(draft.wave)
            if own is None or number > draft.wave or own.window != waves[draft.wave - 1].window:
                selected = f"Wave {number} selects" if own else "No wave selects"
                message = (
                    f"{selected} {records.pool.name}, but it goes with its cluster, in wave {draft.wave}."
                )
                draft.guards.append(Guard("other-wave", "warn", message))

    def _row(self, campaign: Campaign, data: _Cluster, draft: StepDraft) -> CampaignStep:
        target, skipped = draft.target, draft.skipped
        rolled = draft.reached if draft.replaces_machines else ()
        machines = draft.chosen or [each for pool in rolled for each in pool.machines if not each.deleting]
        step = CampaignStep(
            campaign=campaign,
            wave=draft.wave,
            leads=draft.leads,
            management=data.status.name,
            namespace=target.namespace,
            cluster=data.summary.name,
            kind=target.kind.lower(),
            name=target.name,
            uid=target.uid,
            pools=[list(each.key[1:]) for each in draft.pools],
            verb=draft.verb,
            params=draft.params,
            before=draft.before,
            machines={each.uid: each.name for each in (draft.chosen or () if skipped else machines)},
            machine_count=machines_replaced(draft),
            seconds=seconds_for(draft, self._paces[data.status.name]),
            encoded_guards=msgspec.to_builtins(draft.guards),
            encoded_checks=msgspec.to_builtins([] if skipped and skipped.code == NO_CHANGE else draft.checks),
            gitops=msgspec.structs.asdict(draft.gitops) if draft.gitops else None,
            to_commit=draft.to_commit,
        )
        if self.intent.repeat:
            # A cap must also count a surge machine, as the step's own plan will.
            step.machine_count = sum(len(each.machines or each.pool.provider_ids) for each in draft.pools)
        if skipped:
            step.leave_out(skipped)
        return step
