"""Maps each provider's state names for instances and pools to a few common ones."""

import functools
from typing import Literal

# `ending` is shutting down, `ended` is terminated, and `stopped` still exists, powered off.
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

_BUSY = {"creating", "updating", "upgrading", "scaling", "migrating", "deleting", "delete in progress"}


def is_busy(state: str) -> bool:
    """Whether the cloud is at work on a pool."""
    return state.lower() in _BUSY


@functools.lru_cache(maxsize=256)
def lifecycle_of(state: str) -> Lifecycle:
    return _LIFECYCLES.get(state.lower(), "other")
