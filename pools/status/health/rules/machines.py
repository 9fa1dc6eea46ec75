"""Findings about machines. Many machines with one cause make one finding."""

from collections.abc import Iterator

from pools.status.health.cause_keys import without_particulars
from pools.status.health.facts import Facts
from pools.status.health.faults import FAULTS
from pools.status.health.findings import Finding, Level
from pools.status.state.machine_state import DOWN
from pools.status.state.quoting import bounded
from pools.status.state.readiness import NamedState
from pools.status.state.thresholds import earliest
from pools.status.wording import counted, listed
from topology.graph.joined import PoolRecords

MAX_CAUSES = 3
"""Per code. The machines with any further cause share the last finding."""

_DEPTH = {code: depth for depth, code in enumerate(FAULTS)}


def machine_faults(facts: Facts) -> Iterator[Finding]:
    groups: dict[tuple[str, bool], dict[str, list[NamedState]]] = {}
    likeness: dict[str, str] = {}
    for member in facts.exceptions:
        state = member.state
        if state.code and not (facts.lost and not facts.records.has_machines):
            if state.cause not in likeness:
                likeness[state.cause] = without_particulars(state.cause)
            causes = groups.setdefault((state.code, state.problem), {})
            causes.setdefault(likeness[state.cause], []).append(member)
    noun = "machine" if facts.records.has_machines else "node"
    for key in sorted(groups, key=lambda key: _DEPTH[key[0]]):
        by_size = sorted(groups[key].values(), key=len, reverse=True)
        rest = [member for members in by_size[MAX_CAUSES - 1 :] for member in members]
        for members in filter(None, [*by_size[: MAX_CAUSES - 1], rest]):
            zone = _shared_zone(facts.records, members) if key[0] in DOWN else ""
            yield _finding(members, noun, zone)


def _shared_zone(records: PoolRecords, members: list[NamedState]) -> str:
    zones = {member.zone for member in members}
    zone = zones.pop() if len(zones) == 1 else ""
    # Some clouds number their zones within each region.
    region = records.infra_cluster.region if records.infra_cluster else ""
    return f"{region}-{zone}" if region and zone.isdigit() else zone


def _finding(members: list[NamedState], noun: str, zone: str) -> Finding:
    first, number = members[0], len(members)
    state, fault = first.state, FAULTS[first.state.code]
    level: Level = "degraded" if state.problem else "unknown" if state.ready is None else "notice"
    effect = fault.effect.format_map(
        {"is": "is", "has": "has"} if number == 1 else {"is": "are", "has": "have"}
    )
    names = [member.name for member in members]
    who = f"{noun.title()} {first.name}" if number == 1 else f"{counted(number, noun)} ({listed(names, 2)})"
    details = list(state.details)
    if any(member.state.cause != state.cause for member in members):
        details += [f"{member.name}: {member.state.cause}" for member in members]
    elif number > 2:
        details += names
    headline = f"{counted(number, noun)} {fault.headline}"
    return Finding(
        state.code,
        level,
        f"{state.cause} {who} {effect}.".strip(),
        earliest(*(member.state.since for member in members)),
        state.subject or first.ref,
        fault.next_step,
        bounded(details),
        f"{headline}: {state.quote}" if state.quote else headline,
        machines=number,
        zone=zone,
    )
