"""The record of a provider's controller. `topology.controllers` makes it."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from topology.records import keys
from topology.records.base import BaseRecord

ControllerState = Literal["running", "down", "unknown"]


class Controller(BaseRecord, frozen=True, kw_only=True):
    """Its ref is that of its Deployment."""

    provider: str  # such as cluster-api or infrastructure-aws
    version: str = ""
    state: ControllerState = "unknown"
    reason: str = ""  # a sentence, unless it is running
    since: datetime | None = None  # if it is down, its last sign of life
    watch_namespace: str = ""  # the only namespace that it looks after
    watch_filter: str = ""  # it looks after only the objects with this label value
    crds: tuple[str, ...] = ()  # its provider's, while it is down and if we may list them
    lease: str = ""  # the name of the leader Lease that it last held
    beside: tuple[str, ...] = ()  # its provider's other Deployments in its namespace
    gone: datetime | None = None  # when we first found its Deployment deleted
    used_in: tuple[str, ...] | None = None  # in a report, once it is stopped: the namespaces that need it

    @property
    def is_core(self) -> bool:
        return self.provider == keys.CORE_PROVIDER

    def out_of_sight(self, reason: str) -> "Controller":
        """Its record for when it cannot be checked. That is no evidence of a recovery, or that it runs."""
        return replace(self, state="unknown", reason=reason) if self.state == "running" else self
