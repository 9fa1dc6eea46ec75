"""The preflight checks that a MachineSet must pass before it makes or remediates a machine.

A controller's flags can turn them off unseen, so a failed check is only ever a warning.
"""

from collections.abc import Iterator

from topology.graph.joined import PoolRecords
from topology.records import Pool, PoolType, keys
from topology.records.versions import builds_ahead, parse_version, same_version

_STABLE = "ControlPlaneIsStable"
_MOST_MINORS_BEHIND = 3
_HOLDS = "Cluster API normally makes no new machine here, and remediates none, until"


def failed_preflight(
    records: PoolRecords, *, new_set: bool = False, at_own_version: bool = True, skew_only: bool = False
) -> str:
    """Why no machine would be made, or "".

    With `new_set`, a MachineSet that does not exist yet makes them. Without `at_own_version`, they come only
    after the pool has taken its control plane's version. `skew_only` leaves out what passes by itself.
    """
    control = records.control_plane
    if records.pool.type not in (PoolType.DEPLOYMENT, PoolType.MACHINE_SET):
        return ""
    # Cluster API checks nothing against a control plane that has no version where the contract puts it.
    if not (
        control and control.control and control.version and control.control.version_path == "spec.version"
    ):
        return ""
    skipped = _skipped(records, new_set)
    failed = [] if skew_only else list(_unstable(records, control))
    failed += _skewed(records, control) if at_own_version else ()
    return next((message for check, message in failed if skipped.isdisjoint((check, "All"))), "")


def _skipped(records: PoolRecords, new_set: bool) -> set[str]:
    """A MachineDeployment's annotation overwrites its sets'. The bootstrap template's is the fallback."""
    pool = records.pool
    current = (each for each in records.machine_sets if each.revision == pool.revision and not new_set)
    template = (
        records.related.bootstrap_templates.get(pool.template.bootstrap) if pool.template.bootstrap else None
    )
    values = (each.meta.annotations.get(keys.SKIP_PREFLIGHT) for each in (pool, *current, template) if each)
    return {name.strip() for name in next(filter(None, values), "").split(",")}


def _unstable(records: PoolRecords, control: Pool) -> Iterator[tuple[str, str]]:
    cluster = records.cluster
    if cluster and cluster.topology and cluster.topology.version:
        # An upgrade over several minor versions lets machines come at each step.
        step = cluster.meta.annotations.get(keys.UPGRADE_STEP)
        if control.version not in (cluster.topology.version, step):
            waiting = f"The control plane is waiting for its upgrade to {step or cluster.topology.version}."
            yield _STABLE, f"{waiting} {_HOLDS} that is over."
    running = list(filter(None, control.versions or [control.observed_version]))
    if not (running or control.provisioned):
        yield _STABLE, f"The control plane is still being created. {_HOLDS} it is up."
    elif any(_is_older(each, control.version) for each in running):
        yield _STABLE, f"The control plane is being upgraded to {control.version}. {_HOLDS} that is over."


def _is_older(running: str, wanted: str) -> bool:
    if same_version(running, wanted):
        return builds_ahead(wanted, running) > 0
    have, want = parse_version(running), parse_version(wanted)
    return bool(have and want and have.order < want.order)


def _skewed(records: PoolRecords, control: Pool) -> Iterator[tuple[str, str]]:
    pool = records.pool
    ours, theirs = parse_version(pool.version), parse_version(control.version)
    if not (ours and theirs):
        return
    apart = f"This pool is on {pool.version} and its control plane on {control.version}."
    until = f"{_HOLDS} the {'control plane' if ours.order > theirs.order else 'pool'} is upgraded."
    if pool.versioning.joins_same_minor and ours.minor != theirs.minor:
        yield "KubeadmVersionSkew", f"{apart} A machine joins only the same minor version, so {until}"
    if not 0 <= theirs.minor - ours.minor <= _MOST_MINORS_BEHIND:
        yield "KubernetesVersionSkew", f"{apart} Kubernetes does not support that skew, so {until}"
    if records.cluster and records.cluster.topology and pool.version != control.version:
        yield "ControlPlaneVersionSkew", f"{apart} With a ClusterClass the two must be equal, so {until}"
