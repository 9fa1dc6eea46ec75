"""Joins to a pool the objects that may hold the cause of its trouble."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from topology.graph.lookup import Lookup
from topology.records import (
    AddressClaim,
    BaseRecord,
    BootstrapConfig,
    InfraMachine,
    LatestWarning,
    Machine,
    Pool,
    Record,
    Ref,
)


class Clues(Struct, frozen=True):
    """Each rests on an optional permission, so an absence proves nothing."""

    bootstrap_configs: dict[Ref, BootstrapConfig] = {}
    waiting_claims: dict[str, AddressClaim] = {}  # by the name of their Machine
    warnings: dict[str, LatestWarning] = {}  # by the UID of what they are about

    def bootstrap_config(self, ref: Ref | None) -> BootstrapConfig | None:
        return self.bootstrap_configs.get(ref) if ref else None

    def records(self) -> Iterator[Record]:
        yield from self.bootstrap_configs.values()
        yield from self.waiting_claims.values()
        yield from self.warnings.values()


def join_clues(
    lookup: Lookup,
    pool: Pool,
    parts: Sequence[BaseRecord],
    machines: Sequence[Machine],
    infra_machines: dict[str, InfraMachine],
) -> Clues:
    # Every question is remembered, so none is asked about the many machines that are well.
    unwell = [each for each in machines if each.meta.deleted or not (each.node and each.is_true("Ready"))]
    refs = [pool.template.bootstrap, *(each.bootstrap for each in unwell)]
    configs = {each.ref: each for ref in refs if (each := lookup.one(BootstrapConfig, ref))}
    infra = [infra_machines[each.name] for each in unwell if each.name in infra_machines]
    return Clues(
        configs,
        {each.name: claim for each in unwell if not each.node and (claim := _waiting_claim(lookup, each))},
        {
            each.uid: warning
            for each in (pool, *parts, *unwell, *infra, *configs.values())
            if (warning := lookup.one(LatestWarning, LatestWarning.ref_for(each.namespace, each.uid)))
        },
    )


def _waiting_claim(lookup: Lookup, machine: Machine) -> AddressClaim | None:
    """By its owner's name, since the owner may be a provider's object in between that we do not watch."""
    names = {machine.name, machine.infra.name if machine.infra else machine.name}
    claims = [
        claim for name in names for claim in lookup.all(AddressClaim, "claims", machine.namespace, name)
    ]
    waiting = [each for each in claims if not (each.bound or each.deleting)]
    return min(waiting, key=lambda each: (not each.is_false("Ready"), each.name), default=None)
