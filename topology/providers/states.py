"""Providers' own words for what an instance or a pool is doing, reduced to a few of ours."""

from typing import Literal

# `ending` is on its way out, `ended` is gone for good, and `stopped` still exists, powered off.
Lifecycle = Literal["running", "failed", "ending", "ended", "stopped", "other"]

_LIFECYCLES: dict[str, Lifecycle] = {
    "running": "running",
    "succeeded": "running",
    "failed": "failed",
    "deleting": "ending",
    "shutting-down": "ending",
    "stopping": "ending",
    "deleted": "ended",
    "terminated": "ended",
    "deallocated": "stopped",
    "stopped": "stopped",
}

# Conditions that are True while the provider is at work, so False is no complaint.
BUSY_CONDITIONS = frozenset(
    {
        "EKSControlPlaneCreating",
        "EKSControlPlaneUpdating",
        "GKEControlPlaneCreating",
        "GKEControlPlaneUpdating",
        "GKEControlPlaneDeleting",
        "GKEMachinePoolCreating",
        "GKEMachinePoolUpdating",
        "GKEMachinePoolDeleting",
        "ROSAControlPlaneUpgrading",
        "RosaMachinePoolUpgrading",
    }
)


def lifecycle_of(state: str) -> Lifecycle:
    return _LIFECYCLES.get(state.lower(), "other")
