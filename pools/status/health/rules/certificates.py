"""Findings about certificates that are near their end, or past it."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from pools.status.clock import Clock
from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.quoting import bounded
from pools.status.wording import counted, moment
from topology.graph.joined import PoolRecords
from topology.records import Machine, Pool, PoolType

_NOTICE = timedelta(days=30)
_URGENT = timedelta(days=7)
_RENEW_BY_HAND = (
    "Renew them on the machines themselves (with kubeadm: kubeadm certs renew all), restart the control "
    "plane's Pods, then roll the pool out."
)


def certificate_ends(machines: Iterable[Machine]) -> list[tuple[datetime, Machine]]:
    """Earliest first. A machine that is being deleted no longer matters."""
    ends = [(each.certificates_expire, each) for each in machines if each.certificates_expire]
    return sorted((each for each in ends if not each[1].deleting), key=lambda each: each[0])


def expired(facts: Facts) -> Iterator[Finding]:
    """Separate from `expiring`, because it is the root cause of other findings and is listed before them."""
    return (each for each in _expiry(facts) if each.code == "certificates-expired")


def expiring(facts: Facts) -> Iterator[Finding]:
    return (each for each in _expiry(facts) if each.code == "certificates-expiring")


def _expiry(facts: Facts) -> Iterator[Finding]:
    return _expiry_of(facts.pool, certificate_ends(facts.members.notable_machines), facts.clock)


def with_own_expiry(
    findings: list[Finding], machine: Machine, records: PoolRecords, clock: Clock
) -> list[Finding]:
    """For a machine's page. The pool's finding is about the first to expire, which may be another."""
    ends = certificate_ends([machine])
    others = [each for each in findings if not each.code.startswith("certificates-")]
    return sorted([*others, *_expiry_of(records.pool, ends, clock)], key=lambda each: each.rank)


def _expiry_of(pool: Pool, ends: list[tuple[datetime, Machine]], clock: Clock) -> Iterator[Finding]:
    """For these machines of the pool, earliest first."""
    near = [(end, machine) for end, machine in ends if clock.passed(end, -_NOTICE.total_seconds())]
    if not near or pool.deleting:
        return
    (end, machine), past = near[0], sum(clock.passed(end) for end, _ in near)
    details = bounded(f"{each.name}: {moment(when)}" for when, each in near) if near[1:] else ()
    if past:
        more = f" So did those of {counted(past - 1, 'more machine')}." if past > 1 else ""
        yield Finding(
            "certificates-expired",
            "failed" if past == len(ends) else "degraded",
            f"The certificates of machine {machine.name} expired on {moment(end)}.{more} "
            "Nothing can connect to an API server or etcd member whose certificates have expired.",
            end,
            machine.ref,
            _RENEW_BY_HAND,
            details,
            "Certificates expired",
        )
        return
    urgent = clock.passed(end, -_URGENT.total_seconds())
    more = f" Those of {counted(len(near) - 1, 'more machine')} follow." if near[1:] else ""
    yield Finding(
        "certificates-expiring",
        "degraded" if urgent else "notice",
        f"The certificates of machine {machine.name} expire on {moment(end)}.{more}"
        + _renewal(pool, end, clock),
        end - (_URGENT if urgent else _NOTICE),
        machine.ref,
        "Replace the machines before then, by whatever means made them."
        if pool.standalone
        else "Start a rollout before then: new machines get new certificates.",
        details,
        f"Certificates expire on {end:%Y-%m-%d}",
    )


def _renewal(pool: Pool, end: datetime, clock: Clock) -> str:
    days = pool.renews_certificates
    if not days:
        return " Nothing is set to renew them." if pool.type is PoolType.CONTROL_PLANE else ""
    if not clock.outlasted(end, -days * 86400):
        return f" The control plane is set to replace a machine {counted(days, 'day')} before that."
    return f" The control plane was due to replace it {counted(days, 'day')} before that, and has not yet."
