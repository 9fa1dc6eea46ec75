"""Watches Warning Events, address claims, bootstrap configs and the owners of standalone Machines.

Each rests on an optional permission, so none of them can make the mirror stale or hold up a commit.
"""

import threading
import time
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from topology.graph.lookup import standalone_key
from topology.kube.client import Client, Object
from topology.kube.errors import Forbidden, KubeError, NotFound
from topology.mirror.kinds import Kind
from topology.mirror.pool_configs import PoolConfigPoller
from topology.mirror.stream import Stream
from topology.mirror.writer import Writer
from topology.providers.owners import ETCD_OWNERS
from topology.records import (
    AddressClaim,
    BootstrapConfig,
    LatestWarning,
    Machine,
    MachineOwner,
    Pool,
    PoolType,
    Record,
    Ref,
)
from topology.records.common import group_of
from topology.records.owners import read_machine_owner
from topology.records.raw import text
from topology.records.related_reading import read_address_claim, read_bootstrap_config, read_warning
from topology.records.settings import differ

ADDRESS_CLAIMS: Kind = ("ipam.cluster.x-k8s.io", "IPAddressClaim")
MAX_KEPT = 2000
"""Of each kind, in each namespace that is watched. The oldest go first."""
_EVENTS: Kind = ("", "Event")
_MAX_BOOTSTRAP_KINDS = 20
_MAX_OWNER_KINDS = 20
_FIND_POOL_CONFIGS_EVERY = 1.0
_DEFAULTS_WITHIN = timedelta(minutes=1)

_OptionalKind = AddressClaim | BootstrapConfig | LatestWarning | MachineOwner


class OptionalFeeds:
    """`notice` may be called on any thread, and the rest on the writer's."""

    def __init__(
        self,
        client: Callable[[], Client],
        writer: Writer,
        namespaces: Sequence[str],
        mirrored: Container[Kind] = (),
    ) -> None:
        self._client = client
        self._writer = writer
        self._namespaces = namespaces
        self._bootstrap_kinds: dict[Kind, None] = {}
        self._pools_have_configs = False
        self._mirrored = mirrored
        # An etcd's owner is wanted even when none of its Machines is left to name it.
        self._owner_kinds = dict.fromkeys(ETCD_OWNERS)
        self._machines_have_owners = False
        self._inherited: list[BootstrapConfig | MachineOwner] | None = None
        self._streams: dict[Kind, list[Stream[_OptionalKind | Ref]]] = {}
        self._awaited: list[_OptionalFeed] = []
        self._config_feeds: dict[tuple[Kind, str], _OptionalFeed] = {}
        self._poller = PoolConfigPoller(client, writer)
        self._configs_found = float("-inf")

    def notice(self, record: Record) -> None:
        ref = record.bootstrap if isinstance(record, Machine) else None
        if isinstance(record, Pool) and record.type is PoolType.MACHINE_POOL and record.template.bootstrap:
            ref, self._pools_have_configs = record.template.bootstrap, True
        elif isinstance(record, Pool):
            ref = record.template.bootstrap
        # Whoever writes a reference must not be able to point us at Secrets or other kinds.
        if ref and ref.group.startswith("bootstrap.") and len(self._bootstrap_kinds) < _MAX_BOOTSTRAP_KINDS:
            self._bootstrap_kinds[ref.group, ref.kind] = None
        if isinstance(record, Machine) and record.foreign_owners and standalone_key(record):
            self._machines_have_owners = True
            for group, kind in record.foreign_owners:
                if _is_custom(group) and len(self._owner_kinds) < _MAX_OWNER_KINDS:
                    self._owner_kinds[group, kind] = None

    @property
    def needs_stored_records(self) -> bool:
        return self._pools_have_configs or self._machines_have_owners

    def start(self, stored: Iterable[Record]) -> None:
        """An earlier writer may have seen an edit that the object no longer shows."""
        self._inherited = [each for each in stored if isinstance(each, BootstrapConfig | MachineOwner)]
        self._poller.start()
        self.review()

    def review(self) -> None:
        if self._inherited is None:
            return
        # An object has one record, so a kind that is mirrored in another role is not read as an owner too.
        owners = [kind for kind in list(self._owner_kinds) if kind not in self._mirrored]
        for kind in (_EVENTS, ADDRESS_CLAIMS, *list(self._bootstrap_kinds), *owners):
            if kind not in self._streams:
                self._streams[kind] = [self._watch(kind, each) for each in self._namespaces]
        if time.monotonic() - self._configs_found > _FIND_POOL_CONFIGS_EVERY:
            self._poll_unwatched_configs()

    def all_tried(self) -> bool:
        """Whether every kind, and every config that is read by name, has been read or has failed."""
        if not all(feed.tried for feed in self._awaited):
            return False
        self._poll_unwatched_configs()
        return self._poller.all_tried()

    def _poll_unwatched_configs(self) -> None:
        self._configs_found = time.monotonic()
        refused = {key: feed for key, feed in self._config_feeds.items() if feed.refused}
        pools = self._writer.current_index().machine_pools() if refused else []
        sinks = {
            ref: feed
            for each in pools
            if (ref := each.pool.template.bootstrap) and ref.namespace == each.pool.namespace
            for namespace in ("", ref.namespace)
            if (feed := refused.get(((ref.group, ref.kind), namespace)))
        }
        self._poller.follow(sinks)
        for feed in refused.values():
            feed.keep_only(sinks.keys())

    def stop(self) -> None:
        self._poller.stop()
        for streams in self._streams.values():
            for stream in streams:
                stream.stop()

    def _watch(self, kind: Kind, namespace: str) -> Stream[_OptionalKind | Ref]:
        feed = _OptionalFeed(self._writer)
        feed.replace(
            [
                each
                for each in self._inherited or ()
                if (each.ref.group, each.kind) == kind and namespace in ("", each.namespace)
            ]
        )
        self._awaited.append(feed)
        read = {_EVENTS: _warning, ADDRESS_CLAIMS: _claim}.get(
            kind, _config if kind in self._bootstrap_kinds else read_machine_owner
        )
        if read is _config:
            self._config_feeds[kind, namespace] = feed
        selector = "type=Warning" if kind == _EVENTS else ""
        stream = Stream(self._client, *kind, read, feed, namespace or None, field_selector=selector)
        stream.start()
        return stream


# Each returns only a reference for an object that is not kept, so that a long list takes little memory.
def _warning(raw: Object) -> _OptionalKind | Ref:
    warning = read_warning(raw)
    group = group_of(text(raw, "involvedObject.apiVersion"))
    return warning if _is_custom(group) else warning.ref


def _is_custom(group: str) -> bool:
    return "." in group and not group.endswith(".k8s.io")


def _claim(raw: Object) -> _OptionalKind | Ref:
    claim = read_address_claim(raw)
    return claim.ref if claim.bound else claim


def _config(raw: Object) -> _OptionalKind | Ref:
    config = read_bootstrap_config(raw)
    return (
        config.ref if config.owner("Machine") and config.is_true("Ready") and not config.deleting else config
    )


class _OptionalFeed:
    """A stream's sink."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._lock = threading.Lock()
        self._kept: dict[Ref, _OptionalKind] = {}  # oldest first
        self.refused = False
        """We may not list or watch the kind."""
        self.tried = False
        """The kind is being watched, or an attempt has failed."""

    def replace(self, items: list[_OptionalKind | Ref]) -> None:
        with self._lock:
            before, self._kept = self._kept, {}
            for item in items:
                if not isinstance(item, Ref):
                    earlier = (
                        self._kept.get(item.ref) if isinstance(item, LatestWarning) else before.get(item.ref)
                    )
                    self._keep(_following(earlier, item))
            self._writer.apply(self._kept.values(), before.keys() - self._kept.keys())

    def put(self, item: _OptionalKind | Ref, written: datetime | None = None) -> None:
        if isinstance(item, Ref):
            self.delete(item)
            return
        with self._lock:
            record = _following(self._kept.get(item.ref), item, written)
            dropped = self._keep(record)
            self._writer.apply([record] if record.ref in self._kept else [], dropped)

    def delete(self, item: _OptionalKind | Ref) -> None:
        ref = item if isinstance(item, Ref) else item.ref
        with self._lock:
            kept = self._kept.get(ref)
            # An Event that expires may be an older one than that which we keep.
            if kept and (isinstance(item, Ref) or item.uid == kept.uid):
                del self._kept[ref]
                self._writer.remove(ref)

    def keep_only(self, refs: Container[Ref]) -> None:
        with self._lock:
            dropped = [ref for ref in self._kept if ref not in refs]
            for ref in dropped:
                del self._kept[ref]
            self._writer.apply(removed=dropped)

    def watching(self) -> None:
        self.refused, self.tried = False, True

    def interrupted(self, error: KubeError | None) -> None:
        if isinstance(error, Forbidden):
            self.refused = True
            # Pools' configs are read by name from now on, and their records may tell of an edit.
            with self._lock:
                configs = {ref for ref, each in self._kept.items() if isinstance(each, BootstrapConfig)}
            self.keep_only(configs)
        elif isinstance(error, NotFound):
            self.replace([])
        self.tried = True

    def _keep(self, record: _OptionalKind) -> list[Ref]:
        """Returns what was evicted.

        A pool's config is kept if possible, since it is the only record of an edit.
        """
        self._kept.pop(record.ref, None)
        self._kept[record.ref] = record
        if len(self._kept) <= MAX_KEPT:
            return []
        spare = next((ref for ref, each in self._kept.items() if not each.owner("MachinePool")), record.ref)
        del self._kept[spare]
        return [spare]


def _following(
    earlier: _OptionalKind | None, record: _OptionalKind, written: datetime | None = None
) -> _OptionalKind:
    """`written` is when the object changed, if that was not just now."""
    if isinstance(record, LatestWarning) and isinstance(earlier, LatestWarning):
        return record.merged_with(earlier)
    if (
        isinstance(record, BootstrapConfig)
        and isinstance(earlier, BootstrapConfig)
        and earlier.uid == record.uid
    ):
        # Another API version spells the same settings differently.
        if (
            not differ(record.fingerprint, earlier.fingerprint)
            or record.meta.api_version != earlier.meta.api_version
        ):
            return replace(record, edited=earlier.edited)
        now = written or datetime.now(UTC).replace(microsecond=0)
        if _is_settled(earlier, now):
            dated = record.edited and (earlier.edited is None or record.edited > earlier.edited)
            return record if dated else replace(record, edited=now)
        return replace(record, edited=earlier.edited)
    return record


def _is_settled(config: BootstrapConfig, now: datetime) -> bool:
    """The controller fills in defaults at about the time that it first calls the config ready."""
    ready = config.condition("Ready")
    since = ready.since if ready else config.meta.created
    return (ready is None or ready.status == "True") and (since is None or now - since > _DEFAULTS_WITHIN)
