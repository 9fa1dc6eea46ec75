"""When the certificates of a pool's machines end."""

from datetime import datetime

from topology.graph.joined import PoolRecords
from topology.records import Machine


def certificate_ends(records: PoolRecords) -> list[tuple[datetime, Machine]]:
    """Earliest first. A machine that is being deleted no longer matters."""
    ends = [(each.certificates_expire, each) for each in records.machines if each.certificates_expire]
    return sorted((each for each in ends if not each[1].deleting), key=lambda each: each[0])


def first_certificate_end(records: PoolRecords) -> datetime | None:
    return next((end for end, _ in certificate_ends(records)), None)
