"""Optional objects that often explain a pool's problems."""

from datetime import datetime

from topology.records.base import BaseRecord, Ref
from topology.records.settings import Settings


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
    first: datetime | None = None  # a repeated Event keeps this

    @staticmethod
    def ref_for(namespace: str, subject_uid: str) -> Ref:
        return Ref("", "Warning", namespace, subject_uid)
