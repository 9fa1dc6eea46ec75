"""Changes what a pool's machines are made of: the image, the instance type, the template or its variables."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import change_hardware as hardware
from pools.actions.planning.actions import change_request, rollout
from pools.actions.planning.actions.change_outcome import as_planned, judge_pool
from pools.actions.planning.actions.change_request import FROM, Values, named
from pools.actions.planning.actions.change_variables import VARIABLES, Variables
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards import other_writers
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import upgraded_undrained
from pools.actions.planning.guards.replacement import cannot_join
from pools.actions.planning.guards.table import warning
from pools.actions.planning.movement import last_moved
from pools.actions.planning.new_hardware import new_hardware
from pools.actions.planning.plan import Guard, Param, Write
from pools.actions.planning.situation import PoolSituation, RecipesOf
from pools.status.state.thresholds import thresholds
from pools.status.wording import counted, listed
from topology.graph.joined import PoolRecords
from topology.records import fields, keys
from topology.records.editable import Fact
from topology.records.variables import as_text

ONLY_NEW = warn(
    Code.ONLY_NEW_MACHINES,
    "The provider will not roll the pool: only new machines get this change.",
    "Roll the pool, or replace its instances, afterwards.",
)
_LIST_IT = "List the variable that sets it in CAPI_DASHBOARD_CLUSTER_VARIABLES, and change that."


def _variables_of(records: PoolRecords) -> Variables | None:
    entry, topology = records.entry, records.cluster.topology if records.cluster else None
    if not (entry and topology):
        return None
    return Variables(
        fields.entry_overrides(entry),
        own=frozenset(entry.overrides),
        names=frozenset(topology.variables | entry.overrides),
        values=records.variables,
        cluster_class=records.cluster_class,
    )


def variables_behind(records: PoolRecords, fact: Fact) -> list[str]:
    """No class's patch is simulated, so any listed variable that has the value may be what sets it.

    An override reaches only its own pool, so overriding one too many does no harm.
    """
    present = getattr(records.hardware, fact)
    return sorted(name for name, value in records.variables.items() if present and as_text(value) == present)


def _new_variables(situation: PoolSituation, variables: Variables) -> dict[str, Any]:
    given = dict(situation.params.get(VARIABLES.name, {}))
    for fact, value in hardware.asked_for(situation).items():
        for name in variables_behind(situation.records, fact):
            given.setdefault(name, value)
    return variables.differing(given)


def _effective(records: PoolRecords, wanted: dict[str, Any]) -> dict[str, Any]:
    """A pool that stops overriding a variable gets the Cluster's value."""
    inherited = records.cluster.topology.values if records.cluster and records.cluster.topology else {}
    return {name: inherited.get(name) if value is None else value for name, value in wanted.items()}


def _present(situation: PoolSituation) -> Values:
    records, infra = situation.records, situation.pool.template.infra
    own: Values = {fact: getattr(records.hardware, fact) for fact in hardware.FACTS}
    return named({**own, "template": infra.name if infra else "", "variables": records.variables})


def _wanted(situation: PoolSituation) -> Values:
    """The requested values that the pool does not have yet."""
    variables, template = _variables_of(situation.records), hardware.other_template(situation)
    given = situation.params.get(VARIABLES.name, {})
    return named(
        {
            **{str(fact): value for fact, value in hardware.asked_for(situation).items()},
            **({"template": template.name} if template else {}),
            "variables": _effective(situation.records, variables.differing(given)) if variables else given,
        }
    )


def _replaces(situation: PoolSituation) -> bool:
    records, facts = situation.records, hardware.asked_for(situation)
    if variables := _variables_of(records):
        return replaces_for(situation, _effective(records, _new_variables(situation, variables)))
    return situation.behaviour.on_change != "new-only" and not hardware.only_for_new_instances(records, facts)


def replaces_for(situation: PoolSituation, variables: dict[str, Any]) -> bool:
    """A variable whose effect is not known is taken to replace every machine."""
    facts = facts_set_by(situation.records, variables)
    known = {name for fact in facts for name in variables_behind(situation.records, fact)}
    spared = known == variables.keys() and hardware.only_for_new_instances(situation.records, facts)
    return situation.behaviour.on_change != "new-only" and not spared


def effect(situation: PoolSituation) -> Effect:
    unavailable = rollout.taken_at_once(situation) if _replaces(situation) else 0
    return Effect(GuardColumn.UPGRADE, unavailable=unavailable)


def _overlooks(situation: PoolSituation) -> list[str]:
    return [] if _replaces(situation) else [Code.NO_DRAIN, Code.MAY_PICK_AGAIN]


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    records, pool, wanted = situation.records, situation.pool, _wanted(situation)
    if not situation.params:  # A button has no values to check.
        if not any(form(situation)):
            yield (
                _not_generated(records, "image")
                if records.entry
                else hardware.why_unwritable(records, "image")
            )
        return
    if not wanted:
        message = f"{pool.name} already has these values. {situation.progress.cause}".strip()
        yield block(Code.NO_CHANGE, message, "Give another value.")
        return
    yield from change_request.check_origin(situation.params, _present(situation), wanted)
    if variables := _variables_of(records):
        yield from _check_topology(situation, variables)
    elif VARIABLES.name in situation.params:
        yield block(
            Code.UNSUPPORTED, "No topology generates this pool, so it has no variables.", "Leave them out."
        )
    else:
        yield from hardware.check(situation)
    if pool.desired:
        yield from warning(cannot_join(situation, pool.version))
    yield from rollout.on_delete(situation)
    if not _replaces(situation):
        yield ONLY_NEW
    elif left := _left_by_earlier_change(situation):
        message = (
            f"An earlier change has {counted(left, 'instance')} left to replace. Its new instances could "
            "not be told from those of this change."
        )
        yield block(Code.ROLLOUT_UNDER_WAY, message, "Let it finish, or wait until it has stalled.")


def _left_by_earlier_change(situation: PoolSituation) -> int:
    """For a cloud that finishes one update before it starts the next, and whose instances show no image."""
    records, profile = situation.records, situation.records.profile
    if records.has_machines or profile is None or profile.replaces_all:
        return 0
    stalled = situation.clock.lasted(last_moved(situation), thresholds().rollout)
    return 0 if stalled else len(situation.old_ids.intersection(records.provider_ids))


def _check_topology(situation: PoolSituation, variables: Variables) -> Iterator[Guard]:
    records, wanted = situation.records, _new_variables(situation, variables)
    if hardware.other_template(situation):
        message = f"The topology of Cluster {situation.pool.meta.cluster} makes this pool's templates."
        yield block(Code.TOPOLOGY_OWNED, message, "Change a variable, or the Cluster's class.")
    for fact, value in hardware.asked_for(situation).items():
        if not (names := variables_behind(records, fact)):
            yield _not_generated(records, fact)
        elif name := next((each for each in names if as_text(wanted.get(each)) != value), ""):
            message = f"The variable {name} sets the {fact.replace('_', ' ')}, and the two values differ."
            yield block(Code.UNSUPPORTED, message, "Give only one of them.")
    yield from refused_by_provider(records, _effective(records, wanted))
    yield from variables.check(wanted)
    if records.cluster and not other_writers.generated(situation, Effect()):
        yield from warning(other_writers.also_writes(records.cluster, "workers"))


def refused_by_provider(records: PoolRecords, variables: dict[str, Any]) -> Iterator[Guard]:
    """A topology edits an infrastructure pool in place. If that is refused, it applies nothing more."""
    for fact in facts_set_by(records, variables):
        if records.infra_pool and records.editable(fact) and not hardware.can_write(records, fact):
            yield hardware.why_unwritable(records, fact)


def _not_generated(records: PoolRecords, fact: Fact) -> Guard:
    message = (
        f"The topology of Cluster {records.pool.meta.cluster} sets this pool's {fact.replace('_', ' ')}, "
        "and no listed variable is known to hold it."
    )
    return block(Code.TOPOLOGY_OWNED, message, _LIST_IT)


def form(situation: PoolSituation) -> Iterator[Param]:
    records, infra = situation.records, situation.pool.template.infra
    if variables := _variables_of(records):
        yield from variables.form()
        return
    for fact, param in hardware.FACTS.items():
        if hardware.can_write(records, fact):
            present = getattr(records.hardware, fact)
            yield replace(param, asked=True, help=f"It is now {present}." if present else "None is set.")
    if infra and hardware.takes_template(records):
        help = f"Instead, name a template that you have made. It is now {infra.name}."
        yield replace(hardware.TEMPLATE, asked=True, help=help)


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    records, pool = situation.records, situation.pool
    variables, facts = _variables_of(records), hardware.resulting(situation)
    if variables and records.cluster:
        wanted = _new_variables(situation, variables)
        writes: tuple[Write, ...] = (_override(situation, variables, wanted),)
        notes = [
            "The class's patches decide what a variable changes, and the dashboard does not run them. "
            "The Cluster's other pools are untouched."
        ]
        facts = facts_set_by(records, _effective(records, wanted))
    else:
        writes, notes = hardware.writes_for(situation), list(hardware.notes_on(situation))
    replaces = _replaces(situation)
    if records.profile:
        notes.append(f"What replaces instances here: {records.profile.replaced_by}")
    annotations = situation.value(pool, ("metadata", "annotations")) or {}
    if "instance_type" in facts and any(key.startswith(keys.AUTOSCALER_CAPACITY) for key in annotations):
        notes.append(f"Its {keys.AUTOSCALER_CAPACITY} annotations describe the old type. Update them too.")
    changes = change_request.old_and_new(_present(situation), _wanted(situation))
    return Draft(
        f"On {pool.name}, change the {changes}. {_what_is_replaced(situation, effect, facts)}",
        writes,
        (*hardware.differences(situation), *notes),
        destructive=replaces or hardware.replaced_by_surge(situation, facts) > 0,
        awaits=(as_planned(situation, replaces=replaces),),
        hardware=new_hardware(records, facts, pool.version),
    )


def _what_is_replaced(situation: PoolSituation, effect: Effect, facts: dict[Fact, str]) -> str:
    if situation.behaviour.on_change == "on-delete":
        return "Each machine gets it only when someone deletes it."
    if not _replaces(situation):
        surge = hardware.replaced_by_surge(situation, facts)
        few = f"Its provider then replaces {surge} of its instances, and leaves the rest."
        return few if surge else "No instance is replaced."
    if situation.records.entry and not facts:
        return "If that changes its templates, every machine is replaced."
    if situation.records.profile:
        return "Its provider then replaces every instance."
    # In a rollout, some may be made from the template that the pool goes back to.
    which = "Every machine that differs" if situation.progress.under_way else "Every machine"
    return f"{which} is replaced. {rollout.pace(situation, effect)}"


def facts_set_by(records: PoolRecords, variables: dict[str, Any]) -> dict[Fact, str]:
    """The image and the instance type that new values of variables are expected to lead to."""
    found: dict[Fact, str] = {}
    for fact in hardware.FACTS:
        value, *others = [variables.get(name) for name in variables_behind(records, fact)] or [None]
        agreed = value is not None and all(each == value for each in others)
        if agreed and as_text(value) != getattr(records.hardware, fact):
            found[fact] = as_text(value)
    return found


def _override(situation: PoolSituation, variables: Variables, wanted: dict[str, Any]) -> Write:
    entry, cluster = situation.records.entry, situation.records.cluster
    assert entry and cluster
    where = f"the topology's entry {entry.name}" if entry.name else "the topology's control plane"
    verb = "Stop overriding" if set(map(type, wanted.values())) == {type(None)} else "Override"
    return situation.patch(cluster, variables.edits(wanted), f"{verb} {listed(list(wanted))} in {where}")


def _read_more(reader: Reader, situation: PoolSituation, _: RecipesOf) -> PoolSituation:
    hardware.read_templates(reader, situation)
    return situation


ACTION = ActionType[PoolSituation](
    name="change",
    target="pool",
    label="Change",
    description="Give the pool another image, instance type or value of a variable.",
    role=Role.OPERATOR,
    destructive=True,
    params=(*hardware.FACTS.values(), hardware.TEMPLATE, VARIABLES, FROM),
    needs_a_param=True,
    effect=effect,
    check=check,
    draft=draft,
    judge=judge_pool,
    form=form,
    shown=lambda situation: situation.pool.template.infra is not None,
    detail=change_request.detail,
    overlooks=_overlooks,
    read_more=_read_more,
    replaces_all=True,
    why_undrained=upgraded_undrained,
    writes_in_order=True,
)
