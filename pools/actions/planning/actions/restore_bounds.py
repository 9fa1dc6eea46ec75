"""Puts back the bounds that were set until a time. The worker does so then, or a person sooner."""

from collections.abc import Iterator

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions import bounds_guards
from pools.actions.planning.actions.bounds_guards import between
from pools.actions.planning.actions.bounds_places import Place, places_of
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.guards.other_writers import managers_of
from pools.actions.planning.plan import Guard, Return, ReturnPart
from pools.actions.planning.situation import PoolSituation
from topology.kube.client import FIELD_MANAGER
from topology.records import Bounds, fields
from topology.records.managers import last_applied

# An API server gives this name to whoever wrote the fields of an object that had no managers.
_NOT_AN_EDITOR = {FIELD_MANAGER, "before-first-apply"}


def pending(situation: PoolSituation) -> Return | None:
    """The newest return that no later edit has overtaken."""
    return next((each for each in situation.returns if not _overtaken(situation, each)), None)


def _place_of(situation: PoolSituation, part: ReturnPart) -> Place | None:
    return next((each for each in places_of(situation) if each.holder.uid == part.uid), None)


def _is_back(situation: PoolSituation, place: Place, part: ReturnPart) -> bool:
    return all(situation.value(place.holder, each.steps) == each.after for each in part.changes)


def _overtaken(situation: PoolSituation, returns: Return) -> str:
    """The newer edit that this return would overwrite, if there is one."""
    if returns.pool != situation.pool.uid:
        return f"{situation.pool.name} was deleted, and another pool has its name."
    for part in returns.parts:
        place, subject = _place_of(situation, part), f"{part.ref.kind} {part.ref.name}"
        if place is None:
            return f"The pool's bounds are no longer those of {subject}."
        if _is_back(situation, place, part):
            continue
        if any(situation.value(place.holder, each.steps) != each.before for each in part.changes):
            now = "removed" if place.bounds.max is None else f"changed to {between(place.bounds)}"
            return f"Someone has since edited {subject}: its bounds were {now}."
        # A write that changes a field becomes its only manager, so any other has set it since.
        ours = {each.steps: each.before for each in part.changes if each.before != each.after}
        managers = {name for path in ours for name in managers_of(situation, place.holder, path)}
        if others := sorted(managers - _NOT_AN_EDITOR):
            return f"The field manager “{others[0]}” has since written the bounds of {subject}."
        # Client-side apply takes over no field that has its value already.
        manifest = last_applied(situation.raw.get(place.holder.ref, {}))
        if any(fields.value_at(manifest, path) == value for path, value in ours.items()):
            return f"The manifest that was last applied to {subject} has the new bounds too."
    return ""


def _to_restore(situation: PoolSituation, returns: Return) -> list[tuple[Place, ReturnPart]]:
    """The autoscaler's bounds come first, so that it never asks for more than its group allows."""
    parts = {each.uid: each for each in returns.parts}
    found = ((place, parts.get(place.holder.uid)) for place in places_of(situation))
    return [(place, part) for place, part in found if part and not _is_back(situation, place, part)]


def _old_bounds(place: Place, part: ReturnPart, returns: Return) -> Bounds:
    if place.kind == "autoscaler":
        return returns.bounds
    return Bounds(
        **{place.paths[each.steps]: each.after for each in part.changes if each.steps in place.paths}
    )


def check(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    # An object that cannot be read would look like an edit.
    if unread := list(bounds_guards.check_pool(situation, effect)):
        yield from unread
        return
    returns, instead = pending(situation), "Set the bounds that you want."
    if not situation.returns:
        yield block(Code.NO_PREVIOUS, "No bounds are waiting to return.", instead, offer="set-bounds")
    elif returns is None:
        yield block(Code.NEWER_EDIT, _overtaken(situation, situation.returns[0]), instead, offer="set-bounds")
    elif not _to_restore(situation, returns):
        yield block(Code.NO_CHANGE, "The pool has its old bounds already.", instead, offer="set-bounds")
    else:
        yield from bounds_guards.check_freeze(situation, places_of(situation)[0].bounds, returns.bounds)
        for place, part in _to_restore(situation, returns):
            old = _old_bounds(place, part, returns)
            yield from bounds_guards.check_holder(situation, place)
            if place.kind == "limits" and (situation.replicas or 0) < (old.min or 0):
                message = f"The pool wants {situation.replicas}, which the old minimum of {old.min} forbids."
                yield block(
                    Code.OUTSIDE_BOUNDS, message, f"Scale the pool to {old.min} first.", offer="scale"
                )
            yield from bounds_guards.check_size(situation, place, old)


def draft(situation: PoolSituation, _: Effect) -> Draft:
    returns = pending(situation)
    assert returns
    writes, destructive = [], False
    for place, part in _to_restore(situation, returns):
        old = _old_bounds(place, part, returns)
        values = {each.steps: each.after for each in part.changes if each.before != each.after}
        summary = "Remove the bounds" if old.max is None else f"Put the bounds back to {between(old)}"
        writes.append(situation.patch(place.holder, values, f"{summary} on {part.ref.kind} {part.ref.name}"))
        destructive |= bounds_guards.ends_instances(situation, place, old)
    name = situation.pool.name
    sentence = f"Put the bounds of {name} back to {between(returns.bounds)}."
    return Draft(
        f"Remove the bounds of {name} again." if returns.bounds.max is None else sentence,
        tuple(writes),
        destructive=destructive,
        supersedes=(returns.of, *(each.of for each in situation.returns if each is not returns)),
    )


ACTION = ActionType[PoolSituation](
    name="restore-bounds",
    target="pool",
    label="Restore bounds",
    description="Put back the bounds that were set until a time.",
    role=Role.OPERATOR,
    in_git=False,
    check=check,
    draft=draft,
    judge=bounds_guards.judge,
    # Its button is in the notice of the return, which only the log knows of.
    shown=lambda situation: False,
)
