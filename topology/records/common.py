"""Reads what all kinds have in common: metadata, conditions and references."""

from datetime import UTC, datetime
from sys import intern
from typing import Any, Literal, TypedDict

from topology.records import keys
from topology.records.base import NO_CLUSTER, Bounds, Condition, Meta, Owner, Ref, Selector, Strategy
from topology.records.raw import (
    Raw,
    flag,
    get,
    items,
    mapping,
    message,
    number,
    parse_number,
    parse_time,
    size,
    text,
    text_map,
    texts,
    time,
)
from topology.records.redact import is_safe_annotation, redact_text

_TIMED_ANNOTATIONS = (keys.MARK, keys.PAUSED, keys.FREEZE, keys.REMEDIATE)
_STATUSES: dict[str, Literal["True", "False"]] = {"True": "True", "False": "False"}


class Common(TypedDict):
    meta: Meta
    conditions: tuple[Condition, ...]
    observed_generation: int | None
    failure: str


def read_common(raw: Raw) -> Common:
    status = mapping(raw, "status")
    old = mapping(status, "deprecated.v1beta1") or status
    return {
        "meta": read_meta(raw),
        "conditions": read_conditions(raw),
        "observed_generation": number(status, "observedGeneration"),
        "failure": message(old, "failureMessage", "errorMessage", "failureReason", "errorReason"),
    }


def group_of(api_version: str) -> str:
    return intern(api_version.rpartition("/")[0])


def read_meta(raw: Raw) -> Meta:
    metadata = mapping(raw, "metadata")
    api_version = intern(text(raw, "apiVersion"))
    kind, name = intern(text(raw, "kind")), text(metadata, "name")
    ref = Ref(group_of(api_version), kind, intern(text(metadata, "namespace")), name)
    labels = {intern(key): intern(value) for key, value in text_map(metadata, "labels").items()}
    annotations = {
        intern(key): redact_text(value[:500])
        for key, value in text_map(metadata, "annotations").items()
        if is_safe_annotation(key)
    }
    owners = tuple(
        Owner(intern(text(owner, "kind")), text(owner, "name"), text(owner, "uid"), flag(owner, "controller"))
        for owner in items(metadata, "ownerReferences")
    )
    if (ref.group, kind) == (keys.CORE_GROUP, "Cluster"):
        cluster = name
    else:
        cluster = labels.get(keys.CLUSTER_LABEL, "")
        if ref.group in (keys.CORE_GROUP, keys.ADDONS_GROUP):
            cluster = text(raw, "spec.clusterName") or cluster
        owning = next((owner.name for owner in owners if owner.kind == "Cluster"), "")
        # A control plane's controller goes by its owner, whatever its label says.
        cluster = (owning or cluster) if kind.endswith("ControlPlane") else (cluster or owning)
    return Meta(
        ref=ref,
        api_version=api_version,
        uid=text(metadata, "uid"),
        resource_version=text(metadata, "resourceVersion"),
        generation=number(metadata, "generation") or 0,
        created=time(metadata, "creationTimestamp"),
        deleted=time(metadata, "deletionTimestamp"),
        cluster=intern(cluster or NO_CLUSTER),
        labels=labels,
        annotations=annotations,
        annotated={
            key: when
            for key in _TIMED_ANNOTATIONS
            if key in annotations and (when := _annotated_at(metadata, key, annotations[key]))
        },
        owners=owners,
        finalizers=tuple(map(intern, texts(metadata, "finalizers"))),
    )


def _annotated_at(metadata: Raw, key: str, value: str) -> datetime | None:
    """When an annotation was set: its value if that is a time, else its field manager's last write.

    Our own annotations and the autoscaler's hold times.
    """
    if written := parse_time(value):
        return written
    try:
        day, clock, offset = value.split()[:3]  # Go prints "2026-01-02 15:04:05.9 +0000 UTC m=+1"
        if written := parse_time(f"{day}T{clock}{offset}"):
            return written.astimezone(UTC)
    except ValueError:
        pass
    for entry in items(metadata, "managedFields"):
        if f"f:{key}" in mapping(entry, "fieldsV1.f:metadata.f:annotations"):
            return time(entry, "time")
    return None


def split_conditions(raw: Raw) -> tuple[list[Raw], list[Raw]]:
    """New-style and old-style conditions, wherever this API version keeps them."""
    status = mapping(raw, "status")
    if "v1beta2" in status or text(raw, "apiVersion").endswith("cluster.x-k8s.io/v1beta1"):
        return items(status, "v1beta2.conditions"), items(status, "conditions")
    return items(status, "conditions"), items(status, "deprecated.v1beta1.conditions")


def read_conditions(raw: Raw) -> tuple[Condition, ...]:
    new, old = split_conditions(raw)
    found: dict[str, Condition] = {}
    for entries, old_style in ((new, False), (old, True)):
        for entry in entries:
            type = entry.get("type")
            if type == "BootstrapReady":
                type = "BootstrapConfigReady"
            if type and isinstance(type, str) and type not in found:
                found[type] = read_condition(entry, type, old_style)
    return tuple(found.values())


def read_condition(entry: Raw, type: str, old_style: bool) -> Condition:
    return Condition(
        type=intern(type[:200]),
        status=_STATUSES.get(text(entry, "status"), "Unknown"),
        reason=intern(text(entry, "reason")),
        since=time(entry, "lastTransitionTime"),
        message=message(entry, "message"),
        old_style=old_style,
        severity=text(entry, "severity") if old_style else "",
    )


def read_ref(raw: Any, namespace: str, *paths: str) -> Ref | None:
    """A reference in either style. Cluster API follows references only within one namespace."""
    ref = mapping(raw, *paths)
    kind, name = text(ref, "kind"), text(ref, "name")
    if not (kind and name):
        return None
    group = text(ref, "apiGroup") or group_of(text(ref, "apiVersion"))
    return Ref(intern(group), intern(kind), namespace, name)


def read_addresses(raw: Raw) -> tuple[tuple[str, str], ...]:
    return tuple(
        (intern(text(entry, "type")), address)
        for entry in items(raw, "status.addresses")
        if (address := text(entry, "address"))
    )


def read_selector(raw: Raw) -> Selector:
    equal = [(key, "In", (value,)) for key, value in text_map(raw, "matchLabels").items()]
    expressions = [
        (text(entry, "key"), text(entry, "operator"), texts(entry, "values"))
        for entry in items(raw, "matchExpressions")
    ]
    return Selector((*equal, *expressions))


def read_autoscaler(annotations: dict[str, str]) -> Bounds | None:
    """None where the autoscaler leaves the pool alone: a bound is invalid, or the maximum is zero.

    A missing bound reads as zero.
    """
    low, high = (
        next((parse_number(value) for key, value in annotations.items() if key.endswith(ending)), 0)
        for ending in (keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX)
    )
    return Bounds(low, high) if high and low is not None and 0 <= low <= high else None


def raw_strategy(spec: Raw) -> Raw:
    return mapping(spec, "rollout.strategy", "strategy", "rolloutStrategy")


def read_strategy(spec: Raw) -> Strategy:
    strategy = raw_strategy(spec)
    return Strategy(
        type=text(strategy, "type"),
        max_surge=size(strategy, "rollingUpdate.maxSurge"),
        max_unavailable=size(strategy, "rollingUpdate.maxUnavailable"),
        delete_order=text(spec, "deletion.order") or text(strategy, "rollingUpdate.deletePolicy"),
    )


def read_replicas(spec: Raw) -> int | None:
    """Strict, unlike most fields: reading a malformed count as unset would mislead every decision."""
    replicas = number(spec, "replicas")
    if (replicas is None and get(spec, "replicas") is not None) or (replicas or 0) < 0:
        raise ValueError("spec.replicas is not a whole number of zero or more")
    return replicas
