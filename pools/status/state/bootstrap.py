"""Whether a MachinePool's bootstrap config was edited after its machines started."""

from topology.graph.joined import PoolRecords
from topology.records import BootstrapConfig, Machine, PoolType


def edited_bootstrap(records: PoolRecords) -> BootstrapConfig | None:
    """Other pools give each Machine a config of its own, which is read only once."""
    config = records.related.bootstrap_config(records.pool.template.bootstrap)
    return config if config and config.edited and records.pool.type is PoolType.MACHINE_POOL else None


def predates(machine: Machine, config: BootstrapConfig | None) -> bool:
    created = machine.meta.created
    return bool(config and config.edited and created and created < config.edited)
