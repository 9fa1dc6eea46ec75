"""The earlier settings that a pool can return to, and which of them a rollback takes."""

import dataclasses
import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from pools.actions.planning.actions import upgrade
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.plan import Choice, Param
from pools.actions.planning.situation import PoolSituation, RecipesOf, RollbackTarget
from pools.status.state.recipe import (
    Recipe,
    RecipeHistory,
    changed_in_place,
    compared,
    is_same,
    last_that_ran,
    recipe_of,
)
from pools.status.wording import moment
from topology.graph.joined import PoolRecords
from topology.kube.errors import Forbidden, NotFound, NotInstalled
from topology.records import InfraTemplate, KindRole, PoolType, Ref, wanted_kinds
from topology.records.settings import changed_paths

TO = Param(
    "to", "Settings", "text", "One of the preview's choices. By default, the last that ran a ready machine."
)
_RAN = {
    True: "Ran a ready machine.",
    False: "No ready machine was seen on these settings.",
    None: "Not known to have run a ready machine.",
}
_MOST_FIELDS = 4


def rollback_target(
    records: PoolRecords,
    history: RecipeHistory,
    exists: Callable[[Ref], bool | None],
    wanted: str = "",
    ready: Collection[str] = (),
) -> RollbackTarget:
    """`wanted` is the ID of a choice, and `ready` names the pool's ready Machines."""
    now, past = recipe_of(records), _merged(history.past, _in_the_cluster(records, ready))
    offered: dict[str, Recipe] = {}
    for each in past:
        if not any(is_same(records, each, other) for other in (now, *offered.values())):
            offered[_id_of(records, each)] = each
    previous = offered.get(wanted) if wanted else last_that_ran(list(offered.values()))
    version = history.edits.version
    return RollbackTarget(
        previous,
        templates={ref: exists(ref) for ref in _renamed(records, previous)} if previous else {},
        offered=offered,
        after_rollback=any(each.ran is not False and is_same(records, each, now) for each in history.past),
        taken_up_at=version.at if version and version.witnessed else None,
    )


def _merged(remembered: Sequence[Recipe], in_cluster: Iterator[Recipe]) -> list[Recipe]:
    """Newest first. What history lacks goes just before the next older one that it has."""
    past, position = list(remembered), len(remembered)
    for recipe in in_cluster:
        alike = [place for place, each in enumerate(past) if each.names == recipe.names]
        if not alike:
            past.insert(position, recipe)
            continue
        position = alike[0]
        if recipe.ran and len(alike) == 1:
            past[position] = replace(past[position], ran=True)
    return past


def _id_of(records: PoolRecords, recipe: Recipe) -> str:
    """Made from the settings themselves, so that no later change can give it to others."""
    # A template is known by its name, and may or may not be readable at each look.
    machine = recipe.machine if records.infra_pool else None
    bootstrap = None if records.pool.type is PoolType.DEPLOYMENT else recipe.bootstrap
    content = msgspec.json.encode([recipe.names, machine, bootstrap], order="sorted")
    return hashlib.sha256(content).hexdigest()[:12]


def _in_the_cluster(records: PoolRecords, ready: Collection[str]) -> Iterator[Recipe]:
    """What old MachineSets, or a control plane's old machines, are made from. Oldest first."""
    if records.pool.type is PoolType.DEPLOYMENT:
        working = {owner.name for name, owner in records.sets_of_machines.items() if name in ready}
        for each in records.machine_sets:
            yield replace(recipe_of(records, each.template), ran=each.name in working or None)
    elif records.pool.type is PoolType.CONTROL_PLANE:
        now, infra = recipe_of(records), records.infra_machines
        for machine in sorted(records.machines, key=lambda each: str(each.meta.created)):
            made = machine.version, infra[machine.name].cloned_from if machine.name in infra else ""
            if all(made) and made != (now.version, now.template_name):
                yield Recipe(*made, ran=machine.name in ready or None)


def _renamed(records: PoolRecords, previous: Recipe) -> Iterator[Ref]:
    """The earlier templates that the pool would name again. A topology makes its own."""
    template = records.pool.template
    pairs = (template.infra, previous.template_name), (template.bootstrap, previous.bootstrap_name)
    for ref, name in pairs:
        if ref and name and name != ref.name and not records.pool.topology_owned:
            yield replace(ref, name=name)


def read_more(reader: Reader, situation: PoolSituation, recipes: RecipesOf) -> PoolSituation:
    records, situation = situation.records, upgrade.with_workers(reader, situation)
    for each in records.machine_sets:
        if each.template.infra and any(wanted_kinds(each)):
            reader.optional(each.template.infra, KindRole.INFRA_TEMPLATE)
    records = reader.joined(records.pool)
    wanted = situation.params.get(TO.name, "")
    found = rollback_target(records, recipes(records), partial(_exists, reader), wanted, situation.ready)
    found = dataclasses.replace(found, edited=_edited_since(reader, records, found))
    return dataclasses.replace(situation, records=records, rollback_target=found)


def _edited_since(reader: Reader, records: PoolRecords, found: RollbackTarget) -> tuple[str, ...]:
    """Templates are often deleted and made again under one name, and a rollback restores only the name."""
    infra, previous = records.pool.template.infra, found.previous
    if not (infra and previous) or records.infra_pool:
        return ()
    ref = replace(infra, name=previous.template_name)
    if ref != infra and not found.templates.get(ref):
        return ()
    reader.optional(ref, KindRole.INFRA_TEMPLATE)
    template = reader.index.get(ref)
    return (
        tuple(changed_paths(previous.machine, template.settings))
        if isinstance(template, InfraTemplate)
        else ()
    )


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


def choices(situation: PoolSituation) -> tuple[Choice, ...]:
    if (found := situation.rollback_target) is None:
        return ()
    now = recipe_of(situation.records)
    return tuple(
        Choice(
            TO.name,
            value,
            _label(situation.records, now, each),
            _RAN[each.ran] + (f" In use until {moment(each.until)}." if each.until else ""),
            chosen=each is found.previous,
        )
        for value, each in found.offered.items()
    )


def _label(records: PoolRecords, now: Recipe, recipe: Recipe) -> str:
    """Its version, and how else it differs from the present settings."""
    differences = [
        f"{each.path} differs" if each.redacted else f"{each.path}: {each.after or 'not set'}"
        for each in compared(now, recipe).fields
        if each.path != "Kubernetes version"
        if each.part != "machine"
        or not records.infra_pool
        or each.path in changed_in_place(records, now, recipe)
    ]
    more = len(differences) - _MOST_FIELDS
    parts = (recipe.version, *differences[:_MOST_FIELDS], f"{more} more" if more > 0 else "")
    return "; ".join(filter(None, parts))
