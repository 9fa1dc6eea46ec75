"""Whether a topology's upgrade has succeeded."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.actions.planning import outcome_checks
from pools.actions.planning.actions.upgrade_order import (
    following_pools,
    hook_annotations,
    stays_as_it_is,
)
from pools.actions.planning.actions.upgrade_outcome import known_to_run, outdated
from pools.actions.planning.guards.controllers import any_down
from pools.actions.planning.lowered_targets import cut_short
from pools.actions.planning.movement import is_moving, last_moved, provider_is_working
from pools.actions.planning.plan import ActionOutcome, Plan
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.progress.progress import RolloutState
from pools.status.state.conditions import words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.pauses import cluster_pauses
from pools.status.state.quoting import says
from pools.status.state.thresholds import latest, thresholds
from pools.status.state.topology_waits import blocking_hook, is_failing, unreconciled
from pools.status.wording import are, listed
from topology.records.versions import same_minor, same_release, same_version


def judge(plan: Plan, situation: ClusterSituation, overdue: bool) -> ActionOutcome:
    version, pools = plan.request.params["version"], following_pools(situation)
    if outcome := outcome_checks.overwritten(plan, situation):
        return outcome
    control = situation.cluster.control_plane
    if control and all(each.pool.ref != control for each in situation.pools):
        why = f"{control.kind} {control.name} cannot be read."
        return outcome_checks.waiting(
            f"the control plane to run {version}", why, overdue=overdue, started=True
        )
    only_patch = same_minor(_version_before(plan), version)
    awaited = (each for each in pools if not (only_patch and stays_as_it_is(each, version)))
    if behind := [each for each in awaited if not _has_arrived(each, version)]:
        return _unfinished(plan, situation, behind, overdue)
    if dropped := " ".join(_dropped(plan, situation, version)):
        return ActionOutcome("diverged", f"{dropped} The other pools have been upgraded.")
    stay = [
        each.pool.name
        for each in situation.pools
        if not same_version(each.pool.version, each.records.effective(version))
    ]
    note = f" These stay as they are: {listed(stay, 20)}." if stay else ""
    known = {each.pool.name: known_to_run(each, version) for each in pools}
    if vague := [name for name, text in known.items() if text != version]:
        note = f" No patch is named for {listed(vague, 20)}, so {version} is not confirmed there.{note}"
    if vague and (exact := [name for name in known if name not in vague]):
        note = f" {are(exact)} on {version}.{note}"
    runs = known[vague[0]] if vague else version
    return ActionOutcome("succeeded", f"Every pool that was to follow runs {runs}.{note}")


def _version_before(plan: Plan) -> str:
    return str(plan.writes[0].changes[0].before)


def _dropped(plan: Plan, situation: ClusterSituation, version: str) -> Iterator[str]:
    """What became of the pools that the preview said would follow, and that were then let off."""
    present = {each.pool.uid: each for each in situation.pools}
    for awaited in plan.awaits:
        pool = present.get(awaited.uid)
        if pool is None or pool.pool.deleting or not pool.records.entry:
            yield f"{awaited.name} was removed from the topology in the meantime."
        elif not _has_arrived(pool, version):
            yield f"The upgrade of {awaited.name} was deferred in the meantime, and it is not on {version}."
        elif ended := cut_short(awaited.replicas, pool, situation.setbacks):
            yield ended


def _unfinished(
    plan: Plan, situation: ClusterSituation, behind: list[PoolSituation], overdue: bool
) -> ActionOutcome:
    version, before = plan.request.params["version"], _version_before(plan)
    # Any step counts, since an upgrade over several minor versions reaches its own version last.
    begun = [each for each in following_pools(situation) if not same_release(each.pool.version, before)]
    # A stalled pool blocks the pools after it, so report it first.
    first = min(behind, key=lambda each: each.progress.state is not RolloutState.STALLED)
    stalled = first.progress.state is RolloutState.STALLED
    hook = _holding_hook(situation, begun=bool(begun))
    moving = any(is_moving(plan, each) or provider_is_working(plan, each) for each in behind)
    # Between one pool's turn and the next, none is rolling.
    moved = latest(*map(last_moved, begun))
    lull = moved and moved > plan.at and not situation.clock.lasted(moved, thresholds().settle)
    outcome = outcome_checks.unfinished_rollout(
        plan,
        f"{listed([each.pool.name for each in behind])} to run {version}",
        first,
        overdue=overdue and not (moving or (not stalled and (hook or lull))),
        started=bool(begun),
    )
    condition = unreconciled(situation.cluster)
    told = hook or (says("Cluster API", words_of(condition)) if condition else "")
    message = outcome.message if told in outcome.message else f"{outcome.message} {told}"
    named = (replace(each, cause=f"{first.pool.name}: {each.cause}") for each in outcome.setbacks or ())
    return replace(outcome, message=message, setbacks=tuple(named))


def _holding_hook(situation: ClusterSituation, *, begun: bool) -> str:
    """A sentence, if the upgrade will carry on by itself once a hook lets it."""
    cluster, condition = situation.cluster, unreconciled(situation.cluster)
    if cluster_pauses(cluster) or any_down(situation) or (condition and is_failing(condition)):
        return ""
    if hook := blocking_hook(cluster):
        return hook.sentence
    held_by = [] if begun else hook_annotations(cluster)
    return f"It waits until {listed(held_by)} is removed from the Cluster." if held_by else ""


def _has_arrived(situation: PoolSituation, version: str) -> bool:
    up = outcome_checks.how_many_up(situation) >= (situation.replicas or 0)
    working = up and not unlocated_etcd_fault(situation.records)
    return same_version(situation.pool.version, version) and working and not outdated(situation, version)
