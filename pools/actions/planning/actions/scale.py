"""Changes a pool's replicas, in the object whose value will not be overwritten."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.replacement import held_by_preflight
from pools.actions.planning.plan import ActionOutcome, Guard, Param, Plan
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.choice import Victims
from pools.actions.planning.victims.pool import is_predictable, scale_down_victims
from pools.status.state.behaviour import behaviour_of
from pools.status.wording import are, counted, listed
from topology.graph.joined import PoolRecords
from topology.records import PoolType

REPLICAS = Param("replicas", "Replicas", "count", "How many machines the pool should have.", required=True)
# A typo multiplies by ten, while doubling a small pool is routine.
JUMP_FACTOR, JUMP_MACHINES = 5, 9


def _of_pods(records: PoolRecords) -> bool:
    return records.pool.control is not None and not records.has_machines


def _size(number: int, records: PoolRecords) -> str:
    return counted(number, "replica" if _of_pods(records) else "machine")


def effect(situation: PoolSituation) -> Effect:
    wanted = situation.params.get("replicas")
    if wanted is None or wanted >= (situation.replicas or 0):
        return Effect(GuardColumn.SCALE_UP, replicas=wanted)
    return Effect(
        GuardColumn.SCALE_DOWN, scale_down_victims(situation.records, wanted, situation.now), wanted
    )


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    current, wanted = situation.replicas, effect.replicas
    if current is None:
        message = f"This {situation.pool.kind} has no replicas to change."
        yield block(Code.UNSUPPORTED, message, "Its provider decides how many machines it has.")
    elif wanted == current:
        yield block(Code.NO_CHANGE, f"Replicas is already {current}.", "Choose another number.")
    elif wanted is not None and wanted >= max(current * JUMP_FACTOR, current + JUMP_MACHINES):
        yield warn(
            Code.LARGE_JUMP, f"This takes the pool from {current} to {_size(wanted, situation.records)}."
        )
    elif effect.column is GuardColumn.SCALE_DOWN:
        yield from _check_shrinking(situation, effect)


def _check_shrinking(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    starting = [
        name for name, state in situation.states.items() if state.state in ("provisioning", "joining")
    ]
    records = situation.records
    present = len(records.machines if records.has_machines else records.pool.provider_ids)
    if _of_pods(records):
        present = records.pool.reported_replicas or 0
    if starting:
        stuck = any(situation.states[name].problem for name in starting)
        doing = "not in service" if stuck else "still starting"
        yield warn(Code.UNSETTLED, f"The pool is unsettled: {are(starting)} {doing}.")
    elif present != situation.replicas:
        message = f"The pool is unsettled: it has {_size(present, records)}, not {situation.replicas}."
        yield warn(Code.UNSETTLED, message)
    if records.pool.type is PoolType.MACHINE_POOL and is_predictable(records) and effect.victims.possible:
        yield warn(
            Code.MAY_PICK_AGAIN,
            "The provider picks by chance here, and may pick again while its first pick drains.",
            "To be sure which machine goes, remove that one instead.",
        )


def draft(situation: PoolSituation, effect: Effect) -> Draft:
    assert effect.replicas is not None
    current = situation.replicas or 0
    sentence = f"Scale {situation.pool.name} from {current} to {effect.replicas}."
    shrinks = effect.column is GuardColumn.SCALE_DOWN
    result = _who_goes(situation, effect) if shrinks else _who_comes(situation, effect.replicas)
    if not shrinks and held_by_preflight(situation, effect):
        result = "It gains no machine for now."
    write, notes = situation.set_replicas(effect.replicas), tuple(_notes(situation, effect.victims))
    return Draft(f"{sentence} {result}", (write,), notes, destructive=shrinks)


def _notes(situation: PoolSituation, victims: Victims) -> Iterator[str]:
    machines, at_risk = situation.records.machines, victims.certain | victims.possible
    if counted_in := [each.name for each in machines if each.deleting and each.name in victims.certain]:
        yield f"{are(counted_in)} already being deleted, and will not be replaced."
    # Users often assume that a scale-down deletes broken machines first, so say when it will not.
    spared = [each.name for each in machines if not each.deleting and each.name not in at_risk]
    broken = [name for name in spared if situation.states[name].problem and name not in situation.working]
    if broken and at_risk & situation.perhaps_working:
        yield f"{are(broken)} not ready, and will stay. To choose which machine goes, remove that one."


def _who_comes(situation: PoolSituation, replicas: int) -> str:
    machines, current = situation.records.machines, situation.replicas or 0
    gains = f"It gains {_size(replicas - current, situation.records)}"
    leaving = [each.name for each in machines if each.deleting]
    if leaving and len(machines) > current:
        return f"{gains}, once {listed(leaving)} {'has' if len(leaving) == 1 else 'have'} gone."
    return f"{gains}."


def _who_goes(situation: PoolSituation, effect: Effect) -> str:
    records, victims = situation.records, effect.victims
    if _of_pods(records):
        return "Its replicas are Pods, which its provider ends."
    if not records.has_machines or not (is_predictable(records) or victims.certain):
        chooser = f"The {records.profile.title}" if records.profile else "The provider"
        return f"{chooser} chooses which go." if effect.replicas else "Every instance goes."
    certain, possible = sorted(victims.certain), sorted(victims.possible)
    draws = max(len(records.machines) - (effect.replicas or 0) - len(certain), 1)
    parts = [f"{listed(certain)} will go."] if certain else []
    if possible:
        some = "One" if draws == 1 else str(draws) if draws < len(possible) else "Some"
        parts.append(f"{some} of these will go{' too' if certain else ''}: {listed(possible, 5)}.")
    return " ".join(parts) or "No machine goes, since it has no more than that now."


def _why_undrained(records: PoolRecords) -> str:
    profile = records.profile if records.pool.type is PoolType.MACHINE_POOL else None
    if profile and behaviour_of(records).cloud_picks and profile.cloud_drains != "yes":
        drains = "does not drain it" if profile.cloud_drains == "no" else "may not drain it"
        return f"The cloud picks the instance and {drains}, so count on no disruption budget."
    return ""


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    assert plan.capacity
    before, after = plan.capacity.desired or 0, plan.capacity.desired_after or 0
    has_machines, pool = situation.records.has_machines, situation.pool
    if has_machines and after < before:
        return outcome_checks.judge_shrunk(plan, situation, overdue)
    if outcome := outcome_checks.overwritten(plan, situation):
        return outcome
    unready = 0
    if has_machines:
        new = outcome_checks.newcomers(plan, situation)
        stayed = outcome_checks.names_of(outcome_checks.untouched(plan.members, situation))
        present, unready = (
            len(new) + len(stayed),
            sum(situation.states[name].ready is False for name in stayed),
        )
        came = situation.ready.issuperset(new) and (new or len(situation.ready) >= after)
        done, started = present >= after and bool(came), bool(new)
    elif pool.type is PoolType.CONTROL_PLANE:
        present = pool.reported_replicas or 0
        done, started = present == after == outcome_checks.how_many_up(situation), present != before
    else:
        present = len(pool.provider_ids)
        done = present == after if after < before else outcome_checks.how_many_up(situation) >= after
        started = set(pool.provider_ids) != set(plan.instances)
    if done:
        note = f", {unready} of them not ready" if unready else ""
        return ActionOutcome("succeeded", f"The pool has {_size(present, situation.records)}{note}.")
    return outcome_checks.unfinished(
        plan,
        _size(after, situation.records),
        situation,
        overdue=overdue,
        started=started,
        needs_new=after > before,
    )


ACTION = ActionType[PoolSituation](
    name="scale",
    target="pool",
    label="Scale",
    description="Change how many machines the pool has.",
    role=Role.ON_CALL,
    params=(REPLICAS,),
    effect=effect,
    check=check,
    draft=draft,
    judge=judge,
    needs_role=lambda _, effect: Role.OPERATOR if effect.column is GuardColumn.SCALE_DOWN else Role.ON_CALL,
    form=lambda situation: [replace(REPLICAS, initial=str(situation.replicas or 0))],
    detail="to {replicas}".format_map,
    exempt=lambda _, effect: effect.column is GuardColumn.SCALE_UP,
    why_undrained=_why_undrained,
)
