"""Returns a pool to its previous template and version, during a rollout or after it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import rollback_values as values
from pools.actions.planning.actions import rollout, upgrade
from pools.actions.planning.actions import upgrade_skew as skew
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import upgraded_undrained
from pools.actions.planning.guards.replacement import cannot_join
from pools.actions.planning.guards.table import warning
from pools.actions.planning.plan import ActionOutcome, Guard, Plan, Write
from pools.actions.planning.situation import PoolSituation, RecipesOf, RollbackTarget
from pools.status.state.pauses import paused_sets, pauses
from pools.status.state.provider_errors import provider_error_of
from pools.status.state.recipe import (
    Recipe,
    RecipeHistory,
    compared,
    earlier_set,
    is_another,
    recipe_of,
    replaces_nothing,
)
from pools.status.state.up_to_date import is_managed
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.kube.errors import Forbidden, NotFound, NotInstalled
from topology.records import InfraTemplate, KindRole, PoolType, Ref, fields, wanted_kinds
from topology.records.settings import changed_paths
from topology.records.versions import parse_version

_BY_HAND = "Set the earlier values where this pool is defined."


def rollback_target(
    records: PoolRecords, history: RecipeHistory, exists: Callable[[Ref], bool | None]
) -> RollbackTarget:
    previous = history.previous or earlier_set(records) or _of_old_machines(records)
    found = {ref: exists(ref) for ref in _renamed(records, previous)} if previous else {}
    return RollbackTarget(previous, found, history.earlier)


def _of_old_machines(records: PoolRecords) -> Recipe | None:
    """A control plane's outdated machines name their version and template. They must all agree."""
    if records.pool.type is not PoolType.CONTROL_PLANE:
        return None
    now, infra = recipe_of(records), records.infra_machines
    made = {
        (each.version, infra[each.name].cloned_from if each.name in infra else "")
        for each in records.machines
    }
    made -= {(now.version, now.template_name)}
    version, template = made.pop() if len(made) == 1 else ("", "")
    return Recipe(version, template) if version and template else None


def _renamed(records: PoolRecords, previous: Recipe) -> Iterator[Ref]:
    """The earlier templates that the pool would name again. A topology makes its own."""
    template = records.pool.template
    pairs = (template.infra, previous.template_name), (template.bootstrap, previous.bootstrap_name)
    for ref, name in pairs:
        if ref and name and name != ref.name and not records.pool.topology_owned:
            yield replace(ref, name=name)


def _read_more(reader: Reader, situation: PoolSituation, recipes: RecipesOf) -> PoolSituation:
    records, situation = situation.records, upgrade.with_workers(reader, situation)
    for each in records.machine_sets:
        if each.template.infra and any(wanted_kinds(each)):
            reader.optional(each.template.infra, KindRole.INFRA_TEMPLATE)
    records = reader.joined(records.pool)
    found = rollback_target(records, recipes(records), partial(_exists, reader))
    found = dataclasses.replace(found, edited=_edited_since(reader, records, found))
    return dataclasses.replace(situation, records=records, rollback_target=found)


def _edited_since(reader: Reader, records: PoolRecords, found: RollbackTarget) -> tuple[str, ...]:
    """Templates are often deleted and made again under one name, and a rollback restores only the name."""
    infra, previous = records.pool.template.infra, found.previous
    if not (infra and previous) or records.infra_pool:
        return ()
    ref = replace(infra, name=previous.template_name)
    if not found.templates.get(ref):
        return ()
    reader.optional(ref, KindRole.INFRA_TEMPLATE)
    template = reader.index.get(ref)
    return (
        tuple(changed_paths(previous.machine, template.settings))
        if isinstance(template, InfraTemplate)
        else ()
    )


def _between_writes(situation: PoolSituation, done: Sequence[Write]) -> PoolSituation:
    """History counts the first write as a change, so the recipe that we want is one step further back."""
    found = situation.rollback_target
    if found and found.previous and found.previous.names != recipe_of(situation.records).names:
        return dataclasses.replace(situation, rollback_target=RollbackTarget(found.earlier))
    return situation


def _exists(reader: Reader, ref: Ref) -> bool | None:
    # A reference must not be able to point us at Secrets or other built-in kinds.
    if "." in ref.group:
        with suppress(Forbidden):
            try:
                raw = reader.client.get(reader.client.resource(ref.group, ref.kind), ref.namespace, ref.name)
            except (NotFound, NotInstalled):
                return False
            return "deletionTimestamp" not in raw["metadata"]
    return None


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    if situation.rollback_target is None:
        return  # Buttons are decided without the pool's history.
    records, previous = situation.records, situation.rollback_target.previous
    if previous is None:
        message = (
            f"What {situation.pool.name} was made from before is not known: "
            "the dashboard has seen no change to it, and nothing in the cluster shows one."
        )
        yield block(Code.NO_PREVIOUS, message, _BY_HAND)
        return
    if previous.version != situation.pool.version:
        yield from _check_version(situation, previous.version, effect)
    for ref, exists in situation.rollback_target.templates.items():
        if exists is False:
            message = f"The previous template, {ref.kind} {ref.name}, has been deleted."
            yield block(Code.TEMPLATE_GONE, message, "Create it again under that name, and then roll back.")
        elif exists is None:
            yield warn(Code.TEMPLATE_GONE, f"The dashboard may not check that {ref.kind} {ref.name} exists.")
    if edited := situation.rollback_target.edited:
        message = (
            f"The template {previous.template_name} is not what it was when this pool used it: "
            f"{listed(edited, 5)} changed since. New machines get it as it is now."
        )
        yield warn(Code.TEMPLATE_CHANGED, message)
    earlier = situation.rollback_target.earlier
    if earlier and not is_another(records, earlier, recipe_of(records)):
        yield warn(
            Code.REDOES_CHANGE, "The latest change was itself a rollback. This applies again what it undid."
        )
    restored = values.restoring(situation, previous)
    if restored.lost:
        yield block(Code.NO_PREVIOUS, restored.lost, _BY_HAND)
    elif not restored.values and previous.version == situation.pool.version:
        message = "The latest change was to nothing that the dashboard can put back."
        yield block(Code.NO_CHANGE, message, _BY_HAND)
    yield from rollout.on_delete(situation)
    if situation.behaviour.on_change == "new-only" or _replaces_none(situation):
        message = (
            "The provider will not replace the running machines: only new ones get the earlier settings."
        )
        yield warn(Code.ONLY_NEW_MACHINES, message, "Replace its instances afterwards.")
    if previous.version != situation.pool.version and _image_stays(records, previous):
        message = (
            f"The pinned image, {records.hardware.image}, stays. It must be able to run {previous.version}."
        )
        yield warn(Code.PINNED_IMAGE, message)


def _image_stays(records: PoolRecords, previous: Recipe) -> bool:
    now, path = recipe_of(records), records.hardware.pinned_field
    same = (
        previous.machine is None or now.machine is None or previous.machine.get(path) == now.machine.get(path)
    )
    return upgrade.image_holds_version(records) and previous.template_name == now.template_name and same


def _check_version(situation: PoolSituation, version: str, effect: Effect) -> Iterator[Guard]:
    records, pool = situation.records, situation.pool
    wanted, present = parse_version(version), parse_version(pool.version)
    forward = "Fix what is wrong, or upgrade to a later version."
    if pool.topology_owned:
        message = f"It ran {version} before, and a topology's version cannot go back from {pool.version}."
        yield block(Code.DOWNGRADE, message, forward)
    elif not (wanted and present):
        yield block(
            Code.NO_PREVIOUS, "Its earlier version cannot be compared with its present one.", _BY_HAND
        )
    elif is_managed(records) and wanted.order < present.order:
        message = f"A managed service does not go back from {pool.version} to {version}."
        yield block(Code.DOWNGRADE, message, forward)
    else:
        yield from upgrade.misspelt(pool, version)
        yield from upgrade.skew_guards(situation, version)
        if skew.minors_between(wanted, present) and _needs_new_machines(situation):
            after = replace(records, pool=replace(pool, template=replace(pool.template, version=version)))
            yield from warning(cannot_join(dataclasses.replace(situation, records=after), effect))


def _needs_new_machines(situation: PoolSituation) -> bool:
    kept = [each for each, up_to_date in situation.up_to_date.items() if up_to_date is False]
    return len(situation.ready.intersection(kept)) < (situation.replicas or 0)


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
    if records.profile:
        if _replaces_all(situation):
            notes.append(
                f"The {records.profile.title} replaces every instance, even those that already match."
            )
        notes.append(f"What replaces instances here: {records.profile.replaced_by}")
    else:
        notes.append(f"Machines that already match stay. {rollout.pace(situation, effect)}")
    if _lifts_pause(situation):
        notes.append("Its rollouts are paused. The same write resumes them.")
    sentence = f"Return {pool.name} to {listed(named) if named else 'its previous settings'}."
    return Draft(sentence, writes, tuple(notes), destructive=True, outdates=_outdated_by_it(situation))


def _replaces_none(situation: PoolSituation) -> bool:
    """Whether it only undoes an edit that replaced no instance."""
    records, found = situation.records, situation.rollback_target
    return bool(found and found.previous and replaces_nothing(records, found.previous, recipe_of(records)))


def _replaces_all(situation: PoolSituation) -> bool:
    """A change that the provider failed to take up, such as a version with no image, has started nothing."""
    records, progress = situation.records, situation.progress
    if not (records.profile and records.profile.replaces_all) or _replaces_none(situation):
        return False
    unstarted = progress.code == "pinned-image" or (
        progress.under_way and not progress.updated and provider_error_of(records, situation.clock)
    )
    return situation.behaviour.on_change == "replaces" and not unstarted


def _outdated_by_it(situation: PoolSituation) -> tuple[str, ...]:
    """The machines made from the present settings. They seem up to date until the write is reconciled."""
    records, control = situation.records, situation.pool.control
    if (control and control.updates == "in-place") or _replaces_none(situation):
        return ()
    everything = _replaces_all(situation)
    current = {
        name for name, up_to_date in situation.up_to_date.items() if everything or up_to_date is not False
    }
    if not records.has_machines:
        return tuple(sorted(current))
    return tuple(each.uid for each in records.machines if each.name in current)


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
        old = upgrade.outdated(situation, situation.pool.version)
    total = max(len(plan.outdates), old)
    outcome = outcome_checks.judge_rolled(plan, situation, overdue, old=old, total=total)
    if outcome.state == "succeeded":
        return ActionOutcome("succeeded", f"{situation.pool.name} is back on its previous settings.")
    return outcome


ACTION = ActionType[PoolSituation](
    name="rollback",
    target="pool",
    label="Roll back",
    description="Return the pool to its previous template and version.",
    role=Role.OPERATOR,
    destructive=True,
    effect=lambda situation: Effect(GuardColumn.UPGRADE, unavailable=rollout.taken_at_once(situation)),
    check=check,
    draft=draft,
    judge=judge,
    shown=lambda situation: not situation.pool.standalone,
    overlooks=_overlooks,
    read_more=_read_more,
    replaces_all=True,
    why_undrained=upgraded_undrained,
    between_writes=_between_writes,
)
