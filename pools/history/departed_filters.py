"""Applies the Machines list's filters to machines that are gone."""

from collections.abc import Mapping
from typing import Any

from django.db.models import Q, QuerySet

from pools.fleet.errors import InputError
from pools.fleet.machines import NOT_REPORTED, chosen_filters
from pools.fleet.versions import typed_version
from pools.fleet.view import FleetView
from pools.history.models import MachineLife
from pools.history.queries import departed

_COLUMNS = {
    **{name: f"place__{name}" for name in ("management", "namespace", "cluster")},
    "pool": "place__pool_name",
    **{name: name for name in ("zone", "version", "os_image", "instance_type")},
}
_TEXTS = ("name", "node", "provider_id", "addresses", "place__cluster", "place__pool_name")


def departed_matching(view: FleetView, asked: Mapping[str, Any]) -> QuerySet[MachineLife]:
    """Raises InputError for a filter on something that history does not keep."""
    filters, words = chosen_filters(asked), (asked.get("q") or "").split()
    if refused := [name for name in (*filters, "sort") if asked.get(name) and name not in _COLUMNS]:
        raise InputError(f"{refused[0]}: with gone=true, only q, selector, {', '.join(_COLUMNS)} apply.")
    lives = departed(view)
    if any("\0" in each for each in (*filters.values(), *words)):
        return lives.none()
    for name, typed in filters.items():
        if name == "version" and (version := typed_version(typed)):
            numbers = str(version).removeprefix("v").replace(".", r"\.")
            lives = lives.filter(version__regex=rf"^v?{numbers}([-+.]|$)")
        else:
            lives = lives.filter(**{f"{_COLUMNS[name]}__iexact": "" if typed == NOT_REPORTED else typed})
    for word in words:
        lives = lives.filter(Q(*((f"{column}__icontains", word) for column in _TEXTS), _connector=Q.OR))
    return lives
