"""What a step's target is set to, from a fresh read."""

from pools.actions.authorization import client_as
from pools.actions.planning.fresh_reads import Reader, core_ref, read_pool
from pools.campaigns.models import CampaignStep
from pools.campaigns.values import as_texts
from pools.fleet.connections import profiles
from pools.status.state.replica_owners import bounds_of
from topology.records import Bounds, Cluster

_TIMEOUT = 5.0


def read_settings(step: CampaignStep) -> dict[str, str]:
    """As `FleetChecks.settings_of`. Raises KubeError."""
    client = client_as(step.management, ()).with_timeout(_TIMEOUT)
    if step.kind == "cluster":
        found = Reader(client, step.namespace, profiles()).one(core_ref("Cluster", step.namespace, step.name))
        if not (isinstance(found, Cluster) and found.uid == step.uid and (topology := found.topology)):
            return {}
        return as_texts(
            {"version": topology.version, "class": topology.cluster_class.name, "variables": topology.values}
        )
    records = read_pool(client, step.pool_keys[0], profiles())
    if records is None or records.pool.uid != step.uid:
        return {}
    infra, bounds = records.pool.template.infra, bounds_of(records) or Bounds()
    return as_texts(
        {
            "version": records.pool.version,
            "image": records.hardware.image,
            "template": infra.name if infra else "",
            "instance_type": records.hardware.instance_type,
            "min": bounds.min,
            "max": bounds.max,
            "variables": records.variables,
        }
    )
