"""Findings about a cluster that belong to none of its pools."""

from collections.abc import Iterator

from pools.status.clock import Clock
from pools.status.health.findings import AWAITED, Finding
from pools.status.health.rules.pauses_and_deletions import held_by, pause_finding, reported_obstacle
from pools.status.health.rules.references import is_absent, missing, move_unfinished, orphaned
from pools.status.health.rules.visibility import unreadable, unseen
from pools.status.health.topology import topology_findings
from pools.status.state.conditions import complaint_of, error_of, words_of
from pools.status.state.links import copied_from
from pools.status.state.movement import LONG_STEP
from pools.status.state.moves import may_be_moving_in
from pools.status.state.pauses import cluster_pauses
from pools.status.state.quoting import bounded, capital, gist, named, says
from pools.status.state.reachability import is_starting
from pools.status.state.thresholds import latest, thresholds
from pools.status.state.topology_waits import blocking_hook
from pools.status.wording import listed
from topology.graph.joined import ClusterRecords
from topology.records import BaseRecord, Cluster, Condition, InfraMachine, InfraPool, Machine, MachineSet

_DEPTH = {MachineSet: 0, InfraPool: 0, Machine: 1, InfraMachine: 2}


def cluster_findings(records: ClusterRecords, clock: Clock) -> list[Finding]:
    found = [*_strays(records, clock), *unreadable(records.unreadable)]
    if cluster := records.cluster:
        found = [finding for rule in _RULES for finding in rule(cluster, records, clock)] + found
    return sorted(found, key=lambda finding: finding.rank)


def _infrastructure(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    infra = records.infra_cluster
    # Cluster API never clears its copy of a failure, so the object that it came from speaks for itself.
    copied = copied_from(cluster)
    failure = (
        "" if copied in (each.kind for each in (infra, records.control_plane) if each) else cluster.failure
    )
    source = infra if infra and (infra.failure or not failure) else cluster
    failure = failure if source is cluster else source.failure
    error = error_of(infra)
    complaint = error or complaint_of(infra)
    since, late = complaint.since if complaint else None, False
    if infra and not (infra.ready or cluster.provisioned or cluster.paused or cluster.deleting):
        limits = thresholds()
        late = clock.lasted(cluster.meta.created, limits.cluster_start)
        if not (is_starting(cluster) or failure or error):
            start = clock.began("cluster-infrastructure", reported=since)
            since, late = start.since, late and clock.lasted(start.waits_from, limits.settle)
    elif infra and infra.is_false("Ready") and not (error or cluster.paused or cluster.deleting):
        # It has been ready before, and is now at work or waiting.
        start = clock.began("cluster-infrastructure", reported=since, not_before=infra.meta.created)
        since, late = start.since, clock.lasted(start.waits_from, thresholds().rollout * LONG_STEP)
    if failure or error or late:
        words = failure or (words_of(complaint) if complaint else "not ready")
        answers = cluster.is_true("RemoteConnectionProbe")
        effect = "The cluster's network or load balancer may be affected."
        if source is cluster and cluster.control_plane and copied == cluster.control_plane.kind:
            effect = "That comes from its control plane, and may be out of date."
        yield Finding(
            "cluster-infrastructure",
            "failed" if failure and not answers else "degraded",
            f"{says(named(source), words)} {effect}",
            since,
            source.ref,
            "Fix what the provider reports, and read its controller's log.",
            headline=capital(gist(words)),
        )


def _resource_sets(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    bound = records.binding.resources if records.binding else ()
    for resource_set in records.resource_sets:
        results = {(each.kind, each.name): each for each in bound if each.resource_set == resource_set.name}
        # The set's condition covers every cluster that it selects. Only the binding is specific to this one.
        waiting = [key for key in resource_set.resources if not (key in results and results[key].applied)]
        condition = resource_set.condition("ResourcesApplied")
        failure = condition if condition and condition.status == "False" else None
        tried = any(key in results for key in waiting)
        if not (waiting and (failure or tried)) or is_starting(cluster) or cluster.deleting:
            continue
        cause = says("Cluster API", words_of(failure)) if failure and _may_quote(failure, tried) else ""
        names = listed([f"{kind} {name}" for kind, name in waiting])
        yield Finding(
            "resource-set-failed",
            "degraded",
            f"An add-on is missing: {named(resource_set)} could not apply {names}. {cause}".strip(),
            failure.since if failure else None,
            resource_set.ref,
            "Correct the manifests in it, or install what they need in the workload cluster. It retries.",
            headline=f"Add-on {resource_set.name} not applied",
        )


def _may_quote(failure: Condition, tried: bool) -> bool:
    """A set reports the last error of any of its clusters, and that one may be another team's."""
    if failure.reason == "ApplyFailed":
        return tried and "://" not in failure.message  # A failed request names its API server.
    return failure.reason != "RemoteClusterClientFailed"


def _deletion(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    left = [each.reported_replicas for each in records.pools] if cluster.deleting else None
    shrank = clock.changed("left", left)
    if not cluster.deleting:
        return
    # Cluster API deletes the workers, then the control plane, then the infrastructure.
    waits: list[BaseRecord] = [*reversed(records.pools), *records.orphans]
    waits += filter(None, [records.infra_cluster])
    cause = f"It waits for {listed([named(each) for each in waits], 2)}." if waits else held_by(cluster)
    stuck = not cluster.paused and clock.lasted(
        latest(cluster.meta.deleted, shrank), thresholds().pool_deletion
    )
    chain = [held_by(cluster), *(f"It waits for {named(each)}. {held_by(each)}".strip() for each in waits)]
    subject, headline = (
        waits[0].ref if waits else cluster.ref,
        "Deletion is stuck" if stuck else "Being deleted",
    )
    advice = "Open what it waits for. Removing a finalizer by hand can leak cloud resources."
    # What is not being deleted yet holds nothing up, unless the others need it.
    suspects = [*(each for each in waits if each.deleting), records.infra_cluster]
    obstacle = None
    if hook := blocking_hook(cluster):
        cause, subject, advice = hook.sentence, cluster.ref, hook.next_step
        headline += f": waiting for {hook.title}"
    elif obstacle := reported_obstacle(*suspects, None if cluster.failure else cluster):
        cause, subject, advice = f"{cause} {obstacle.sentence}", obstacle.subject, obstacle.next_step
        headline += f": {obstacle.quote}"
    elif waits and (step := waits[0].condition("Deleting") or complaint_of(waits[0])) and step.message:
        cause = f"{cause} {says(named(waits[0]), step.message)}"
    yield Finding(
        "cluster-deletion-stuck" if stuck else "cluster-deleting",
        "degraded" if stuck else "notice",
        f"The cluster {'has not finished deleting' if stuck else 'is being deleted'}. {cause}".strip(),
        cluster.meta.deleted,
        subject,
        advice if stuck else "Nothing, unless it stops making progress.",
        bounded(filter(None, chain)),
        headline,
        cause="" if obstacle else AWAITED,
    )


def _references(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    yield from move_unfinished(cluster, clock)
    if cluster.deleting or may_be_moving_in(cluster):
        return
    cluster_class = cluster.topology.cluster_class if cluster.topology else None
    for ref, found, effect in (
        (cluster.infra, records.infra_cluster, "No machine can be made."),
        (cluster.control_plane, records.control_plane, "Nothing manages the control plane."),
        # The class may be in a namespace that we do not watch.
        (cluster_class, records.cluster_class, "The topology cannot be applied."),
    ):
        near = ref is not None and ref.namespace == cluster.namespace
        if ref and near and found is None and is_absent(ref, records.unseen, records.unreadable):
            yield from missing(ref, cluster, effect, clock)


def _unseen_kinds(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    """Findings for unreadable kinds. One that is not installed matters only if this cluster refers to it."""
    wanted = {ref.kind for ref in (cluster.control_plane, cluster.infra) if ref}
    for kind in {each.unseen_kind: each for each in records.unseen}.values():
        if kind.unseen_kind in wanted or kind.reason in ("forbidden", "error"):
            hides_pools = kind.unseen_kind in ("MachinePool", "MachineDeployment")
            is_control_plane = cluster.control_plane and cluster.control_plane.kind == kind.unseen_kind
            yield unseen(kind, matters=bool(hides_pools or is_control_plane))


def _pauses(cluster: Cluster, records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    return map(pause_finding, cluster_pauses(cluster))


def _strays(records: ClusterRecords, clock: Clock) -> Iterator[Finding]:
    owners_hidden = any(
        each.unseen_kind.endswith(("Machine", "MachineSet", "MachinePool", "Deployment", "ControlPlane"))
        and each.reason != "not installed"
        for each in records.unseen
    )
    if owners_hidden or records.unreadable or may_be_moving_in(records.cluster):
        return
    # Report an orphan together with the objects that it owns.
    depth = {each.uid: _DEPTH[type(each)] for each in records.orphans}
    strays = [
        each
        for each in records.orphans
        if not any(depth.get(owner.uid, 9) < depth[each.uid] for owner in each.meta.owners)
        # A Machine or MachineSet may belong straight to its Cluster, which is a supported way to run one.
        and not (records.cluster and isinstance(each, Machine | MachineSet) and each.owner("Cluster"))
    ]
    for deleting, effect in (
        (False, "Nothing scales, repairs or deletes it."),
        (True, "Its deletion has not finished: its conditions say what it waits for."),
    ):
        yield from orphaned([each for each in strays if each.deleting == deleting], "no pool", effect, clock)


_RULES = (_infrastructure, topology_findings, _resource_sets, _references, _deletion, _unseen_kinds, _pauses)
