"""Findings about machines that cannot be made, or are made over and over."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.health.rules.repeats import REPEATS, failed_generations
from pools.status.state.conditions import is_error, words_of
from pools.status.state.machine_state import DOWN
from pools.status.state.quoting import bounded, gist, named, says
from pools.status.state.reachability import is_starting, started_at
from pools.status.state.thresholds import earliest, latest
from pools.status.wording import counted, moment
from topology.records import BaseRecord, Condition, HealthCheck, Machine, PoolType
from topology.records.repeats import LostMachine

_DEFAULT_STARTUP_TIMEOUT = 600
_LOOP = "Machines keep being replaced"
_READ_THE_BOOT_LOG = (
    "Read the newest instance's boot log (cloud-init, kubelet) before it goes. To keep it, "
    "give its Machine the skip-remediation annotation."
)


def refusal(facts: Facts) -> tuple[BaseRecord, Condition] | None:
    """The MachineSet or control plane that is short of Machines, and its error in making one."""
    records = facts.records
    sizes: list[tuple[BaseRecord, int, int]] = [
        (each, sum(owner is each for owner in records.sets_of_machines.values()), each.desired)
        for each in reversed(records.machine_sets)
        if each.is_false("MachinesCreated")
    ]
    if facts.pool.type is PoolType.CONTROL_PLANE:
        # Its rollout needs one machine more.
        sizes.append((facts.pool, facts.total, (facts.pool.desired or 0) + facts.rolling))
    for maker, has, wants in sizes:
        made = maker.condition("MachinesCreated")
        # A preflight check holds machines back on purpose, as while the control plane is upgraded.
        if made and is_error(made) and "Preflight" not in made.reason and has < wants:
            return maker, made
    return None


def creation_failed(facts: Facts) -> Iterator[Finding]:
    if not facts.pool.deleting and (found := refusal(facts)):
        maker, error = found
        words = words_of(error)
        yield Finding(
            "creation-failed",
            "degraded",
            f"{says(named(maker), words)} No new machine can be made, so one that goes is not replaced.",
            error.since,
            maker.ref,
            "Fix what it reports, on the management cluster. Until then, delete no machine.",
            headline=f"Cannot make machines: {gist(words)}",
        )


def never_settles(facts: Facts) -> Iterator[Finding]:
    """From the machines that we saw fail, and otherwise from what the objects suggest."""
    # A machine that has worked and then broke explains a shortage, so the count starts again when it goes.
    broken = frozenset(
        each.uid for each in facts.members.notable if each.node_name and each.state.code in DOWN
    )
    resized = latest(
        facts.clock.changed("desired", facts.pool.desired), facts.clock.changed("broken", broken)
    )
    lost = [] if facts.halted or facts.lost or facts.pool.deleting else failed_generations(facts)
    return iter([_seen_loop(facts, lost)]) if lost else _suspected_loop(facts, resized)


def _seen_loop(facts: Facts, lost: list[LostMachine]) -> Finding:
    joined = any(each.joined for each in lost[1:])
    newest = max(facts.records.machines, key=lambda each: each.meta.created or facts.clock.now, default=None)
    return Finding(
        "replacement-loop",
        "failed" if facts.presumed_ready == 0 else "degraded",
        f"Machines keep being replaced {'soon after' if joined else 'before'} they join. "
        f"{len(lost)} in a row have failed since {moment(lost[0].left)}.",
        lost[REPEATS - 1].left,
        newest.ref if newest else facts.pool.ref,
        _READ_THE_BOOT_LOG,
        bounded(f"{each.name} went on {moment(each.left)}" for each in lost[::-1]),
        _LOOP,
    )


def _suspected_loop(facts: Facts, resized: datetime | None) -> Iterator[Finding]:
    """Each new Machine starts its own clock, so only the pool's conditions show how long this has gone on."""
    newcomers = _newcomers(facts)
    if (
        not newcomers
        or facts.halted
        or facts.lost
        or facts.pool.deleting
        or is_starting(facts.records.cluster)
    ):
        return
    born, newest = max(
        ((each.meta.created or facts.clock.now, each) for each in newcomers), key=lambda pair: pair[0]
    )
    check = _replacing_check(facts, newest)
    since = _waiting_since(facts, repaired=check is not None)
    # A condition can be left over from before the pool was scaled, as at size zero.
    since = since and latest(since, resized)
    timeout = (check.rules.startup_timeout or _DEFAULT_STARTUP_TIMEOUT) if check else 0
    if since is None or born - since < timedelta(seconds=max(facts.limits.rollout, 2 * timeout)):
        return
    waited = f"No new machine has become ready since {moment(since)}"
    if check and not facts.clock.lasted(born, timeout + facts.limits.settle):
        yield Finding(
            "replacement-loop",
            "degraded" if facts.presumed_ready else "failed",
            f"Machines probably keep being replaced before they join. {waited}, and {named(check)} deletes "
            f"each one that has no Node after {counted(max(timeout // 60, 1), 'minute')}.",
            since,
            newest.ref,
            _READ_THE_BOOT_LOG,
            tuple(f"{each.name}: {each.state.cause}" for each in facts.exceptions if each.ref == newest.ref),
            _LOOP,
        )
    elif not facts.troubled:
        yield Finding(
            "still-short",
            "degraded",
            f"{waited}, and the pool has been short all that time. Machine {newest.name} is on its way.",
            since,
            newest.ref,
            "If it does not join, something keeps replacing machines: read its instance's boot log.",
            headline="Short for a long time",
        )


def _newcomers(facts: Facts) -> list[Machine]:
    states = {each.name: each.state.state for each in facts.exceptions}
    return [
        each
        for each in facts.members.notable_machines
        if each.name in states and (states[each.name] == "joining" or not each.node)
    ]


def _replacing_check(facts: Facts, machine: Machine) -> HealthCheck | None:
    checks = () if facts.pool.type is PoolType.MACHINE_POOL else facts.records.health_checks
    active = (each for each in checks if each.rules.startup_timeout != 0 and not each.short_circuited)
    return next((each for each in active if each.selects(machine)), None)


def _waiting_since(facts: Facts, repaired: bool) -> datetime | None:
    """Since when the pool has wanted a machine and got none, with nothing done to explain it."""
    pool, records = facts.pool, facts.records
    unwell = {each.name for each in facts.exceptions}
    arrived = latest(*(each.meta.created for each in records.machines if each.meta.ref.name not in unwell))
    short = (facts.presumed_ready or 0) < (pool.desired or 0)
    began = [_since(pool, type, "False") for type in ("Available", "ReplicasReady") if short]
    if repaired:
        # A slow drain keeps these up too, so they count only if no machine at all has arrived.
        unsettled = [_since(pool, "MachinesReady", "False"), _since(pool, "MachinesReady", "Unknown")]
        if pool.strategy.type != "OnDelete":
            unsettled.append(_since(pool, "RollingOut", "True"))
        began += [each for each in unsettled if each and (arrived is None or arrived < each)]
    if not any(began):
        return None
    control = records.control_plane if pool.type is not PoolType.CONTROL_PLANE else None
    return latest(
        earliest(*began),
        arrived,
        started_at(records.cluster),
        _since(pool, "Paused", "False"),
        _since(control, "RollingOut", "False"),
        *(writer.time for writer in pool.writers),
    )


def _since(record: BaseRecord | None, type: str, status: str) -> datetime | None:
    condition = record.condition(type) if record else None
    return condition.since if condition and condition.status == status else None
