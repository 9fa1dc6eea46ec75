"""A new image, instance type or machine template, for a pool that no topology owns. Upgrades use this too."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from pools.actions.planning import template_copies
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.pace import pace_of
from pools.actions.planning.plan import Guard, Param, Write
from pools.actions.planning.situation import PoolSituation
from pools.status.state.recipe import Recipe, compared
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.records import InfraPool, InfraTemplate, KindRole, PoolType, Ref, fields, read, wanted_kinds
from topology.records.editable import EditableField, Fact
from topology.records.raw import get
from topology.records.settings import is_within

IMAGE = Param("image", "Image", "value", "", suggests="image")
INSTANCE_TYPE = Param("instance_type", "Instance type", "value", "", suggests="instance_type")
TEMPLATE = Param("template", "Machine template", "text", "One that exists already.", suggests="template")
FACTS: dict[Fact, Param] = {"image": IMAGE, "instance_type": INSTANCE_TYPE}


class NewValue(NamedTuple):
    field: EditableField
    value: str

    @property
    def typed(self) -> str | int:
        return int(self.value) if self.field.is_number and self.value.isdecimal() else self.value


def takes_template(records: PoolRecords) -> bool:
    return records.pool.type is not PoolType.MACHINE_POOL and records.pool.template.infra is not None


def can_write(records: PoolRecords, fact: Fact) -> bool:
    return any(not each.editing.refused for each in records.editable(fact))


def asked_for(situation: PoolSituation) -> dict[Fact, str]:
    """The requested values that the pool does not have."""
    given = ((fact, situation.params.get(fact)) for fact in FACTS)
    return {
        fact: value for fact, value in given if value and value != getattr(situation.records.hardware, fact)
    }


def _located(records: PoolRecords, values: Mapping[Fact, str]) -> list[NewValue]:
    found = ((_field_for(records, fact, value), value) for fact, value in values.items())
    return [NewValue(field, value) for field, value in found if field and not field.editing.refused]


def new_values(situation: PoolSituation) -> list[NewValue]:
    return _located(situation.records, asked_for(situation))


def _field_for(records: PoolRecords, fact: Fact, value: str) -> EditableField | None:
    return next((each for each in records.editable(fact) if each.takes(value)), None)


def other_template(situation: PoolSituation) -> Ref | None:
    """The one that the request names, unless the pool has it already."""
    name, present = situation.params.get(TEMPLATE.name), situation.pool.template.infra
    return replace(present, name=name) if name and present and name != present.name else None


def read_other_template(situation: PoolSituation) -> InfraTemplate | None:
    return _template_at(situation, other_template(situation))


def _template_at(situation: PoolSituation, ref: Ref | None) -> InfraTemplate | None:
    raw = situation.raw.get(ref) if ref else None
    found = read(raw, KindRole.INFRA_TEMPLATE) if raw else None
    return found if isinstance(found, InfraTemplate) and not found.deleting else None


def resulting(situation: PoolSituation) -> dict[Fact, str]:
    """The new image and instance type, whether they are asked for or come with another template."""
    other, present = read_other_template(situation), situation.records.hardware
    values = ((fact, getattr(other.hardware, fact)) for fact in FACTS if other)
    brought = {fact: value for fact, value in values if value and value != getattr(present, fact)}
    return brought | asked_for(situation)


def differences(situation: PoolSituation) -> list[str]:
    """Each field in which another template differs from the pool's, where the writes show only its name."""
    holder, copy = situation.records.infra, _copy(situation)
    other = _template_at(situation, copy) or read_other_template(situation)
    if not (holder and other):
        return []
    changes = compared(Recipe(machine=holder.settings), Recipe(machine=other.settings)).fields
    return [
        f"{each.path} differs."
        if each.redacted
        else f"{each.path}: {each.before or 'not set'} → {each.after or 'not set'}"
        for each in changes[:20]
    ]


def differs(situation: PoolSituation) -> bool:
    return bool(asked_for(situation) or other_template(situation))


def only_for_new_instances(records: PoolRecords, values: Mapping[Fact, str]) -> bool:
    """Whether the provider replaces nothing for any of these values. A machine template is always rolled."""
    profile, located = records.profile, _located(records, values)
    if not (profile and located):
        return False
    return not any(is_within(each.field.path, profile.fields.replaced_on) for each in located)


def replaced_by_surge(situation: PoolSituation, values: Mapping[Fact, str]) -> int:
    records, replicas = situation.records, situation.replicas or 0
    surges = any(each.field.editing.surges for each in _located(records, values))
    return min(pace_of(records, replicas).surge, replicas) if surges else 0


def _edits(situation: PoolSituation) -> dict[fields.Path, Any]:
    return {each.field.steps: each.typed for each in new_values(situation)}


def _copy(situation: PoolSituation) -> Ref | None:
    holder, edits = situation.records.infra, _edits(situation)
    if not (edits and isinstance(holder, InfraTemplate)):
        return None
    return template_copies.ref_of_copy(situation.pool, holder, edits)


def read_templates(reader: Reader, situation: PoolSituation) -> None:
    if takes_template(situation.records) and any(wanted_kinds(situation.pool)):
        if (other := other_template(situation)) and "/" not in other.name:
            reader.named(other, KindRole.INFRA_TEMPLATE)
        if copy := _copy(situation):
            reader.optional(copy, KindRole.INFRA_TEMPLATE)


def check(situation: PoolSituation) -> Iterator[Guard]:
    records, wanted = situation.records, asked_for(situation)
    if TEMPLATE.name in situation.params and not takes_template(records):
        yield block(Code.UNSUPPORTED, "This pool has no machine template.", "Leave template out.")
    elif (other := other_template(situation)) and wanted:
        message = "Another template brings its own image and instance type."
        yield block(Code.UNSUPPORTED, message, "Give either the template, or the values to change.")
    elif other and situation.is_read_afresh and not read_other_template(situation):
        message = f"The dashboard finds no {other.kind} named {other.name}."
        yield block(Code.UNSUPPORTED, message, "Create the template first.")
    else:
        for fact, value in wanted.items():
            yield from _check_value(records, fact, value)
        yield from _check_copy(situation)


def _check_value(records: PoolRecords, fact: Fact, value: str) -> Iterator[Guard]:
    field, present = _field_for(records, fact, value), getattr(records.hardware, fact)
    if fact == "instance_type" and value.lower() == present.lower():
        message = f"{value} differs from the pool's {present} only in case."
        yield block(Code.NO_CHANGE, message, "Give another instance type.")
    examples = [each.editing.example for each in records.editable(fact) if not each.editing.refused]
    if field is None and examples:
        message = f"{value} is not an {FACTS[fact].label.lower()} in a form that this pool takes."
        such_as = listed(list(filter(None, examples))).replace(" and ", " or ")
        yield block(Code.UNSUPPORTED, message, f"Give one such as {such_as}." if such_as else "Check it.")
    elif field is None or field.editing.refused:
        yield why_unwritable(records, fact)


def why_unwritable(records: PoolRecords, fact: Fact) -> Guard:
    holder, ref, what = records.infra, records.pool.template.infra, FACTS[fact].label.lower()
    instead = "Make a machine template by hand, and give that." if takes_template(records) else ""
    if ref is None:
        return block(
            Code.UNSUPPORTED, f"This {records.pool.kind} has no {what}.", "Use its provider's tools."
        )
    if holder is None:
        message = f"{ref.kind} {ref.name} is missing, or cannot be read."
        return block(Code.NO_FRESH_READ, message, "Run capi-dashboard doctor to see what is missing.")
    if refused := next((each for each in records.editable(fact) if each.editing.refused), None):
        message = (
            f"The {what} in {refused.path} of this {ref.kind} cannot be changed. {refused.editing.refused}"
        )
        return block(
            Code.UNSUPPORTED, message, instead or "Add a pool that has the new one, and remove this."
        )
    message = f"The dashboard knows of no field that sets the {what} of this {ref.kind}."
    return block(Code.UNSUPPORTED, message, instead or "Use its provider's tools.")


def _check_copy(situation: PoolSituation) -> Iterator[Guard]:
    ref, holder = _copy(situation), situation.records.infra
    if not (ref and holder and (found := situation.raw.get(ref))):
        return
    if get(found, "metadata.deletionTimestamp"):
        message = f"{ref.kind} {ref.name}, the copy from an earlier attempt, is being deleted."
        yield block(Code.TEMPLATE_GONE, message, "Wait until it has gone.")
    elif not template_copies.is_copy(found, situation.raw[holder.ref], _edits(situation)):
        message = f"{ref.kind} {ref.name} has the name that the copy needs, and differs in other fields too."
        yield block(Code.TEMPLATE_CHANGED, message, "Delete it, or give it as the template.")


def writes_for(situation: PoolSituation, version: str = "") -> tuple[Write, ...]:
    """With `version`, that is set too."""
    pool, holder, edits = situation.pool, situation.records.infra, _edits(situation)
    own: dict[fields.Path, Any] = {fields.version(pool): version} if version else {}
    parts = [f"the version to {version}"] if version else []
    before: list[Write] = []
    after: list[Write] = []
    if isinstance(holder, InfraPool) and edits:
        values = listed(
            [f"the {FACTS[each.field.fact].label.lower()} to {each.value}" for each in new_values(situation)]
        )
        after.append(situation.patch(holder, edits, f"Set {values}"))
    elif template := _copy(situation) or other_template(situation):
        if isinstance(holder, InfraTemplate) and edits and not situation.raw.get(template):
            raw, cluster = situation.raw[holder.ref], situation.records.cluster
            copy = template_copies.create_copy(
                holder, raw, template, edits, owner=cluster, action_id=situation.action_id
            )
            before.append(copy)
        own[fields.template_name(pool, situation.raw[pool.ref])] = template.name
        parts.append(f"the machine template to {template.name}")
    # The version goes before a MachinePool's image: while the old image is pinned it replaces nothing, so it
    # can be undone.
    patch = [situation.patch(pool, own, f"Set {listed(parts)}", reversible=bool(after))] if own else []
    return *before, *patch, *after


def notes_on(situation: PoolSituation) -> Iterator[str]:
    holder, copy = situation.records.infra, _copy(situation)
    if holder and copy:
        made = "An earlier attempt has made it" if situation.raw.get(copy) else "Nothing else in it differs"
        yield (
            f"Machine templates are immutable, so the pool gets a copy of its template. {made}. "
            "The original stays as it is, for Roll back and for any other pool that uses it."
        )
    for each in new_values(situation):
        if each.field.editing.one_way:
            yield each.field.editing.one_way
        if each.field.editing.sticks and not each.field.is_set:
            yield f"Roll back cannot undo this, since taking {each.field.path} out again changes nothing."
        elif each.field.fact == "image" and not each.field.is_set:
            yield f"This sets {each.field.path}, so the provider stops choosing the image for each version."
