"""Each ClusterClass with its clusters, and each class that clusters name but that we do not have."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pools.fleet.clusters import ClusterOverview
from pools.fleet.view import FleetView
from topology.mirror.status import ManagementStatus
from topology.records import ClusterClass

ClassState = Literal["missing", "unreadable", "unknown", "out-of-scope", "present"]
_KIND = "ClusterClass"
_TROUBLE = ("missing", "unreadable")


class ClassOverview(NamedTuple):
    management: str
    namespace: str
    name: str
    state: ClassState
    reason: str  # for any state but present
    record: ClusterClass | None
    clusters: list[ClusterOverview]  # worst first


def classes_of(view: FleetView) -> list[ClassOverview]:
    """Those in trouble first. With a selector, only the classes of the Clusters that it matches."""
    found = [each for status in view.whole_fleet.statuses for each in _classes_in(view, status)]
    found = [each for each in found if each.clusters or not view.selector]
    return sorted(found, key=lambda each: (each.state not in _TROUBLE, each.name))


def select_classes(classes: list[ClassOverview], filters: Mapping[str, Any]) -> list[ClassOverview]:
    """Each word of `q` must be in the class's name or place, or in one of its clusters' names."""
    for name in ("management", "namespace"):
        if wanted := (filters.get(name) or "").strip().lower():
            classes = [each for each in classes if getattr(each, name).lower() == wanted]
    words = (filters.get("q") or "").lower().split()
    return [each for each in classes if all(map(_text_of(each).__contains__, words))] if words else classes


def _text_of(each: ClassOverview) -> str:
    clusters = (cluster.summary.name for cluster in each.clusters)
    return " ".join((each.name, each.namespace, each.management, *clusters)).lower()


def _classes_in(view: FleetView, status: ManagementStatus) -> list[ClassOverview]:
    users = defaultdict(list)
    for cluster in sorted(view.clusters, key=lambda each: (not each.needs_attention, each.health.rank)):
        if cluster.management == status.name and cluster.summary.cluster_class:
            users[cluster.summary.class_namespace, cluster.summary.cluster_class].append(cluster)
    records = {(each.namespace, each.name): each for each in view.cluster_classes(status.name)}
    unparsed = {(each.namespace, each.name) for each in view.unreadable_classes(status.name)}
    return [
        ClassOverview(
            status.name, *key, *_state(view, status, *key, key in records), records.get(key), users[key]
        )
        for key in sorted({*users, *records, *unparsed})
    ]


def _state(
    view: FleetView, status: ManagementStatus, namespace: str, name: str, held: bool
) -> tuple[ClassState, str]:
    """Only live data on classes, in a namespace that is watched, proves that one is there or missing."""
    if not view.sees_class(status.name, namespace, name):
        return "out-of-scope", "Its namespace is not yours to see."
    if status.state != "live":
        return "unknown", "This data is out of date."
    for unseen in status.unseen:
        here = unseen.unseen_kind == _KIND and unseen.namespace in ("", namespace)
        if here and unseen.reason != "not installed":
            return "unreadable", f"The dashboard cannot read ClusterClass objects ({unseen.reason})."
    if held:
        return "present", ""
    for each in view.unreadable_classes(status.name):
        if (each.namespace, each.name) == (namespace, name):
            return "unreadable", f"It is left out, because {each.reason}."
    if not view.watches(status.name, namespace):
        return "unreadable", "The dashboard does not watch its namespace."
    return "missing", "There is no such class, so its clusters' topologies cannot be applied."
