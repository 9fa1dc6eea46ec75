"""The versions and machine templates that exist, for the dialog's fields to offer."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace
from redis import RedisError

from pools.actions.authorization import client_as, identity_for
from pools.actions.planning.guards.codes import Code, warn
from pools.actions.planning.plan import Guard, Param, Request
from pools.actions.planning.request import action_for
from pools.fleet.errors import DomainError
from pools.fleet.listing import version_order
from pools.fleet.thread_limits import thread_for
from pools.fleet.view import FleetView
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.kube.errors import KubeError
from topology.records import ClusterClass, ClusterKey, PoolKey, wanted_kinds
from topology.records.raw import text
from topology.records.versions import parse_version, plain_version

_MOST = 50
_TIMEOUT = 3.0


def with_suggestions(
    view: FleetView, management: str, records: PoolRecords | ClusterRecords, field: Param
) -> Param:
    """Suggestions are a convenience, so a failure to read them leaves the field as it is."""
    with suppress(RedisError, DomainError, KubeError):
        if field.type == "version":
            return replace(field, choices=_later_versions(view, records, field.initial))
        if field.names_template and isinstance(records, PoolRecords):
            return replace(field, choices=_other_templates(view, management, records))
    return field


def _class_versions(records: PoolRecords | ClusterRecords) -> tuple[str, ...]:
    return records.cluster_class.kubernetes_versions if records.cluster_class else ()


def _fleet_versions(view: FleetView) -> set[str]:
    """The versions that pools ask for and that machines run, within the caller's scope."""
    pools = [row.summary for row in view.whole_fleet.pools]
    return {version for pool in pools for version in (pool.version, *map(plain_version, pool.versions))}


def _later_versions(view: FleetView, records: PoolRecords | ClusterRecords, present: str) -> tuple[str, ...]:
    now = parse_version(present)
    # A class that lists versions allows no other.
    listed = _class_versions(records) if isinstance(records, ClusterRecords) else ()
    later = [
        each
        for each in set(listed) or _fleet_versions(view).union(_class_versions(records))
        if (version := parse_version(each)) and version.patch is not None and each != present
        if now and version.major == now.major and version.order >= now.order
        if _has_suffix(each) == _has_suffix(present)
    ]
    return tuple(sorted(later, key=version_order)[:_MOST])


def _has_suffix(version: str) -> bool:
    return plain_version(version).lstrip("v") != version.lstrip("v")


def _other_templates(view: FleetView, management: str, records: PoolRecords) -> tuple[str, ...]:
    """Newest first. The mirror holds only the templates in use, so the API server is asked."""
    present = records.pool.template.infra
    if present is None or not any(wanted_kinds(records.pool)):
        return ()
    client = client_as(management, identity_for(view.principal)).with_timeout(_TIMEOUT)
    with thread_for(management):
        found = client.list(client.resource(present.group, present.kind), present.namespace)
    found.sort(key=lambda raw: text(raw, "metadata.creationTimestamp"), reverse=True)
    names = (text(raw, "metadata.name") for raw in found if not text(raw, "metadata.deletionTimestamp"))
    return tuple(name for name in names if name != present.name)[:_MOST]


def target_records(
    view: FleetView, management: str, namespace: str, kind: str, name: str
) -> PoolRecords | ClusterRecords | None:
    """None for a machine, and where the mirror is not available."""
    with suppress(RedisError, DomainError):
        if kind == "cluster":
            return view.cluster(management, ClusterKey(namespace, name)).records
        if kind != "machine":
            return view.pool(management, PoolKey(namespace, kind, name)).records
    return None


def unknown_version(view: FleetView, request: Request) -> Guard | None:
    """A version that nothing has heard of is often a typing mistake."""
    fields = (param.name for param in action_for(request).params if param.type == "version")
    version = request.params.get(next(fields, ""))
    place = request.management, request.namespace, request.kind, request.names[0]
    if not (version and (records := target_records(view, *place))):
        return None
    with suppress(RedisError):
        return unknown_versions(view, [version], filter(None, [records.cluster_class]))
    return None


def unknown_versions(
    view: FleetView, versions: Sequence[str], classes: Iterable[ClusterClass]
) -> Guard | None:
    offered = (version for each in classes for version in each.kubernetes_versions)
    known = set(map(plain_version, (*_fleet_versions(view), *offered)))
    if unknown := [each for each in versions if plain_version(each) not in known]:
        message = f"No pool that you can see runs {' or '.join(unknown)}, and no class that applies lists it."
        return warn(Code.UNKNOWN_VERSION, message, "Check that the release exists, and has an image.")
    return None
