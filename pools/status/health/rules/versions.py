"""Kubernetes versions within a pool, and their distance from the control plane's."""

from collections import Counter
from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.behaviour import behaviour_of
from pools.status.state.members import Members
from pools.status.wording import counted
from topology.records import PoolType
from topology.records.versions import Version, parse_version, plain_version

MAX_MINORS_BEHIND = 3


def kubelet_versions(members: Members) -> dict[str, int]:
    """Members by the version that they run, newest first. Those without a Node run none."""
    records = members.records
    if records.has_machines or records.nodes:
        found = members.versions(lambda each: each.joined)
    else:
        found = Counter(records.pool.versions)
    plain: Counter[str] = Counter()
    for version, number in found.items():
        if version and number > 0:
            plain[plain_version(version)] += number
    order = sorted(plain, key=lambda each: ((parse_version(each) or Version(0, 0, 0)).order, each))
    return {version: plain[version] for version in reversed(order)}


def side_by_side(members: Members) -> tuple[str, ...]:
    records, control = members.records, members.records.control_plane
    rows = [
        ("Control plane", (control.observed_version or control.version) if control else ""),
        ("Wanted for this pool", records.pool.version),
    ]
    running = list(kubelet_versions(members).items())[:6]
    rows += [(f"Running on {counted(number, 'machine')}", version) for version, number in running]
    return tuple(f"{where}: {version}" for where, version in rows if version)


def version_skew(facts: Facts) -> Iterator[Finding]:
    records, control = facts.records, facts.records.control_plane
    if control is None or facts.pool.type is PoolType.CONTROL_PLANE or facts.pool.deleting:
        return
    server = parse_version(control.observed_version or control.version)
    if server is None:
        return
    running = kubelet_versions(facts.members)
    reads_version = behaviour_of(records).reads_version
    texts = [*running, *([facts.pool.version] if reads_version else [])]
    # OpenShift numbers its releases apart from Kubernetes.
    versions = [each for text in texts if (each := parse_version(text)) and each.major == server.major]
    if not versions:
        return
    newest, oldest = (pick(versions, key=lambda each: each.order) for pick in (max, min))
    behind = server.minor - oldest.minor
    upgrading_to = parse_version(control.version) or server
    if newest.minor > server.minor:
        # It is not urgent if the control plane is already upgrading to the version that the pool asks for.
        urgent = str(newest) in running or newest.minor > upgrading_to.minor
        verb = "runs" if str(newest) in running else "asks for"
        message = f"This pool {verb} {newest}, newer than its control plane at {server}: that is unsupported."
        next_step, headline = "Upgrade the control plane first.", "Ahead of its control plane"
    elif behind >= MAX_MINORS_BEHIND:
        urgent = behind > MAX_MINORS_BEHIND
        limit = "more than Kubernetes supports" if urgent else "the most that Kubernetes supports"
        message = f"This pool is on {oldest}, {behind} minor versions behind its control plane at {server}: "
        message += f"{limit}."
        next_step = "Upgrade this pool before the control plane moves again."
        headline = f"{behind} minor versions behind"
    else:
        return
    yield Finding(
        "version-skew",
        "degraded" if urgent else "notice",
        message,
        None,
        facts.pool.ref,
        next_step,
        side_by_side(facts.members),
        headline,
    )
