"""The inputs that several pages have. Each pairs a digest with the topics that announce its changes."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from pools.actions.log_queries import pool_log_version
from pools.fleet.view import FleetView
from pools.history.problems.queries import problems_version
from pools.web.live.sections import Input
from topology.mirror.reader import PoolData
from topology.mirror.status import ManagementStatus
from topology.mirror.topics import STATES, Source, holder_topic, topics_within
from topology.records import PoolKey


def in_scope(view: FleetView, *sources: Source) -> set[str]:
    """The topics of all that the reader may see of these sources."""
    return {
        topic
        for source in sources
        for scope in view.principal.scopes
        for topic in topics_within(source, scope.management, scope.namespace)
    }


def states_input(statuses: Iterable[ManagementStatus]) -> Input:
    """The states of management clusters, without their data. A change to one wakes every page."""
    return Input({STATES}, [replace(each, last_contact=None, revision=0) for each in statuses])


def _with_states(statuses: Iterable[ManagementStatus], topics: set[str], digest: object) -> Input:
    return Input(topics | {STATES}, (states_input(statuses).digest, digest))


def fleet_input(view: FleetView) -> Input:
    """All of the mirror that is in scope."""
    statuses = view.statuses
    return _with_states(statuses, in_scope(view, "mirror"), [each.revision for each in statuses])


def found_input(view: FleetView, statuses: Iterable[ManagementStatus], found: object) -> Input:
    """What a search found among the living and the gone. Few changes in a fleet change that."""
    return _with_states(statuses, in_scope(view, "mirror", "history"), found)


def pool_input(management: str, pool: PoolData[Any]) -> Input:
    return _with_states([pool.status], {holder_topic(management, pool.records.key)}, pool.revision)


def problems_input(view: FleetView) -> Input:
    """The open problems in scope."""
    return Input(in_scope(view, "history"), problems_version(view))


def pool_log_input(management: str, key: PoolKey) -> Input:
    """The actions on one pool. The digest is empty if there are none."""
    return Input(topics_within("actions", management, key.namespace), pool_log_version(management, *key))
