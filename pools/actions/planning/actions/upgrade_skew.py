"""Kubernetes' version skew policy, which Cluster API's webhooks leave unchecked for workers."""

from collections.abc import Iterable, Iterator

from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.plan import Guard
from topology.records import Pool
from topology.records.versions import Version, parse_version

MAX_MINORS_BEHIND = 3


def minors_between(older: Version, newer: Version) -> int:
    # Another major version is further away than any policy allows.
    return (newer.major - older.major) * 1000 + newer.minor - older.minor


def versions_of(pool: Pool) -> list[Version]:
    """What the pool is meant to run and what it does run, lowest first."""
    found = filter(None, map(parse_version, (pool.version, pool.observed_version, *pool.versions)))
    return sorted(found, key=lambda version: version.order)


def of_workers(pool: Pool, control_plane: Pool | None, version: str) -> Iterator[Guard]:
    wanted, present = parse_version(version), parse_version(pool.version)
    control = versions_of(control_plane) if control_plane else []
    assert wanted
    if not control:
        yield warn(
            Code.VERSION_SKEW, "The control plane's version cannot be seen, so the skew is not checked."
        )
    elif minors_between(control[0], wanted) > 0:
        message = f"The control plane runs {control[0]}, and a kubelet must never be ahead of it."
        yield block(Code.VERSION_SKEW, message, "Upgrade the control plane first.")
    elif minors_between(wanted, control[-1]) > MAX_MINORS_BEHIND:
        message = (
            f"{version} is over {MAX_MINORS_BEHIND} minor versions behind the control plane's {control[-1]}."
        )
        yield block(Code.VERSION_SKEW, message, "Choose a newer version.")
    if present and wanted.order < present.order:
        yield warn(Code.DOWNGRADE, f"{version} is older than the pool's {pool.version}.")


def of_control_plane(pool: Pool, workers: Iterable[Pool], version: str) -> Iterator[Guard]:
    wanted, present = parse_version(version), versions_of(pool)
    assert wanted
    if not present:
        message = f"Its present version, {pool.version}, cannot be compared with {version}."
        yield block(Code.VERSION_SKEW, message, "Use its provider's tools.")
    elif minors_between(present[-1], wanted) < 0:
        message = f"A control plane cannot go back from {present[-1]} to an earlier minor version."
        yield block(Code.DOWNGRADE, message, "Restore the cluster from a backup instead.")
    elif minors_between(present[0], wanted) > 1:
        yield one_minor_at_a_time(present[0])
    elif wanted.order < present[-1].order:
        yield warn(Code.DOWNGRADE, f"{version} is older than the control plane's {present[-1]}.")
    yield from left_behind(workers, wanted)


def one_minor_at_a_time(present: Version) -> Guard:
    message = f"The control plane is at {present}, and cannot skip a minor version."
    return block(Code.VERSION_SKEW, message, f"Upgrade to v{present.major}.{present.minor + 1} first.")


def left_behind(workers: Iterable[Pool], wanted: Version) -> Iterator[Guard]:
    for pool in workers:
        if (versions := versions_of(pool)) and minors_between(versions[0], wanted) > MAX_MINORS_BEHIND:
            message = (
                f"{pool.name}, at {versions[0]}, would be over {MAX_MINORS_BEHIND} minor versions behind."
            )
            yield block(Code.VERSION_SKEW, message, f"Upgrade {pool.name} first.")
