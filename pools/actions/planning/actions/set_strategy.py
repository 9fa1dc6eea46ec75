"""Sets how a pool rolls: how many machines it adds and gives up at a time, and which it deletes first."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions.strategy_places import (
    Places,
    inherits,
    places_of,
    set_by_topology,
    values_for,
)
from pools.actions.planning.guards import other_writers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking, warning
from pools.actions.planning.plan import ActionOutcome, Guard, Param, Plan
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.pool import count_of
from pools.status.state.pauses import Work, pause_stopping
from pools.status.state.target import pending_version
from pools.status.wording import listed
from topology.records import Cluster, Strategy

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


def _present(situation: PoolSituation) -> Strategy:
    return (situation.records.infra_pool or situation.pool).strategy


def _differing(situation: PoolSituation, params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if getattr(_present(situation), name) != value}


def form(situation: PoolSituation) -> Iterator[Param]:
    paths = places_of(situation).paths
    for param in PARAMS:
        if param.name in paths:
            value = getattr(_present(situation), param.name)
            help = (
                "1 adds a machine first, and 0 deletes one first." if situation.pool.control else param.help
            )
            yield replace(param, initial="" if value is None else str(value), help=help, asked=True)


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    records, pool, places = situation.records, situation.pool, places_of(situation)
    yield from blocking(
        state.incomplete_read(situation, effect),
        state.pool_deleting(situation, effect),
        state.frozen(situation, effect),
    )
    yield from warning(
        other_writers.applied_from_git(places.holder), other_writers.generated(situation, effect)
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
        if not values_for(situation, places, wanted):
            yield block(Code.NO_CHANGE, "The pool already has these values.", "Change one of them.")


def _check_values(situation: PoolSituation, wanted: dict[str, Any]) -> Iterator[Guard]:
    pool, replicas = situation.pool, situation.replicas or 0
    after = replace(_present(situation), **wanted)
    if not _PACE & wanted.keys():
        return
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
    elif (
        "max_unavailable" in wanted
        and 2 * (down := count_of(after.max_unavailable, replicas)) >= replicas > 0
    ):
        message = f"A rollout may then take {min(down, replicas)} of its {replicas} machines at once."
        yield warn(Code.LOW_CAPACITY, message)
    if situation.progress.under_way:
        yield warn(Code.ROLLOUT_UNDER_WAY, "A rollout is under way, and will take the new pace at once.")


def _check_topology(situation: PoolSituation, places: Places, wanted: dict[str, Any]) -> Iterator[Guard]:
    records = situation.records
    if owned := [_LABELS[name] for name in wanted if set_by_topology(situation, places, name)]:
        message = (
            f"The class's template sets this pool's {listed(owned)}, and the topology would undo an edit."
        )
        yield block(
            Code.TOPOLOGY_OWNED, message, "Change it in the ClusterClass: a Cluster has no field for it."
        )
    if inherits(situation, places) and records.worker_class is None:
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
    places, wanted = places_of(situation), _differing(situation, dict(situation.params))
    values = values_for(situation, places, wanted)
    settings = listed([f"{_LABELS[name]} to {value}" for name, value in wanted.items()])
    where = " in the topology's entry" if isinstance(places.holder, Cluster) else ""
    write = situation.patch(places.holder, values, f"Set {settings}{where}")
    notes = ["This starts no rollout."]
    if inherits(situation, places) and (*places.strategy, "type") in values:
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
    params=PARAMS,
    check=check,
    draft=draft,
    judge=judge,
    form=form,
    shown=lambda situation: bool(places_of(situation).paths),
)
