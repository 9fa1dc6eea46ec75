"""Finds a machine, pool or cluster from whatever an alert or a ticket says about it."""

import functools
import heapq
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from topology.graph.joined import ClusterRecords, PoolRecords
from topology.mirror.keys import Holder
from topology.providers.instances import console_name
from topology.records import InfraMachine, Machine, Node, PoolKey, Record

MAX_QUERY = 512
INSTANCE = "Instance"
"""The kind of a hit in a pool that has no Machines."""
# Up to this many, looking for each term is quicker than splitting the text.
_FEW_TERMS = 4

_SURROUNDINGS = " \"'`\u2018\u2019\u201c\u201d\u00ab\u00bb<>()[],;.\u200b\ufeff"
# What a Machine's entry is made from, and what joins it to its InfraMachine and its pool.
_KNOWN_BY = attrgetter("node", "addresses", "provider_id", "infra", "meta.uid", "meta.owners", "meta.labels")
_WITH_PORT = re.compile(r"(?:https?://)?\[?([a-z0-9.-]+|[0-9a-f:]+(?=\]))\]?:\d{1,5}(?:/\w*)?")
_WITH_KIND = re.compile(r"(?:nodes?|\w*machine\w*|\w*controlplanes?|clusters?)(?:\.[\w.-]+)?/([\w.-]+)")


class SearchEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    kind: str
    name: str
    terms: tuple[str, ...] = ()
    """Other strings that find it, besides its name."""


class Row(msgspec.Struct, frozen=True, array_like=True, dict=True):
    """What can be found in one pool or cluster."""

    cluster: str
    entries: tuple[SearchEntry, ...]

    @functools.cached_property
    def lines(self) -> list[str]:
        """Per entry, its name and terms in lower case, each between tabs."""
        return ["\t".join(("", entry.name, *entry.terms, "")).lower() for entry in self.entries]

    @functools.cached_property
    def text(self) -> str:
        """All of the row's terms in one string, so that one test can rule the row out."""
        return "".join(self.lines)


class Hit(msgspec.Struct, frozen=True):
    kind: str
    management: str
    namespace: str
    name: str
    cluster: str
    pool: PoolKey | None
    """The pool that contains it, or the pool itself. None for a cluster, and for a machine in no pool."""
    matched: str
    """The name, address or ID that matched."""
    exact: bool


class Found(msgspec.Struct, frozen=True):
    hits: tuple[Hit, ...] = ()
    """Exact matches first, then those that begin with the text."""
    count: int = 0
    """Of all the matches that the caller may see."""
    exact: int = 0


def pool_row(records: PoolRecords) -> Row:
    pool = records.pool
    entries = [SearchEntry(pool.kind, pool.name)]
    entries += (_machine(each, records.infra_machines.get(each.name)) for each in records.machines)
    entries += map(_infra_machine, records.orphans)
    if not records.has_machines:
        entries += _instances(records)
    return Row(pool.meta.cluster, tuple(entries))


def cluster_row(records: ClusterRecords) -> Row:
    entries = [SearchEntry("Cluster", records.cluster.name)] if records.cluster else []
    machines = [each for each in records.orphans if isinstance(each, Machine)]
    infra = {each.ref: each for each in records.orphans if isinstance(each, InfraMachine)}
    entries += (_machine(each, infra.pop(each.infra, None) if each.infra else None) for each in machines)
    entries += map(_infra_machine, infra.values())
    return Row(records.key.name, tuple(entries))


def same_terms(before: Record, after: Record) -> bool:
    """True only where this change is sure to leave the row as it was."""
    return (
        isinstance(before, Machine) and isinstance(after, Machine) and _KNOWN_BY(before) == _KNOWN_BY(after)
    )


def _machine(machine: Machine, infra: InfraMachine | None) -> SearchEntry:
    terms = [machine.node, *_identity(machine)]
    if infra:
        terms += (infra.name, *_infra_machine(infra).terms)
    return _entry("Machine", machine.name, terms)


def _infra_machine(infra: InfraMachine) -> SearchEntry:
    instance = "" if infra.instance_id.isdecimal() and len(infra.instance_id) < 6 else infra.instance_id
    return _entry(infra.kind, infra.name, [infra.node, instance, *_identity(infra)])


def _instances(records: PoolRecords) -> Iterator[SearchEntry]:
    """Only a Node links a provider ID to a Node name. Without Nodes, the two are separate entries."""
    provider_ids = records.pool.provider_ids or (
        records.infra_pool.provider_ids if records.infra_pool else ()
    )
    for provider_id in provider_ids:
        if node := records.nodes.get(provider_id):
            yield _entry(INSTANCE, node.name, [provider_id, *_identity(node)])
        else:
            yield _entry(INSTANCE, console_name(provider_id), [provider_id])
    named = {node.name for node in records.nodes.values()} | set(map(console_name, provider_ids))
    yield from (SearchEntry(INSTANCE, name) for name in records.pool.node_names if name not in named)


def _identity(record: Machine | InfraMachine | Node) -> list[str]:
    return [
        *(address for _, address in record.addresses),
        console_name(record.provider_id),
        record.provider_id,
    ]


def _entry(kind: str, name: str, terms: Iterable[str]) -> SearchEntry:
    return SearchEntry(kind, name, tuple(term for term in dict.fromkeys(terms) if term and term != name))


def needle(text: str) -> str:
    """Cleans up pasted text: quotes, spaces, a scrape target's port, kubectl's `node/`."""
    if len(text) > MAX_QUERY:
        return ""
    text = " ".join(text.lower().split())
    # A trailing dot narrows part of an address, as in "10.0.1.", and otherwise ends a sentence.
    if re.fullmatch(r"(\d+\.){1,3}", bare := text.strip(_SURROUNDINGS.replace(".", ""))):
        return bare
    text = text.strip(_SURROUNDINGS)
    found = _WITH_PORT.fullmatch(text) or _WITH_KIND.fullmatch(text)
    return found[1] if found else text


def find(text: str, rows: Iterable[tuple[str, Holder, Row]], limit: int) -> Found:
    """`text` is a `needle`, and each row comes with its management cluster and holder."""
    whole, start = f"\t{text}\t", f"\t{text}"
    matches: list[tuple[Any, ...]] = []
    for management, holder, row in rows:
        for at, line in enumerate(row.lines):
            if text in line:
                rank = 0 if whole in line else 1 if start in line else 2
                # Machine names contain their pool's name, so rank pools and clusters before machines.
                inside = at > 0 or row.entries[0].kind == "Machine"
                matches.append(
                    (rank, inside, row.entries[at].name, len(matches), management, holder, row, at)
                )
    hits = tuple(_hit(text, *match[4:]) for match in heapq.nsmallest(limit, matches))
    return Found(hits, len(matches), sum(match[0] == 0 for match in matches))


def find_exactly(terms: frozenset[str], rows: Iterable[tuple[str, Holder, Row]]) -> dict[str, list[Hit]]:
    """For each of the terms, which are in lower case, all that has it whole."""
    found: dict[str, list[Hit]] = {}
    for management, holder, row in rows:
        if len(terms) <= _FEW_TERMS and not any(term in row.text for term in terms):
            continue
        # Splitting afresh is cheap, and keeps a set of every term out of each web process's memory.
        if terms.isdisjoint(row.text.split("\t")):
            continue
        for at, line in enumerate(row.lines):
            for term in terms.intersection(line.split("\t")):
                found.setdefault(term, []).append(_hit(term, management, holder, row, at))
    return found


def _hit(text: str, management: str, holder: Holder, row: Row, at: int) -> Hit:
    entry = row.entries[at]
    terms = [term for term in (entry.name, *entry.terms) if text in term.lower()]
    matched = min(terms, key=len, default=entry.name)
    pool = holder if isinstance(holder, PoolKey) else None
    exact = matched.lower() == text
    return Hit(entry.kind, management, holder.namespace, entry.name, row.cluster, pool, matched, exact)
