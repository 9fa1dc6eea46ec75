"""Turns ticks into the very machines that were ticked. Pairs with static/js/selection.js."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from django.http import QueryDict

from pools.fleet.contents import not_live, partly_read
from pools.fleet.errors import ConflictError, InputError
from pools.fleet.machines import DEFAULT_MACHINE_SORT, MachineListing
from pools.fleet.view import FleetView
from pools.status.machine_rows import MachineRow
from pools.status.summary import PoolSummary
from topology.mirror.reader import PoolData
from topology.records import PoolKey

# So many fit in a tab's storage, and in one request.
MOST_TICKS = 10_000


class Tick(NamedTuple):
    """The parts of `MachineRow.id`."""

    management: str
    namespace: str
    name: str
    uid: str  # or an instance's provider ID

    @classmethod
    def parse(cls, text: str) -> "Tick":
        parts = text.split("/", 3)
        return cls(*parts) if len(parts) == 4 else cls("", "", text, "")

    def __str__(self) -> str:
        return "/".join(self)


class MachineSelection(NamedTuple):
    machines: list[MachineRow]  # check `live` before acting on one; an instance has no `uid`
    missing: list[str]  # the names of ticked machines that are gone, unread or beyond the caller's scope
    shown: int | None = None  # for "all that match": how many did when the page was last drawn


class Matches(NamedTuple):
    """What a table's "Select all" offers."""

    size: int
    digest: str  # empty if there are too many to select
    filters: str
    pool: str = ""


def matches_of(machines: Sequence[MachineRow], filters: str, pool: str = "") -> Matches:
    return Matches(len(machines), _digest(machines) if len(machines) <= MOST_TICKS else "", filters, pool)


def _digest(machines: Iterable[MachineRow]) -> str:
    """The same for the same machines, in any order and state."""
    return f"{sum(zlib.crc32((each.uid or each.provider_id).encode()) for each in machines):x}"


def pool_matches(view: FleetView, pool: PoolData[PoolSummary], asked: Mapping[str, Any]) -> list[MachineRow]:
    state = asked.get("state", "")
    return [row for row in view.rows(pool, asked.get("q", "")) if state in ("", "all", row.state.state)]


def ticks_in(form: QueryDict) -> list[Tick]:
    """Each `machine` holds one tick, or a line for each of several."""
    lines = dict.fromkeys(line for each in form.getlist("machine") for line in each.splitlines() if line)
    if len(lines) > MOST_TICKS:
        raise InputError(f"At most {MOST_TICKS:,} machines can be ticked.")
    return [*map(Tick.parse, lines)]


def resolve_selection(view: FleetView, form: QueryDict) -> MachineSelection:
    """`form` has ticks; or `all`, with the fields of the page's `Matches`.

    A tick holds the machine's UID, so it never resolves to a successor with the same name. The view's
    selector narrows `all`, and never drops a tick.
    """
    if form.get("all"):
        shown = form.get("shown", "")
        count = int(shown) if shown.isdecimal() and len(shown) < 10 else None
        return MachineSelection(all_that_match(view, form), [], count)
    if not (ticks := ticks_in(form)):
        raise InputError("No machine is selected. Tick at least one.")
    found = _find(view, ticks)
    missing = [tick.name for tick in ticks if tick not in found]
    return MachineSelection([found[tick] for tick in ticks if tick in found], missing)


def all_that_match(view: FleetView, form: QueryDict) -> list[MachineRow]:
    """Raises ConflictError if they are no longer the machines that the page counted."""
    asked = QueryDict(form.get("filters", ""))
    if place := form.get("pool"):
        management, *key = [*place.split("/", 3), "", "", ""][:4]
        machines = pool_matches(view, view.pool(management, PoolKey(*key)), asked)
    else:
        machines = MachineListing(view, asked).ordered(DEFAULT_MACHINE_SORT)
    if "digest" in form and form["digest"] != _digest(machines):
        raise ConflictError("The list has just changed. Check it, and select all again.", "list_changed")
    return machines


def gone_ticks(view: FleetView, ticks: Sequence[Tick]) -> list[Tick]:
    """A machine is not called gone while its management cluster is out of date or partly read."""
    statuses, found = view.machine_statuses, _find(view, ticks)
    in_sight = {each.name for each in statuses} - {*not_live(statuses), *partly_read(statuses)}
    return [tick for tick in ticks if tick not in found and tick.management in in_sight]


def _find(view: FleetView, ticks: Sequence[Tick]) -> dict[Tick, MachineRow]:
    names, places = {tick.name for tick in ticks}, {tick[:2] for tick in ticks}
    return {
        Tick.parse(machine.id): machine
        for rows in view.machine_rows
        if any((each.home.management, each.home.namespace) in places for each in rows.buckets[:1])
        for machine in rows.matching()
        if machine.name in names
    }
