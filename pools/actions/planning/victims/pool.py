"""Predicts which machines a pool's scale-down deletes, using the rules of its controller."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from pools.actions.planning.pace import count_of
from pools.actions.planning.victims import control_plane, machine_pool, machine_set
from pools.actions.planning.victims.choice import Candidate, Victims, in_any_of, settle
from pools.status.clock import Clock
from pools.status.state.members import members_of
from pools.status.state.target import NO_MEMORY, as_controllers_see
from topology.graph.joined import PoolRecords
from topology.records import BaseRecord, InfraMachine, Machine, MachineSet, PoolType

_MADE_OF_SETS = (PoolType.DEPLOYMENT, PoolType.MACHINE_SET)


def is_predictable(records: PoolRecords) -> bool:
    """False where the cloud, or a controller whose rules we do not know, does the choosing."""
    if records.pool.type is PoolType.MACHINE_POOL:
        return records.has_machines and records.profile is not None and records.profile.scale_down != "cloud"
    control = records.pool.control
    return control.scale_down != "unknown" if control else records.pool.type in _MADE_OF_SETS


def rolls_by_chance(records: PoolRecords, now: datetime) -> bool:
    """Whether the provider picks outdated instances itself, and its order leaves some of them tied."""
    infra, profile = records.infra_pool, records.profile
    if not (infra and profile and profile.scale_down == "marked-at-once"):
        return False
    ready = [each for each in scale_set_candidates(records, now) if each.ready]
    return len({machine_pool.rank(infra.strategy.delete_order, each) for each in ready}) < len(ready)


def scale_down_victims(
    records: PoolRecords, replicas: int, now: datetime, marking: Collection[str] = ()
) -> Victims:
    """The machines deleted once the pool settles at `replicas`, if those in `marking` are marked first."""
    everyone = frozenset(machine.name for machine in records.machines)
    if replicas == 0:
        return Victims(everyone)
    if not is_predictable(records):
        return Victims(possible=everyone)
    if records.pool.type in _MADE_OF_SETS:
        return _of_deployment(records, replicas, now, marking)
    if records.pool.type is PoolType.CONTROL_PLANE:
        zones = records.cluster.control_plane_zones if records.cluster else ()
        return control_plane.settle(control_plane_candidates(records, now, marking), replicas, zones)
    return _of_machine_pool(records, replicas, now, marking)


def active_sets(records: PoolRecords) -> list[MachineSet]:
    return [each for each in records.machine_sets if each.desired > 0]


def _of_deployment(records: PoolRecords, replicas: int, now: datetime, marking: Collection[str]) -> Victims:
    active = active_sets(records)
    shortfall = sum(each.desired for each in active) - replicas
    outcomes = []
    for each in active:
        machines = set_candidates(records, each, now, marking)
        size = replicas if len(active) == 1 else max(each.desired - shortfall, 0)
        choice = machine_set.one_pass(machines, len(machines) - size, each.delete_order)
        outcomes.append(Victims(choice.certain, choice.among))
    if len(outcomes) == 1:
        return outcomes[0]
    # The deployment divides the decrement among its sets without reading marks: any set may take all of it.
    return in_any_of([Victims(), *outcomes])


def set_candidates(
    records: PoolRecords, of: MachineSet, now: datetime, marking: Collection[str] = ()
) -> list[Candidate]:
    return [
        Candidate(
            machine.name,
            age=_age(machine, now),
            marked=machine.marked or machine.name in marking,
            deleting=machine.deleting,
            updating=machine.updating_in_place,
            unhealthy=not machine.node
            or bool(machine.failure)
            or any(map(machine.is_false, ("NodeHealthy", "HealthCheckSucceeded"))),
        )
        for machine in records.machines
        if records.sets_of_machines.get(machine.name) is of
    ]


def control_plane_candidates(
    records: PoolRecords, now: datetime, marking: Collection[str] = ()
) -> list[Candidate]:
    up_to_date = _up_to_date(records, now)
    return [
        Candidate(
            machine.name,
            age=_age(machine, now),
            zone=machine.zone,
            marked=machine.marked or machine.name in marking,
            deleting=machine.deleting,
            unhealthy=any(
                machine.is_false(each.condition)
                for each in machine.components
                if not (each.etcd and records.pool.external_etcd)
            ),
            outdated=up_to_date[machine.name] is False,
        )
        for machine in records.machines
    ]


def _of_machine_pool(records: PoolRecords, replicas: int, now: datetime, marking: Collection[str]) -> Victims:
    assert records.infra_pool and records.profile
    if records.profile.scale_down == "marked-at-once":
        strategy = records.infra_pool.strategy
        one_pass = partial(
            machine_pool.marked_at_once,
            replicas=replicas,
            order=strategy.delete_order,
            max_unavailable=count_of(strategy.max_unavailable, replicas),
        )
        machines = scale_set_candidates(records, now, marking)
    else:
        one_pass = partial(machine_pool.outdated_first, replicas=replicas)
        machines = _plain_candidates(records, now, marking)
    # Instances that are still starting count only once they are ready, which they may or may not become.
    started = [
        each if each.ready or each.doomed or each.deleting else replace(each, ready=True, outdated=False)
        for each in machines
    ]
    return in_any_of(settle(one_pass, state) for state in {tuple(machines), tuple(started)})


def scale_set_candidates(
    records: PoolRecords, now: datetime, marking: Collection[str] = ()
) -> list[Candidate]:
    """The provider looks at InfraMachines alone, so one whose Machine is draining still counts as ready."""
    return [
        Candidate(
            name,
            age=_age(infra, now),
            marked=infra.marked or name in marking or (machine is not None and machine.marked),
            deleting=infra.deleting,
            outdated=not infra.latest_model,
            ready=infra.ready and infra.lifecycle == "running" and not infra.deleting,
            doomed=infra.lifecycle == "failed" or (infra.lifecycle == "ending" and not infra.deleting),
        )
        for name, machine, infra in _instances(records)
    ]


def _plain_candidates(records: PoolRecords, now: datetime, marking: Collection[str]) -> list[Candidate]:
    up_to_date = _up_to_date(records, now)
    return [
        Candidate(
            name,
            marked=infra.marked or name in marking or (machine is not None and machine.marked),
            deleting=infra.deleting,
            outdated=up_to_date.get(name) is False,
            ready=infra.ready or infra.is_true("Ready"),
        )
        for name, machine, infra in _instances(records)
    ]


def _instances(records: PoolRecords) -> Iterator[tuple[str, Machine | None, InfraMachine]]:
    for machine in records.machines:
        if infra := records.infra_machines.get(machine.name):
            yield machine.name, machine, infra
    for orphan in records.orphans:
        yield orphan.name, None, orphan


def _age(record: BaseRecord, now: datetime) -> float:
    return (now - record.meta.created).total_seconds() if record.meta.created else 0


def _up_to_date(records: PoolRecords, now: datetime) -> dict[str, bool | None]:
    return members_of(as_controllers_see(records), Clock(now), NO_MEMORY).up_to_date
