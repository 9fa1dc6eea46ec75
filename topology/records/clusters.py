"""Reads Clusters and ClusterClasses."""

from topology.providers import BUILT_IN
from topology.providers.catalog import Catalog
from topology.records import keys
from topology.records.base import Ref
from topology.records.checks import read_health_rules
from topology.records.common import raw_strategy, read_autoscaler, read_common, read_ref, read_strategy
from topology.records.managers import loses_freeze, read_gitops, read_sizer, read_writers
from topology.records.raw import Raw, flag, get, items, mapping, number, text, text_map, texts, time
from topology.records.settings import sealed
from topology.records.types import Cluster, ClusterClass, PoolType, Topology, TopologyEntry, WorkerClass
from topology.records.variables import read_schemas, read_values


def read_cluster(raw: Raw, catalog: Catalog = BUILT_IN) -> Cluster:
    common, writers = read_common(raw), read_writers(raw, catalog)
    namespace, spec, status = common["meta"].ref.namespace, mapping(raw, "spec"), mapping(raw, "status")
    domains = mapping(status, "failureDomains") or {
        text(domain, "name"): domain for domain in items(status, "failureDomains")
    }
    initialized = any(
        condition.type == "ControlPlaneInitialized" and condition.status == "True"
        for condition in common["conditions"]
    )
    return Cluster(
        **common,
        paused=flag(spec, "paused"),
        phase=text(status, "phase"),
        control_plane=read_ref(spec, namespace, "controlPlaneRef"),
        infra=read_ref(spec, namespace, "infrastructureRef"),
        topology=_topology(mapping(spec, "topology"), namespace),
        provisioned=flag(status, "initialization.infrastructureProvisioned", "infrastructureReady"),
        control_plane_initialized=initialized
        or flag(status, "initialization.controlPlaneInitialized", "controlPlaneReady"),
        control_plane_zones=tuple(name for name, domain in domains.items() if flag(domain, "controlPlane")),
        gitops=read_gitops(raw),
        loses_freeze=loses_freeze(raw),
        writers=writers,
        sizer=read_sizer(raw, writers, catalog),
    )


def _parts(spec: Raw) -> list[tuple[PoolType, int, Raw]]:
    """The control plane and the workers, which a topology and its class lay out alike."""
    return [
        (PoolType.CONTROL_PLANE, 0, mapping(spec, "controlPlane")),
        *((PoolType.DEPLOYMENT, *each) for each in enumerate(items(spec, "workers.machineDeployments"))),
        *((PoolType.MACHINE_POOL, *each) for each in enumerate(items(spec, "workers.machinePools"))),
    ]


def _topology(topology: Raw, namespace: str) -> Topology | None:
    if not topology:
        return None
    class_namespace = text(topology, "classRef.namespace", "classNamespace") or namespace
    return Topology(
        cluster_class=Ref(
            keys.CORE_GROUP, "ClusterClass", class_namespace, text(topology, "classRef.name", "class")
        ),
        version=text(topology, "version"),
        entries=tuple(_entry(*part) for part in _parts(topology)),
        variables=_digests(items(topology, "variables")),
        values=read_values(items(topology, "variables")),
    )


def _entry(type: PoolType, index: int, entry: Raw) -> TopologyEntry:
    annotations = text_map(entry, "metadata.annotations")
    return TopologyEntry(
        type=type,
        name=text(entry, "name"),
        index=index,
        worker_class=text(entry, "class"),
        replicas=number(entry, "replicas"),
        autoscaler=read_autoscaler(annotations),
        deferred=keys.DEFER_UPGRADE in annotations,
        holds_sequence=keys.HOLD_UPGRADES in annotations,
        rollout_after=time(entry, "rollout.after"),
        own_strategy=bool(raw_strategy(entry)),
        overrides=_digests(items(entry, "variables.overrides")),
        values=read_values(items(entry, "variables.overrides")),
    )


def _digests(variables: list[Raw]) -> dict[str, str]:
    return {text(each, "name"): sealed(each.get("value")) for each in variables}


def read_cluster_class(raw: Raw) -> ClusterClass:
    spec = mapping(raw, "spec")
    return ClusterClass(
        **read_common(raw),
        workers=tuple(_worker_class(type, part) for type, _, part in _parts(spec)),
        control_plane_kind=_template_kind(mapping(spec, "controlPlane")),
        infra_kind=_template_kind(mapping(spec, "infrastructure")),
        kubernetes_versions=texts(spec, "kubernetesVersions"),
        has_patches=bool(items(spec, "patches")),
        plans_upgrades=get(spec, "upgrade.external.generateUpgradePlanExtension") is not None,
        variables=tuple(text(variable, "name") for variable in items(spec, "variables")),
        schemas=read_schemas(raw),
    )


def _worker_class(type: PoolType, part: Raw) -> WorkerClass:
    health = mapping(part, "healthCheck", "machineHealthCheck")
    infra = mapping(part, "machineInfrastructure", "infrastructure", "template.infrastructure")
    return WorkerClass(
        type=type,
        name=text(part, "class"),
        infra_kind=_template_kind(infra),
        autoscaler=read_autoscaler(text_map(mapping(part, "metadata", "template.metadata"), "annotations")),
        health=read_health_rules(health) if health else None,
        strategy=read_strategy(part),
        raw_strategy=raw_strategy(part),
    )


def _template_kind(part: Raw) -> str:
    return text(part, "templateRef.kind", "ref.kind")
