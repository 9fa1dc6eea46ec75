"""The steps that replace machines with no change of settings: whole pools, or chosen machines."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from pools.actions.planning.actions import replace, rollout, rollout_machine_pool
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import PoolSituation
from pools.campaigns.intent import ChosenMachine, Intent
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.states import AGE_UNKNOWN, NO_CHANGE, NO_WAVE
from pools.status.state.ages import has_machine_before
from pools.status.wording import duration, listed
from topology.graph.joined import PoolRecords
from topology.providers.instances import console_name
from topology.records import Machine, PoolType


def rollout_steps(
    pools: Sequence[PoolRecords], intent: Intent, waves: WaveChooser, now: datetime
) -> list[StepDraft]:
    steps: list[StepDraft] = []
    for records in pools:
        if not (wave := waves.of_pool(records)):
            continue
        step = StepDraft(wave=_after_lead(wave, steps), verb="rollout", target=records.pool, pools=[records])
        steps.append(step)
        situation = PoolSituation(now=now, records=records)
        if guard := why_not_due(situation, intent.change.older_than_days, intent.not_before):
            step.skip(guard.code, guard.message)
            continue
        made = (each.created for each in situation.status.members.by_key.values())
        step.oldest = min(filter(None, made), default=None)
        step.check(rollout.ACTION, situation)
        if step.gitops and rollout_machine_pool.by_worker(situation):
            message = "GitOps applies this pool, and no field that could be committed would roll it."
            step.skip(Code.GITOPS, message, "Replace its machines instead.")
    return steps


def why_not_due(
    situation: PoolSituation, older_than_days: float | None, start: datetime | None = None
) -> Guard | None:
    """None if it has a machine past that age, now or at a later `start`, or if no age is given."""
    if older_than_days is None:
        return None
    if situation.pool.type is PoolType.CONTROL_PLANE and not situation.records.has_machines:
        return Guard(NO_CHANGE, "block", "It is hosted, so it has no machines to grow old.")
    age = timedelta(days=older_than_days)
    is_due = has_machine_before(situation.status.members, (start or situation.now) - age)
    if is_due is None:
        message = "It has instances with no Machine and no Node that we read, so their age is not known."
        return Guard(AGE_UNKNOWN, "block", message)
    message = f"None of its machines {'will be' if start else 'is'} over {duration(age.total_seconds())} old."
    return None if is_due else Guard(NO_CHANGE, "block", message)


def replace_steps(
    pools: Sequence[PoolRecords], uids: Collection[str], per_pool: int, waves: WaveChooser, now: datetime
) -> list[StepDraft]:
    steps: list[StepDraft] = []
    for records in pools:
        by_wave = defaultdict(list)
        for machine in records.machines:
            if machine.uid in uids:
                by_wave[waves.of_pool(records, machine)].append(machine)
        size = 1 if records.pool.type is PoolType.CONTROL_PLANE else per_pool
        status = PoolSituation(now=now, records=records).status if by_wave else None
        for wave, machines in sorted(by_wave.items()):
            for batch in _batches(machines, size):
                step = StepDraft(
                    wave=max(wave, 1), verb="replace", target=records.pool, pools=[records], chosen=batch
                )
                if wave:
                    situation = PoolSituation(now=now, records=records, targets=batch, earlier=status)
                    step.check(replace.ACTION, situation)
                else:
                    step.skip(NO_WAVE, f"No wave selects {listed([each.name for each in batch])}.")
                steps.append(step)
    return steps


def _batches(machines: Sequence[Machine], size: int) -> Iterator[tuple[Machine, ...]]:
    """A machine that is already deleting gets its own step, since it would block its batch."""
    yield from ((each,) for each in machines if each.deleting)
    staying = [each for each in machines if not each.deleting]
    yield from (tuple(staying[start : start + size]) for start in range(0, len(staying), size))


def _after_lead(wave: int, steps: Iterable[StepDraft]) -> int:
    return max([wave, *(step.wave for step in steps if step.leads and not step.skipped)])


def find_chosen(
    chosen: Iterable[ChosenMachine], pools: Iterable[tuple[str, PoolRecords]]
) -> tuple[dict[str, set[str]], list[Guard]]:
    """The UIDs of the machines that were meant, by management cluster, and what was wrong with the list."""
    by_name = defaultdict(list)
    for management, records in pools:
        for machine in records.machines:
            instance_id = console_name(machine.provider_id)
            for name in {machine.name, machine.node, machine.provider_id, instance_id} - {""}:
                by_name[name].append((management, machine))
    uids: dict[str, set[str]] = defaultdict(set)
    missing: list[str] = []
    ambiguous: list[str] = []
    for each in chosen:
        found = [
            (management, machine)
            for management, machine in by_name.get(each.name, [])
            if each.management in ("", management) and each.namespace in ("", machine.namespace)
            if not each.uid or each.uid == machine.uid
        ]
        if len(found) == 1:
            uids[found[0][0]].add(found[0][1].uid)
        else:
            (ambiguous if found else missing).append(each.name[:253])
    guards = []
    if ambiguous:
        message = f"Several machines go by each of these names: {listed(ambiguous, 20)}."
        guards.append(Guard("ambiguous", "block", message, "Write each as MANAGEMENT/NAMESPACE/NAME."))
    if missing:
        message = (
            f"These are gone, or name no machine of a pool, so they are left out: {listed(missing, 20)}."
        )
        guards.append(Guard("not-found", "warn", message))
    return uids, guards
