"""Turns a submitted selection of machines into the exact machines that it means now."""

from typing import NamedTuple

from django.http import QueryDict

from pools.fleet.errors import InputError
from pools.fleet.machines import DEFAULT_MACHINE_SORT, MachineListing
from pools.fleet.view import FleetView
from pools.status.machine_rows import MachineRow

MOST_TICKS = 1000


class MachineSelection(NamedTuple):
    machines: list[MachineRow]  # check `live` before acting on one; an instance has no `uid`
    missing: list[str]  # the names of ticked machines that are gone, unread or beyond the caller's scope
    shown: int | None = None  # for "all that match": how many did when the page was last drawn


def resolve_selection(view: FleetView, form: QueryDict) -> MachineSelection:
    """`form` has a `machine` for each tick; or `all`, with the page's `filters` and its count as `shown`.

    A tick holds the machine's UID, so it never resolves to a successor with the same name. The view's
    selector narrows `all`, and never drops a tick.
    """
    if form.get("all"):
        listing, shown = MachineListing(view, QueryDict(form.get("filters", ""))), form.get("shown", "")
        count = int(shown) if shown.isdecimal() and len(shown) < 10 else None
        return MachineSelection(listing.ordered(DEFAULT_MACHINE_SORT), [], count)
    ticks = {tick: [*tick.split("/", 3), "", ""][2] for tick in form.getlist("machine")}
    if not ticks:
        raise InputError("No machine is selected. Tick at least one.")
    if len(ticks) > MOST_TICKS:
        raise InputError(f"At most {MOST_TICKS:,} machines can be ticked. Filter, and select all that match.")
    names = set(ticks.values())
    found = {
        machine.id: machine
        for rows in view.machine_rows
        for machine in rows.matching()
        if machine.name in names
    }
    missing = [name or tick for tick, name in ticks.items() if tick not in found]
    return MachineSelection([found[tick] for tick in ticks if tick in found], missing)
