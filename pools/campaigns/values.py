"""The values that steps change, each under one key: `image`, `class`, `min`, `variables.NAME` and so on."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from pools.fleet.contents import Fleet
from pools.status.summary import ClusterSummary, PoolSummary
from topology.records.fields import holds
from topology.records.variables import as_text

VARIABLE = "variables."
# The parameters that are no value of a target.
_NOT_VALUES = ("from", "until", "variables")
_WORDS = {"instance_type": "instance type", "min": "minimum", "max": "maximum"}


class Move(NamedTuple):
    key: str
    old: str
    new: str

    @property
    def what(self) -> str:
        return in_words(self.key)

    def is_made_in(self, present: Mapping[str, str]) -> bool:
        """An object may have gained fields, since Cluster API fills in their defaults."""
        value = present.get(self.key, "")
        if value != self.old and value.startswith("{"):
            with suppress(ValueError):
                return holds(json.loads(self.new), json.loads(value))
        return value == self.new


def in_words(key: str) -> str:
    return f"variable {key.removeprefix(VARIABLE)}" if key.startswith(VARIABLE) else _WORDS.get(key, key)


def flat(params: Mapping[str, Any]) -> dict[str, Any]:
    """From the shape of an action's parameters."""
    own = {name: value for name, value in params.items() if name not in _NOT_VALUES and value is not None}
    return own | {VARIABLE + name: value for name, value in (params.get("variables") or {}).items()}


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Back to the shape of an action's parameters."""
    own = {key: value for key, value in values.items() if not key.startswith(VARIABLE)}
    variables = {key.removeprefix(VARIABLE): value for key, value in values.items() if key not in own}
    return own | ({"variables": variables} if variables else {})


def as_texts(params: Mapping[str, Any]) -> dict[str, str]:
    """Without what is not set, or not known."""
    return {key: as_text(value) for key, value in flat(params).items() if value != ""}


def moves_of(params: Mapping[str, Any], before: Mapping[str, str]) -> list[Move]:
    """What a step changes, as it was asked for."""
    old = {**before, **as_texts(params.get("from", {}))}
    return [Move(key, old.get(key, ""), new) for key, new in as_texts(params).items()]


def written_moves(params: Mapping[str, Any], before: Mapping[str, str]) -> list[Move]:
    """As `moves_of`. Where a topology's variable gives an image or a type, `before` has that variable."""
    holders = {old: key for key, old in before.items() if key not in flat(params)}
    return [
        each if each.key in before else each._replace(key=holders.get(each.old, each.key))
        for each in moves_of(params, before)
    ]


def has_new_values(moves: Iterable[Move], present: Mapping[str, str]) -> bool:
    return all(each.is_made_in(present) for each in moves)


def of_pool(pool: PoolSummary) -> dict[str, str]:
    names = ("version", "image", "template", "instance_type", "min", "max", "variables")
    return as_texts({name: getattr(pool, name) for name in names})


def of_cluster(cluster: ClusterSummary) -> dict[str, str]:
    return as_texts(
        {"version": cluster.topology_version, "class": cluster.cluster_class, "variables": cluster.variables}
    )


def values_in(fleet: Fleet) -> dict[str, Counter[str]]:
    """By key, how many pools have each value. A class counts its clusters."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for pool in fleet.pools:
        for key, value in of_pool(pool.summary).items():
            found[key][value] += 1
    for cluster in fleet.clusters:
        for key, value in of_cluster(cluster.summary).items():
            # Every pool may override a Cluster's variable, which is then known with no pool.
            found[key][value] += key == "class"
    return found
