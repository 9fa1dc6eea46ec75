"""Reads providers' objects, through the Cluster API contract and the provider's profile."""

from topology.providers import Profile
from topology.providers.catalog import Catalog
from topology.providers.machines import MACHINE_FIELDS, TEMPLATE_EDITING
from topology.providers.profile import Editing, Fields
from topology.records import keys
from topology.records.base import Bounds, Strategy
from topology.records.common import read_addresses, read_common
from topology.records.control_planes import explained
from topology.records.editable import read_editable
from topology.records.managers import read_gitops, read_writers, read_written
from topology.records.profile_paths import find, first, holds, words
from topology.records.raw import (
    MAX_TEXT,
    Raw,
    as_number,
    collect,
    fingerprint,
    flag,
    get,
    mapping,
    number,
    text,
    text_map,
    texts,
)
from topology.records.redact import redact_text
from topology.records.settings import Settings, is_within, read_settings
from topology.records.types import Hardware, InfraCluster, InfraMachine, InfraPool, InfraTemplate

_READY = ("status.initialization.provisioned", "status.ready")
_STATE = ("status.provisioningState", "status.instanceState", "status.asgStatus")
# These kinds leave latestModelApplied out when it is false.
_KINDS_WITH_A_MODEL = {"AzureMachinePoolMachine"}


def read_infra_machine(raw: Raw) -> InfraMachine:
    has_model = text(raw, "kind") in _KINDS_WITH_A_MODEL or get(raw, "status.latestModelApplied") is not None
    return InfraMachine(
        **read_common(raw),
        provider_id=text(raw, "spec.providerID"),
        instance_id=text(raw, "spec.instanceID", "spec.ocid"),
        ready=flag(raw, *_READY),
        state=text(raw, *_STATE),
        latest_model=flag(raw, "status.latestModelApplied") if has_model else None,
        node=text(raw, "status.nodeRef.name"),
        kubelet_version=text(raw, "status.version"),
        addresses=read_addresses(raw),
        hardware=_hardware(raw, MACHINE_FIELDS),
        cloned_from=text_map(raw, "metadata.annotations").get(keys.CLONED_FROM, "")[:253],
        written=read_written(raw),
    )


def read_infra_template(raw: Raw) -> InfraTemplate:
    machine, editing = mapping(raw, "spec.template"), TEMPLATE_EDITING.get(text(raw, "kind"), {})
    return InfraTemplate(
        **read_common(raw),
        hardware=_hardware(machine, MACHINE_FIELDS, prefix="spec.template."),
        settings=read_settings(mapping(machine, "spec"), "spec.template.spec"),
        editable=read_editable(machine, MACHINE_FIELDS, editing, prefix=("spec", "template")),
    )


def read_infra_cluster(raw: Raw) -> InfraCluster:
    return InfraCluster(
        **read_common(raw), ready=flag(raw, *_READY), region=text(raw, "spec.region", "spec.location")
    )


def read_infra_pool(raw: Raw, profile: Profile | None, catalog: Catalog) -> InfraPool:
    common = read_common(raw)
    common["conditions"] = explained(common["conditions"], catalog)
    fields = profile.fields if profile else Fields()
    low, high = (as_number(first(raw, paths)) for paths in (fields.min_size, fields.max_size))
    machine_kind = text(raw, "status.infrastructureMachineKind")
    # GKE pools name their own kind here, though they have no Machines.
    no_machines = machine_kind == text(raw, "kind") or (profile and profile.machines == "never")
    return InfraPool(
        **common,
        profile=profile,
        ready=flag(raw, *_READY),
        state=text(raw, *_STATE),
        last_error=redact_text("".join(texts(raw, "status.failureMessages")[-1:])[:MAX_TEXT]),
        reported_replicas=number(raw, "status.replicas"),
        provider_ids=texts(raw, "spec.providerIDList"),
        machine_kind="" if no_machines else machine_kind,
        hardware=_hardware(raw, fields),
        zones=tuple(map(str, find(raw, fields.zones)[1])),
        bounds=None if low is None and high is None else Bounds(low, high),
        strategy=_strategy(raw, fields),
        cloud_autoscales=holds(raw, fields.cloud_autoscales),
        refresh_disabled=holds(raw, fields.refresh_disabled),
        own_version=text(raw, profile.version_field) if profile and profile.version_field else "",
        group_name=words(raw, fields.group_name) or text(raw, "metadata.name"),
        fingerprint=_fingerprint(raw, fields.replaced_on),
        template_version=words(raw, fields.template_version),
        type_replaces=is_within(find(raw, fields.instance_type)[0], fields.replaced_on),
        gitops=read_gitops(raw),
        writers=read_writers(raw, catalog),
        written=read_written(raw),
        settings=_pool_settings(raw, fields),
        editable=read_editable(raw, fields, profile.editing if profile else {}, otherwise=Editing()),
    )


def _strategy(raw: Raw, fields: Fields) -> Strategy:
    least, most = (
        as_number(first(raw, each)) for each in (fields.min_healthy_percent, fields.max_healthy_percent)
    )
    percent = first(raw, fields.max_unavailable_percent) if least is None else max(100 - least, 0)
    return Strategy(
        type=words(raw, fields.strategy),
        max_surge=first(raw, fields.max_surge) if most is None else f"{max(most - 100, 0)}%",
        max_unavailable=first(raw, fields.max_unavailable) if percent is None else f"{percent}%",
        delete_order=words(raw, fields.delete_order),
    )


def _fingerprint(raw: Raw, paths: tuple[str, ...]) -> str:
    """It begins with a digest of the paths, so that an edited profile does not look like an edited pool."""
    return f"{fingerprint(paths)[:4]}:{fingerprint([collect(raw, path) for path in paths])}"


def _pool_settings(raw: Raw, fields: Fields) -> Settings:
    sizes = ("spec.providerID", "spec.providerIDList", *fields.min_size, *fields.max_size)
    paces = (*fields.max_surge, *fields.max_unavailable, *fields.max_unavailable_percent)
    paces += (*fields.min_healthy_percent, *fields.max_healthy_percent)
    found = read_settings(mapping(raw, "spec"), "spec", {*sizes, *paces, *fields.delete_order})
    # The dashboard starts an instance refresh with a tag of its own.
    return {path: value for path, value in found.items() if keys.OUR_PREFIX not in path}


def _hardware(raw: Raw, fields: Fields, prefix: str = "") -> Hardware:
    pinned_path, pinned = find(raw, fields.pinned_image)
    return Hardware(
        instance_type=words(raw, fields.instance_type),
        spot=holds(raw, fields.spot),
        image=redact_text(", ".join(map(str, pinned))) if pinned else words(raw, fields.image),
        pinned_field=prefix + pinned_path if pinned else "",
    )
