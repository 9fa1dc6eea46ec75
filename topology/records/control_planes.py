"""Reads what is particular to a control plane and its Machines, through the contract and its profile."""

import re

from msgspec.structs import replace

from topology.providers import BUILT_IN
from topology.providers.catalog import Catalog
from topology.providers.control_plane import (
    ROLLOUT_PATHS,
    ControlPlaneFields,
    ControlPlaneProfile,
    Replicas,
    Updates,
)
from topology.records import keys
from topology.records.base import Condition
from topology.records.common import read_ref
from topology.records.control_plane_facts import Component, ControlPlane, Versioning
from topology.records.profile_paths import find, holds, words
from topology.records.raw import Raw, fingerprint, flag, mapping
from topology.records.settings import Settings, read_paths, read_settings
from topology.records.types import Pool, Template
from topology.records.versions import without_patch

_EXTERNAL = "status.externalManagedControlPlane"
_RECIPES = ("machineTemplate", "infrastructureTemplate", "infrastructureRef", "kubeadmConfigSpec")
# A kind with no profile that embeds kubeadm's settings keeps etcd where kubeadm does.
_FALLBACK = BUILT_IN.control_planes["controlplane.cluster.x-k8s.io", "KubeadmControlPlane"].fields
_ROLLING = re.compile(r"Rolling (\d{1,6}) replicas")
# Such as kubeadmConfigSpec, serverConfig or controlPlaneConfig.
_BOOTSTRAP_SECTION = re.compile(r"[a-z]\w*Config(Spec)?")
_PLAIN = Versioning()
# Kinds with no profile name their activities in the same way.
_ACTIVITY_ENDINGS = ("Creating", "Updating", "Upgrading")


def components_of(conditions: tuple[Condition, ...], catalog: Catalog) -> tuple[Component, ...]:
    return tuple(
        Component(each.type, title, each.type in catalog.etcd_member)
        for each in conditions
        if (title := catalog.etcd_member.get(each.type) or catalog.components.get(each.type))
    )


def runs_control_plane(labels: dict[str, str], catalog: Catalog) -> bool:
    return (
        keys.CONTROL_PLANE_ROLE_LABEL in labels
        or keys.ETCD_LABEL in labels
        or any(labels.get(label, "false") != "false" for label in catalog.member_labels)
    )


def worker_versioning(template: Template, catalog: Catalog) -> Versioning:
    return _versioning(
        catalog.by_worker_bootstrap.get(template.bootstrap.kind) if template.bootstrap else None
    )


def as_control_plane(pool: Pool, raw: Raw, catalog: Catalog) -> Pool:
    """Adds to what every pool has."""
    profile = catalog.control_planes.get((pool.ref.group, pool.kind))
    fields = profile.fields if profile else _FALLBACK
    pool = replace(pool, conditions=explained(pool.conditions, catalog, profile))
    replicas = profile.replicas if profile else _guess_replicas(pool, raw)
    version_path, _ = find(raw, fields.version)
    version = words(raw, fields.version)
    infra = read_ref(raw, pool.namespace, *fields.template)
    listed = tuple(each for each in fields.bootstrap if not _BOOTSTRAP_SECTION.fullmatch(each.split(".")[1]))
    facts = ControlPlane(
        title=profile.title if profile else "",
        replicas=replicas,
        has_nodes=not (flag(raw, _EXTERNAL) or holds(raw, fields.without_nodes)),
        declared_external=flag(raw, _EXTERNAL),
        updates=_updates(raw, replicas, fields),
        scale_down=profile.scale_down if profile else "unknown",
        remediates=profile is not None and profile.remediates,
        version_path=version_path or next(iter(fields.version), "spec.version"),
        template_paths=fields.template,
        rollout_paths=profile.rollout_after if profile else ROLLOUT_PATHS,
        etcd=_worst(pool, catalog.etcd),
        checks=tuple(type for type in catalog.checks if pool.condition(type)),
        outdated=_outdated(pool, _worst(pool, catalog.up_to_date)),
        settings=_bootstrap_settings(raw) | read_paths(raw, listed),
        listed_paths=listed,
    )
    versioning = _versioning(profile)
    if holds(raw, fields.air_gapped):
        versioning = replace(versioning, downloads=False, air_gapped=True)
    if profile and holds(raw, fields.minor_gated):
        versioning = replace(versioning, gate=profile.gate_opened_by)
    observed = words(raw, fields.observed_version)
    return replace(
        pool,
        control=facts,
        versioning=versioning,
        template=Template(version, infra, None, fingerprint([version, infra])),
        observed_version=without_patch(observed) if versioning.minor_only else observed,
        # It counts only Ready Machines, and a Machine with no Node is never Ready.
        reported_ready=pool.reported_ready if facts.has_nodes or replicas != "machines" else None,
        hosted=replicas != "machines",
        external_etcd=holds(raw, fields.external_etcd),
        etcd_endpoints=len(find(raw, fields.etcd_endpoints)[1]),
    )


def _bootstrap_settings(raw: Raw) -> Settings:
    sections = (f"spec.{key}" for key in mapping(raw, "spec") if _BOOTSTRAP_SECTION.fullmatch(key))
    return {
        path: value for each in sections for path, value in read_settings(mapping(raw, each), each).items()
    }


def _outdated(pool: Pool, up_to_date: Condition | None) -> int:
    if up_to_date is None or up_to_date.status != "False":
        return 0
    counted = _ROLLING.match(up_to_date.message)
    return int(counted[1]) if counted else pool.desired or 0


def _guess_replicas(pool: Pool, raw: Raw) -> Replicas:
    """A control plane that is made of Machines says how to make one."""
    if not flag(raw, _EXTERNAL) and any(key in mapping(raw, "spec") for key in _RECIPES):
        return "machines"
    return "hosted" if pool.desired is None else "pods"


def _updates(raw: Raw, replicas: Replicas, fields: ControlPlaneFields) -> Updates:
    if replicas != "machines":
        return "provider"
    if holds(raw, fields.updates_in_place):
        return "in-place"
    return "deletes-first" if holds(raw, fields.deletes_first) else "replaces"


def _versioning(profile: ControlPlaneProfile | None) -> Versioning:
    if profile is None:
        return _PLAIN
    return Versioning(
        scheme=profile.version_scheme,
        suffix=profile.version_suffix or "",
        suffix_required=profile.suffix_required,
        downloads=profile.downloads_version,
        joins_same_minor=profile.workers_join_same_minor,
        minor_only=profile.minor_only,
    )


def _worst(pool: Pool, types: tuple[str, ...]) -> Condition | None:
    found = filter(None, map(pool.condition, types))
    return min(found, key=lambda each: ("False", "Unknown", "True").index(each.status), default=None)


def explained(
    conditions: tuple[Condition, ...], catalog: Catalog, profile: ControlPlaneProfile | None = None
) -> tuple[Condition, ...]:
    def explain(condition: Condition) -> Condition:
        at_work = condition.status == "True" and condition.type.endswith(_ACTIVITY_ENDINGS)
        if at_work or condition.type in catalog.activities:
            return replace(condition, meaning="activity")
        if profile and condition.reason in profile.conditions.waiting_reasons:
            return replace(condition, meaning="waiting")
        if profile and condition.reason in profile.conditions.error_reasons:
            return replace(condition, meaning="error")
        return condition

    return tuple(map(explain, conditions))
