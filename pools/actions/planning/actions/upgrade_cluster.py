"""Raises a topology's version. The control plane goes first, and the pools follow unless deferred."""

from collections.abc import Iterator

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect
from pools.actions.planning.actions import upgrade
from pools.actions.planning.actions import upgrade_skew as skew
from pools.actions.planning.actions.topology_guards import of_cluster, of_its_pool
from pools.actions.planning.actions.upgrade_cluster_outcome import judge
from pools.actions.planning.actions.upgrade_order import (
    following_pools,
    hook_annotations,
    is_deferred,
    stays_as_it_is,
)
from pools.actions.planning.guards import other_writers
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import warning
from pools.actions.planning.plan import Guard, Param, PlannedPool
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.wording import are, listed
from topology.records import PoolType, Topology, fields
from topology.records.versions import parse_version, same_version


def check(situation: ClusterSituation, _: Effect) -> Iterator[Guard]:
    cluster = situation.cluster
    if cluster.topology is None:
        message = "This Cluster has no topology, and so no version of its own."
        yield block(Code.UNSUPPORTED, message, "Upgrade its control plane, and then each pool.")
        return
    yield from of_cluster(situation)
    yield from warning(other_writers.applied_from_git(cluster), other_writers.also_writes(cluster, "version"))
    if held_by := hook_annotations(cluster):
        yield warn(
            Code.UPGRADE_HELD,
            f"The Cluster is annotated {listed(held_by)}. Where Cluster API's RuntimeSDK feature is on, the "
            "upgrade starts only when that is removed, whatever the time is then.",
        )
    if version := situation.params.get("version"):
        yield from _check_patch(situation, version)
        yield from _check_version(situation, cluster.topology, version)
        for pool in following_pools(situation):
            yield from upgrade.gated(pool.pool, version)
            if not stays_as_it_is(pool, version):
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
    following = [each.pool.ref for each in following_pools(situation)]
    yield from skew.left_behind(
        (each.pool for each in situation.pools if each.pool.ref not in following), wanted
    )


def _running(situation: PoolSituation) -> list[str]:
    records = situation.records
    kubelets = (machine.version for machine in records.machines if machine.version)
    running = (*skew.versions_of(records.pool), *kubelets)
    return [*filter(None, [records.pool.version]), *(records.effective(str(each)) for each in running)]


def _check_patch(situation: ClusterSituation, version: str) -> Iterator[Guard]:
    following, topology = following_pools(situation), situation.cluster.topology
    ignoring = [each.records for each in following if upgrade.ignores_patch(each.records, version)]
    if ignoring and topology and topology.version != version:
        guard = upgrade.ignored_patch(ignoring, version)
        others_take_it = len(ignoring) < len(following)
        yield warn(Code.PROVIDER_IGNORES, f"{guard.message} {guard.instead}") if others_take_it else guard


def _check_pool(situation: ClusterSituation, of: PoolSituation) -> Iterator[Guard]:
    pool, hardware = of.pool, of.records.hardware
    yield from of_its_pool(of, upgrade.ACTION.effect(of))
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
    deferred = [each.pool.name for each in workers if is_deferred(each, cluster.topology)]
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
        for each in following_pools(situation)
        if not stays_as_it_is(each, version)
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
    detail="to {version}".format_map,
    reads_pools=True,
    replaces_all=True,
    reaches=following_pools,
    why_undrained=upgrade.ACTION.why_undrained,
    # With no topology it has no version of its own, so its control plane and pools are upgraded in turn.
    needs_campaign=lambda records: records.cluster is not None and records.cluster.topology is None,
)
