"""What lately happened in a pool, which its objects no longer show. It comes from history."""

from datetime import datetime
from typing import NamedTuple

from topology.records.base import BaseRecord, Ref


class LostMachine(NamedTuple):
    """One that went because it was broken."""

    name: str
    created: datetime
    left: datetime
    joined: bool


class ReplicaChange(NamedTuple):
    at: datetime
    old: int
    new: int
    by: str


class PoolRepeats(BaseRecord, frozen=True, kw_only=True):
    """Everything is oldest first."""

    lost: tuple[LostMachine, ...] = ()
    outages: dict[str, tuple[datetime, ...]] = {}  # when each living machine stopped being ready, by name
    replica_changes: tuple[ReplicaChange, ...] = ()

    @staticmethod
    def ref_for(namespace: str, kind: str, name: str) -> Ref:
        return Ref("", "Memory", namespace, f"{kind.lower()}/{name}")
