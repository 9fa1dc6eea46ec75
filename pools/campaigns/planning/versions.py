"""The steps that take one cluster to a new version: the control plane or the topology, then the pools."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pools.actions.planning.action import ActionType, Effect
from pools.actions.planning.actions import upgrade, upgrade_cluster
from pools.actions.planning.git_change import as_fragments, manifest_edits
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.campaigns.intent import FleetChange, build_of
from pools.campaigns.planning.at_its_turn import after_control_plane
from pools.campaigns.planning.drafts import StepDraft, WaveChooser
from pools.campaigns.planning.lineup import behind
from pools.campaigns.states import NO_CHANGE
from topology.graph.joined import PoolRecords
from topology.records import Cluster, PoolType
from topology.records.versions import builds_ahead, leaves_patch_open, parse_version, same_release

_USE_SET = "For a new image with the same version, use set (Change values, in the form)."


def target_for(present: str, versions: Sequence[str], *, next_minor: bool) -> str:
    """The listed version for something that is at `present`, or "" if there is none."""
    now = parse_version(present)
    if now is None:
        return ""
    for minor in (now.minor + 1, now.minor) if next_minor else (now.minor,):
        of_minor = [each for each in versions if _minor(each) == (now.major, minor)]
        for build in (build_of(present), ""):
            if found := next((each for each in of_minor if build_of(each) == build), ""):
                return found
    return ""


def version_steps(
    pools: Sequence[PoolRecords], change: FleetChange, waves: WaveChooser, now: datetime
) -> list[StepDraft]:
    """`pools` are all those of one cluster, the control plane first."""
    cluster, control = pools[0].cluster, pools[0].control_plane
    owned = [each for each in pools if each.entry]
    if cluster and cluster.topology:
        present = cluster.topology.version
    else:
        present = (control.version or control.observed_version) if control else ""
    version = target_for(present, change.versions, next_minor=bool(change.next_minor))
    steps = []
    if cluster and owned and (wave := waves.first(cluster.meta.labels)):
        steps.append(_of_topology(wave, cluster, pools, version, now))
    for records in pools:
        if not (wave := waves.of_pool(records)):
            continue
        lead = next((step for step in steps if step.leads), None)
        if records.entry and lead:
            continue
        # A pool that counts versions differently from its control plane, or has none, goes by its own.
        follows = present and (control is None or control.versioning.scheme == records.pool.versioning.scheme)
        own = target_for(records.pool.version, change.versions, next_minor=bool(change.next_minor))
        step = StepDraft(
            wave=max(wave, lead.wave if lead else 0),
            verb="upgrade",
            target=records.pool,
            pools=[records],
            params={"version": version if follows else own},
            before={"version": records.pool.version},
        )
        steps.append(_of_pool(step, pools, lead, change, now))
    return steps


def _of_topology(
    wave: int, cluster: Cluster, pools: Sequence[PoolRecords], version: str, now: datetime
) -> StepDraft:
    assert cluster.topology
    step = StepDraft(
        wave=wave,
        verb="upgrade",
        target=cluster,
        pools=[each for each in pools if each.entry],
        params={"version": version},
        before={"version": cluster.topology.version},
    )
    if _has_nothing_to_do(step):
        return step
    situation = ClusterSituation(
        now=now,
        params=step.params,
        raw=defaultdict(dict),
        cluster=cluster,
        cluster_class=pools[0].cluster_class,
        pools=tuple(PoolSituation(now=now, params=step.params, records=each) for each in pools),
    )
    return _checked(step, upgrade_cluster.ACTION, situation)


def _of_pool(
    step: StepDraft, pools: Sequence[PoolRecords], lead: StepDraft | None, change: FleetChange, now: datetime
) -> StepDraft:
    (records,) = step.pools
    _add_image(step, records, change)
    if _has_nothing_to_do(step):
        return step
    if lead and (guard := behind(lead.skipped)):
        return step.skip(guard.code, guard.message)
    if lead and not lead.skipped:
        records = after_control_plane(records, lead.params["version"])
    situation = PoolSituation(
        now=now,
        params=step.params,
        raw=defaultdict(dict),
        records=records,
        workers=tuple(each.pool for each in pools if each.pool.type is not PoolType.CONTROL_PLANE),
    )
    return _checked(step, upgrade.ACTION, situation)


def _checked(
    step: StepDraft, action: ActionType[Any], situation: PoolSituation | ClusterSituation
) -> StepDraft:
    step.check(action, situation)
    present, version = step.before["version"], step.params["version"]
    if _minor(present) != _minor(version):
        message = f"It moves to another minor version, from {present} to {version}."
        step.guards.append(Guard("next-minor", "warn", message))
    # Only the object itself says where it names its template, so that change waits for the checks.
    if step.gitops and not step.skipped and "template" not in step.params:
        step.to_commit = as_fragments(manifest_edits(action.draft(situation, Effect()).writes, situation))
    return step


def _has_nothing_to_do(step: StepDraft) -> bool:
    present, version = step.before["version"], step.params["version"]
    now, wanted = parse_version(present), parse_version(version)
    if not present:
        step.skip(Code.UNSUPPORTED, f"This {step.target.kind} sets no version.")
    elif not (now and wanted):
        instead = "List one, or set next_minor to take the next minor's."
        step.skip("no-target", f"It is at {present}, and no version is listed for its cluster.", instead)
    elif upgrade.cannot_reach(step.pools, version):
        step.guards.insert(0, upgrade.ignored_patch(step.pools, version))
    elif leaves_patch_open(present, version):
        step.skip(NO_CHANGE, f"It is set to {present}, which names no patch, so it may not run {version}.")
    elif same_release(present, version):
        step.skip(NO_CHANGE, f"It is already set to {present}.", _USE_SET * (len(step.params) > 1))
    elif wanted.order < now.order or (wanted.order == now.order and builds_ahead(present, version) > 0):
        step.skip(NO_CHANGE, f"It is at {present}, which is newer than {version}.")
    return step.skipped is not None


def _add_image(step: StepDraft, records: PoolRecords, change: FleetChange) -> None:
    pool, infra = records.pool, records.pool.template.infra
    if pool.type is PoolType.MACHINE_POOL:
        param, present, given = "image", records.hardware.image, change.images
    else:
        param, present, given = "template", infra.name if infra else "", change.templates
    keys = (f"{pool.namespace}/{pool.name}", pool.name, present)
    if new := next((given[key] for key in keys if key and key in given), ""):
        step.params[param], step.before[param] = new, present


def _minor(version: str) -> tuple[int, int] | None:
    parsed = parse_version(version)
    return parsed[:2] if parsed else None
