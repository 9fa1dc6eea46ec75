"""How long a state may last before it is a problem."""

from datetime import datetime, timedelta

from django.conf import settings
from msgspec import Struct

# Kinds are watched apart, so an effect can reach us this long before the change that caused it.
SKEW = timedelta(seconds=3)


class Thresholds(Struct, frozen=True):
    """In seconds. docs/findings.md explains each."""

    provisioning: int = 900
    joining: int = 900
    # Kubernetes has already waited most of a minute before it calls a silent Node not ready.
    not_ready: int = 0
    spot_replacement: int = 300
    drain: int = 900
    deletion: int = 900
    pool_deletion: int = 1800
    rollout: int = 1800
    scaling: int = 900
    cluster_start: int = 2700
    settle: int = 300
    cordon: int = 3600
    forgotten_mark: int = 3600


def thresholds() -> Thresholds:
    return Thresholds(**settings.THRESHOLDS)


def latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)
