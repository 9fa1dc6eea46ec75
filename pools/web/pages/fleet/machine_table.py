"""The table of machines that the Machines page and a pasted list share, and its export."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpResponse
from django.utils.html import format_html

from pools.fleet.view import FleetView
from pools.status.machine_rows import MachineRow
from pools.web.exports import csv_response, label_cells, label_headers
from pools.web.formatting import age, short, short_image
from pools.web.links import cluster_url, fleet_machine_url, pool_url
from pools.web.visit import Visit

TITLES = {
    "management": "Management cluster",
    "namespace": "Namespace",
    "cluster": "Cluster",
    "pool": "Pool",
    "zone": "Zone",
    "age": "Age",
    "version": "Version",
    "os_image": "OS image",
    "kernel": "Kernel",
    "runtime": "Container runtime",
    "image": "Image",
    "instance_type": "Instance type",
    "spot": "Spot",
    "marked": "Mark",
    "address": "Address",
    "instance_id": "Instance ID",
}
_DEFAULT_COLUMNS = ("cluster", "pool", "zone", "age", "version", "os_image")
_EXPORTED = {
    **{name: f"home.{name}" for name in ("management", "namespace", "cluster", "pool")},
    **{name: name for name in ("name", "uid", "node", "provider_id", "instance_id")},
    **{name: f"state.{name}" for name in ("state", "ready", "cause")},
    **{name: f"build.{name}" for name in ("zone", "version", "os_image", "kernel", "runtime")},
    **{name: f"build.{name}" for name in ("instance_type", "spot")},
    **{name: f"status.{name}" for name in ("marked", "up_to_date")},
    "created_at": "created_at",
}


class MachineColumn(NamedTuple):
    name: str
    title: str


class MachineLine(NamedTuple):
    machine: MachineRow
    url: str
    cells: list[str]
    freeze: str
    match: object = None  # in a pasted list, how it was found


def all_columns() -> list[MachineColumn]:
    labels = {f"label:{key}": key for key in settings.LABELS}
    return [MachineColumn(*each) for each in (TITLES | labels).items()]


def chosen_columns(visit: Visit) -> list[MachineColumn]:
    """Name and state are always shown, and are not among these."""
    asked = visit.query.get("columns")
    names = asked.lower().replace(" ", "").split(",") if asked else (*_DEFAULT_COLUMNS, *label_headers())
    wanted = {name.lower() for name in names}
    return [column for column in all_columns() if column.name.lower() in wanted]


def lines_of(
    view: FleetView, machines: Iterable[MachineRow], columns: list[MachineColumn]
) -> list[MachineLine]:
    cells, lines = [_cell_maker(column.name) for column in columns], []
    for each in machines:
        home = each.home
        freeze = view.freeze_on(home.management, home.namespace, home.cluster, home.pool_key)
        lines.append(MachineLine(each, fleet_machine_url(each), [cell(each) for cell in cells], freeze))
    return lines


def _link(url: str, text: str) -> str:
    return format_html('<a class="plain" href="{}">{}</a>', url, short(text, 28))


def _cluster(machine: MachineRow) -> str:
    home = machine.home
    return _link(cluster_url(home.management, home.namespace, home.cluster), home.cluster)


def _pool(machine: MachineRow) -> str:
    key = machine.home.pool_key
    return _link(pool_url(machine.home.management, key), key.name) if key else ""


_CELLS: dict[str, Callable[[MachineRow], str]] = {
    "cluster": _cluster,
    "pool": _pool,
    "age": lambda machine: age(machine.created_at),
    "image": lambda machine: short_image(machine.build.image, 28),
    "spot": lambda machine: "Spot" if machine.build.spot else "",
    "marked": lambda machine: "Marked" if machine.status.marked else "",
    "address": lambda machine: short(next(iter(machine.addresses), ""), 40),
}


def _cell_maker(name: str) -> Callable[[MachineRow], str]:
    if name.startswith("label:"):
        return lambda machine: short(machine.labels.get(name.removeprefix("label:"), ""), 24)
    return _CELLS.get(name) or (lambda machine: short(attrgetter(_EXPORTED[name])(machine), 24))


def export_machines(machines: Iterable[MachineRow], gaps: Iterable[str]) -> HttpResponse:
    """Every field, whatever columns are shown. Each of `gaps` says what is missing, in a row of its own."""
    header = [*_EXPORTED, "addresses", *label_headers(), "note", "image"]
    fields = attrgetter(*_EXPORTED.values())
    rows: list[list[Any]] = [
        [
            *fields(each),
            " ".join(each.addresses),
            *label_cells(each.labels),
            "" if each.live else "Out of date",
            each.build.image,
        ]
        for each in machines
    ]
    rows += ([gap if name == "note" else "" for name in header] for gap in gaps)
    return csv_response("machines", header, rows)
