"""Whether a management cluster's data is current. The reader decides, since the writer may be dead."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Literal

import msgspec

from topology.records import Controller, Unreadable, Unseen

# The writer sends a heartbeat every second.
WORKER_SILENT_AFTER = 10.0

MirrorState = Literal["syncing", "live", "stale", "unreachable"]


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """The status that the writer stores about itself."""

    problem: str = ""
    syncing: bool = False
    namespaces: tuple[str, ...] = ()
    unseen: tuple[Unseen, ...] = ()
    unreadable: tuple[Unreadable, ...] = ()
    controllers: tuple[Controller, ...] = ()
    controllers_unchecked: str = ""


class ManagementStatus(msgspec.Struct, frozen=True):
    name: str
    state: MirrorState
    """`syncing` and `unreachable` have no data. `stale` has data as of `last_contact`."""
    message: str = ""
    last_contact: datetime | None = None
    revision: int = 0
    """Changes whenever stored data does, and never repeats, even after Redis is flushed."""
    namespaces: tuple[str, ...] = ()
    """The only namespaces that we watch; empty for all."""
    unseen: tuple[Unseen, ...] = ()
    """Kinds that we cannot read. An entry with a namespace is shown only to users who may see it."""
    unreadable: tuple[Unreadable, ...] = ()
    """The first hundred objects that could not be parsed. Also filtered by the user's scope."""
    controllers: tuple[Controller, ...] = ()
    """None of them is `running` unless the state is `live`."""
    controllers_unchecked: str = ""
    """Why none is checked. Any `controllers` are then as last seen."""

    @property
    def has_data(self) -> bool:
        return self.state in ("live", "stale")


_decode = functools.lru_cache(256)(msgspec.json.Decoder(Report).decode)


def judge(name: str, meta: Mapping[bytes, bytes], now: float, *, awaited: bool) -> ManagementStatus:
    """`now` is Redis's clock, as are the stored times. `awaited` says that a worker may be just starting."""
    if b"report" not in meta:
        if awaited:
            return ManagementStatus(name, "syncing", "Waiting for a worker to read this management cluster.")
        return ManagementStatus(
            name,
            "unreachable",
            "No worker is reading this management cluster. Check that one is running, with the same Redis "
            "and contexts.",
        )
    report = _decode(meta[b"report"])
    has_data = b"revision" in meta
    state: MirrorState = "stale" if has_data else "unreachable"
    if now - int(meta[b"heartbeat"]) / 1000 > WORKER_SILENT_AFTER:
        message = "The worker that reads this management cluster has stopped. Check that one is running."
    elif report.problem:
        message = report.problem
    elif report.syncing and has_data:
        message = "A worker is reading this management cluster afresh. This is the earlier data."
    elif report.syncing or not has_data:
        state, message = "syncing", "Reading this management cluster for the first time."
    else:
        state, message = "live", ""
    controllers = report.controllers
    if state != "live":
        controllers = tuple(each.out_of_sight("The dashboard has no fresh data.") for each in controllers)
    contact = meta.get(b"contact")
    return ManagementStatus(
        name,
        state,
        message,
        last_contact=datetime.fromtimestamp(int(contact) / 1000, UTC) if contact else None,
        revision=int(meta.get(b"revision", 0)),
        namespaces=report.namespaces,
        unseen=report.unseen,
        unreadable=report.unreadable,
        controllers=controllers,
        controllers_unchecked=report.controllers_unchecked,
    )
