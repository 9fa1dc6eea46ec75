"""The guards that setting bounds and restoring them share, and the outcome of both."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.actions.planning import outcome_checks
from pools.actions.planning.action import Effect
from pools.actions.planning.actions.bounds_places import ENDINGS, Place, annotated, class_bounds, places_of
from pools.actions.planning.guards import other_writers, providers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking, warning
from pools.actions.planning.plan import ActionOutcome, Change, Guard, Plan, PoolStep
from pools.actions.planning.situation import PoolSituation
from pools.status.state.pauses import Work, pause_stopping, pauses
from pools.status.state.target import pending_version
from pools.status.wording import counted
from topology.records import Bounds, Cluster, InfraPool
from topology.records.raw import parse_number


def between(bounds: Bounds) -> str:
    return f"between {bounds.min or 0} and {bounds.max}"


def check_pool(situation: PoolSituation, effect: Effect) -> Iterator[Guard]:
    yield from blocking(state.incomplete_read(situation, effect), state.pool_deleting(situation, effect))


def rises(before: Bounds, after: Bounds) -> bool:
    return before.max is not None and (after.max or 0) >= before.max and (after.min or 0) >= (before.min or 0)


def check_freeze(situation: PoolSituation, before: Bounds, after: Bounds) -> Iterator[Guard]:
    """A freeze allows scaling up, and so also bounds that only rise."""
    yield from (warning if rises(before, after) else blocking)(state.frozen(situation, Effect()))


def check_holder(situation: PoolSituation, place: Place) -> Iterator[Guard]:
    """Whether a write to this place would reach the pool, and last."""
    records, holder = situation.records, place.holder
    yield from warning(
        other_writers.applied_from_git(holder),
        other_writers.generated(situation, Effect())
        or other_writers.also_writes(holder, "workers" if isinstance(holder, Cluster) else "bounds"),
    )
    stopping = {"cluster", "topology" if isinstance(holder, Cluster) else "infrastructure"}
    pause = next((each for each in pauses(records) if each.kind in stopping), None)
    if pause and holder is not situation.pool:
        yield block(Code.PAUSED, pause.sentence, f"Resume {pause.subject.name} first.")
    elif pause := pause_stopping(records, Work.SCALE):
        yield warn(Code.PAUSED, f"{pause.sentence} The autoscaler can add no machine until it is resumed.")
    if isinstance(holder, Cluster) and (version := pending_version(records)):
        yield warn(
            Code.UPGRADE_PENDING, f"The bounds will reach this pool only with its upgrade to {version}."
        )
    if isinstance(holder, InfraPool):
        yield from warning(providers.provider_failing(situation, Effect()))
        if any(other_writers.set_by_topology(situation, holder, path) for path in place.paths):
            message = (
                f"The class's template sets the bounds of {holder.name}, and the topology would undo an edit."
            )
            yield block(Code.TOPOLOGY_OWNED, message, "Change them in the ClusterClass, or in its variable.")


def check_size(situation: PoolSituation, place: Place, after: Bounds) -> Iterator[Guard]:
    """What happens where the pool's present size is outside the new bounds."""
    size, low, high = size_of(situation, place), after.min or 0, after.max
    if size is None or high is None or low <= size <= high or (place.kind == "autoscaler" and not high):
        return
    title = title_of(situation)
    if size < low:
        result = {
            "autoscaler": "The autoscaler adds a machine only when Pods need it, so this may add none.",
            "cloud": f"It is up to the {title} whether it adds any before Pods need them.",
            "limits": f"This adds no machine, and the {title} refuses every update until the pool is scaled.",
        }[place.kind]
        guard = warn(Code.OUTSIDE_BOUNDS, f"The pool wants {size}, below a minimum of {low}. {result}")
        yield guard if place.kind == "cloud" else _with_scale(guard, low, "next")
        return
    above = f"The pool wants {size}, above a maximum of {high}."
    if place.kind == "autoscaler":
        result = "The autoscaler removes a machine only when no Pod needs it, so this may remove none."
        yield _with_scale(warn(Code.OUTSIDE_BOUNDS, f"{above} {result}"), high, "next")
    elif place.kind == "limits":
        message = f"{above} The {title} would refuse that, and every update after it."
        guard = block(Code.OUTSIDE_BOUNDS, message, f"Scale the pool to {high} first.")
        yield _with_scale(guard, high, "first")
    else:
        ends = f"The {title} may end {counted(size - high, 'instance')} at once, and chooses which."
        yield warn(Code.OUTSIDE_BOUNDS, f"{above} {ends}")
        if undrained := why_undrained(situation):
            yield warn(Code.NO_DRAIN, f"The {title} {undrained}, so count on no disruption budget.")


def _with_scale(guard: Guard, replicas: int, order: str) -> Guard:
    return replace(guard, offer="scale", step=PoolStep("scale", {"replicas": replicas}, order))


def ends_instances(situation: PoolSituation, place: Place, after: Bounds) -> bool:
    return place.kind == "cloud" and after.max is not None and (size_of(situation, place) or 0) > after.max


def why_undrained(situation: PoolSituation) -> str:
    drains = situation.records.profile.cloud_drains if situation.records.profile else "unknown"
    return {"yes": "", "no": "does not drain the instances that it ends"}.get(
        drains, "may not drain the instances that it ends"
    )


def size_of(situation: PoolSituation, place: Place) -> int | None:
    """Where the cloud sizes a pool, its replicas lag or never follow."""
    if place.kind == "cloud":
        return max(situation.status.summary.desired or 0, len(situation.records.provider_ids))
    return situation.replicas


def title_of(situation: PoolSituation) -> str:
    return situation.records.profile.title if situation.records.profile else "cloud"


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    if outcome := outcome_checks.overwritten(plan, situation):
        return outcome
    name, places = situation.pool.name, places_of(situation)
    through_topology = (
        each for write in plan.writes if write.ref.kind == "Cluster" for each in write.changes
    )
    if not all(_has_arrived(situation, change) for change in through_topology):
        awaited = f"the topology to pass the bounds on to {name}"
        return outcome_checks.unfinished(plan, awaited, situation, overdue=overdue, started=False)
    written = {write.ref for write in plan.writes if write.changes}
    for place in places:
        in_cloud = isinstance(place.holder, InfraPool) and place.holder.ref in written
        if in_cloud and (why := _why_not_taken(situation, place)):
            awaited = f"the {title_of(situation)} to take the bounds"
            return outcome_checks.waiting(awaited, why, overdue=overdue, started=True)
    if not places or places[0].bounds.max is None:
        return ActionOutcome("succeeded", f"{name} has no bounds.")
    message = f"The bounds of {name} are {between(places[0].bounds)}."
    if isinstance(places[0].holder, InfraPool):
        message += " Its provider passes them to the cloud, and reports no error so far."
    return ActionOutcome("succeeded", message)


def _has_arrived(situation: PoolSituation, change: Change) -> bool:
    key, on_pool = change.steps[-1], situation.pool.meta.annotations
    if change.after is not None:
        return bool(on_pool.get(key) == change.after)
    name = next(name for name, ending in ENDINGS.items() if key.endswith(ending))
    if inherited := class_bounds(situation):
        return bool((getattr(annotated(on_pool), name) or 0) == getattr(inherited, name))
    return parse_number(on_pool.get(key)) != parse_number(change.before)


def _why_not_taken(situation: PoolSituation, place: Place) -> str:
    size, bounds = situation.replicas or 0, place.bounds
    if place.kind == "limits" and not (bounds.min or 0) <= size <= (bounds.max or 0):
        return f"It refuses them while the pool wants {size}. Scale the pool to {between(bounds)}."
    error = providers.provider_failing(situation, Effect())
    return error.message if error else ""
