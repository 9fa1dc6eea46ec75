"""Filters and sorts the fleet's pools, for the page, its export and the API alike."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pools.fleet.contents import PoolRow
from pools.fleet.versions import matches_version
from pools.status.health.findings import Health
from topology.records.versions import parse_version, plain_version

FACETS: dict[str, Callable[[PoolRow], Iterable[str]]] = {
    "management": lambda row: [row.management],
    "namespace": lambda row: [row.summary.namespace],
    "cluster": lambda row: [row.summary.cluster],
    "kind": lambda row: [row.summary.kind],
    "provider": lambda row: [row.summary.provider],
    "version": lambda row: [plain_version(row.summary.version)],
    "image": lambda row: [row.summary.image],
    "instance_type": lambda row: row.summary.instance_types,
    "health": lambda row: [row.summary.health],
}


def version_order(text: str) -> tuple[int, ...]:
    version = parse_version(text)
    return version.order if version else ()


def _worst_first(row: PoolRow) -> tuple[bool, int]:
    """Out of date, every pool is `unknown`. Those that were in trouble keep their place."""
    summary = row.summary
    health = summary.health if row.live or not summary.needs_attention else Health(summary.findings[0].level)
    return not summary.needs_attention, health.rank


SORTS: dict[str, Callable[[PoolRow], Any]] = {
    "health": _worst_first,
    "name": lambda row: row.summary.name,
    "cluster": lambda row: (row.summary.cluster, row.summary.namespace, row.management),
    "ready": lambda row: (row.summary.ready or 0, row.summary.desired or 0),
    "version": lambda row: version_order(row.summary.version),
    "provider": lambda row: row.summary.provider.lower(),
    "image": lambda row: (not row.summary.image, row.summary.image.lower()),
    "instance_type": lambda row: (not row.summary.instance_type, row.summary.instance_type.lower()),
    "rollout": lambda row: (not row.summary.progress.under_way, row.summary.progress.percent),
}
DEFAULT_SORT = "health"


def select(pools: list[PoolRow], filters: Mapping[str, Any]) -> list[PoolRow]:
    """`q` holds words that must all appear, and `health` may also be "attention". Case never matters."""
    for name, facet in FACETS.items():
        wanted = (filters.get(name) or "").strip().lower()
        if (name, wanted) == ("health", "attention"):
            pools = [row for row in pools if row.summary.needs_attention]
        elif wanted and name == "version":
            pools = [row for row in pools if matches_version(wanted, row.summary.version)]
        elif wanted and name == "instance_type":
            # A mixed policy's types may be pasted together, as they are shown.
            types = set(map(str.strip, wanted.split(",")))
            pools = [row for row in pools if types.issubset(map(str.lower, facet(row)))]
        elif wanted:
            pools = [row for row in pools if wanted in map(str.lower, facet(row))]
    if words := (filters.get("q") or "").lower().split():
        pools = [row for row in pools if all(map(_text_of(row).__contains__, words))]
    return pools


def _text_of(row: PoolRow) -> str:
    summary = row.summary
    parts = summary.name, summary.cluster, summary.namespace, row.management, summary.kind
    return " ".join((*parts, summary.provider, summary.version, summary.instance_type, summary.image)).lower()


def known_sort(sort: str) -> str:
    return sort if sort.removeprefix("-") in SORTS else DEFAULT_SORT


def ordered(pools: list[PoolRow], sort: str) -> list[PoolRow]:
    return sorted(pools, key=SORTS[sort.removeprefix("-")], reverse=sort.startswith("-"))
