"""Optional objects that often explain a pool's problems."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from topology.records.base import BaseRecord, Ref
from topology.records.settings import Settings

# A controller that keeps failing tries again at least this often.
REPEATED_WITHIN = timedelta(minutes=20)


class BootstrapConfig(BaseRecord, frozen=True, kw_only=True):
    """Its spec holds secrets, so most of it is kept only as keyed digests."""

    fingerprint: str = ""  # leaves out the join token, which the controller renews
    edited: datetime | None = None  # when the fingerprint last changed, where that is known
    renewed: datetime | None = None  # when its join token was last written, if it has one
    settings: Settings = {}  # of a template, or of a pool's config; empty for a Machine's


class AddressClaim(BaseRecord, frozen=True, kw_only=True):
    address_pool: Ref | None = None
    bound: bool = False


class CertificateEnd(BaseRecord, frozen=True, kw_only=True):
    """The first certificates of a cluster's control plane to expire. Worked out from its Machines."""

    machine: str
    time: datetime

    @staticmethod
    def ref_for(namespace: str, cluster: str) -> Ref:
        return Ref("", "Certificates", namespace, cluster)


class LatestWarning(BaseRecord, frozen=True, kw_only=True):
    """The newest Warning Event about one object."""

    reason: str = ""
    message: str = ""
    seen: datetime | None = None
    first: datetime | None = None  # since when it has been repeated

    def merged_with(self, other: "LatestWarning") -> "LatestWarning":
        """The later of the two. A retry with a new request ID makes a new Event for the same error."""
        if not (self.seen and other.seen):
            return self
        older, newer = (self, other) if self.seen < other.seen else (other, self)
        if older.reason != newer.reason or abs(self.seen - other.seen) > REPEATED_WITHIN:
            return newer
        return replace(newer, first=min(filter(None, (older.first, newer.first)), default=None))

    @staticmethod
    def ref_for(namespace: str, subject_uid: str) -> Ref:
        return Ref("", "Warning", namespace, subject_uid)
