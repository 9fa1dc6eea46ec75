"""Finds the pools that ask for an image or an instance type, or whose machines still run it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pools.fleet.contents import PoolRow
from pools.fleet.search import Found, HardwareMatch, Hit
from pools.status.summary import PoolSummary

# Less than this is in nearly every image's ID.
_SHORTEST_PART = 3


class Use(NamedTuple):
    field: str  # image or instance_type, as the lists' filters are named
    value: str
    machines: int = 0  # set where the pool itself does not ask for it


def uses_of(pool: PoolSummary) -> Iterator[Use]:
    if pool.image:
        yield Use("image", pool.image)
    yield from (Use("instance_type", each) for each in pool.instance_types)
    yield from (Use("image", *each) for each in pool.other_images.items())
    yield from (Use("instance_type", *each) for each in pool.other_instance_types.items())


def with_hardware(found: Found, text: str, pools: Iterable[PoolRow], limit: int) -> Found:
    """What was found by name, and the pools that run `text`, which is a `needle`."""
    matches: dict[tuple[str, str], HardwareMatch] = {}
    hits = []
    for row in pools if text else ():
        uses = [each for each in uses_of(row.summary) if _is_in(text, each.value.lower())]
        for field, value, machines in uses:
            key = field, value.lower()
            match = matches.get(key) or HardwareMatch(field, value, value.lower() == text)
            matches[key] = match._replace(
                pools=match.pools + (not machines), machines=match.machines + machines
            )
        # A pool with the text in its name is a hit already.
        if uses and text not in row.summary.name.lower():
            hits.append(_hit(row, min(uses, key=lambda each: each.value.lower() != text), text))
    best = sorted(matches.values(), key=lambda each: (not each.exact, -each.pools, each.value))
    ordered = sorted((*found.hits, *hits), key=lambda each: not each.exact)
    return Found(tuple(ordered[:limit]), found.count + len(hits), found.exact, tuple(best))


def _is_in(text: str, value: str) -> bool:
    return text == value or (len(text) >= _SHORTEST_PART and text in value)


def _hit(row: PoolRow, use: Use, text: str) -> Hit:
    pool = row.summary
    place = pool.kind, row.management, pool.namespace, pool.name, pool.cluster, pool.key
    return Hit(*place, use.value, use.value.lower() == text, use.field, use.machines)
