"""The stored list of a pool's machines, from which the fleet's Machines page is made.

The worker writes it with the pool's summary. What machines have in common is stored once and referred to by
position. A web process unpacks it once, and keeps the result until the pool changes.
"""

from collections.abc import Hashable
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pools.status.state.machine_state import MachineState
from pools.status.state.members import Member, in_the_past, members_of
from pools.status.state.unjudged import orphan_members, unverified_members
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.providers.instances import console_name
from topology.records import Hardware, PoolKey

_Shared = TypeVar("_Shared", bound=Hashable)
# Worst first, after the machines that have a problem.
STATE_ORDER = (
    *("failed", "not-ready", "unknown", "deleting", "joining"),
    *("provisioning", "paused", "unverified", "ready"),
)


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


class MachineStanding(Struct, frozen=True, array_like=True, gc=False):
    state: MachineState
    up_to_date: bool | None
    marked: bool
    paused: bool

    @property
    def rank(self) -> int:
        """Lowest is worst."""
        plain = not (self.state.cause or self.marked)
        return 100 * (not self.state.problem) + 2 * STATE_ORDER.index(self.state.state) + plain


class FleetMachine(Struct, frozen=True, gc=False):
    """A Machine, or an instance of a pool without Machines."""

    name: str
    uid: str  # empty for an instance
    node: str
    provider_id: str
    addresses: tuple[str, ...]
    created: int  # seconds since 1970, or 0 where that is not known
    home: MachineHome
    build: MachineBuild
    standing: MachineStanding
    labels: dict[str, str]  # the Cluster's, overlaid with the pool's and then its own
    rank: int
    live: bool

    @property
    def id(self) -> str:
        """Never shared with another machine, even one that takes its name."""
        return f"{self.home.management}/{self.home.namespace}/{self.name}/{self.uid or self.provider_id}"

    @property
    def state(self) -> MachineState:
        return self.standing.state

    @property
    def created_at(self) -> datetime | None:
        return datetime.fromtimestamp(self.created, UTC) if self.created else None

    @property
    def instance_id(self) -> str:
        return console_name(self.provider_id)


# Name, UID, Node, provider ID, addresses, creation time; then the positions of build, standing and labels.
_Packed = tuple[str, str, str, str, tuple[str, ...], int, int, int, int]


class MachineRows(Struct, frozen=True, array_like=True, dict=True):
    home: MachineHome
    labels: dict[str, str]
    builds: list[MachineBuild]
    standings: list[MachineStanding]
    own_labels: list[dict[str, str]]
    packed: list[_Packed]

    @cached_property
    def label_sets(self) -> list[dict[str, str]]:
        """Each machine's `labels` is one of these objects."""
        return [self.labels | own for own in self.own_labels]

    @cached_property
    def machines(self) -> list[FleetMachine]:
        return self._unpacked(self.standings, live=True)

    @cached_property
    def last_seen(self) -> list[FleetMachine]:
        """The machines as they are shown while the data is out of date."""
        past = [replace(each, state=in_the_past(each.state)) for each in self.standings]
        return self._unpacked(past, live=False)

    @cached_property
    def texts(self) -> list[str]:
        """For each machine, the words that a filter by name looks in."""
        where = f"{self.home.cluster} {self.home.pool}"
        return [" ".join((row[0], row[2], row[3], *row[4], where)).lower() for row in self.packed]

    def _unpacked(self, standings: list[MachineStanding], *, live: bool) -> list[FleetMachine]:
        home, builds, label_sets = self.home, self.builds, self.label_sets
        ranks = [each.rank for each in self.standings]
        return [
            FleetMachine(
                name, uid, node, provider_id, addresses, created,
                home, builds[build], standings[standing], label_sets[labels], ranks[standing], live,
            )
            for name, uid, node, provider_id, addresses, created, build, standing, labels in self.packed
        ]  # fmt: skip


def machine_rows(management: str, records: PoolRecords | ClusterRecords, now: datetime) -> MachineRows:
    labels = records.cluster.meta.labels if records.cluster else {}
    if isinstance(records, ClusterRecords):
        return _pack(MachineHome(management, *records.key), labels, orphan_members(records), Hardware())
    namespace, kind, name = records.key
    cluster = records.cluster.name if records.cluster else records.pool.meta.cluster
    return _pack(
        MachineHome(management, namespace, cluster, kind, name),
        labels | records.pool.meta.labels,
        members_of(records, now, live=True) or unverified_members(records, now),
        # A MachineDeployment's template describes only its newest machines.
        records.infra_pool.hardware if records.infra_pool else Hardware(),
    )


def _pack(home: MachineHome, labels: dict[str, str], members: list[Member], pool: Hardware) -> MachineRows:
    builds: dict[MachineBuild, int] = {}
    standings: dict[MachineStanding, int] = {}
    own_labels: dict[tuple[tuple[str, str], ...], int] = {}
    packed = []
    for member in members:
        machine, created = member.machine, member.created
        standing = MachineStanding(_brief(member.state), member.up_to_date, member.marked, member.paused)
        packed.append(
            (
                member.name,
                machine.meta.uid if machine else "",
                member.node_name,
                member.provider_id,
                tuple([address for _, address in member.addresses]),
                int(created.timestamp()) if created else 0,
                _position(builds, _build_of(member, pool)),
                _position(standings, standing),
                _position(own_labels, tuple(machine.meta.labels.items()) if machine else ()),
            )
        )
    differing = [{key: value for key, value in own if labels.get(key) != value} for own in own_labels]
    return MachineRows(home, labels if members else {}, [*builds], [*standings], differing, packed)


def _position(seen: dict[_Shared, int], value: _Shared) -> int:
    return seen.setdefault(value, len(seen))


def _brief(state: MachineState) -> MachineState:
    return replace(state, subject=None, details=(), quote="") if state.cause else state


def _build_of(member: Member, pool: Hardware) -> MachineBuild:
    source = member.machine or member.node
    system = (source.os_image, source.kernel, source.runtime) if source else ("", "", "")
    spot = pool.spot or (member.infra is not None and member.infra.hardware.spot)
    return MachineBuild(
        member.zone, member.version, *system, member.instance_type or pool.instance_type, spot
    )
