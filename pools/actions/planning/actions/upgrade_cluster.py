"""Raises a topology's version. The control plane goes first, and the pools follow unless deferred."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions import upgrade
from pools.actions.planning.actions import upgrade_skew as skew
from pools.actions.planning.guards import other_writers, state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.controllers import any_down
from pools.actions.planning.guards.table import blocking, shared_guards, warning
from pools.actions.planning.lowered_targets import cut_short
from pools.actions.planning.movement import is_moving, last_moved, provider_is_working
from pools.actions.planning.plan import ActionOutcome, Guard, Param, Plan, PlannedPool
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.progress.progress import RolloutState
from pools.status.state.conditions import words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.pauses import cluster_pauses
from pools.status.state.quoting import says
from pools.status.state.thresholds import latest, thresholds
from pools.status.state.topology_waits import blocking_hook, is_failing, unreconciled
from pools.status.wording import are, listed
from topology.records import Cluster, PoolType, Topology, fields, keys
from topology.records.versions import parse_version, same_minor, same_release, same_version

# A pool that cannot upgrade delays only itself, so most pool-level blocks are only warnings here.
_BLOCKS_THE_CLUSTER = {Code.FROZEN, Code.QUORUM, Code.CONTROL_PLANE_SIZE}
_CHECKED_FOR_THE_CLUSTER = {Code.UPGRADE_PENDING, Code.GITOPS, Code.GENERATED, Code.OTHER_WRITER}


def _is_deferred(pool: PoolSituation, topology: Topology) -> bool:
    entry = pool.records.entry
    return entry is not None and (
        entry.deferred
        or any(
            each.holds_sequence
            for each in topology.entries
            if each.type is entry.type and each.index <= entry.index
        )
    )


def _following(situation: ClusterSituation) -> list[PoolSituation]:
    topology = situation.cluster.topology
    return [
        each
        for each in situation.pools
        if topology and each.records.entry and not _is_deferred(each, topology)
    ]


def check(situation: ClusterSituation, _: Effect) -> Iterator[Guard]:
    cluster = situation.cluster
    if cluster.topology is None:
        message = "This Cluster has no topology, and so no version of its own."
        yield block(Code.UNSUPPORTED, message, "Upgrade its control plane, and then each pool.")
        return
    yield from blocking(state.being_deleted(cluster), state.freeze_on(cluster, now=situation.now))
    for pause in cluster_pauses(cluster):
        yield block(Code.PAUSED, pause.sentence, f"Resume {cluster.name} first.", offer="resume")
    yield from warning(other_writers.applied_from_git(cluster), other_writers.also_writes(cluster, "version"))
    if held_by := _hook_annotations(cluster):
        yield warn(
            Code.UPGRADE_HELD,
            f"The Cluster is annotated {listed(held_by)}. Where Cluster API's RuntimeSDK feature is on, the "
            "upgrade starts only when that is removed, whatever the time is then.",
        )
    if version := situation.params.get("version"):
        yield from _check_patch(situation, version)
        yield from _check_version(situation, cluster.topology, version)
        for pool in _following(situation):
            yield from upgrade.gated(pool.pool, version)
            if not _stays_as_it_is(pool, version):
                yield from _check_pool(situation, pool)
        for pool in situation.pools:
            if pool.records.entry:
                yield from upgrade.misspelt(pool.pool, version)


def _check_version(situation: ClusterSituation, topology: Topology, version: str) -> Iterator[Guard]:
    wanted, present, cluster_class = (
        parse_version(version),
        parse_version(topology.version),
        situation.cluster_class,
    )
    behind = [
        each.pool.name
        for each in situation.pools
        if each.records.entry and not all(same_version(one, topology.version) for one in _running(each))
    ]
    if behind:
        message = f"The upgrade to {topology.version} has not finished: {are(behind)} still behind."
        code = Code.ROLLOUT_UNDER_WAY if version == topology.version else Code.UPGRADE_PENDING
        yield block(code, message, "Let it finish, lifting any deferral, before the next.")
    elif version == topology.version:
        yield block(
            Code.NO_CHANGE, f"The topology's version is already {version}.", "Choose another version."
        )
    if not (wanted and present):
        return
    offered = cluster_class.kubernetes_versions if cluster_class else ()
    if wanted.order < present.order:
        yield block(Code.DOWNGRADE, f"A topology cannot go back from {present}.", "Choose a newer version.")
    elif offered and version not in offered:
        yield block(
            Code.VERSION_SKEW, f"The class does not list {version}.", f"Choose from {listed(offered, 10)}."
        )
    elif skew.minors_between(present, wanted) > 1 and not (
        offered or (cluster_class and cluster_class.plans_upgrades)
    ):
        yield skew.one_minor_at_a_time(present)
    following = [each.pool.ref for each in _following(situation)]
    yield from skew.left_behind(
        (each.pool for each in situation.pools if each.pool.ref not in following), wanted
    )


def _running(situation: PoolSituation) -> list[str]:
    records = situation.records
    kubelets = (machine.version for machine in records.machines if machine.version)
    running = (*skew.versions_of(records.pool), *kubelets)
    return [*filter(None, [records.pool.version]), *(records.effective(str(each)) for each in running)]


def _stays_as_it_is(pool: PoolSituation, version: str) -> bool:
    """The control plane's guards count even so, since the workers wait for it."""
    return upgrade.ignores_patch(pool.records, version) and pool.pool.type is not PoolType.CONTROL_PLANE


def _check_patch(situation: ClusterSituation, version: str) -> Iterator[Guard]:
    following, topology = _following(situation), situation.cluster.topology
    ignoring = [each.records for each in following if upgrade.ignores_patch(each.records, version)]
    if ignoring and topology and topology.version != version:
        guard = upgrade.ignored_patch(ignoring, version)
        others_take_it = len(ignoring) < len(following)
        yield warn(Code.PROVIDER_IGNORES, f"{guard.message} {guard.instead}") if others_take_it else guard


def _check_pool(situation: ClusterSituation, of: PoolSituation) -> Iterator[Guard]:
    pool, hardware = of.pool, of.records.hardware
    for guard in shared_guards(of, upgrade.ACTION.effect(of)):
        if guard.code not in _CHECKED_FOR_THE_CLUSTER:
            holds_all = guard.code in _BLOCKS_THE_CLUSTER or pool.type is PoolType.CONTROL_PLANE
            level = guard.level if holds_all else "warn"
            yield replace(guard, level=level, message=f"{pool.name}: {guard.message}")
    if pool.strategy.type == "OnDelete":
        message = (
            f"{pool.name} replaces a machine only when someone deletes it, and holds up the pools after it."
        )
        yield warn(Code.ON_DELETE, message)
    if upgrade.image_holds_version(of.records) and pool.template.infra:
        pinned = f"{pool.name}: {pool.template.infra.kind} pins its image in {hardware.pinned_field}."
        cluster_class = situation.cluster_class
        if cluster_class and not cluster_class.has_patches:
            instead = "Change the class's template, or its class, together with the version."
            yield block(Code.PINNED_IMAGE, f"{pinned} The class has no patch that could change it.", instead)
        else:
            yield warn(
                Code.PINNED_IMAGE, f"{pinned} One of the class's patches must derive it from the version."
            )


def draft(situation: ClusterSituation, _: Effect) -> Draft:
    cluster, version = situation.cluster, situation.params["version"]
    assert cluster.topology
    write = situation.patch(
        cluster, {fields.TOPOLOGY_VERSION: version}, f"Set the topology's version to {version}"
    )
    workers = [each for each in situation.pools if each.pool.type is not PoolType.CONTROL_PLANE]
    deferred = [each.pool.name for each in workers if _is_deferred(each, cluster.topology)]
    groups = {
        "Then these follow": [
            each.pool.name
            for each in workers
            if each.records.entry
            and each.pool.name not in deferred
            and not upgrade.ignores_patch(each.records, version)
        ],
        "These are deferred, and stay as they are": deferred,
        "These are not part of the topology, and stay as they are": [
            each.pool.name for each in workers if not each.records.entry
        ],
    }
    sentence = (
        f"Take Cluster {cluster.name} from {cluster.topology.version} to {version}, control plane first."
    )
    notes = tuple(f"{label}: {listed(names, 20)}." for label, names in groups.items() if names)
    steps = _steps(situation, cluster.topology.version, version)
    awaits = tuple(
        PlannedPool(each.pool.name, each.pool.uid, each.replicas)
        for each in _following(situation)
        if not _stays_as_it_is(each, version)
    )
    return Draft(sentence, (write,), (*steps, *notes), destructive=True, awaits=awaits)


def _steps(situation: ClusterSituation, present: str, version: str) -> Iterator[str]:
    """A note for an upgrade that Cluster API makes in several steps."""
    start, end, cluster_class = parse_version(present), parse_version(version), situation.cluster_class
    minors = skew.minors_between(start, end) if start and end else 0
    if not (start and end and cluster_class and minors > 1):
        return
    workers = "Workers are upgraded on the way only where the version skew requires it."
    if cluster_class.plans_upgrades:
        yield f"The control plane is upgraded at least {minors} times, as the class's extension plans."
        return
    # Cluster API takes the last version that the class lists for each minor on the way.
    offered = ((parse_version(text), text) for text in cluster_class.kubernetes_versions)
    between = {each[:2]: text for each, text in offered if each and start[:2] < each[:2] < end[:2]}
    steps = [*between.values(), version]
    yield f"The control plane is upgraded {len(steps)} times: to {listed(steps, 10)}. {workers}"


def judge(plan: Plan, situation: ClusterSituation, overdue: bool) -> ActionOutcome:
    version, pools = plan.request.params["version"], _following(situation)
    if outcome := outcome_checks.overwritten(plan, situation):
        return outcome
    control = situation.cluster.control_plane
    if control and all(each.pool.ref != control for each in situation.pools):
        why = f"{control.kind} {control.name} cannot be read."
        return outcome_checks.waiting(
            f"the control plane to run {version}", why, overdue=overdue, started=True
        )
    only_patch = same_minor(_version_before(plan), version)
    awaited = (each for each in pools if not (only_patch and _stays_as_it_is(each, version)))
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
    known = {each.pool.name: upgrade.known_to_run(each, version) for each in pools}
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
    begun = [each for each in _following(situation) if not same_release(each.pool.version, before)]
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
    held_by = [] if begun else _hook_annotations(cluster)
    return f"It waits until {listed(held_by)} is removed from the Cluster." if held_by else ""


def _hook_annotations(cluster: Cluster) -> list[str]:
    return sorted(key for key in cluster.meta.annotations if key.startswith(keys.BEFORE_UPGRADE_HOOK))


def _has_arrived(situation: PoolSituation, version: str) -> bool:
    up = outcome_checks.how_many_up(situation) >= (situation.replicas or 0)
    working = up and not unlocated_etcd_fault(situation.records)
    return (
        same_version(situation.pool.version, version) and working and not upgrade.outdated(situation, version)
    )


def form(situation: ClusterSituation) -> Iterator[Param]:
    topology = situation.cluster.topology
    yield replace(upgrade.VERSION, initial=topology.version if topology else "")


ACTION = ActionType[ClusterSituation](
    name="upgrade",
    target="cluster",
    label="Upgrade",
    description="Move the whole cluster to a newer Kubernetes version, control plane first.",
    role=Role.OPERATOR,
    destructive=True,
    params=(upgrade.VERSION,),
    check=check,
    draft=draft,
    judge=judge,
    form=form,
    detail="to {version}",
    reads_pools=True,
    replaces_all=True,
    reaches=_following,
    why_undrained=upgrade.ACTION.why_undrained,
    # With no topology it has no version of its own, so its control plane and pools are upgraded in turn.
    needs_campaign=lambda records: records.cluster is not None and records.cluster.topology is None,
)
