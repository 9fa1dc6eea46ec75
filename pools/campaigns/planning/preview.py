"""Makes a campaign's preview from the mirror, and stores it so that its author can confirm it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

import msgspec
from django.conf import settings
from django.db import transaction
from msgspec.structs import replace

from pools.actions.authorization import missing_role
from pools.actions.planning.build_plan import READ_ONLY
from pools.actions.planning.pace import machines_at_once
from pools.actions.planning.plan import Guard
from pools.actions.previews import KEEP_UNCONFIRMED, signature
from pools.campaigns.approvals import setting_requires_approval
from pools.campaigns.intent import ChosenMachine, Intent
from pools.campaigns.models import Campaign, CampaignStep, PoolHold, WaveGate
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.planning.empty_waves import empty_wave_guards
from pools.campaigns.planning.fresh_machines import find_chosen, replace_steps, rollout_steps
from pools.campaigns.planning.health_warning import health_warning
from pools.campaigns.planning.versions import target_for, version_steps
from pools.campaigns.states import CONTROL_PLANE_SKIPPED, LETS_POOLS_FOLLOW, CampaignState, StepState
from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import DomainError, ForbiddenError
from pools.fleet.view import FleetView
from pools.history.rollouts.models import KnownPool
from pools.status.summary import ClusterSummary, PoolSummary
from pools.status.wording import are, listed
from topology.graph.joined import PoolRecords
from topology.mirror.reader import ClusterData
from topology.records import ClusterKey, PoolKey, PoolType

# Assumed for a pool that has never been seen to roll.
SECONDS_PER_MACHINE = 300
SECONDS_PER_HOSTED_CONTROL_PLANE = 1200

_Cluster = ClusterData[PoolSummary, ClusterSummary]


def create_campaign(view: FleetView, intent: Intent) -> Campaign:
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
    campaign.encoded_guards = msgspec.to_builtins(list(preview.guards(steps)))
    gated = {step.wave for step in steps if not step.left_out and intent.waves[step.wave - 1].approval}
    Campaign.objects.filter(confirmed_at=None, planned_at__lt=view.now - KEEP_UNCONFIRMED).delete()
    with transaction.atomic():
        campaign.save()
        CampaignStep.objects.bulk_create(steps, batch_size=200)
        WaveGate.objects.bulk_create(WaveGate(campaign=campaign, wave=each) for each in gated | preview.gated)
    return campaign


class _Preview:
    def __init__(self, view: FleetView, intent: Intent) -> None:
        self.view, self.intent, self.waves = view, intent, WaveChooser(intent.waves)
        self.gated: set[int] = set()  # the waves that need approval without having asked for it
        self._unread: list[str] = []
        self._list_faults: list[Guard] = []
        self._held = dict(PoolHold.objects.values_list("pool", "campaign__name"))
        self._paces = {each.name: _paces_in(each.name) for each in view.whole_fleet.statuses}

    def steps(self, campaign: Campaign) -> list[CampaignStep]:
        steps = []
        self._found = self._clusters()
        for data, drafts in self._drafts(self._found):
            for draft in drafts:
                self._check(data, draft, drafts)
                steps.append(self._row(campaign, data, draft))
        canaries: dict[int, list[tuple[str, str, str]]] = defaultdict(list)
        for step in steps:
            chosen = canaries[step.wave]
            room = len(chosen) < self.intent.waves[step.wave - 1].canary
            if room and not step.left_out and step.cluster_id not in chosen:
                chosen.append(step.cluster_id)
            step.canary = step.cluster_id in chosen
        steps.sort(key=lambda step: (step.left_out, step.stage))
        for number, step in enumerate(steps, 1):
            step.number = number
        return steps

    def guards(self, steps: list[CampaignStep]) -> Iterator[Guard]:
        if settings.READ_ONLY:
            yield READ_ONLY
        if all(step.left_out for step in steps):
            message = "Every target is skipped." if steps else "Nothing matches."
            yield Guard("nothing-to-do", "block", message, "Change the waves or the change.")
        yield from self._list_faults
        machines = (each for data in self._found for pool in data.pools for each in pool.records.machines)
        yield from empty_wave_guards(self.intent, steps, self.view.whole_fleet, machines, self.gated)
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
            elif change.kind == "rollout":
                yield data, rollout_steps(pools, change, self.waves, now)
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
        elif message := missing_role(self.view.principal, role, status.name, draft.target.namespace):
            draft.skip("role", message, f"Ask someone with the {role} role.")
        elif holder := next(filter(None, holders), None):
            draft.skip("held", f"The campaign “{holder}” holds it.", "Let that one end, or cancel it.")
        elif draft.verb == "upgrade" and lead and lead.code not in LETS_POOLS_FOLLOW:
            draft.skip(CONTROL_PLANE_SKIPPED, f"Its control plane is skipped: {lead.message}")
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
        machines = draft.chosen or [machine for each in draft.pools for machine in each.machines]
        return CampaignStep(
            campaign=campaign,
            wave=draft.wave,
            leads=draft.leads,
            left_out=skipped is not None,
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
            machine_count=len(draft.chosen) if draft.chosen else sum(map(_machines_in, draft.pools)),
            seconds=_seconds_for(draft, self._paces[data.status.name]),
            encoded_guards=msgspec.to_builtins([skipped] if skipped else draft.guards),
            gitops=msgspec.structs.asdict(draft.gitops) if draft.gitops else None,
            to_commit=draft.to_commit,
            state=StepState.SKIPPED if skipped else StepState.PENDING,
            code=skipped.code if skipped else "",
            message=f"{skipped.message} {skipped.instead}".strip() if skipped else "",
        )


class _KnownPaces(msgspec.Struct):
    paces: list[float] = []


def _paces_in(management: str) -> dict[PoolKey, float]:
    """Seconds for one round of replacements, for each pool that has a history."""
    rows = KnownPool.objects.filter(management=management)
    known = ((row.key, msgspec.json.decode(bytes(row.detail), type=_KnownPaces).paces) for row in rows)
    return {key: median(paces) for key, paces in known if paces}


def _machines_in(records: PoolRecords) -> int:
    return len(records.machines) or len(records.pool.provider_ids)


def _seconds_for(step: StepDraft, paces: dict[PoolKey, float]) -> int:
    if step.chosen is not None:
        return round(paces.get(step.pools[0].key, SECONDS_PER_MACHINE))
    return round(sum(_seconds_to_roll(each, paces.get(each.key, SECONDS_PER_MACHINE)) for each in step.pools))


def _seconds_to_roll(records: PoolRecords, pace: float) -> float:
    pool, machines = records.pool, _machines_in(records)
    if pool.type is PoolType.CONTROL_PLANE:
        return machines * pace if records.has_machines else SECONDS_PER_HOSTED_CONTROL_PLANE
    return math.ceil(machines / machines_at_once(records)) * pace
