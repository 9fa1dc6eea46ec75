"""The one row for each machine, which serves a pool's table, Machines, search, pasted lists and exports.

A pool's rows are stored in small buckets, so that a change to one machine rewrites one bucket. Within a
bucket, what machines have in common is stored once and referred to by position.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pools.status.state.machine_state import MachineState, in_the_past
from pools.status.state.members import Member, Members, orphan_member
from topology.graph.differences import changed_keys
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.providers.instances import console_name
from topology.records import Hardware, InfraMachine, Machine, PoolKey

_Shared = TypeVar("_Shared", bound=Hashable)

BUCKET_SIZE = 16  # on average, at most
INSTANCE = "Instance"
"""What search calls a member of a pool that has no Machines."""
# Worst first, after the machines that have a problem.
STATE_ORDER = (
    *("failed", "not-ready", "unknown", "deleting", "joining"),
    *("provisioning", "paused", "unverified", "ready"),
)
_IP_ADDRESS = re.compile(r"[\d.]+|.*:.*")


class MachineHome(Struct, frozen=True, array_like=True, gc=False):
    management: str
    namespace: str
    cluster: str
    pool_kind: str = ""  # lower case; this and `pool` are empty for a Machine whose owner is gone
    pool: str = ""

    @property
    def pool_key(self) -> PoolKey | None:
        return PoolKey(self.namespace, self.pool_kind, self.pool) if self.pool else None


class MachineBuild(Struct, frozen=True, array_like=True, gc=False):
    zone: str
    version: str
    os_image: str
    kernel: str
    runtime: str
    instance_type: str
    spot: bool


class MachineStatus(Struct, frozen=True, array_like=True, gc=False):
    state: MachineState
    up_to_date: bool | None
    marked: bool
    paused: bool
    node_ready: bool | None

    @property
    def rank(self) -> int:
        """Lowest is worst."""
        plain = not (self.state.cause or self.marked)
        return 100 * (not self.state.problem) + 2 * STATE_ORDER.index(self.state.state) + plain


class MachineRow(Struct, frozen=True, gc=False):
    """A Machine, or an instance of a pool without Machines."""

    name: str
    uid: str  # empty for an instance
    node: str
    provider_id: str
    addresses: tuple[str, ...]
    created: int  # seconds since 1970, or 0 where that is not known
    home: MachineHome
    build: MachineBuild
    status: MachineStatus
    labels: dict[str, str]  # the Cluster's, overlaid with the pool's and then its own
    rank: int
    live: bool

    @property
    def id(self) -> str:
        """Never shared with another machine, even one that takes its name."""
        return f"{self.home.management}/{self.home.namespace}/{self.name}/{self.uid or self.provider_id}"

    @property
    def state(self) -> MachineState:
        return self.status.state

    @property
    def quiet(self) -> bool:
        """Ready, with nothing to report."""
        return self.state.state == "ready" and not (self.state.cause or self.status.marked)

    @property
    def created_at(self) -> datetime | None:
        return datetime.fromtimestamp(self.created, UTC) if self.created else None

    @property
    def instance_id(self) -> str:
        return console_name(self.provider_id)

    @property
    def address(self) -> str:
        """The first that is no host name."""
        return next(filter(_IP_ADDRESS.fullmatch, self.addresses), "")


class _Packed(Struct, frozen=True, array_like=True, gc=False):
    name: str
    uid: str
    node: str
    provider_id: str
    addresses: tuple[str, ...]
    aliases: tuple[str, ...]  # the names and IDs that only its InfraMachine has
    created: int
    # Positions in the bucket's lists.
    build: int
    status: int
    labels: int

    @property
    def terms(self) -> tuple[str, ...]:
        return self.node, *self.addresses, console_name(self.provider_id), self.provider_id, *self.aliases


class SearchEntry(NamedTuple):
    kind: str
    name: str
    terms: tuple[str, ...] = ()  # other strings that find it


class RowBucket(Struct, frozen=True, array_like=True, dict=True):
    """A web process unpacks it once, and keeps the result until the bucket changes."""

    home: MachineHome
    labels: dict[str, str]
    builds: list[MachineBuild]
    statuses: list[MachineStatus]
    own_labels: list[dict[str, str]]
    packed: list[_Packed]  # by name
    # In the first bucket, what search finds that is no machine. The pool or cluster itself comes first.
    others: tuple[SearchEntry, ...]

    @cached_property
    def label_sets(self) -> list[dict[str, str]]:
        """Each row's `labels` is one of these objects."""
        return [self.labels | own for own in self.own_labels]

    @cached_property
    def rows(self) -> list[MachineRow]:
        return self._unpacked(self.statuses, live=True)

    @cached_property
    def last_seen(self) -> list[MachineRow]:
        """The rows as they are shown while the data is out of date."""
        past = [replace(each, state=in_the_past(each.state), node_ready=None) for each in self.statuses]
        return self._unpacked(past, live=False)

    @cached_property
    def texts(self) -> list[str]:
        """For each row, the words that `q` looks in, each between spaces."""
        shared = [f"{each.zone} {each.version} {self.home.cluster} {self.home.pool} " for each in self.builds]
        return [" ".join(("", each.name, *each.terms, shared[each.build])).lower() for each in self.packed]

    @cached_property
    def search_lines(self) -> list[str]:
        """For each entry, its name and terms in lower case, each between tabs."""
        entries = map(self.entry, range(len(self.others) + len(self.packed)))
        return ["\t".join(dict.fromkeys(("", each.name, *each.terms))).lower() + "\t" for each in entries]

    @cached_property
    def search_text(self) -> str:
        """All of those in one string, so that one test can rule the bucket out."""
        return "".join(self.search_lines)

    def entry(self, position: int) -> SearchEntry:
        if position < len(self.others):
            return self.others[position]
        row = self.packed[position - len(self.others)]
        if row.uid:
            return SearchEntry("Machine", row.name, row.terms)
        # Search calls an instance with no Node what its cloud's console does.
        return SearchEntry(INSTANCE, row.node or console_name(row.provider_id), row.terms)

    def _unpacked(self, statuses: list[MachineStatus], *, live: bool) -> list[MachineRow]:
        home, builds, label_sets = self.home, self.builds, self.label_sets
        ranks = [each.rank for each in self.statuses]
        return [
            MachineRow(
                each.name, each.uid, each.node, each.provider_id, each.addresses, each.created, home,
                builds[each.build], statuses[each.status], label_sets[each.labels], ranks[each.status], live,
            )
            for each in self.packed
        ]  # fmt: skip


def pool_buckets(
    management: str, members: Members, earlier: Members | None, earlier_buckets: tuple[RowBucket, ...]
) -> tuple[RowBucket, ...]:
    """A bucket none of whose rows has changed stays the same object."""
    records, by_key = members.records, members.by_key
    context = _context_of(management, records)
    count = 1 << (max(len(by_key) - 1, 0) // BUCKET_SIZE).bit_length()
    if earlier and len(earlier_buckets) == count and _context_of(management, earlier.records) == context:
        buckets, changed = dict(enumerate(earlier_buckets)), changed_keys(earlier.by_key, by_key)
    else:
        buckets, changed = {}, set(by_key)

    keys: dict[int, set[str]] = defaultdict(set)
    for key in changed:
        keys[zlib.crc32(key.encode(errors="replace")) % count].add(key)
    for number in keys.keys() | (set(range(count)) - buckets.keys()):
        kept = buckets[number].packed if number in buckets else []
        keys[number].update(map(attrgetter("name" if records.has_machines else "provider_id"), kept))
        buckets[number] = _pack(context, [by_key[key] for key in keys[number] if key in by_key])
    if (others := _others_in_pool(members)) != buckets[0].others:
        buckets[0] = replace(buckets[0], others=others)
    return tuple(buckets[number] for number in range(count))


def cluster_buckets(management: str, records: ClusterRecords) -> tuple[RowBucket]:
    """Its rows are the Machines that are in no pool."""
    infra = {each.ref: each for each in records.orphans if isinstance(each, InfraMachine)}
    members = [
        orphan_member(each, infra.pop(each.infra, None) if each.infra else None)
        for each in records.orphans
        if isinstance(each, Machine)
    ]
    labels = records.cluster.meta.labels if records.cluster else {}
    bucket = _pack(_Context(MachineHome(management, *records.key), labels, Hardware(), True), members)
    itself = [SearchEntry("Cluster", records.cluster.name)] if records.cluster else []
    return (replace(bucket, others=(*itself, *map(_infra_entry, infra.values()))),)


class _Context(NamedTuple):
    """What the rows of one pool share."""

    home: MachineHome
    labels: dict[str, str]
    hardware: Hardware
    has_machines: bool


def _context_of(management: str, records: PoolRecords) -> _Context:
    namespace, kind, name = records.key
    cluster = records.cluster.name if records.cluster else records.pool.meta.cluster
    return _Context(
        MachineHome(management, namespace, cluster, kind, name),
        (records.cluster.meta.labels if records.cluster else {}) | records.pool.meta.labels,
        # A MachineDeployment's template describes only its newest machines.
        records.infra_pool.hardware if records.infra_pool else Hardware(),
        records.has_machines,
    )


def _pack(context: _Context, members: Iterable[Member]) -> RowBucket:
    builds: dict[MachineBuild, int] = {}
    statuses: dict[MachineStatus, int] = {}
    own_labels: dict[tuple[tuple[str, str], ...], int] = {}
    packed = []
    for member in sorted(members, key=attrgetter("name", "provider_id")):
        machine, created = member.machine, member.created
        status = MachineStatus(
            member.state, member.up_to_date, member.marked, member.paused, member.node_ready
        )
        addresses = tuple([address for _, address in member.addresses])
        packed.append(
            _Packed(
                member.name,
                machine.meta.uid if machine else "",
                member.node_name,
                member.provider_id,
                addresses,
                _aliases(member, addresses),
                int(created.timestamp()) if created else 0,
                _position(builds, _build_of(member, context.hardware)),
                _position(statuses, status),
                _position(own_labels, tuple(machine.meta.labels.items()) if machine else ()),
            )
        )
    labels = context.labels if packed else {}
    differing = [{key: value for key, value in own if labels.get(key) != value} for own in own_labels]
    return RowBucket(context.home, labels, [*builds], [*statuses], differing, packed, ())


def _position(seen: dict[_Shared, int], value: _Shared) -> int:
    return seen.setdefault(value, len(seen))


def _build_of(member: Member, pool: Hardware) -> MachineBuild:
    source = member.machine or member.node
    system = (source.os_image, source.kernel, source.runtime) if source else ("", "", "")
    spot = pool.spot or (member.infra is not None and member.infra.hardware.spot)
    # An outdated machine may have been made with another type than the one that its pool has now.
    instance_type = member.instance_type or ("" if member.up_to_date is False else pool.instance_type)
    return MachineBuild(member.zone, member.version, *system, instance_type, spot)


def _aliases(member: Member, addresses: tuple[str, ...]) -> tuple[str, ...]:
    if member.infra is None:
        return ()
    known = {member.name, member.node_name, member.provider_id, console_name(member.provider_id), *addresses}
    return tuple(
        [each for each in (member.infra.name, *_infra_entry(member.infra).terms) if each not in known]
    )


def _infra_entry(infra: InfraMachine) -> SearchEntry:
    instance = "" if infra.instance_id.isdecimal() and len(infra.instance_id) < 6 else infra.instance_id
    addresses = (address for _, address in infra.addresses)
    terms = (infra.node, instance, *addresses, console_name(infra.provider_id), infra.provider_id)
    return SearchEntry(infra.kind, infra.name, tuple(filter(None, dict.fromkeys(terms))))


def _others_in_pool(members: Members) -> tuple[SearchEntry, ...]:
    records = members.records
    found = [SearchEntry(records.pool.kind, records.pool.name), *map(_infra_entry, records.orphans)]
    if not records.has_machines:
        # Only a Node links a provider ID to a Node name. Without Nodes, the two are separate entries.
        unpaired = set(records.pool.node_names).difference(map(attrgetter("name"), members.by_key.values()))
        unpaired -= set(map(console_name, records.provider_ids)) if unpaired else set()
        found += (SearchEntry(INSTANCE, name) for name in sorted(unpaired))
    return tuple(found)
