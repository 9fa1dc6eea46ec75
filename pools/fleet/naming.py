"""Decides which machine a piece of text names. Only whole names, addresses and IDs count."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pools.fleet.mentions import Mention
from pools.fleet.search import Found, Hit
from pools.status.machine_rows import INSTANCE
from pools.status.wording import listed

ExactHits = Mapping[str, Sequence[Hit]]


class Naming(NamedTuple):
    hits: list[Hit]
    by: list[Mention]  # the words that name them
    doubt: str = ""  # why the rest of the text speaks against them


def is_machine(hit: Hit) -> bool:
    return hit.kind in ("Machine", INSTANCE)


def fits(mention: Mention, hit: Hit) -> bool:
    return mention.fits(hit.management, hit.namespace, hit.cluster, hit.pool.name if hit.pool else "")


def machines_named(mentions: Sequence[Mention], exact: ExactHits) -> Naming:
    """The words are about one machine, as in an alert. Together they may tell namesakes apart."""
    named: dict[Mention, dict[Hit, Hit]] = {}
    doubt = ""
    for mention in mentions:
        hits = list(filter(is_machine, exact.get(mention.term, ())))
        if hits and not (mention.is_small_number and len(mentions) > 1):
            fitting = [hit for hit in hits if fits(mention, hit)]
            doubt = doubt if fitting else f"It is not in {'/'.join(mention.within)}."
            named[mention] = {replace(hit, matched=""): hit for hit in fitting or hits}
    every = {machine: hit for each in reversed(named.values()) for machine, hit in each.items()}
    agreed = [hit for machine, hit in every.items() if all(machine in each for each in named.values())]
    if not agreed:
        return Naming([*every.values()], [*named], doubt)
    words = {mention.term for mention in mentions}
    closeness = [len(words & {hit.management, hit.namespace, hit.cluster}) for hit in agreed]
    closest = max(closeness)
    hits = [hit for hit, close in zip(agreed, closeness, strict=True) if close == closest]
    if all(mention.is_address for mention in named):
        doubt = doubt or _another_holder(hits, [each for each in mentions if each not in named], exact)
    return Naming(hits, [*named], doubt)


def _another_holder(hits: list[Hit], others: list[Mention], exact: ExactHits) -> str:
    """Addresses repeat between clusters and over time, so anything else that is named must agree."""
    if unknown := [each.text for each in others if each.is_cloud_id]:
        return f"It has the address, but it is not {unknown[0]}."
    clusters = {hit.name for each in others for hit in exact.get(each.term, ()) if hit.kind == "Cluster"}
    if clusters and not any(hit.cluster in clusters for hit in hits):
        return f"It has the address, but it is not in {listed(sorted(clusters))}."
    return ""


def found_in(mentions: Sequence[Mention], exact: ExactHits, limit: int) -> Found:
    """As a search's result. Pools and clusters count only where no machine is spoken of."""
    hits, _, doubt = machines_named(mentions, exact)
    if not hits and not any(each.looks_like_a_machine and each.term not in exact for each in mentions):
        others = (hit for each in mentions for hit in exact.get(each.term, ()) if fits(each, hit))
        hits = [hit for hit in dict.fromkeys(others) if not is_machine(hit)]
    shown = tuple(replace(hit, exact=not doubt) for hit in hits[:limit])
    return Found(shown, len(hits), 0 if doubt else len(hits))
