"""Reads who else writes an object: GitOps tools, field managers, and controllers that size or generate it."""

import re
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from topology.providers.catalog import Catalog
from topology.providers.writers import WriterProfile
from topology.records import keys
from topology.records.base import FieldManager, GitOps, Sizer
from topology.records.raw import Raw, flag, get, items, mapping, text, text_map, time
from topology.records.redact import redact_text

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
        "amiVersion",
        "image",
        "imageFamily",
        "imageType",
        "instanceType",
    ),
    "rollout_after": ("rolloutAfter", "rollout.after"),
    "strategy": ("strategy", "rollout.strategy", "rolloutStrategy"),
    "bounds": ("maxSize", "minSize", "scaling", "autoscaling"),
    "paused": ("paused",),
    "workers": ("topology.workers",),
    "inputs": ("topology.variables", "topology.class", "topology.classRef"),
}
# Cluster API fills this in on every MachinePool, under whatever name its binary has.
_SECRET_NAME: Raw = {"f:spec": {"f:bootstrap": {"f:dataSecretName": {}}}}
_UNKNOWN_OWNER = WriterProfile("Another controller")
_NAME = re.compile(r"([a-z0-9-]{1,63}/)?[a-z0-9.-]{1,253}")
_TRACKING = re.compile(r"\b(fluxcd\.io|argoproj\.io|helm\.sh|kubectl\.kubernetes\.io|cattle\.io|k14s\.io)$")
_KUSTOMIZE, _FLUX_HELM = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
_TRACKED = re.compile(r"[^:]+:[^:/]*/([^:/]+):[^:/]*/(.+)")  # APPLICATION:GROUP/KIND:NAMESPACE/NAME
# The wrangler library notes the source here, as "group/version, Kind=Cluster", even with no owner.
_APPLIED_FOR = "objectset.rio.cattle.io/owner-"


def read_writers(raw: Raw, catalog: Catalog) -> tuple[FieldManager, ...]:
    writers = [
        FieldManager(
            text(entry, "manager"), time(entry, "time"), fields, _is_foreign(entry, fields, raw, catalog)
        )
        for entry in items(raw, "metadata.managedFields")
        if (fields := _managed_fields(entry))
    ]
    writers.append(FieldManager(LAST_APPLIED, None, _fields(mapping(last_applied(raw), "spec"))))
    return tuple(writer for writer in writers if writer.fields)


def last_applied(raw: Raw) -> Raw:
    """Client-side apply's saved copy of the manifest. Empty if there is none."""
    saved = text_map(raw, "metadata.annotations").get("kubectl.kubernetes.io/last-applied-configuration")
    try:
        return msgspec.json.decode(saved, type=dict) if saved else {}
    except (msgspec.DecodeError, RecursionError):
        return {}


def _managed_fields(entry: Raw) -> tuple[str, ...]:
    annotations = mapping(entry, "fieldsV1.f:metadata.f:annotations")
    has_bounds = any(key.endswith((keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX)) for key in annotations)
    return (*_fields(mapping(entry, "fieldsV1.f:spec"), "f:"), *(["bounds"] if has_bounds else []))


def _writer_called(manager: str, catalog: Catalog) -> WriterProfile | None:
    return next((each for each in catalog.writers if each.is_manager(manager)), None)


def _is_foreign(entry: Raw, fields: tuple[str, ...], raw: Raw, catalog: Catalog) -> bool:
    if fields == ("template",) and mapping(entry, "fieldsV1.f:spec.f:template") == _SECRET_NAME:
        return False
    known = _writer_called(text(entry, "manager"), catalog)
    return known is None or known.role != "harmless" or is_foreign_applier(entry, raw, catalog)


def is_foreign_applier(entry: Raw, raw: Raw, catalog: Catalog) -> bool:
    """Whoever applies a manifest will apply it again. The object's GitOps tool is not counted."""
    if text(entry, "operation") != "Apply":
        return False
    known = _writer_called(manager := text(entry, "manager"), catalog)
    if known and known.role == "harmless" and not known.unless_it_applies:
        return False
    # What kubectl applies to a tool's object is taken to be the same manifest.
    tool = read_gitops(raw)
    return not (tool and (tool.is_manager(manager) or is_by_hand(manager)))


def is_by_hand(manager: str) -> bool:
    return manager.startswith(("kubectl", "capi-dashboard"))


def loses_freeze(raw: Raw) -> bool:
    """Flux drops what only kubectl has written, unless the object tells it to merge."""
    tool = read_gitops(raw) if keys.FREEZE in mapping(raw, "metadata.annotations") else None
    if not (tool and tool.kind == "Kustomization") or _tells_flux(raw, "ssa", "merge"):
        return False
    managers = [
        text(entry, "manager")
        for entry in items(raw, "metadata.managedFields")
        if f"f:{keys.FREEZE}" in mapping(entry, "fieldsV1.f:metadata.f:annotations")
    ]
    return bool(managers) and all(each.startswith(("kubectl", "before-first-apply")) for each in managers)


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
    tool = _tool_named_on(raw)
    # A controller can pass a tool's labels on to what it generates, which the tool then never writes.
    if tool and _is_generated(raw):
        managers = (text(entry, "manager") for entry in items(raw, "metadata.managedFields"))
        return tool if any(map(tool.is_manager, managers)) else None
    return tool


def _tool_named_on(raw: Raw) -> GitOps | None:
    labels, annotations = text_map(raw, "metadata.labels"), text_map(raw, "metadata.annotations")
    if (name := labels.get(f"{_KUSTOMIZE}/name")) and not _is_skipped_by_flux(raw):
        return GitOps("Flux", "Kustomization", _qualified(labels.get(f"{_KUSTOMIZE}/namespace"), name))
    if name := labels.get(f"{_FLUX_HELM}/name"):
        return GitOps("Flux", "HelmRelease", _qualified(labels.get(f"{_FLUX_HELM}/namespace"), name))
    by_argo = any("argocd" in text(entry, "manager") for entry in items(raw, "metadata.managedFields"))
    application = (
        _tracking_application(raw, annotations.get("argocd.argoproj.io/tracking-id", ""))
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


def _is_skipped_by_flux(raw: Raw) -> bool:
    return _tells_flux(raw, "reconcile", "disabled") or _tells_flux(raw, "ssa", "ignore", "ifnotpresent")


def _tells_flux(raw: Raw, key: str, *values: str) -> bool:
    notes = (text_map(raw, f"metadata.{section}") for section in ("labels", "annotations"))
    return any(each.get(f"{_KUSTOMIZE}/{key}", "").lower() in values for each in notes)


def _tracking_application(raw: Raw, tracking_id: str) -> str:
    """Argo CD ignores an ID that was copied from another object."""
    named = _TRACKED.fullmatch(tracking_id)
    is_copied = named and named.groups() != (text(raw, "kind"), text(raw, "metadata.name"))
    return "" if is_copied else tracking_id.partition(":")[0]


def _is_generated(raw: Raw) -> bool:
    # A Cluster with a topology has this label too.
    owned = keys.TOPOLOGY_OWNED_LABEL in mapping(raw, "metadata.labels") and text(raw, "kind") != "Cluster"
    return owned or any(controls and _is_outside(version) for version, _, _, controls in _sources(raw))


def _is_outside(api_version: str) -> bool:
    return not f".{api_version.rpartition('/')[0]}".endswith(f".{keys.CORE_GROUP}")


def belongs_to_a_tool(key: str, raw: Raw) -> bool:
    """Whether a tool that applies the object keeps track of it by this label or annotation."""
    shared = key in ("app.kubernetes.io/instance", "app.kubernetes.io/managed-by")
    return bool(_TRACKING.search(key.partition("/")[0])) or (shared and _tool_named_on(raw) is not None)


def _qualified(namespace: str | None, name: str) -> str:
    return (f"{namespace}/{name}" if namespace else name)[:320]


def read_sizer(raw: Raw, writers: tuple[FieldManager, ...], catalog: Catalog) -> Sizer | None:
    """A controller that generates this object or, failing that, one that autoscales it."""
    found = [*_by_owner(raw, catalog), *_by_note(raw, catalog), *_by_manager(writers, catalog)]
    sizer = min(found, key=lambda each: (not each.source, each.name == _UNKNOWN_OWNER.writer), default=None)
    # A generated pool can have an autoscaler too.
    warning = next(filter(None, (each.on_replacement for each in found)), "")
    return replace(sizer, on_replacement=warning) if sizer else None


def _sizer(writer: WriterProfile, source: str) -> Sizer:
    made_from = f"its {source}".strip() if writer.role == "generator" else ""
    return Sizer(writer.writer, made_from, writer.undoes, writer.on_replacement or "")


def _by_owner(raw: Raw, catalog: Catalog) -> Iterator[Sizer]:
    for api_version, kind, name, controls in _sources(raw):
        group = api_version.rpartition("/")[0]
        known = next((each for each in catalog.writers if group in each.owner_groups), None)
        # Any controller outside Cluster API that owns the object may write it.
        foreign = controls and _is_outside(api_version)
        writer = known or (_UNKNOWN_OWNER if foreign else None)
        if writer and writer.role != "harmless":
            yield _sizer(writer, f"{kind[:63]} {name[:253]}" + (f" ({group[:253]})" if group else ""))


def _by_note(raw: Raw, catalog: Catalog) -> Iterator[Sizer]:
    labels, annotations = text_map(raw, "metadata.labels"), text_map(raw, "metadata.annotations")
    for writer in catalog.writers:
        values = [labels[key] for key in writer.labels if key in labels]
        values += [annotations[key] for key in writer.annotations if key in annotations]
        if values and writer.role != "harmless":
            # An annotation can hold anything, so only what looks like a name is kept.
            name = redact_text(values[0]) if _NAME.fullmatch(values[0]) else ""
            yield _sizer(writer, f"{writer.source} {name}")


def _by_manager(writers: tuple[FieldManager, ...], catalog: Catalog) -> Iterator[Sizer]:
    for each in writers:
        writer = _writer_called(each.manager, catalog) if each.foreign else None
        if writer is None or writer.role == "harmless":
            continue
        if writer.role == "generator" or "replicas" in each.fields:
            yield _sizer(writer, writer.source)


def _sources(raw: Raw) -> list[tuple[str, str, str, bool]]:
    """The API version, kind and name of each object behind this one, and whether that controls it."""
    found = [
        (text(owner, "apiVersion"), text(owner, "kind"), text(owner, "name"), flag(owner, "controller"))
        for owner in items(raw, "metadata.ownerReferences")
    ]
    annotations = text_map(raw, "metadata.annotations")
    api_version, _, kind = annotations.get(f"{_APPLIED_FOR}gvk", "").partition(", Kind=")
    return [*found, (api_version, kind, annotations.get(f"{_APPLIED_FOR}name", ""), True)] if kind else found
