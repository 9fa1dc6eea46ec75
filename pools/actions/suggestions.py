"""The versions, images and other values that the fleet runs, for the dialog's fields to offer."""

from collections import Counter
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
from pools.fleet.shared_objects import claimants
from pools.fleet.thread_limits import thread_for
from pools.fleet.view import FleetView
from pools.status.summary import region_of
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.kube.errors import KubeError
from topology.records import NO_CLUSTER, ClusterClass, ClusterKey, Meta, PoolKey, Ref, wanted_kinds
from topology.records.common import read_meta
from topology.records.editable import Fact
from topology.records.raw import text
from topology.records.variables import as_text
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
        if field.suggests == "variable" and not field.choices:
            return replace(field, choices=_variable_values(view, records, field.name.partition(".")[2]))
        if field.suggests == "class" and records.cluster and records.cluster.topology:
            return replace(
                field, choices=_others(view, management, records.cluster.topology.cluster_class)[:_MOST]
            )
        if field.suggests in ("image", "instance_type") and isinstance(records, PoolRecords):
            return replace(field, choices=_fleet_hardware(view, records, field.suggests))
        if field.suggests == "template" and isinstance(records, PoolRecords):
            return replace(field, choices=_unused_templates(view, management, records))
    return field


def _fleet_hardware(view: FleetView, records: PoolRecords, fact: Fact) -> tuple[str, ...]:
    """What the provider's other pools have, and this one could take. Those of its own region come first."""
    fleet, region, present = view.whole_fleet, region_of(records), getattr(records.hardware, fact)
    near = {row.cluster_id for row in fleet.clusters if row.summary.region == region}
    pools = [row for row in fleet.pools if row.summary.provider == records.provider]
    counts = Counter(getattr(row.summary, fact) for row in pools)
    nearby = {getattr(row.summary, fact) for row in pools if row.cluster_id in near}
    writable = [each for each in records.editable(fact) if not each.editing.refused]
    usable = (each for each in counts if each not in ("", present) and ", " not in each)
    fitting = (value for value in usable if any(field.takes(value) for field in writable))
    return tuple(sorted(fitting, key=lambda each: (each not in nearby, -counts[each], each))[:_MOST])


def _variable_values(view: FleetView, records: PoolRecords | ClusterRecords, name: str) -> tuple[str, ...]:
    fleet, topology = view.whole_fleet, records.cluster.topology if records.cluster else None
    own = records.variables if isinstance(records, PoolRecords) else topology.values if topology else {}
    having = [
        *(row.summary.variables for row in fleet.clusters),
        *(row.summary.variables for row in fleet.pools),
    ]
    counts = Counter(as_text(each[name]) for each in having if name in each)
    return tuple(value for value, _ in counts.most_common(_MOST) if value != as_text(own.get(name)))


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


def _unused_templates(view: FleetView, management: str, records: PoolRecords) -> tuple[str, ...]:
    """Another pool's or cluster's template has its roles and networks, so it is seldom what is wanted."""
    present = records.pool.template.infra
    if present is None or not any(wanted_kinds(records.pool)):
        return ()
    pools = (row.summary for row in view.whole_fleet.pools if row.management == management)
    used = {each.template for each in pools if each.namespace == present.namespace}
    others = _others(view, management, present, cluster=records.pool.meta.cluster)
    return tuple(name for name in others if name not in used)[:_MOST]


def _others(view: FleetView, management: str, present: Ref, cluster: str = "") -> tuple[str, ...]:
    """Of its kind and namespace, newest first. The mirror lacks unused templates, so this asks afresh."""
    view.require_reach(management, present.namespace)
    client = client_as(management, identity_for(view.principal)).with_timeout(_TIMEOUT)
    with thread_for(management):
        found = client.list(client.resource(present.group, present.kind), present.namespace)
    found.sort(key=lambda raw: text(raw, "metadata.creationTimestamp"), reverse=True)
    usable = (
        each for each in map(read_meta, found) if not each.deleted and _is_known(view, management, each)
    )
    names = (each.ref.name for each in usable if not cluster or each.cluster in (cluster, NO_CLUSTER))
    return tuple(name for name in names if name != present.name)


def _is_known(view: FleetView, management: str, meta: Meta) -> bool:
    """The name of one that no cluster of theirs uses or claims may be another team's."""
    namespace, name = meta.ref.namespace, meta.ref.name
    if meta.ref.kind == "ClusterClass":
        return view.sees_class(management, namespace, name)
    return any(view.can_see(management, namespace, cluster) for cluster in claimants(meta) or [""])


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
