"""Released functions and classes that the product no longer uses, as thin wrappers over what it does use."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from uuid import UUID

from django.http import Http404
from ninja.errors import HttpError

from pools.access.principal import Principal
from pools.actions.log_queries import load_action
from pools.actions.models import Action
from pools.actions.planning.plan import Request
from pools.actions.previews import create_preview
from pools.actions.views.outcome import describe_outcome
from pools.rollouts.models import Rollout
from pools.rollouts.recording.current_status import RolloutStatus, status_of
from pools.rollouts.recording.queries import load_rollout
from pools.rollouts.recording.recorder import RolloutRecorder
from pools.source.errors import DomainError, NotFoundError, UnavailableError
from pools.source.fleet import Fleet
from pools.source.view import FleetView
from pools.summary import ClusterSummary, PoolSummary
from topology.graph.joined import PoolRecords
from topology.mirror.reader import ClusterData, ManagementStatus, PoolData
from topology.records import ClusterClass, ClusterKey, PoolKey


class Tracker(RolloutRecorder):
    """Records history as it summarises, for programs that call it without a writer."""

    def summarise(self, records: PoolRecords, now: datetime) -> PoolSummary:
        summary = super().summarise(records, now) if self._live else self.summarise_stale(records, now)
        self.note(records, summary, now)
        return summary


@contextmanager
def _http_errors() -> Iterator[None]:
    try:
        yield
    except (NotFoundError, UnavailableError) as error:
        raise _as_http(error) from None


def _as_http(error: DomainError) -> Exception:
    return Http404(error.message) if isinstance(error, NotFoundError) else HttpError(503, error.message)


def read_statuses(principal: Principal) -> list[ManagementStatus]:
    return FleetView(principal).statuses()


def read_fleet(principal: Principal) -> Fleet:
    return FleetView(principal).fleet


@_http_errors()
def read_pool(principal: Principal, management: str, key: PoolKey) -> PoolData[PoolSummary]:
    return FleetView(principal).pool(management, key)


@_http_errors()
def read_summary(principal: Principal, management: str, key: PoolKey) -> tuple[ManagementStatus, PoolSummary]:
    return FleetView(principal).pool_summary(management, key)


@_http_errors()
def pool_version(principal: Principal, management: str, key: PoolKey) -> object:
    return FleetView(principal).pool_version(management, key)


@_http_errors()
def read_cluster(
    principal: Principal, management: str, key: ClusterKey
) -> ClusterData[PoolSummary, ClusterSummary]:
    return FleetView(principal).cluster(management, key)


def absence(principal: Principal, management: str, namespace: str, what: str, kind: str = "") -> Exception:
    return _as_http(FleetView(principal).absence(management, namespace, what, kind))


@_http_errors()
def find_class(principal: Principal, management: str, namespace: str, name: str) -> ClusterClass:
    return FleetView(principal).cluster_class(management, namespace, name)


@_http_errors()
def check_scope(principal: Principal, management: str, namespace: str) -> None:
    FleetView(principal).require_scope(management, namespace)


@_http_errors()
def propose(principal: Principal, request: Request) -> Action:
    return create_preview(FleetView(principal), request)


@_http_errors()
def find_action(principal: Principal, action_id: UUID) -> Action:
    return load_action(FleetView(principal), action_id)


@_http_errors()
def find_rollout(principal: Principal, id: str) -> Rollout:
    return load_rollout(FleetView(principal), id)


def standing_of(principal: Principal, rollout: Rollout) -> RolloutStatus:
    return status_of(FleetView(principal), rollout)


def outcome_context(principal: Principal, action: Action) -> dict[str, Any]:
    return describe_outcome(FleetView(principal), action)
