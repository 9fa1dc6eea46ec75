"""Returns a pool to an earlier template and version, during a rollout or after it."""

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import rollback_values as values
from pools.actions.planning.actions import rollout
from pools.actions.planning.actions.change_outcome import has_applied, waiting_for_topology
from pools.actions.planning.actions.rollback_choices import TO, choices, read_more
from pools.actions.planning.actions.rollback_guards import check
from pools.actions.planning.actions.rollback_machines import outdated_by_it, replaces_all
from pools.actions.planning.actions.upgrade_outcome import outdated
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.drains import upgraded_undrained
from pools.actions.planning.plan import ActionOutcome, Plan
from pools.actions.planning.situation import PoolSituation
from pools.status.state.pauses import paused_sets, pauses
from pools.status.state.recipe import (
    Recipe,
    compared,
    recipe_of,
)
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.records import PoolType, fields


def _lifts_pause(situation: PoolSituation) -> bool:
    """Resuming first would let the unwanted rollout carry on, so the same write does both."""
    records = situation.records
    own = [pause.kind for pause in pauses(records)] == ["rollout"]
    return own and not (paused_sets(records) or records.pool.topology_owned)


def _overlooks(situation: PoolSituation) -> set[str]:
    """The shared guards that only describe the trouble that a rollback is meant to end."""
    codes = {Code.ROLLOUT_UNDER_WAY.value}
    if situation.progress.under_way:
        codes.add(Code.NO_REPLACEMENT)
    if _lifts_pause(situation):
        codes.add(Code.PAUSED)
    return codes


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    assert situation.rollback_target and situation.rollback_target.previous
    records, pool, previous = situation.records, situation.pool, situation.rollback_target.previous
    edits = values.restoring(situation, previous).values
    if _lifts_pause(situation):
        edits.setdefault(pool.ref, {})[fields.PAUSED] = None
    holders = [each for each in (pool, records.infra_pool, records.cluster) if each and each.ref in edits]
    writes = tuple(
        situation.patch(
            each, edits[each.ref], f"Put back the earlier values of {each.kind} {each.name}", reversible=True
        )
        for each in holders
    )
    changes = compared(recipe_of(records), previous).fields
    named = [
        f"{each.path[0].lower()}{each.path[1:]} {each.after}".removeprefix("kubernetes version ")
        for each in changes
        if each.part == "pool" and each.after and not pool.topology_owned
    ]
    notes = [
        f"{each.path}: {each.before or 'not set'} → {each.after or 'not set'}"
        for each in changes
        if each.part == "machine" and not (each.redacted or records.infra_pool)
    ][:20]
    if skipped := situation.rollback_target.skipped:
        notes.insert(0, f"This undoes {len(skipped) + 1} changes.")
    if any(each.before is None and "overrides" in each.steps for write in writes for each in write.changes):
        notes.append(
            "A variable of the whole Cluster changed. This pool overrides it, and the others keep it."
        )
    if _bootstrap_is_unknown(records, previous):
        notes.append("Its bootstrap settings stay as they are. Whether they have changed since is not known.")
    if records.profile:
        if replaces_all(situation):
            notes.append(
                f"The {records.profile.title} replaces every instance, even those that already match."
            )
        notes.append(f"What replaces instances here: {records.profile.replaced_by}")
    else:
        anew = "The topology makes its templates anew, so every machine is replaced."
        kept = (
            anew
            if pool.topology_owned and previous.template_name != recipe_of(records).template_name
            else "Machines that already match stay."
        )
        notes.append(f"{kept} {rollout.pace(situation, effect)}")
    if _lifts_pause(situation):
        notes.append("Its rollouts are paused. The same write resumes them.")
    unnamed = "earlier settings" if skipped else "its previous settings"
    sentence = f"Return {pool.name} to {listed(named) or unnamed}."
    return Draft(sentence, writes, tuple(notes), destructive=True, outdates=outdated_by_it(situation))


def _bootstrap_is_unknown(records: PoolRecords, previous: Recipe) -> bool:
    now = recipe_of(records)
    own = records.pool.control or (records.infra_pool and now.bootstrap_name)
    return (
        bool(own)
        and previous.bootstrap_name == now.bootstrap_name
        and None in (previous.bootstrap, now.bootstrap)
    )


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    records, up_to_date = situation.records, situation.up_to_date
    present = {each.name: each.uid for each in records.machines} or {each: each for each in up_to_date}
    # A MachineDeployment can take a machine back into its earlier MachineSet, by updating it in place.
    by_set = situation.pool.type is PoolType.DEPLOYMENT and not situation.pool.topology_owned
    old = sum(
        not up_to_date.get(name) if by_set else up_to_date.get(name) is False or identity in plan.outdates
        for name, identity in present.items()
    )
    if not present:
        old = outdated(situation, situation.pool.version)
    total = max(len(plan.outdates), old)
    outcome = outcome_checks.judge_rolled(plan, situation, overdue, old=old, total=total)
    if outcome.state == "succeeded":
        # No machine had to go, so only the topology can show that the earlier values have reached the pool.
        cluster = records.cluster if records.entry and not plan.outdates else None
        if cluster and has_applied(situation, cluster) is False:
            return waiting_for_topology(cluster, overdue)
        stays = any(each.code == Code.BOOTSTRAP_STAYS for each in plan.guards)
        but = ", except for bootstrap settings that the rollback left as they were" if stays else ""
        return ActionOutcome("succeeded", f"{situation.pool.name} is back on its previous settings{but}.")
    return outcome


ACTION = ActionType[PoolSituation](
    name="rollback",
    target="pool",
    label="Roll back",
    description="Return the pool to the last template and version that ran a ready machine.",
    role=Role.OPERATOR,
    destructive=True,
    effect=lambda situation: Effect(GuardColumn.UPGRADE, unavailable=rollout.taken_at_once(situation)),
    check=check,
    draft=draft,
    judge=judge,
    shown=lambda situation: not situation.pool.standalone,
    overlooks=_overlooks,
    params=(TO,),
    form=lambda situation: (),
    choices=choices,
    read_more=read_more,
    replaces_all=True,
    why_undrained=upgraded_undrained,
)
