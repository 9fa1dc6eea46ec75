"""The `set` and `bounds` of a campaign's change, and the checks on them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from pools.actions.planning.plan import BadRequest
from pools.actions.planning.request import parse_request
from pools.campaigns.values import VARIABLE, flat, nested
from pools.fleet.errors import InputError
from topology.records.variables import as_text, may_show
from topology.text import safe_text

MAX_PAIRS = 200

_Pairs = dict[str, Any]  # the new value, by the text of the old one


class NewValues(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    image: _Pairs | None = None
    instance_type: _Pairs | None = None
    cluster_class: _Pairs | None = field(default=None, name="class")
    variables: dict[str, _Pairs] | None = None

    @property
    def pairs(self) -> dict[str, _Pairs]:
        """By key, as `values.flat` names them."""
        given = {"image": self.image, "instance_type": self.instance_type, "class": self.cluster_class}
        return flat(given | {"variables": self.variables})


class NewBounds(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    min: int | None = None
    max: int | None = None
    until: str | None = None

    @property
    def params(self) -> dict[str, Any]:
        given = {"min": self.min, "max": self.max, "until": self.until}
        return {name: value for name, value in given.items() if value is not None}


def checked_values(values: NewValues) -> NewValues:
    """An empty mapping is refused, since it is often a script's search that found nothing."""
    if not values.pairs or values.variables == {}:
        example = "{image: {OLD: NEW}}"
        raise InputError(f"change: set has an empty mapping. Give old and new values, as in {example}.")
    if values.variables:
        _params("change", "cluster", {"variables": dict.fromkeys(values.variables)})
    if sum(map(len, values.pairs.values())) > MAX_PAIRS:
        raise InputError(f"change: set takes up to {MAX_PAIRS} old values.")
    checked = nested({key: _checked_pairs(key, pairs) for key, pairs in values.pairs.items()})
    return NewValues(*map(checked.get, ("image", "instance_type", "class", "variables")))


def _checked_pairs(key: str, pairs: _Pairs) -> _Pairs:
    if not pairs:
        raise InputError(f"change: set.{key} is empty. Give an old and a new value, or leave it out.")
    checked: _Pairs = {}
    for typed, given in pairs.items():
        old, new = typed.strip(), given.strip() if isinstance(given, str) else given
        if not old or new in (None, ""):
            raise InputError(f"change: each pair in set.{key} needs an old and a new value.")
        if not all(may_show(each) and safe_text(as_text(each)) == as_text(each) for each in (old, new)):
            raise InputError(f"change: a value in set.{key} is very long, unprintable, or has a credential.")
        if not key.startswith(VARIABLE):
            kind = "cluster" if key == "class" else "machinepool"
            old, new = (_params("change", kind, {key: each})[key] for each in (old, new))
        if as_text(new) == old:
            raise InputError(f"change: set.{key} gives {old[:80]} as both the old and the new value.")
        if checked.setdefault(old, new) != new:
            raise InputError(f"change: set.{key} gives {old[:80]} two new values.")
    return checked


def checked_bounds(bounds: NewBounds, now: datetime) -> NewBounds:
    if bounds.min is None and bounds.max is None:
        raise InputError("change: bounds needs min, max or both.")
    if bounds.min is not None and bounds.max is not None and bounds.min > bounds.max:
        raise InputError(f"change: the minimum, {bounds.min}, is above the maximum, {bounds.max}.")
    if bounds.until is not None and not bounds.until.strip():
        raise InputError("change: until is blank. Give a time, or leave it out for bounds that stay.")
    checked = NewBounds(**_params("set-bounds", "machinepool", bounds.params))
    if checked.until and datetime.fromisoformat(checked.until) <= now:
        raise InputError("change: the time for the old bounds to return (until) has passed.")
    return checked


def _params(action: str, kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Checked as that action will check them."""
    try:
        return parse_request(action, "", "default", kind, ["any"], given).params
    except BadRequest as error:
        raise InputError(f"change: {error}") from None
