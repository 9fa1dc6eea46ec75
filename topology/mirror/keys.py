"""Every Redis key. Raise the version when the layout or a stored type changes incompatibly."""

from typing import Literal, NamedTuple

from topology.records import ClusterKey, PoolKey

PREFIX = "capi:v3:"
OWNER = "capi:owner"
"""String: the installation that uses this Redis. It has no version, so that every release finds it."""
WORKERS = f"{PREFIX}workers"
"""Sorted set: worker ID -> when it last checked in."""
BROKER = f"{PREFIX}celery:"
DATABASE_OUTAGE = f"{PREFIX}database:outage"
"""Hash that expires: since when the database has taken no writes, why, and when one last failed."""
TOLD_OF_OUTAGE = f"{PREFIX}database:told"
"""Hash that expires: route -> the start of the outage that it was told of, until it is told of the end."""

MAX_REMOVALS = 5_000

Table = Literal["pools", "clusters", "machines"]
Holder = PoolKey | ClusterKey
"""Records are stored with the pool or the cluster that they belong to."""


class Keys(NamedTuple):
    """One management cluster's keys. A holder is spelled as `name_of` gives it."""

    management: str

    def _key(self, name: str) -> str:
        return f"{PREFIX}mirror:{self.management}:{name}"

    @property
    def lease(self) -> str:
        """String: the token of the one writer."""
        return self._key("lease")

    @property
    def heir(self) -> str:
        """String that expires: the token of a writer that has listed everything, and asks for the lease."""
        return self._key("heir")

    @property
    def meta(self) -> str:
        """Hash: the writer's report and heartbeat, the last contact, the revision, any unfinished part."""
        return self._key("meta")

    @property
    def digests(self) -> str:
        """Hash: holder -> its Digests."""
        return self._key("digests")

    @property
    def revisions(self) -> str:
        """Hash: namespace -> the revision that last changed it."""
        return self._key("revisions")

    @property
    def cluster_revisions(self) -> str:
        """Hash: a cluster -> the revision that last changed it or one of its pools."""
        return self._key("clusters:revisions")

    @property
    def places(self) -> str:
        """Hash: `place` of an object -> its holder."""
        return self._key("places")

    @property
    def classes(self) -> str:
        """Hash: `place` -> ClusterClass record."""
        return self._key("classes")

    @property
    def unsaved(self) -> str:
        """Hash: history that is waiting for the database, as pools/history/spool.py has it."""
        return self._key("unsaved")

    def records(self, holder: str) -> str:
        """Hash: object -> record, as `packing` has it."""
        return self._key(f"records:{holder}")

    def table(self, table: Table) -> str:
        """Hash: holder -> its summary; or for machines, `bucket_name` -> some of its rows."""
        return self._key(table)

    def journal(self, table: Table) -> str:
        """Sorted set: field -> the revision that last wrote it, so that readers fetch only changes."""
        return self._key(f"{table}:journal")

    def removals(self, table: Table) -> str:
        """Sorted set: field -> the revision that deleted it. Only the latest MAX_REMOVALS are kept."""
        return self._key(f"{table}:removed")


class Digests(NamedTuple):
    """Of content alone, so that all writers agree on them and they can be cache keys."""

    summary: str
    rows: str
    details: str  # the records, apart from their resource versions
    stored: str  # every byte of the records

    @classmethod
    def parse(cls, text: bytes) -> "Digests":
        return cls(*text.decode().split())

    def __str__(self) -> str:
        return " ".join(self)

    @property
    def shown(self) -> str:
        return f"{self.summary} {self.rows} {self.details}"


def bucket_name(holder: str, number: int) -> str:
    """A holder's buckets are numbered from 0, with none left out."""
    return f"{holder}#{number}"


def name_of(holder: Holder) -> str:
    return "/".join(holder)


def holder_named(name: str) -> Holder:
    """Kubernetes names hold no slash, so the number of parts tells a pool from a cluster."""
    parts = name.split("/", 2)
    return PoolKey(*parts) if len(parts) == len(PoolKey._fields) else ClusterKey(*parts)


def summary_table(holder: Holder) -> Table:
    return "pools" if isinstance(holder, PoolKey) else "clusters"


def place(namespace: str, kind: str, name: str) -> str:
    return f"{namespace}/{kind.lower()}/{name}"


def turn(job: str) -> str:
    """String that expires: set when a worker starts this periodic job."""
    return f"{PREFIX}turn:{job}"
