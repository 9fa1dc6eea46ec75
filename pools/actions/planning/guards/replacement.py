"""Situations in which a deleted machine's replacement would not come."""

from pools.actions.planning.action import Effect
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.situation import PoolSituation
from pools.health.rules.references import is_absent
from topology.records import PoolType
from topology.records.versions import parse_version


def template_missing(situation: PoolSituation, _: Effect) -> Concern | None:
    records, ref = situation.records, situation.pool.template.infra
    if records.pool.type is PoolType.MACHINE_POOL or ref is None or ref in records.templates:
        return None
    if not is_absent(ref, records.unseen, records.unreadable):
        return None
    message = f"{ref.kind} {ref.name} does not exist, so nothing would make a replacement."
    return Concern(Code.NO_REPLACEMENT, message, "Restore the template first.")


def cannot_join(situation: PoolSituation, _: Effect) -> Concern | None:
    """A MachineSet's preflight check. Someone may have turned it off, so this can only be a warning."""
    pool, control = situation.pool, situation.records.control_plane
    if not (control and pool.template.bootstrap and pool.template.bootstrap.kind == "KubeadmConfigTemplate"):
        return None
    ours, theirs = parse_version(pool.version), parse_version(control.version)
    if not (ours and theirs) or ours.minor == theirs.minor:
        return None
    message = (
        f"This pool is on {ours} and its control plane on {theirs}. kubeadm joins only the same minor "
        "version, so Cluster API normally makes no replacement until the pool is upgraded."
    )
    return Concern(Code.NO_REPLACEMENT, message, "Upgrade the pool first.")
