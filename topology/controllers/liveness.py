"""Decides whether controllers are running, from successive observations of their objects.

Clocks of different hosts are compared only where that cannot be avoided. A renewal that we see proves life,
and silence is timed on our own monotonic clock. Only the first observation takes an age from the object.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec import Struct

from topology.controllers.objects import ControllerDeployment, LeaderLease
from topology.records import Controller, ControllerState, Meta, Ref, keys

# A new process waits for the old Lease to run out. This is the time that it gets beyond that, to start.
START_SECONDS = 25.0
# How long a controller may be without a ready Pod.
ABSENT_SECONDS = 40.0
# A longer time between two observations counts as an outage.
BLIND_AFTER = 20.0
# The API server's times are in whole seconds, and an observation takes a moment.
_SLACK = timedelta(seconds=5)
_GONE = "Its Deployment is gone."


class ControllerObservation(Struct, frozen=True):
    """What one round of requests found."""

    server_time: datetime
    deployments: tuple[ControllerDeployment, ...]
    leases: Mapping[str, Sequence[LeaderLease] | None]
    """By namespace. None where we may not list them."""
    own_time: datetime | None = None


@dataclass
class _TrackedLease:
    """What we have seen of one controller's Lease so far. Times are monotonic."""

    lease: LeaderLease | None
    silent_since: float
    # Not reported as down before this time: it may have had no chance to renew, or we may have missed it.
    spared_until: float
    state: ControllerState = "unknown"


class Liveness:
    def __init__(self) -> None:
        self._tracked: dict[Ref, _TrackedLease] = {}
        self._observed_at: float | None = None
        self._interrupted = False

    def interrupted(self) -> None:
        """Note a failed check. The controllers may have lost the API server too."""
        self._interrupted = True

    def undecided_until(self) -> float | None:
        """When to check again, to decide what the first observation could not."""
        waiting = (each for each in self._tracked.values() if each.state == "unknown")
        return max((each.spared_until for each in waiting), default=None)

    def judge(self, observed: ControllerObservation, now: float) -> tuple[Controller, ...]:
        """`now` is monotonic. The result holds no age, so a renewal does not change it."""
        after_outage = self._interrupted or (
            self._observed_at is not None and now - self._observed_at > BLIND_AFTER
        )
        before, self._tracked = self._tracked, {}
        self._observed_at, self._interrupted = now, False
        ordered = sorted(
            observed.deployments, key=lambda each: (each.provider != keys.CORE_PROVIDER, each.provider)
        )
        return tuple(self._judge(each, observed, before.get(each.ref), now, after_outage) for each in ordered)

    def _judge(
        self,
        deployment: ControllerDeployment,
        observed: ControllerObservation,
        tracked: _TrackedLease | None,
        now: float,
        after_outage: bool,
    ) -> Controller:
        lease = _lease_of(deployment, observed, tracked.lease if tracked else None)
        since = (lease.stamped or lease.renewed) if lease else _absent_since(deployment, observed)
        if since is None:
            return _record(deployment, "unknown", _why_unchecked(deployment, observed))
        patience = _patience(deployment, lease, since)
        if tracked is None or (tracked.lease is None) != (lease is None):
            tracked = _first_sight(lease, since, observed, now, patience, tracked)
        elif lease and tracked.lease and lease.renewed != tracked.lease.renewed:
            # After an outage, the renewal that we see may be as old as the outage.
            fresh = _TrackedLease(lease, now, now, "running")
            tracked = _first_sight(lease, since, observed, now, patience, tracked) if after_outage else fresh
        if after_outage:
            tracked.spared_until = max(tracked.spared_until, now + patience)
        if now - tracked.silent_since > patience and tracked.state != "down":
            tracked.state = "down" if now >= tracked.spared_until else "unknown"
        tracked.lease = lease
        self._tracked[deployment.ref] = tracked
        if tracked.state == "down":
            return _record(deployment, "down", _why_down(deployment), lease, since)
        waiting = "Waiting to see its leader Lease renewed." if lease else "It has no ready Pod yet."
        reason = "" if tracked.state == "running" else _GONE if deployment.missing else waiting
        return _record(deployment, tracked.state, reason, lease)


def _first_sight(
    lease: LeaderLease | None,
    since: datetime,
    observed: ControllerObservation,
    now: float,
    patience: float,
    earlier: _TrackedLease | None,
) -> _TrackedLease:
    age = max((observed.server_time - since).total_seconds(), 0)
    limit = timedelta(seconds=patience)
    times = [each for each in (lease.stamped, lease.renewed) if each] if lease else []
    tracked = _TrackedLease(lease, now - age, now)
    if lease and not (len(times) == 2 and observed.own_time and observed.own_time - max(times) > limit):
        # The clocks do not all agree that it is old. A leader renews several times in each lease.
        tracked.spared_until += min(lease.seconds / 5, 6)
    if times and all(-_SLACK <= observed.server_time - each <= limit for each in times):
        tracked.state = "running"
    elif earlier and earlier.state == "down":
        tracked.state = "down"
    return tracked


def _patience(deployment: ControllerDeployment, lease: LeaderLease | None, renewed: datetime) -> float:
    """How long a Lease may go unrenewed during a restart or a change of leader."""
    if lease is None or not deployment.ready:
        return ABSENT_SECONDS
    takeover = lease.seconds + START_SECONDS
    restarted = deployment.pods_changed is not None and deployment.pods_changed >= renewed - _SLACK
    if restarted or deployment.replicas > 1:
        return takeover
    # No Pod is waiting to take over, and a leader that cannot renew for two thirds of its lease exits.
    return min(takeover, max(ABSENT_SECONDS, lease.seconds * 2 / 3 + 5))


def _lease_of(
    deployment: ControllerDeployment, observed: ControllerObservation, known: LeaderLease | None
) -> LeaderLease | None:
    if deployment.elects is False:
        return None
    namespace = deployment.ref.namespace
    leases = [each for each in observed.leases.get(namespace) or () if each.renewed]
    if deployment.missing:
        # It may now run elsewhere, and hold the same Lease under another name.
        return next((each for each in leases if each.name == deployment.lease), None)
    found = [each for each in leases if deployment.holds(each)]
    if deployment.elects is None:
        # It may have been told to stop electing since, and left its Lease behind.
        found = [each for each in found if not deployment.has_replaced(each)]
    # A leader that steps down leaves no holder, and one on the host's network has the Node's name.
    if not found and known:
        found = [
            each for each in leases if each.name == known.name and (deployment.elects or not each.holder)
        ]
    alone = sum(each.ref.namespace == namespace for each in observed.deployments) == 1
    if not found and deployment.elects and alone and len(leases) == 1:
        found = leases
    return max(found, key=lambda each: each.stamped or each.renewed or observed.server_time, default=None)


def _absent_since(deployment: ControllerDeployment, observed: ControllerObservation) -> datetime | None:
    """Without a Lease, a Deployment can show that a controller is down, but not that it works."""
    if deployment.missing:
        return deployment.written
    if deployment.replicas:
        return None if deployment.ready else deployment.unavailable_since
    replaced = any(each.provider == deployment.provider and each.replicas for each in observed.deployments)
    # A controller that now runs outside the cluster would still hold a Lease.
    no_lease = deployment.elects and observed.leases.get(deployment.ref.namespace) is not None
    return deployment.written if no_lease and not replaced else None


def _why_unchecked(deployment: ControllerDeployment, observed: ControllerObservation) -> str:
    if observed.leases.get(deployment.ref.namespace) is None:
        return f"The dashboard may not list Leases in {deployment.ref.namespace}."
    if not deployment.replicas:
        return "It is scaled to zero and holds no leader Lease, so it may run elsewhere."
    if deployment.elects:
        return "None of its Pods holds a leader Lease."
    return "It runs without leader election, so nothing shows whether it is working."


def _why_down(deployment: ControllerDeployment) -> str:
    if deployment.missing:
        return _GONE
    if not deployment.replicas:
        return "Its Deployment is scaled to zero."
    if not deployment.ready:
        return "Its Deployment has no ready Pod."
    return "Its Pod is ready, but does not renew its leader Lease."


def _record(
    deployment: ControllerDeployment,
    state: ControllerState,
    reason: str,
    lease: LeaderLease | None = None,
    since: datetime | None = None,
) -> Controller:
    return Controller(
        meta=Meta(deployment.ref),
        provider=deployment.provider,
        version=deployment.version,
        state=state,
        reason=reason,
        since=since,
        watch_namespace=deployment.watch_namespace,
        watch_filter=deployment.watch_filter,
        lease=lease.name if lease else "",
    )
