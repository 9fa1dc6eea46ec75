"""Reads MachinePools, MachineDeployments, control planes and MachineSets."""

from topology.providers import BUILT_IN
from topology.providers.catalog import Catalog
from topology.records import keys
from topology.records.common import read_autoscaler, read_common, read_ref, read_replicas, read_strategy
from topology.records.control_planes import as_control_plane, worker_versioning
from topology.records.managers import loses_freeze, read_gitops, read_sizer, read_writers, read_written
from topology.records.raw import (
    Raw,
    fingerprint,
    flag,
    items,
    mapping,
    number,
    parse_number,
    text,
    texts,
    time,
)
from topology.records.types import MachineSet, Pool, PoolType, Template


def read_pool(raw: Raw, type: PoolType, catalog: Catalog = BUILT_IN) -> Pool:
    common = read_common(raw)
    meta, spec, status = common["meta"], mapping(raw, "spec"), mapping(raw, "status")
    new, old = _counters(raw)
    template = _template(spec, meta.ref.namespace)
    managed_by = meta.annotations.get(keys.REPLICAS_MANAGED_BY)
    desired, writers = read_replicas(spec), read_writers(raw, catalog)
    up_to_date = number(new, "upToDateReplicas") if new else number(old, "updatedReplicas")
    pool = Pool(
        **common,
        type=type,
        desired=desired,
        template=template,
        phase=text(status, "phase"),
        reported_replicas=number(status, "replicas"),
        reported_ready=number(new or old, "readyReplicas"),
        reported_ready_nodes=number(old, "readyReplicas"),
        reported_up_to_date=None if type is PoolType.MACHINE_POOL else up_to_date,
        versions={
            version: number(entry, "replicas") or 0
            for entry in items(status, "versions")
            if (version := text(entry, "version"))
        },
        observed_version=text(status, "version"),
        provider_ids=texts(spec, "providerIDList"),
        node_names=tuple(name for ref in items(status, "nodeRefs") if (name := text(ref, "name"))),
        zones=texts(spec, "failureDomains")
        or tuple(filter(None, [text(spec, "template.spec.failureDomain")])),
        strategy=read_strategy(spec),
        rollout_after=time(spec, "rollout.after", "rolloutAfter"),
        rollout_paused=flag(spec, "paused"),
        revision=parse_number(meta.annotations.get(keys.REVISION)),
        provisioned=flag(
            status,
            "initialization.infrastructureProvisioned",
            "initialization.controlPlaneInitialized",
            "infrastructureReady",
            "initialized",
            "ready",
        ),
        topology_owned=keys.TOPOLOGY_OWNED_LABEL in meta.labels,
        topology_entry=meta.labels.get(keys.TOPOLOGY_DEPLOYMENT_LABEL)
        or meta.labels.get(keys.TOPOLOGY_POOL_LABEL, ""),
        autoscaler=read_autoscaler(meta.annotations),
        replicas_managed_by=managed_by if type is PoolType.MACHINE_POOL and managed_by != "false" else None,
        gitops=read_gitops(raw),
        loses_freeze=loses_freeze(raw),
        writers=writers,
        written=read_written(raw),
        template_marked=keys.MARK
        in mapping(spec, "template.metadata.annotations", "machineTemplate.metadata.annotations"),
        versioning=worker_versioning(template, catalog),
        sizer=read_sizer(raw, writers, catalog),
        renews_certificates=number(
            spec, "rollout.before.certificatesExpiryDays", "rolloutBefore.certificatesExpiryDays"
        ),
    )
    return as_control_plane(pool, raw, catalog) if type is PoolType.CONTROL_PLANE else pool


def read_machine_set(raw: Raw, catalog: Catalog = BUILT_IN) -> MachineSet:
    common = read_common(raw)
    spec = mapping(raw, "spec")
    owned = any(owner.kind == "MachineDeployment" for owner in common["meta"].owners)
    return MachineSet(
        **common,
        desired=read_replicas(spec) or 0,
        template=_template(spec, common["meta"].ref.namespace),
        revision=parse_number(common["meta"].annotations.get(keys.REVISION)),
        delete_order=text(spec, "deletion.order", "deletePolicy"),
        as_pool=None if owned else read_pool(raw, PoolType.MACHINE_SET, catalog),
    )


def _counters(raw: Raw) -> tuple[Raw, Raw]:
    """Where the new-style and the old-style counters are."""
    status = mapping(raw, "status")
    if "v1beta2" in status or text(raw, "apiVersion").endswith("/v1beta1") or "updatedReplicas" in status:
        new = mapping(status, "v1beta2")
        return new if "readyReplicas" in new else {}, status
    return status, mapping(status, "deprecated.v1beta1")


def _template(spec: Raw, namespace: str) -> Template:
    machine = mapping(spec, "template.spec")
    version = text(machine, "version")
    infra = read_ref(machine, namespace, "infrastructureRef")
    bootstrap = read_ref(machine, namespace, "bootstrap.configRef")
    source = bootstrap or text(machine, "bootstrap.dataSecretName")
    zone = text(machine, "failureDomain")
    return Template(version, infra, bootstrap, fingerprint([version, infra, source, zone]), zone)
