"""Checks each step's target against the mirror and the record of problems."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from pools.access.principal import Principal
from pools.access.roles import Role, ScopedRole
from pools.actions.planning.situation import PoolSituation
from pools.campaigns import values
from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.planning.fresh_machines import why_not_due
from pools.campaigns.planning.health_warning import health_warning
from pools.campaigns.running.next_moves import Objection
from pools.campaigns.states import DELETED, NO_CHANGE, STEP_STALLED, UNHEALTHY, StepState
from pools.fleet.errors import DomainError, NotFoundError
from pools.fleet.view import FleetView
from pools.history.problems.models import Fault
from pools.history.problems.queries import opened_since
from pools.status.clock import Clock
from pools.status.health.findings import Finding, Health
from pools.status.progress.progress import RolloutState
from pools.status.state.thresholds import thresholds
from pools.status.summary import ClusterSummary, PoolSummary
from topology.mirror.status import WORKER_SILENT_AFTER
from topology.records import Cluster, ClusterKey, PoolKey, PoolType
from topology.records.versions import same_release

# The checks must still work if the sponsor loses a role, so they read as a viewer of everything.
_OBSERVER = Principal(id="", name="", source="anonymous", scoped_roles=(ScopedRole(Role.VIEWER),))
_ClusterId = tuple[str, str, str]


class FleetChecks:
    """One reading of the fleet. Raises RedisError if the mirror cannot be read."""

    def __init__(self, now: datetime) -> None:
        self._view = FleetView(_OBSERVER, now=now)
        fleet = self._view.whole_fleet
        self._statuses = {each.name: each for each in fleet.statuses}
        self._clusters = {row.cluster_id: row.summary for row in fleet.clusters}
        self._pools: dict[_ClusterId, list[PoolSummary]] = defaultdict(list)
        for row in fleet.pools:
            self._pools[row.cluster_id].append(row.summary)

    def is_behind(self, step: CampaignStep, moment: datetime | None) -> bool:
        """Whether its mirror is live, yet older than `moment`, as after a worker's death or in a handover."""
        status = self._statuses.get(step.management)
        if not (moment and status and status.state == "live" and status.last_contact):
            return False
        # An older mirror would be stale by now. So a slow clock in Redis cannot make the wait longer.
        is_recent = (self._view.now - moment).total_seconds() <= WORKER_SILENT_AFTER
        return is_recent and status.last_contact < moment

    def known_findings(self, step: CampaignStep) -> list[list[str]]:
        return [[name, finding.code] for name, finding in self._alarms(step.cluster_id)]

    def current_pools(self, step: CampaignStep) -> list[PoolSummary] | None:
        """Those of its pools that still exist. None unless the mirror is live and can see them all."""
        status, pools = self._statuses.get(step.management), self._own_pools(step)
        if status is None or status.state != "live":
            return None
        if any(each.calls_for == "doubt" for each in self._missing(step, pools)):
            return None
        return [each for each in pools if step.kind == "cluster" or each.uid == step.uid]

    def settings_of(self, step: CampaignStep) -> dict[str, str]:
        """What its target is set to now, by the keys of `values`. Empty if unknown."""
        pools, cluster = self.current_pools(step), self._clusters.get(step.cluster_id)
        if not pools:
            return {}
        if step.kind == "cluster":
            return values.of_cluster(cluster) if cluster and cluster.uid == step.uid else {}
        return values.of_pool(pools[0])

    def pools_put_back(self, step: CampaignStep) -> list[tuple[PoolKey, values.Move]]:
        """Of a Cluster's step: the pools that it gave a variable, and that now override it with the old."""
        present = self.settings_of(step) if step.kind == "cluster" else {}
        made = [
            each for each in step.moves if each.key.startswith(values.VARIABLE) and each.is_made_in(present)
        ]
        found = [
            (pool, move)
            for move in made
            for pool in self._own_pools(step)
            if values.of_pool(pool).get(move.key) == move.old
        ]
        plan = step.action.plan if found and step.action else None
        own = {each.uid: each.overrides for each in plan.awaits} if plan else {}
        return [
            (pool.key, move)
            for pool, move in found
            if pool.uid in own and move.key.removeprefix(values.VARIABLE) not in own[pool.uid]
        ]

    def why_no_longer_due(self, step: CampaignStep, older_than_days: float) -> Objection | None:
        """Its old machines may have been replaced since the preview, which can be days ago."""
        found = self._view.cluster(step.management, ClusterKey(step.namespace, step.cluster))
        for records in (each.records for each in found.pools if each.records.pool.uid == step.uid):
            guard = why_not_due(PoolSituation(now=self._view.now, records=records), older_than_days)
            if guard and guard.code == NO_CHANGE:
                return Objection("skip", NO_CHANGE, guard.message)
        return None

    def labels(self, step: CampaignStep) -> list[dict[str, str]]:
        owners = filter(None, (self._clusters.get(step.cluster_id), *self._own_pools(step)))
        return [each.labels for each in owners]

    def of_target(self, step: CampaignStep, *, touched: bool) -> list[Objection]:
        """Once a step has `touched` one of these pools, `new_problems` reports what breaks there."""
        status = self._statuses.get(step.management)
        if status is None or status.state != "live":
            state = status.state if status else "no longer one of this dashboard's"
            return [Objection("doubt", "not-live", f"{step.management} is {state}, so nothing is known.")]
        pools = self._own_pools(step)
        objections = [*self._missing(step, pools), *self._doubts(step, pools)]
        for pool in pools:
            warning = health_warning(pool)
            if warning and warning.code not in step.accepted and not (touched and warning.code == UNHEALTHY):
                message = f"A warning was not accepted. {warning.message}"
                objections.append(Objection("halt" if step.started_at else "hold", warning.code, message))
            rolls = step.starts_rollout and step.state != StepState.AWAITING_COMMIT
            if rolls and pool.progress.state is RolloutState.STALLED:
                message = f"The rollout of {pool.name} is stalled. {pool.progress.cause}"
                objections.append(Objection("stall", STEP_STALLED, message))
        if step.state in (StepState.PENDING, StepState.AWAITING_COMMIT) and pools:
            objections += self._obstacles(step, pools)
        return objections

    def new_problems(self, campaign: Campaign, steps: Sequence[CampaignStep]) -> dict[int, list[Objection]]:
        """The new problems in each cluster that a step has touched, by the number of the nearest step."""
        touched: dict[_ClusterId, list[CampaignStep]] = defaultdict(list)
        since: dict[_ClusterId, datetime] = {}
        for began, _, step in sorted(
            (each.started_at, each.number, each) for each in steps if each.started_at
        ):
            touched[step.cluster_id].append(step)
            since.setdefault(step.cluster_id, max(began, campaign.cleared_at or began))
        objections: dict[int, list[Objection]] = defaultdict(list)
        recorded = set()
        for fault in opened_since(since, min(since.values())) if since else ():
            seen = fault.sighting
            where = seen.management, seen.namespace, seen.cluster
            # History is written a moment after the mirror, so it may date a known finding a little late.
            old = fault.raised_at == fault.noticed_at and fault.opened_at <= since[where]
            known = old and [seen.name, seen.finding.code] in touched[where][0].known_findings
            if fault.raised_at >= since[where] and not (known or self._is_catching_up(fault)):
                message = f"A new problem has opened in {seen.name}. {seen.finding.message}"
                objections[_nearest(touched[where], seen.name)].append(
                    Objection("halt", "new-problem", message, f"{fault.key}/{fault.worst_rank}")
                )
                recorded.add((where, seen.name, seen.finding.code))
        for where, begun in touched.items():
            for name, finding in self._alarms(where):
                known = [name, finding.code] in begun[0].known_findings
                if not (known or (where, name, finding.code) in recorded):
                    number = _nearest(begun, name)
                    objections[number].append(
                        Objection("doubt", "new-finding", finding.message, f"{number}/{name}/{finding.code}")
                    )
        return objections

    def _is_catching_up(self, fault: Fault) -> bool:
        """If an object has no record of when it was written, any write makes its controller look behind."""
        ended = fault.closed_at or self._view.now
        is_brief = not Clock(ended).lasted(fault.raised_at, thresholds().settle)
        return is_brief and fault.sighting.finding.code == "not-reconciled"

    def _alarms(self, where: _ClusterId) -> Iterator[tuple[str, Finding]]:
        holders: list[PoolSummary | ClusterSummary | None] = [self._clusters.get(where), *self._pools[where]]
        for holder in filter(None, holders):
            yield from ((holder.name, finding) for finding in holder.findings if finding.alarming)

    def _own_pools(self, step: CampaignStep) -> list[PoolSummary]:
        found = {each.key: each for each in self._pools[step.cluster_id]}
        return [found[key] for key in step.pool_keys if key in found]

    def _control_planes(self, step: CampaignStep) -> list[PoolSummary]:
        return [each for each in self._pools[step.cluster_id] if each.type is PoolType.CONTROL_PLANE]

    def _missing(self, step: CampaignStep, pools: list[PoolSummary]) -> Iterator[Objection]:
        found = {pool.key for pool in pools}
        for key in (each for each in step.pool_keys if each not in found):
            error = self._view.absence(step.management, step.namespace, f"pool {key.name}", key.kind)
            if not isinstance(error, NotFoundError):
                yield Objection("doubt", "partial", error.message)
        if not pools:
            yield Objection("skip", DELETED, "It has been deleted.")
        elif step.kind != "cluster" and pools[0].uid != step.uid:
            yield RECREATED

    def _doubts(self, step: CampaignStep, pools: list[PoolSummary]) -> Iterator[Objection]:
        for pool in (*pools, *self._control_planes(step)):
            unknown = next((each.message for each in pool.findings if each.level == "unknown"), "")
            if unknown or pool.health is Health.UNKNOWN:
                yield Objection(
                    "doubt", "unknown", f"The health of {pool.name} is unknown. {unknown or pool.reason}"
                )
        for pool in pools:
            # A pool that settles becomes healthy or unverified, so wait to see which.
            if pool.health is Health.PROGRESSING and not pool.ready_verified:
                yield Objection("settle", "unsettled", f"{pool.name} has not settled. {pool.reason}.")

    def _obstacles(self, step: CampaignStep, pools: list[PoolSummary]) -> Iterator[Objection]:
        if freeze := next((each.freeze for each in pools if each.freeze), ""):
            yield Objection("wait", "frozen", freeze)
        rolling = next((each for each in pools if each.progress.under_way), None)
        if step.verb == "rollout" and rolling and rolling.progress.code != "not-replaced":
            yield _behind(rolling)
        if step.sets_values:
            yield from self._value_obstacles(step, rolling)
        if step.verb != "upgrade":
            return
        # Its control plane may have no step here, because someone has already started that upgrade.
        for control in () if step.leads else self._control_planes(step):
            if control.progress.state in (RolloutState.ROLLING, RolloutState.STALLED):
                yield _behind(control)
        version = pools[0].version
        if step.kind == "cluster":
            if not (step.started_at or rolling or version != step.before["version"]):
                return  # Nothing suggests a change, so spare the read. Its own plan checks again.
            record = self._cluster_record(step)
            if record and record.uid != step.uid:
                yield RECREATED
            if not (record and record.topology):
                return
            version = record.topology.version
        # A step that is repeated after only its image was rolled back has the version already.
        if same_release(version, step.params["version"]) and version != step.before["version"]:
            late = None if same_release(pools[0].version, version) else pools[0]
            unfinished = rolling or late
            yield (
                _behind(unfinished)
                if unfinished
                else Objection("skip", NO_CHANGE, f"It is already set to {version}.")
            )
        elif version != step.before["version"]:
            yield changed("version", step.before["version"], version)

    def _value_obstacles(self, step: CampaignStep, rolling: PoolSummary | None) -> Iterator[Objection]:
        present, cluster = self.settings_of(step), self._clusters.get(step.cluster_id)
        if step.kind == "cluster" and cluster and cluster.exists and cluster.uid != step.uid:
            yield RECREATED
        elif step.has_lapsed(self._view.now):
            yield Objection("skip", "too-late", "The time at which its old bounds were to return has passed.")
        elif other := given_another_value(step, present):
            yield other
        elif step.verb == "change" and values.has_new_values(step.written, present):
            if rolling and rolling.progress.code != "not-replaced":
                yield _behind(rolling)
            elif values.has_new_values(step.moves, present):
                yield Objection("skip", NO_CHANGE, "It already has the new values.")
            else:
                yield Objection("hold", "changed", "Its variable has the new value, but the pool does not.")

    def _cluster_record(self, step: CampaignStep) -> Cluster | None:
        try:
            return self._view.cluster(step.management, ClusterKey(step.namespace, step.name)).records.cluster
        except DomainError:
            return None


RECREATED = Objection(
    "skip", "recreated", "It was deleted and made again, so it is not what the preview showed."
)


def changed(what: str, before: object, now: object) -> Objection:
    return Objection(
        "hold", "changed", f"Someone changed its {what} from {before} to {now} after the preview."
    )


def given_another_value(step: CampaignStep, present: Mapping[str, str]) -> Objection | None:
    """A value that is not known is left to the step's own plan."""
    for move in step.written:
        if present.get(move.key, move.old) != move.old and not move.is_made_in(present):
            return changed(move.what, move.old or "none", present[move.key])
    return None


def _nearest(started: list[CampaignStep], pool: str) -> int:
    """The latest step on that pool, or else in its cluster."""
    on_pool = [step for step in started if any(name == pool for _, name in step.pools)]
    return (on_pool or started)[-1].number


def _behind(pool: PoolSummary) -> Objection:
    if pool.progress.state is RolloutState.STALLED:
        return Objection(
            "hold", "rollout-under-way", f"A rollout of {pool.name} is stalled. {pool.progress.cause}"
        )
    return Objection("wait", "rollout-under-way", f"A rollout of {pool.name} must finish first.")
