"""Splits findings into faults: one for each alarming finding and subject, with its effects beside it."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pools.status.health.findings import Finding
from pools.status.health.machine_faults import MACHINE_FAULTS
from pools.status.state.machine_state import DOWN

OF_A_KIND = ("kind-not-visible", "webhook-failing")
_FLAPPING = "node-flapping"

_OF_THE_POOL = ("creation-failed", "provider-error", "pool-failed", "replacement-loop")
OF_NEW_MACHINES = (
    *("provisioning-failed", "machine-failed", "bootstrap-failed", "no-address"),
    *("machine-not-provisioning", "machine-not-joining", *_OF_THE_POOL),
)
_ANY = (*MACHINE_FAULTS, *_OF_THE_POOL)
# An effect, and the findings that explain it, likeliest first. Without one it is a fault of its own.
_EFFECTS = {
    "none-ready": (*DOWN, *_ANY),
    "quorum-lost": (*DOWN, "component-unhealthy", *_ANY),
    "remediation-stopped": _ANY,
    "not-remediated": _ANY,
    "too-few": OF_NEW_MACHINES,
    "still-short": OF_NEW_MACHINES,
    "rollout-stalled": (*OF_NEW_MACHINES, "rollout-not-started"),
    "control-plane-not-ready": OF_NEW_MACHINES,
}
# Another error on the same machine needs another cure, so it is another fault.
_BY_THEIR_WORDS = ("provisioning-failed", "machine-failed", "bootstrap-failed")
# A pool or a cluster can have several of these at once, each about another object.
_BY_THEIR_SUBJECT = ("missing-reference", "resource-set-failed", "not-reconciled", "remediation-stopped")


class FaultFinding(NamedTuple):
    finding: Finding  # its level and next step are those of the worst of it and its effects
    effects: tuple[str, ...] = ()


Faults = tuple[FaultFinding, ...]


def faults_among(findings: Sequence[Finding]) -> Faults:
    alarming = [each for each in findings if each.alarming]
    roots, effects = [], defaultdict(list)
    for each in alarming:
        if root := _root_of(each, alarming):
            effects[id(root)].append(each)
        else:
            roots.append(each)
    found: dict[tuple[str, str], FaultFinding] = {}
    for root in roots:
        beside = effects[id(root)]
        worst = min([root, *beside], key=lambda each: each.rank)
        effects_shown = tuple(each.headline for each in beside)
        for part in root.parts or (root,):
            fault = FaultFinding(
                replace(part, level=worst.level, next_step=worst.next_step, details=()), effects_shown
            )
            key = part.uid, sort_of(part)
            found[key] = _as_one(found[key], fault) if key in found else fault
    return tuple(found.values())


def sort_of(finding: Finding) -> str:
    """Tells a fault from the other faults of its subject. It is the same for as long as the fault lasts."""
    if finding.machine and finding.code not in _BY_THEIR_WORDS:
        # One death is reported in turn as a silent Node, a stopped instance and a missing Node.
        return "down" if finding.code in (*DOWN, _FLAPPING) else finding.code
    if finding.code in _BY_THEIR_SUBJECT and finding.subject:
        return f"{likeness_of(finding)} {finding.subject.kind}/{finding.subject.name}"
    return likeness_of(finding)


def likeness_of(finding: Finding) -> str:
    """Equal for the same finding about different subjects."""
    if finding.code == "controller-down" and finding.subject:
        return f"{finding.code} {finding.subject.namespace}/{finding.subject.name}"
    if finding.code in OF_A_KIND:
        return f"{finding.code} {finding.headline}"
    # A pool and its machines can quote one error under two codes.
    return f"says {finding.cause}" if len(finding.cause.split()) > 2 else f"{finding.code} {finding.cause}"


def digest_of(findings: Iterable[Finding]) -> int:
    """Equal for the same faults at the same levels. It is 0 for none."""
    return sum(zlib.crc32(f"{each.uid} {sort_of(each)} {each.level}".encode()) for each in findings)


def _root_of(effect: Finding, findings: Sequence[Finding]) -> Finding | None:
    if effect.code not in _EFFECTS:
        return None
    roots = [
        each for each in findings if each.code in (*_ANY, "rollout-not-started") and each.level != "unknown"
    ]
    # `none-ready` names any one of the broken machines, so its level would move between them.
    if effect.code != "none-ready" and (subject := effect.subject):
        for root in roots:
            if any(part.subject == subject or part.machine == subject.name for part in root.parts or (root,)):
                return root
    return next((root for code in _EFFECTS[effect.code] for root in roots if root.code == code), None)


def _as_one(first: FaultFinding, second: FaultFinding) -> FaultFinding:
    """A Node that is down and also flaps is described as flapping, which stays true while it is ready."""
    words = second if second.finding.code == _FLAPPING else first
    level = min(first.finding, second.finding, key=lambda each: each.rank).level
    return FaultFinding(replace(words.finding, level=level), first.effects + second.effects)
