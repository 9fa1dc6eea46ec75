"""Notices changes to a pool's or a cluster's replicas, version, template and pause, and who made them."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from pools.history.entries import NewEntry, storable
from pools.history.gaps import ObservedTime
from pools.history.location import Location, stable_id
from pools.history.rollouts.attribution import last_writer
from pools.status.state.target import PoolTarget, describe_change, target_of
from topology.graph.joined import PoolRecords
from topology.records import Cluster, Pool, PoolType


class FollowedPool(Struct, kw_only=True, omit_defaults=True):
    """Stored as JSON. A Cluster is followed the same way, with no pool in its `location`."""

    location: Location = field(name="where")
    uid: str
    replicas: int | None = None
    version: str = ""
    template: PoolTarget | None = None
    paused: bool = False
    deleted_at: datetime | None = None
    changes: int = 0  # how many there have been, which tells two alike apart

    # Used to explain why its machines are created and deleted.
    to_remove: int = 0  # replicas that were removed, for which no machine has been deleted yet
    lowered_at: datetime | None = None
    lowered_by: str = ""
    raised_again_at: datetime | None = None  # before the lowering had taken its machines
    to_add: int = 0  # replicas that were added, and have no machine yet
    staying: int = 0
    rolling_since: datetime | None = None
    short_since: datetime | None = None

    @property
    def noun(self) -> str:
        return "pool" if self.location.pool_name else "cluster"

    def entry(self, kind: str, text: str, when: ObservedTime, at: datetime | None = None) -> NewEntry:
        key = stable_id(self.location.management, self.uid, kind)
        return NewEntry(
            key, min(at or when.at, when.at), kind, text, self.location, after=None if at else when.since
        )

    def change(
        self, kind: str, text: str, values: tuple[object, object], by: str, when: ObservedTime
    ) -> NewEntry:
        self.changes += 1
        key = stable_id(self.location.management, self.uid, kind, self.changes, values)
        data = dict(zip(("from", "to"), values, strict=True))
        return NewEntry(key, when.at, kind, text, self.location, by=by, after=when.since, data=data)


def start_following(
    location: Location, subject: Pool | Cluster, when: ObservedTime
) -> tuple[FollowedPool, list[NewEntry]]:
    known = FollowedPool(
        location=location, uid=subject.uid, version=_version(subject), paused=_paused(subject)
    )
    if isinstance(subject, Pool):
        known.replicas = subject.desired
    if not (_has_a_spec(subject) and subject.meta.created):
        return known, []
    return known, [
        known.entry(f"{known.noun}-created", f"The {known.noun} was created.", when, subject.meta.created)
    ]


def pool_changes(known: FollowedPool, records: PoolRecords, when: ObservedTime) -> Iterator[NewEntry]:
    pool, old_version = records.pool, known.version
    if not _has_a_spec(pool):
        return
    yield from _replicas(known, pool, when)
    yield from common_changes(known, pool, when)
    new, old = replace(target_of(records), version="", after=None, pending=False), known.template
    if not new.template:  # the provider's object is out of sight
        return
    if old and new.new_template(old):
        # A template's fingerprint covers the version too, and that has its own entry.
        named = describe_change(replace(old, template=""), new)
        if named or old_version == known.version:
            by = last_writer(records.infra_pool or pool, "template")
            text = f"The template changed: {named}." if named else "The template changed."
            yield known.change("template", text, (old.template, new.template), by, when)
    known.template = new


def common_changes(known: FollowedPool, subject: Pool | Cluster, when: ObservedTime) -> Iterator[NewEntry]:
    old, new = known.version, _version(subject)
    if old and new and old != new:
        text = f"The version changed from {old} to {new}."
        yield known.change("version", text, (old, new), last_writer(subject, "version"), when)
    known.version = new or old
    if known.paused != (paused := _paused(subject)):
        kind = "paused" if paused else "resumed"
        # Field managers are read for the spec alone, so who set or removed the annotation is not known.
        by = last_writer(subject, "paused") if paused and not subject.pause_annotated else ""
        yield known.change(kind, f"The {known.noun} was {kind}.", (known.paused, paused), by, when)
        known.paused = paused
    if subject.deleting and known.deleted_at is None:
        known.deleted_at = subject.meta.deleted
        yield known.entry(
            f"{known.noun}-deleting", f"Deletion of the {known.noun} began.", when, known.deleted_at
        )


def _replicas(known: FollowedPool, pool: Pool, when: ObservedTime) -> Iterator[NewEntry]:
    old, new = known.replicas, pool.desired
    known.replicas = new
    if old is None or new is None or old == new:
        return
    by = last_writer(pool, "replicas")
    if new < old:
        known.lowered_at, known.lowered_by = when.since or when.at, storable(by)
        known.to_remove += old - new
        known.to_add = max(0, known.to_add - (old - new))
    else:
        known.to_add += new - old
        known.raised_again_at = when.at if known.to_remove else known.raised_again_at
        known.to_remove = max(0, known.to_remove - (new - old))
    yield known.change("replicas", f"Replicas changed from {old} to {new}.", (old, new), by, when)


def _has_a_spec(subject: Pool | Cluster) -> bool:
    return not (isinstance(subject, Pool) and subject.type is PoolType.MACHINES)


def _version(subject: Pool | Cluster) -> str:
    if isinstance(subject, Pool):
        return storable(subject.version)
    return storable(subject.topology.version) if subject.topology else ""


def _paused(subject: Pool | Cluster) -> bool:
    return subject.pause_annotated or (
        subject.rollout_paused if isinstance(subject, Pool) else subject.paused
    )
