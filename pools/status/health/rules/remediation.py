"""Findings about health checks that will not repair what they have found."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.behaviour import behaviour_of
from pools.status.state.quoting import named
from pools.status.state.thresholds import earliest
from pools.status.wording import listed
from topology.records import Machine, keys


def _flagged(facts: Facts) -> list[Machine]:
    names = {member.name for member in facts.exceptions if member.state.state != "deleting"}
    if facts.lost or not names:
        return []
    machines = facts.members.notable_machines
    return [each for each in machines if each.name in names and each.is_false("HealthCheckSucceeded")]


def short_circuited(facts: Facts) -> Iterator[Finding]:
    for check in facts.records.health_checks:
        allowed = check.condition("RemediationAllowed")
        if allowed and allowed.status == "False" and not facts.lost:
            rules = check.rules
            counts = f"Healthy: {check.healthy} of {check.expected}"
            limit = rules.unhealthy_range or rules.max_unhealthy
            yield Finding(
                "remediation-stopped",
                # It also trips while many machines are starting, which harms nothing.
                "degraded" if facts.troubled else "notice",
                f"Too many machines are unhealthy, so {named(check)} has stopped replacing any.",
                allowed.since,
                check.ref,
                "Look for a cause that they share. Repairs resume once few enough are unhealthy.",
                (counts,) if limit is None else (counts, f"Unhealthy machines allowed: {limit}"),
                "Automatic repair has stopped",
            )


def never_remediated(facts: Facts) -> Iterator[Finding]:
    flagged = _flagged(facts)
    if behaviour_of(facts.records).ignores_remediation:
        reason = "Cluster API never repairs the machines of a MachinePool."
    else:
        flagged = [each for each in flagged if keys.SKIP_REMEDIATION in each.meta.annotations]
        reason = "The skip-remediation annotation exempts a machine from repair."
    if flagged:
        failed = (each.condition("HealthCheckSucceeded") for each in flagged)
        yield Finding(
            "not-remediated",
            "degraded" if facts.troubled else "notice",
            f"{reason} A health check has flagged {listed([each.name for each in flagged])}, "
            "and nothing will act on that.",
            earliest(*(each.since for each in failed if each)),
            flagged[0].ref,
            "Replace the machine yourself.",
            headline="Flagged, but not repaired",
        )
