"""How a pool behaves: what a mark does, and whether and how its machines get replaced."""

from typing import Literal

from msgspec import Struct

from topology.graph.joined import PoolRecords
from topology.records import PoolType

# deletes: at once, with no scale-down. dormant: it would, were the pool not autoscaled from outside.
# first: the machine goes first at the next scale-down. after-outdated: it goes after any outdated ones.
MarkEffect = Literal["deletes", "dormant", "first", "after-outdated", "ignored", "unknown"]
# What a change does to running machines. on-delete: each is replaced only when someone deletes it.
# new-only: they stay as they are, and only new ones get the change.
ChangeEffect = Literal["replaces", "on-delete", "new-only", "unknown"]


class PoolBehaviour(Struct, frozen=True):
    mark: MarkEffect
    on_change: ChangeEffect
    reads_version: bool  # the pool's version decides what its kubelets run
    deletion_terminates: bool  # deleting a Machine ends its instance
    cloud_picks: bool  # on a scale-down the cloud chooses which instance goes
    ignores_remediation: bool = False  # nothing acts on a Machine that a health check flags

    @property
    def mark_is_final(self) -> bool:
        """A mark deletes the machine by itself, now or once outside autoscaling is turned off."""
        return self.mark in ("deletes", "dormant")


def behaviour_of(records: PoolRecords) -> PoolBehaviour:
    pool, infra, profile = records.pool, records.infra_pool, records.profile
    if pool.type is PoolType.MACHINES:
        return PoolBehaviour("ignored", "unknown", False, True, False)
    if pool.type is PoolType.MACHINE_SET:
        return PoolBehaviour("first", "on-delete", True, True, False)
    if pool.type is not PoolType.MACHINE_POOL:
        on_change: ChangeEffect = "on-delete" if pool.strategy.type == "OnDelete" else "replaces"
        return PoolBehaviour("first", on_change, True, records.has_machines, False)
    # A remediation template's own controller acts in the owner's place.
    ignores = not any(each.rules.external_remediation for each in records.health_checks)
    if infra is None or profile is None:
        return PoolBehaviour("unknown", "unknown", True, False, False, ignores_remediation=ignores)
    autoscaled = pool.replicas_managed_by is not None
    marks: dict[str, MarkEffect] = {
        "immediate": "dormant" if autoscaled else "deletes",
        "priority": "after-outdated",
        "ignored": "ignored",
    }
    # A provider that replaces instances by deleting them deletes none while something else sizes the pool.
    hands_off = autoscaled and profile.scale_down == "marked-at-once"
    stays = hands_off or infra.refresh_disabled or profile.version == "new-instances"
    return PoolBehaviour(
        mark=marks[profile.mark],
        on_change="new-only" if stays else "replaces",
        reads_version=profile.version != "ignored",
        deletion_terminates=profile.deletion_terminates,
        cloud_picks=profile.scale_down == "cloud",
        ignores_remediation=ignores,
    )
