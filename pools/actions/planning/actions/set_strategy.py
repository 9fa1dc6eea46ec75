"""Sets how a pool rolls: how many machines it adds and gives up at a time, and which it deletes first."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.guards import other_writers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking, warning
from pools.actions.planning.pace import pace_of, strategy_of
from pools.actions.planning.plan import ActionOutcome, Guard, Param, Plan
from pools.actions.planning.situation import PoolSituation
from pools.status.state.pauses import Work, pause_stopping
from pools.status.state.target import pending_version
from pools.status.wording import counted, listed
from topology.records import Cluster, InfraPool, Pool, PoolType, fields
from topology.records.raw import Raw

Values = dict[fields.Path, Any]

_ROLLING = {"max_surge": "maxSurge", "max_unavailable": "maxUnavailable"}
_ORDER = ("deletion", "order")

# Each is named as the field of `Strategy` that holds it.
PARAMS = (
    Param("max_surge", "Surge", "amount", "Extra machines during a rollout, such as 1 or 25%."),
    Param(
        "max_unavailable", "Unavailable", "amount", "Machines that may be down during one, such as 0 or 10%."
    ),
    Param(
        "delete_order",
        "Deletion order",
        "choice",
        "Which machines go first, after marked and unhealthy ones.",
        choices=("Random", "Newest", "Oldest"),
    ),
)
_LABELS = {param.name: param.label.lower() for param in PARAMS}
_PACE = {"max_surge", "max_unavailable"}
_ZERO = (0, "0", "0%")


class Places(NamedTuple):
    """Where a pool keeps its surge, its unavailable count and its deletion order."""

    holder: Pool | InfraPool | Cluster
    paths: dict[str, fields.Path]  # by the name of the parameter
    strategy: fields.Path = ()  # the section that has the strategy's type
    percent: fields.Path = ()  # where a percentage of unavailable machines has a field of its own


def _places_of(situation: PoolSituation) -> Places:
    records, pool = situation.records, situation.pool
    if pool.type is PoolType.DEPLOYMENT:
        return _of_deployment(situation)
    if records.infra_pool and records.profile:
        found = records.profile.fields
        lists = {
            "max_surge": found.max_surge,
            "max_unavailable": found.max_unavailable,
            "delete_order": found.delete_order,
        }
        paths = {name: fields.dotted(each[0]) for name, each in lists.items() if each and "[]" not in each[0]}
        percent = next(map(fields.dotted, found.max_unavailable_percent), ())
        return Places(records.infra_pool, paths, percent=percent)
    if pool.control and pool.control.known and pool.control.updates == "replaces":
        for section in map(fields.dotted, ("spec.rollout.strategy", "spec.rolloutStrategy")):
            if situation.has_field(pool.ref, surge := (*section, "rollingUpdate", "maxSurge")):
                return Places(pool, {"max_surge": surge}, section)
    return Places(pool, {})


def _of_deployment(situation: PoolSituation) -> Places:
    entry, cluster = situation.records.entry, situation.records.cluster
    holder, root = (cluster, fields.entry(entry)) if entry and cluster else (situation.pool, ("spec",))
    old = fields.is_old(holder)
    section = (*root, "strategy") if old else (*root, "rollout", "strategy")
    paths = {name: (*section, "rollingUpdate", field) for name, field in _ROLLING.items()}
    order = (*section, "rollingUpdate", "deletePolicy") if old else (*root, *_ORDER)
    return Places(holder, paths | {"delete_order": order}, section)


def _values_for(situation: PoolSituation, places: Places, wanted: Mapping[str, Any]) -> Values:
    values: Values = {places.paths[name]: value for name, value in wanted.items()}
    if places.percent and (amount := wanted.get("max_unavailable")) is not None:
        count, share = (None, int(amount[:-1])) if isinstance(amount, str) else (amount, None)
        values |= {places.paths["max_unavailable"]: count, places.percent: share}
    section = places.strategy
    if section and any(path[: len(section)] == section for path in values):
        kind = situation.pool.strategy.type or "RollingUpdate"
        values = {(*section, "type"): kind} | dict(_inherited(situation, places)) | values
    return {path: value for path, value in values.items() if situation.value(places.holder, path) != value}


def _inherits(situation: PoolSituation, places: Places) -> bool:
    """Any rollout setting on an entry replaces its class's whole strategy."""
    entry = situation.records.entry if isinstance(places.holder, Cluster) else None
    return entry is not None and not (entry.own_strategy or entry.rollout_after)


def _inherited(situation: PoolSituation, places: Places) -> Iterator[tuple[fields.Path, Any]]:
    worker_class = situation.records.worker_class
    if worker_class and _inherits(situation, places):
        yield from _leaves(worker_class.raw_strategy, places.strategy)


def _leaves(section: Raw, path: fields.Path) -> Iterator[tuple[fields.Path, Any]]:
    for key, value in section.items():
        yield from _leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def _set_by_topology(situation: PoolSituation, places: Places, name: str) -> bool:
    paths = [places.paths[name], *([places.percent] if places.percent else [])]
    return any(other_writers.set_by_topology(situation, places.holder, path) for path in paths)


def _differing(situation: PoolSituation, params: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in params.items()
        if getattr(strategy_of(situation.records), name) != value
    }


def form(situation: PoolSituation) -> Iterator[Param]:
    paths = _places_of(situation).paths
    for param in PARAMS:
        if param.name in paths:
            value = getattr(strategy_of(situation.records), param.name)
            help = (
                "1 adds a machine first, and 0 deletes one first." if situation.pool.control else param.help
            )
            yield replace(param, initial="" if value is None else str(value), help=help, asked=True)


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    records, pool, places = situation.records, situation.pool, _places_of(situation)
    yield from blocking(
        state.incomplete_read(situation, effect),
        state.pool_deleting(situation, effect),
        state.frozen(situation, effect),
    )
    yield from warning(
        other_writers.generated(situation, effect)
        or other_writers.also_writes(
            places.holder, "workers" if isinstance(places.holder, Cluster) else "strategy"
        ),
    )
    if not places.paths:
        message = f"This {(records.infra_pool or pool).kind} has no strategy that the dashboard can set."
        yield block(Code.UNSUPPORTED, message, "Use its provider's tools.")
    elif unusable := [name for name in situation.params if name not in places.paths]:
        instead = f"Give only: {', '.join(places.paths)}."
        yield block(Code.UNSUPPORTED, f"This pool takes no {unusable[0]}.", instead)
    elif situation.raw:  # A button has no values to check.
        wanted = _differing(situation, dict(situation.params))
        yield from _check_values(situation, wanted)
        yield from _check_topology(situation, places, wanted)
        if not _values_for(situation, places, wanted):
            yield block(Code.NO_CHANGE, "The pool already has these values.", "Change one of them.")


def _check_values(situation: PoolSituation, wanted: dict[str, Any]) -> Iterator[Guard]:
    pool, replicas = situation.pool, situation.replicas or 0
    after = replace(strategy_of(situation.records), **wanted)
    if not _PACE & wanted.keys():
        return
    pace, present = pace_of(situation.records, replicas, after), pace_of(situation.records, replicas)
    if situation.behaviour.on_change == "on-delete":
        message = "This pool's strategy is OnDelete, which has no surge and no unavailable count."
        yield block(Code.UNSUPPORTED, message, "Set only the deletion order.")
    elif pool.control and after.max_surge not in (0, 1):
        yield block(Code.UNSUPPORTED, "A control plane changes one machine at a time.", "Give 0 or 1.")
    elif pool.control and after.max_surge == 0 and replicas < 3:
        message = f"With {replicas} of them, deleting a machine first would stop the control plane."
        yield block(Code.QUORUM, message, "Scale it to 3 first.", offer="scale")
    elif pool.control and after.max_surge == 0:
        yield warn(Code.LOW_CAPACITY, "During a rollout the control plane will be one machine short.")
    elif after.max_surge in _ZERO and after.max_unavailable in _ZERO:
        message = "With no surge and none unavailable, no machine could ever be replaced."
        yield block(Code.UNSUPPORTED, message, "Raise one of the two.")
    elif replicas and not any(pace):
        message = f"In a pool of {replicas} both round to 0, so its provider could replace no machine."
        yield block(Code.UNSUPPORTED, message, "Raise one of the two.")
    elif 2 * pace.unavailable >= replicas > 0 and (
        "max_unavailable" in wanted or pace.unavailable > present.unavailable
    ):
        message = f"A rollout may then take {pace.unavailable} of its {counted(replicas, 'machine')} at once."
        yield warn(Code.LOW_CAPACITY, message)
    if situation.progress.under_way:
        yield warn(Code.ROLLOUT_UNDER_WAY, "A rollout is under way, and will take the new pace at once.")


def _check_topology(situation: PoolSituation, places: Places, wanted: dict[str, Any]) -> Iterator[Guard]:
    records = situation.records
    if owned := [_LABELS[name] for name in wanted if _set_by_topology(situation, places, name)]:
        message = (
            f"The class's template sets this pool's {listed(owned)}, and the topology would undo an edit."
        )
        yield block(
            Code.TOPOLOGY_OWNED, message, "Change it in the ClusterClass: a Cluster has no field for it."
        )
    if _inherits(situation, places) and records.worker_class is None:
        message = "The class cannot be read, so the rest of its strategy cannot be kept."
        yield block(Code.NO_FRESH_READ, message, "Put that right first.")
    if isinstance(places.holder, Cluster):
        if version := pending_version(records):
            message = f"The new values will reach this pool only with its upgrade to {version}."
            yield warn(Code.UPGRADE_PENDING, message)
        pause = pause_stopping(records, Work.ROLLOUT)
        if pause and pause.subject == places.holder.ref:
            yield block(Code.PAUSED, pause.sentence, f"Resume {places.holder.name} first.")


def draft(situation: PoolSituation, _: Effect) -> Draft:
    places, wanted = _places_of(situation), _differing(situation, dict(situation.params))
    values = _values_for(situation, places, wanted)
    settings = listed([f"{_LABELS[name]} to {value}" for name, value in wanted.items()])
    where = " in the topology's entry" if isinstance(places.holder, Cluster) else ""
    write = situation.patch(places.holder, values, f"Set {settings}{where}")
    notes = ["This starts no rollout."]
    if _inherits(situation, places) and (*places.strategy, "type") in values:
        notes.append("The rest of the class's strategy is copied into the entry, which stops following it.")
    return Draft(f"On {situation.pool.name}, set {settings}.", (write,), tuple(notes))


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    if outcome := outcome_checks.overwritten(plan, situation):
        return outcome
    if _differing(situation, plan.request.params):
        awaited = f"the topology to pass the strategy on to {situation.pool.name}"
        return outcome_checks.unfinished(plan, awaited, situation, overdue=overdue, started=False)
    return ActionOutcome("succeeded", f"{situation.pool.name} has the new strategy.")


ACTION = ActionType[PoolSituation](
    name="set-strategy",
    target="pool",
    label="Set strategy",
    description="Set how many machines a rollout adds and takes at a time, and which go first.",
    role=Role.OPERATOR,
    in_details=True,
    params=PARAMS,
    check=check,
    draft=draft,
    judge=judge,
    form=form,
    shown=lambda situation: bool(_places_of(situation).paths),
)
