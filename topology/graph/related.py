"""Attaches to a pool the related objects that may explain its problems."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from topology.graph.lookup import Lookup
from topology.records import (
    AddressClaim,
    BaseRecord,
    BootstrapConfig,
    CertificateEnd,
    Cluster,
    InfraMachine,
    LatestWarning,
    Machine,
    MachineSet,
    Meta,
    Pool,
    PoolType,
    Record,
    Ref,
)
from topology.records.repeats import PoolRepeats


class RelatedObjects(Struct, frozen=True):
    """Possible causes of a pool's problems. Each needs an optional permission, so it may be missing."""

    bootstrap_configs: dict[Ref, BootstrapConfig] = {}
    waiting_claims: dict[str, AddressClaim] = {}  # by the name of their Machine
    warnings: dict[str, LatestWarning] = {}  # by the UID of the object that the Event is about
    certificate_end: CertificateEnd | None = None  # only while the cluster cannot be reached
    memory: PoolRepeats | None = None  # only while something keeps happening
    bootstrap_templates: dict[Ref, BootstrapConfig] = {}  # of a MachineDeployment and its MachineSets

    def bootstrap_config(self, ref: Ref | None) -> BootstrapConfig | None:
        return self.bootstrap_configs.get(ref) if ref else None

    def records(self) -> Iterator[Record]:
        yield from self.bootstrap_configs.values()
        yield from self.bootstrap_templates.values()
        yield from self.waiting_claims.values()
        yield from self.warnings.values()
        if self.certificate_end:
            yield self.certificate_end
        if self.memory:
            yield self.memory


def unwell_among(machines: Iterable[Machine]) -> list[Machine]:
    """Only these get related objects. The index tracks every lookup, and most machines are healthy."""
    return [each for each in machines if each.meta.deleted or not (each.node and each.is_true("Ready"))]


def join_related(
    lookup: Lookup,
    pool: Pool,
    cluster: Cluster | None,
    parts: Sequence[BaseRecord],
    unwell: Sequence[Machine],
    infra_machines: dict[str, InfraMachine],
) -> RelatedObjects:
    own = pool.template.bootstrap if pool.type is PoolType.MACHINE_POOL else None
    refs = [own, *(each.bootstrap for each in unwell)]
    templates = (
        [] if own else [pool.template, *(each.template for each in parts if isinstance(each, MachineSet))]
    )
    configs = {each.ref: each for ref in refs if (each := lookup.one(BootstrapConfig, ref))}
    infra = [infra_machines[each.name] for each in unwell if each.name in infra_machines]
    return RelatedObjects(
        configs,
        {each.name: claim for each in unwell if not each.node and (claim := _waiting_claim(lookup, each))},
        {
            each.uid: warning
            for each in (pool, *parts, *unwell, *infra, *configs.values())
            if (warning := lookup.one(LatestWarning, LatestWarning.ref_for(each.namespace, each.uid)))
        },
        _certificate_end(lookup, cluster) if cluster and cluster.is_false("RemoteConnectionProbe") else None,
        lookup.one(PoolRepeats, PoolRepeats.ref_for(*pool.key)),
        {each.ref: each for one in templates if (each := lookup.one(BootstrapConfig, one.bootstrap))},
    )


def _certificate_end(lookup: Lookup, cluster: Cluster) -> CertificateEnd | None:
    """A pool is stored without the control plane's Machines, and with this in their place."""
    ref = CertificateEnd.ref_for(*cluster.cluster_key)
    control = lookup.one(Pool, cluster.control_plane)
    machines = lookup.all(Machine, "owner", control.namespace, control.uid) if control else []
    ends = [(each.certificates_expire, each.name) for each in machines if each.certificates_expire]
    if not ends:
        return lookup.one(CertificateEnd, ref)
    time, name = min(ends)
    return CertificateEnd(meta=Meta(ref), machine=name, time=time)


def _waiting_claim(lookup: Lookup, machine: Machine) -> AddressClaim | None:
    """Finds the claim by its owner's name, since the owner may be a provider object that we do not watch."""
    names = {machine.name, machine.infra.name if machine.infra else machine.name}
    claims = [
        claim for name in names for claim in lookup.all(AddressClaim, "claims", machine.namespace, name)
    ]
    waiting = [each for each in claims if not (each.bound or each.deleting)]
    return min(waiting, key=lambda each: (not each.is_false("Ready"), each.name), default=None)
