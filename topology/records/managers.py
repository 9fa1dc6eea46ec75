"""Reads who else writes an object: GitOps tools, field managers, and controllers that size a pool."""

import contextlib
from datetime import datetime

import msgspec

from topology.records import keys
from topology.records.base import FieldManager, GitOps, Sizer
from topology.records.raw import Raw, flag, get, items, mapping, text, text_map, time

LAST_APPLIED = "last-applied"
"""A made-up manager name for the fields in client-side apply's saved copy, which outlives field ownership."""

_FIELD_PATHS = {
    "replicas": ("replicas", "topology.controlPlane.replicas"),
    "version": ("version", "template.spec.version", "topology.version"),
    "template": (
        "template",
        "machineTemplate",
        "infrastructureTemplate",
        "kubeadmConfigSpec",
        "awsLaunchTemplate",
        "additionalTags",
    ),
    "rollout_after": ("rolloutAfter", "rollout.after"),
    "paused": ("paused",),
    "workers": ("topology.workers",),
}
# Products that generate pools from an object of their own, by that object's API group.
_GENERATORS = {"provisioning.cattle.io": "Rancher"}
# Autoscalers, by the label on the pools that they size.
_AUTOSCALERS = {"node.cluster.x-k8s.io/karpenter-member": "Karpenter"}
# Rancher's apply library notes the source here, as "group/version, Kind=Cluster", even with no owner.
_APPLIED_FOR = "objectset.rio.cattle.io/owner-"


def read_writers(raw: Raw) -> tuple[FieldManager, ...]:
    writers = [
        FieldManager(
            text(entry, "manager"), time(entry, "time"), _fields(mapping(entry, "fieldsV1.f:spec"), "f:")
        )
        for entry in items(raw, "metadata.managedFields")
    ]
    saved = text_map(raw, "metadata.annotations").get("kubectl.kubernetes.io/last-applied-configuration")
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        writers.append(
            FieldManager(LAST_APPLIED, None, _fields(mapping(msgspec.json.decode(saved or "{}"), "spec")))
        )
    return tuple(writer for writer in writers if writer.fields)


def read_written(raw: Raw) -> datetime | None:
    times = (time(entry, "time") for entry in items(raw, "metadata.managedFields"))
    return max(filter(None, times), default=None)


def _fields(spec: Raw, prefix: str = "") -> tuple[str, ...]:
    return tuple(
        field
        for field, paths in _FIELD_PATHS.items()
        if get(spec, *(prefix + path.replace(".", f".{prefix}") for path in paths)) is not None
    )


def read_gitops(raw: Raw) -> GitOps | None:
    labels, annotations = text_map(raw, "metadata.labels"), text_map(raw, "metadata.annotations")
    notes = labels | annotations
    for group, kind in (("kustomize", "Kustomization"), ("helm", "HelmRelease")):
        prefix = f"{group}.toolkit.fluxcd.io"
        if (name := labels.get(f"{prefix}/name")) and notes.get(f"{prefix}/reconcile") != "disabled":
            return GitOps("Flux", kind, _qualified(labels.get(f"{prefix}/namespace"), name))
    by_argo = any("argocd" in text(entry, "manager") for entry in items(raw, "metadata.managedFields"))
    application = (
        annotations.get("argocd.argoproj.io/tracking-id", "").partition(":")[0]
        or labels.get("argocd.argoproj.io/instance")
        # Many tools set this label, so alone it does not mean Argo CD.
        or (by_argo and labels.get("app.kubernetes.io/instance"))
    )
    if application:
        return GitOps("Argo CD", "Application", application[:253])
    if release := annotations.get("meta.helm.sh/release-name"):
        return GitOps(
            "Helm", "release", _qualified(annotations.get("meta.helm.sh/release-namespace"), release)
        )
    return None


def _qualified(namespace: str | None, name: str) -> str:
    return (f"{namespace}/{name}" if namespace else name)[:320]


def read_sizer(raw: Raw) -> Sizer | None:
    """A controller, other than the cluster autoscaler, that writes this pool's replicas."""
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
