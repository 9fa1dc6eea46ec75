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
from topology.mirror.topics import Source, holder_topic, topics_within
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
    return Input((), [replace(each, last_contact=None, revision=0) for each in statuses])


def fleet_input(view: FleetView) -> Input:
    """All of the mirror that is in scope."""
    statuses = view.statuses()
    return Input(
        in_scope(view, "mirror"), (states_input(statuses).digest, [each.revision for each in statuses])
    )


def found_input(view: FleetView, statuses: Iterable[ManagementStatus], found: object) -> Input:
    """What a search found among the living and the gone. Few changes in a fleet change that."""
    return Input(in_scope(view, "mirror", "history"), (states_input(statuses).digest, found))


def pool_input(management: str, pool: PoolData[Any]) -> Input:
    topics = {holder_topic(management, pool.records.key)}
    return Input(topics, (states_input([pool.status]).digest, pool.revision))


def problems_input(view: FleetView) -> Input:
    """The open problems in scope."""
    return Input(in_scope(view, "history"), problems_version(view))


def pool_log_input(management: str, key: PoolKey) -> Input:
    """The actions on one pool. The digest is the number of their entries."""
    return Input(topics_within("actions", management, key.namespace), pool_log_version(management, *key))
