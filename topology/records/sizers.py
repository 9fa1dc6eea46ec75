"""Recognises controllers, other than the cluster autoscaler, that write a pool's replicas."""

from topology.records import keys
from topology.records.base import Sizer
from topology.records.raw import Raw, flag, items, text, text_map

# Products that generate pools from an object of their own, by that object's API group.
_GENERATORS = {"provisioning.cattle.io": "Rancher"}
# Autoscalers, by the label on the pools that they size.
_AUTOSCALERS = {"node.cluster.x-k8s.io/karpenter-member": "Karpenter"}
# Rancher's apply library notes the source here, as "group/version, Kind=Cluster", even with no owner.
_APPLIED_FOR = "objectset.rio.cattle.io/owner-"


def read_sizer(raw: Raw) -> Sizer | None:
    for api_version, kind, name, controls in _sources(raw):
        group = api_version.rpartition("/")[0]
        # Any controller outside Cluster API that owns the pool may write it.
        if group in _GENERATORS or (controls and not f".{group}".endswith(f".{keys.CORE_GROUP}")):
            source = f"its {kind[:63]} {name[:253]}" + (f" ({group[:253]})" if group else "")
            return Sizer(_GENERATORS.get(group, "Another controller"), source)
    labels = text_map(raw, "metadata.labels")
    return next((Sizer(name) for label, name in _AUTOSCALERS.items() if label in labels), None)


def _sources(raw: Raw) -> list[tuple[str, str, str, bool]]:
    """The API version, kind and name of each object behind this one, and whether that controls it."""
    found = [
        (text(owner, "apiVersion"), text(owner, "kind"), text(owner, "name"), flag(owner, "controller"))
        for owner in items(raw, "metadata.ownerReferences")
    ]
    annotations = text_map(raw, "metadata.annotations")
    api_version, _, kind = annotations.get(f"{_APPLIED_FOR}gvk", "").partition(", Kind=")
    return [*found, (api_version, kind, annotations.get(f"{_APPLIED_FOR}name", ""), True)] if kind else found
