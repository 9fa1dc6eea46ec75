"""The owner of standalone Machines, which alone knows how many there should be."""

from topology.providers.owners import ETCD_OWNERS
from topology.records.base import BaseRecord
from topology.records.common import read_meta
from topology.records.raw import Raw, flag, number, text


class MachineOwner(BaseRecord, frozen=True, kw_only=True):
    desired: int | None = None
    etcd_members: int = 0  # when its etcd was last whole; 0 until it has formed
    healthy_members: int | None = None  # by its own checks, while it says that its etcd is not ready


def read_machine_owner(raw: Raw) -> MachineOwner:
    meta, desired = read_meta(raw), number(raw, "spec.replicas")
    if (meta.ref.group, meta.ref.kind) not in ETCD_OWNERS:
        return MachineOwner(meta=meta, desired=desired)
    # The endpoints are written only while every member is healthy, so they outlast a loss.
    endpoints = [each for each in text(raw, "status.endpoints").split(",") if each]
    ready = flag(raw, "status.ready")
    formed = bool(endpoints) or ready or flag(raw, "status.creationComplete")
    return MachineOwner(
        meta=meta,
        desired=desired,
        etcd_members=(len(endpoints) or desired or 0) if formed else 0,
        # Despite its name, this counts only healthy members. It is left out when there is none.
        healthy_members=(number(raw, "status.replicas") or 0) if formed and not ready else None,
    )
