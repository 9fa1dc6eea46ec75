"""Sets a pool's minimum and maximum where they count, for good or until a time."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions import bounds_guards, restore_bounds
from pools.actions.planning.actions.bounds_guards import between
from pools.actions.planning.actions.bounds_places import Place, class_bounds, places_of
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.plan import Change, Guard, Param, Return, ReturnPart, Write
from pools.actions.planning.situation import PoolSituation
from pools.status.state.pauses import in_words
from topology.records import Bounds, Cluster, InfraPool, PoolType

LONGEST = timedelta(days=30)

MIN = Param("min", "Minimum", "count", "The fewest machines that the pool may have.", asked=True)
MAX = Param("max", "Maximum", "count", "The most machines that the pool may have.", asked=True)
UNTIL = Param(
    "until",
    "Until",
    "time",
    f"The old bounds come back then, at most {LONGEST.days} days from now. Leave empty to keep the new ones.",
)


def form(situation: PoolSituation) -> Iterator[Param]:
    now = next((each.bounds for each in places_of(situation)), Bounds())
    for param, value in ((MIN, now.min), (MAX, now.max)):
        yield replace(param, initial="" if value is None else str(value))
    yield UNTIL


def _until(situation: PoolSituation) -> datetime | None:
    until = situation.params.get("until")
    return datetime.fromisoformat(until) if until else None


def _wanted(situation: PoolSituation) -> list[tuple[Place, Bounds]]:
    """Each place with its new bounds. A group's limits are only ever widened to hold the autoscaler's."""
    main, *groups = places_of(situation)
    given = {name: situation.params[name] for name in ("min", "max") if name in situation.params}
    after = replace(main.bounds, **given)
    wanted = [(main, replace(after, min=after.min or 0))]
    for group in groups if after.max else ():
        sizes = [group.bounds.min or 0, group.bounds.max or 0, *given.values()]
        wanted.append((group, Bounds(min(sizes), max(sizes))))
    return wanted


def _changed(situation: PoolSituation) -> list[tuple[Place, Bounds]]:
    """The group comes first, so that the autoscaler never asks for more than it allows."""
    return [(place, after) for place, after in reversed(_wanted(situation)) if place.values(after)]


def only_raises(situation: PoolSituation) -> bool:
    """Whether neither bound falls, also against those that are to return, and no autoscaler is turned on."""
    if not places_of(situation):
        return False
    (place, after), pending = _wanted(situation)[0], restore_bounds.pending(situation)
    if pending and (until := _until(situation)) and until < pending.at:
        return False  # An earlier return is a `restore-bounds` by another name.
    earlier = [place.bounds, *([pending.bounds] if pending else [])]
    return all(each.max and bounds_guards.rises(each, after) for each in earlier)


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    yield from bounds_guards.check_pool(situation, effect)
    if not places_of(situation):
        yield _no_place(situation)
        return
    place, after = _wanted(situation)[0]
    if situation.scaled_by_topology and place.kind == "autoscaler":
        message = (
            f"The topology fixes this pool at {situation.replicas}, and an entry cannot also have bounds."
        )
        instead = "Scale it, or remove replicas from its entry to hand it to an autoscaler."
        yield block(Code.TOPOLOGY_OWNED, message, instead, offer="scale")
    if not situation.raw and not situation.params:  # A button has no values to check.
        return
    if refusal := _refusal(situation, place, after):
        yield refusal
        return
    yield from bounds_guards.check_freeze(situation, place.bounds, after)
    for each, _ in _changed(situation):
        yield from bounds_guards.check_holder(situation, each)
    yield from bounds_guards.check_size(situation, place, after)
    yield from _check_autoscaler(situation, place, after)
    yield from _check_return(situation, place, after)


def _no_place(situation: PoolSituation) -> Guard:
    if situation.pool.type is PoolType.CONTROL_PLANE:
        return block(Code.UNSUPPORTED, "A control plane has no bounds.", "Scale it.", offer="scale")
    if situation.pool.replicas_managed_by is not None:
        message = "An autoscaler outside Cluster API sizes this pool, and keeps its bounds to itself."
        return block(Code.UNSUPPORTED, message, "Set them in that autoscaler.")
    message = (
        f"This {bounds_guards.title_of(situation)} does not autoscale, so it has no bounds. "
        "Giving it some would hand its size to the cloud."
    )
    return block(
        Code.NOT_AUTOSCALED, message, "Scale it, or turn on autoscaling in its manifest.", offer="scale"
    )


def _refusal(situation: PoolSituation, place: Place, after: Bounds) -> Guard | None:
    """Why these values make no sense."""
    until, pending = _until(situation), restore_bounds.pending(situation)
    if after.max is None:
        return block(Code.UNSUPPORTED, "The pool has no maximum yet.", "Give a maximum too.")
    if (after.min or 0) > after.max:
        message = f"A minimum of {after.min} is above a maximum of {after.max}."
        return block(Code.UNSUPPORTED, message, "Lower the minimum, or raise the maximum.")
    if until and until <= situation.now:
        return block(Code.UNSUPPORTED, f"{in_words(until)} has passed.", "Choose a later time.")
    if until and until > situation.now + LONGEST:
        message = f"{in_words(until)} is over {LONGEST.days} days away."
        return block(Code.UNSUPPORTED, message, "Choose an earlier time, or none.")
    if until and isinstance(place.holder, InfraPool) and place.bounds.max is None:
        message = f"{place.holder.kind} {place.holder.name} states no bounds, so none could be put back."
        return block(Code.NO_PREVIOUS, message, "Set them without a time.")
    if not _changed(situation) and not (pending and pending.at != until):
        return block(Code.NO_CHANGE, f"The bounds are already {between(after)}.", "Change one of them.")
    return None


def _check_autoscaler(situation: PoolSituation, place: Place, after: Bounds) -> Iterator[Guard]:
    if place.kind != "autoscaler":
        return
    if not after.max:
        message = "A maximum of 0 removes no machine: it makes the autoscaler leave the pool alone, as it is."
        yield warn(Code.NOT_AUTOSCALED, message)
    elif not place.bounds.max:
        message = (
            "The cluster autoscaler does not size this pool now. If one runs for its cluster, it will begin "
            "to add and remove machines. If none does, the bounds only limit scaling from here."
        )
        yield warn(Code.NOT_AUTOSCALED, message)


def _check_return(situation: PoolSituation, place: Place, after: Bounds) -> Iterator[Guard]:
    until, pending = _until(situation), restore_bounds.pending(situation)
    if pending and not until:
        message = f"{pending.summary} at {in_words(pending.at)}. This cancels that, and the new bounds stay."
        yield warn(Code.RETURN_PENDING, message)
    old = pending.bounds if pending else place.bounds
    undrained = bounds_guards.why_undrained(situation)
    if until and undrained and place.kind == "cloud" and (old.max or 0) < (after.max or 0):
        title = bounds_guards.title_of(situation)
        message = f"When the maximum returns to {old.max}, the {title} shrinks to fit. It {undrained}."
        yield warn(Code.NO_DRAIN, message)


def draft(situation: PoolSituation, _: Effect) -> Draft:
    (place, after), changed = _wanted(situation)[0], _changed(situation)
    writes = [_write(situation, each, bounds, reversible=each != place) for each, bounds in changed]
    returns = _return(situation, changed)
    # Pages show the time itself, in the reader's zone.
    until = " for a limited time" if returns else ""
    was = "It has none now" if place.bounds.max is None else f"They are {between(place.bounds)} now"
    sentence = f"Set the bounds of {situation.pool.name} to {between(after)}{until}. {was}."
    if not writes:
        # Only the return changes. The patch carries the action's ID alone, and proves the permission.
        writes = [situation.patch(place.holder, {}, f"Keep the bounds {between(after)}")]
        sentence = f"Keep the bounds of {situation.pool.name} {between(after)}{until or ' for good'}."
    return Draft(
        sentence,
        tuple(writes),
        tuple(_notes(situation, changed, returns)),
        destructive=bounds_guards.ends_instances(situation, place, after),
        returns=returns,
        supersedes=tuple(each.of for each in situation.returns),
    )


def _write(situation: PoolSituation, place: Place, after: Bounds, *, reversible: bool) -> Write:
    whose = "autoscaler" if place.kind == "autoscaler" else bounds_guards.title_of(situation)
    where = " in the topology's entry" if isinstance(place.holder, Cluster) else ""
    summary = f"Set the {whose}'s bounds to {between(after)}{where}"
    return situation.patch(place.holder, place.values(after), summary, reversible=reversible)


def _return(situation: PoolSituation, changed: list[tuple[Place, Bounds]]) -> Return | None:
    """It keeps the original values of a return that it takes the place of."""
    until, pending = _until(situation), restore_bounds.pending(situation)
    if until is None:
        return None
    parts = {each.ref: each for each in pending.parts} if pending else {}
    for place, after in changed:
        holder, values = place.holder, place.values(after)
        originals = (
            {each.steps: each.after for each in parts[holder.ref].changes} if holder.ref in parts else {}
        )
        now = {path: situation.value(holder, path) for path in place.paths}
        changes = (Change(path, values.get(path, now[path]), originals.get(path, now[path])) for path in now)
        parts[holder.ref] = ReturnPart(holder.ref, holder.uid, tuple(changes))
    if all(each.before == each.after for part in parts.values() for each in part.changes):
        return None
    old = pending.bounds if pending else places_of(situation)[0].bounds
    summary = "The bounds are removed again" if old.max is None else f"The bounds return to {between(old)}"
    return Return(
        action=restore_bounds.ACTION.name,
        of=situation.action_id,
        pool=situation.pool.uid,
        at=until,
        summary=summary,
        bounds=old,
        meanwhile=_wanted(situation)[0][1],
        parts=tuple(parts.values()),
    )


def _notes(
    situation: PoolSituation, changed: list[tuple[Place, Bounds]], returns: Return | None
) -> Iterator[str]:
    places, title = places_of(situation), bounds_guards.title_of(situation)
    for place, after in changed:
        if place != places[0]:
            yield f"The {title} would refuse such a size, so its own bounds widen to {between(after)}."
        elif place.kind == "limits":
            yield f"Nothing is known to autoscale this pool. The bounds are the {title}'s limits for a scale."
        elif isinstance(place.holder, Cluster) and class_bounds(situation):
            yield "The entry's bounds take the place of its class's. Other pools of the class keep theirs."
    if places[0].kind == "cloud" and situation.pool.autoscaler:
        yield "The cluster autoscaler's annotations stay as they are, since the cloud sizes this pool."
    if returns and (pending := restore_bounds.pending(situation)):
        yield f"This takes the place of the return at {in_words(pending.at)}, and keeps its original bounds."
    if returns and any(each.kind == "limits" for each in places):
        yield f"The return waits while the pool's replicas are outside the {title}'s old bounds."


ACTION = ActionType[PoolSituation](
    name="set-bounds",
    target="pool",
    label="Set bounds",
    description="Set the fewest and the most machines that the pool may have, for good or until a time.",
    role=Role.OPERATOR,
    in_details=True,
    params=(MIN, MAX, UNTIL),
    check=check,
    draft=draft,
    judge=bounds_guards.judge,
    form=form,
    shown=lambda situation: bool(places_of(situation)),
)
