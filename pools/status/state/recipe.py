"""What a pool's machines are made from, what they were made from before, and the difference."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec.structs import replace

from pools.status.state.edits import NO_EDITS, EditHistory
from topology.graph.joined import PoolRecords
from topology.records import PoolType, Template, Value
from topology.records.settings import Settings, changed_paths, is_sealed, is_within

# One change often arrives as several writes, to several objects, in any order.
SETTLING = timedelta(seconds=15)
# How many earlier recipes are kept. The last that ran a ready machine is kept besides.
REMEMBERED = 8

Part = Literal["pool", "machine", "bootstrap"]


class TopologyInputs(Value, frozen=True):
    """What a topology generates a pool's templates from."""

    cluster_class: str = ""
    worker_class: str = ""
    variables: dict[str, str] = {}  # a keyed digest of each, with the entry's overrides applied
    values: dict[str, Any] = {}  # of those that may be shown
    overridden: tuple[str, ...] | None = None  # by the entry; None in what earlier releases stored

    @property
    def identity(self) -> tuple[object, ...]:
        return self.cluster_class, self.worker_class, self.variables


class Recipe(Value, frozen=True):
    version: str = ""  # with its suffix
    template_name: str = ""
    bootstrap_name: str = ""
    zone: str = ""
    # None where the object could not be read.
    machine: Settings | None = None
    bootstrap: Settings | None = None
    inputs: TopologyInputs | None = None  # as they were when this recipe appeared
    listed_paths: tuple[str, ...] = ()  # as a control plane's were when `bootstrap` was read
    ran: bool | None = None  # whether a ready machine was seen on it; None if it came unwatched
    until: datetime | None = None  # when another took its place

    @property
    def names(self) -> Settings:
        named = {
            "Kubernetes version": self.version,
            "Machine template": self.template_name,
            "Bootstrap template": self.bootstrap_name,
            "Failure domain": self.zone,
        }
        return {label: value for label, value in named.items() if value}


class FieldChange(Value, frozen=True):
    part: Part
    path: str
    # As text. None means that the field is not set. Both are None where it is redacted.
    before: str | None = None
    after: str | None = None
    redacted: bool = False


class RecipeDiff(Value, frozen=True):
    fields: tuple[FieldChange, ...] = ()
    unread: tuple[Part, ...] = ()  # another template is named, and the two could not be compared


class RecipeHistory(Value, frozen=True):
    current: Recipe
    previous: Recipe | None = None
    changed_at: datetime | None = None
    earlier: Recipe | None = None  # the one before `previous`
    # These two are filled in for a plan, and not stored here.
    edits: EditHistory = NO_EDITS
    old_ids: frozenset[str] = frozenset()  # a MachinePool's instances from before its latest change
    older: tuple[Recipe, ...] = ()  # those before `earlier`

    @property
    def past(self) -> tuple[Recipe, ...]:
        """Newest first."""
        return tuple(filter(None, (self.previous, self.earlier, *self.older)))

    def with_past(self, past: Sequence[Recipe]) -> "RecipeHistory":
        previous, earlier, *_ = *past, None, None
        return replace(self, previous=previous, earlier=earlier, older=tuple(past[2:]))


def recipe_of(records: PoolRecords, template: Template | None = None) -> Recipe:
    """Of the pool, or of one of its MachineSets' templates."""
    inputs = None if template else _inputs(records)
    template, control = template or records.pool.template, records.pool.control
    source = records.infra_pool or (records.templates.get(template.infra) if template.infra else None)
    ref, related = template.bootstrap, records.related
    config = (related.bootstrap_templates.get(ref) or related.bootstrap_config(ref)) if ref else None
    return Recipe(
        version=template.version,
        template_name=template.infra.name if template.infra else "",
        bootstrap_name=ref.name if ref else "",
        zone=template.zone,
        machine=source.settings if source else None,
        bootstrap=control.settings if control else config.settings if config else None,
        inputs=inputs,
        listed_paths=control.listed_paths if control else (),
    )


def _inputs(records: PoolRecords) -> TopologyInputs | None:
    entry, topology = records.entry, records.cluster.topology if records.cluster else None
    if not (entry and topology):
        return None
    variables = topology.variables | entry.overrides
    return TopologyInputs(
        topology.cluster_class.name, entry.worker_class, variables, records.variables, tuple(entry.overrides)
    )


def earlier_set(records: PoolRecords) -> Recipe | None:
    """That of a MachineDeployment's latest MachineSet with another template."""
    wanted = records.pool.template.fingerprint
    sets = records.machine_sets if records.pool.type is PoolType.DEPLOYMENT else ()
    found = next((each for each in reversed(sets) if each.template.fingerprint != wanted), None)
    return recipe_of(records, found.template) if found else None


def bootstrap_changes(before: Recipe, after: Recipe) -> list[str]:
    """A path that only one of them was read with is no change: a new profile or release has added it."""
    unshared = set(before.listed_paths) ^ set(after.listed_paths)
    return [
        each for each in changed_paths(before.bootstrap, after.bootstrap) if not is_within(each, unshared)
    ]


def changed_in_place(records: PoolRecords, before: Recipe, after: Recipe) -> list[str]:
    """The changed fields of a MachinePool's infrastructure that say what its instances are like."""
    if records.profile is None:
        return changed_paths(before.machine, after.machine) if records.infra_pool else []
    fields = records.profile.fields
    paths = (
        *fields.instance_type,
        *fields.image,
        *fields.pinned_image,
        *fields.replaced_on,
        *fields.later_on,
    )
    sections = {".".join(path.replace("[]", "").split(".")[:2]) for path in paths}
    return [path for path in changed_paths(before.machine, after.machine) if is_within(path, sections)]


def replaces_nothing(records: PoolRecords, before: Recipe, after: Recipe) -> bool:
    """Whether a MachinePool's recipes differ only in fields for which its provider replaces no instance."""
    changed, profile = changed_paths(before.machine, after.machine), records.profile
    if not (profile and changed) or before.names != after.names:
        return False
    return not any(is_within(path, profile.fields.replaced_on) for path in changed)


def is_another(records: PoolRecords, before: Recipe, after: Recipe) -> bool:
    edited = records.pool.type is not PoolType.DEPLOYMENT and bootstrap_changes(before, after)
    return bool(before.names != after.names or edited or changed_in_place(records, before, after))


def is_same(records: PoolRecords, one: Recipe, other: Recipe) -> bool:
    """A topology that goes back generates the same templates again, under new names."""
    if not is_another(records, one, other):
        return True
    if not (one.inputs and other.inputs) or None in (one.machine, other.machine):
        return False
    return (one.version, one.zone, one.inputs.identity) == (
        other.version,
        other.zone,
        other.inputs.identity,
    ) and not (changed_paths(one.machine, other.machine) or bootstrap_changes(one, other))


def followed(history: RecipeHistory | None, records: PoolRecords, now: datetime | None) -> RecipeHistory:
    """The history after one more look at the pool. `now` is None where the time of a change is not known."""
    seen = recipe_of(records)
    if history is None:
        return RecipeHistory(seen, earlier_set(records))
    current, previous = history.current, history.previous
    if seen.machine is None and seen.template_name == current.template_name:
        seen = replace(seen, machine=current.machine)
    if seen.bootstrap is None and seen.bootstrap_name == current.bootstrap_name:
        seen = replace(seen, bootstrap=current.bootstrap)
    if not is_another(records, current, seen):
        inputs = _with_listed_values(current.inputs, seen.inputs)
        return replace(history, current=replace(seen, inputs=inputs, ran=current.ran))
    # What is known of a recipe stays known when the pool returns to it.
    seen = replace(seen, ran=next((each.ran for each in history.past if is_same(records, each, seen)), False))
    settling = now and history.changed_at and now - history.changed_at < SETTLING and not current.ran
    if settling and previous and is_another(records, previous, seen):
        return replace(history, current=seen)
    others = (each for each in history.past if not is_same(records, each, current))
    past = [replace(current, until=now), *others]
    return RecipeHistory(seen, changed_at=now).with_past(_worth_keeping(past))


def _with_listed_values(first: TopologyInputs | None, now: TopologyInputs | None) -> TopologyInputs | None:
    """A variable may have been listed since the recipe appeared."""
    if not (first and now):
        return first or now
    same = {
        name: value for name, value in now.values.items() if first.variables.get(name) == now.variables[name]
    }
    return replace(first, values=first.values | same)


def _worth_keeping(past: list[Recipe]) -> list[Recipe]:
    """However many attempts fail, the recipe to go back to stays."""
    best = last_that_ran(past)
    return [each for place, each in enumerate(past) if place < REMEMBERED or each is best]


def last_that_ran(past: Sequence[Recipe]) -> Recipe | None:
    """Failing that, the last that may have; failing that, the last."""
    return min(past, key=lambda each: (True, None, False).index(each.ran), default=None)


def compared(before: Recipe, after: Recipe) -> RecipeDiff:
    parts: tuple[tuple[Part, Settings | None, Settings | None, bool], ...] = (
        ("pool", before.names, after.names, False),
        ("machine", before.machine, after.machine, before.template_name != after.template_name),
        ("bootstrap", before.bootstrap, after.bootstrap, before.bootstrap_name != after.bootstrap_name),
    )
    return RecipeDiff(
        tuple(
            _change(part, path, old.get(path), new.get(path))
            for part, old, new, _ in parts
            if old is not None and new is not None
            for path in (bootstrap_changes(before, after) if part == "bootstrap" else changed_paths(old, new))
        ),
        tuple(part for part, old, new, renamed in parts if renamed and None in (old, new)),
    )


def starts_from(diff: RecipeDiff, recipe: Recipe) -> bool:
    """Whether the recipe has the earlier value of each field, as far as the two show it."""
    parts = {"machine": recipe.machine, "bootstrap": recipe.bootstrap}
    return all(
        _as_text(settings.get(each.path)) == each.before
        for each in diff.fields
        if not each.redacted and (settings := parts.get(each.part)) is not None
    )


def _change(part: Part, path: str, before: Any, after: Any) -> FieldChange:
    if is_sealed(before) or is_sealed(after):
        return FieldChange(part, path, redacted=True)
    return FieldChange(part, path, _as_text(before), _as_text(after))


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
