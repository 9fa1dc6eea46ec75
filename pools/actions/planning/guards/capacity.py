"""Situations in which too little of a pool would be left."""

from collections import Counter

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern, Suggestion
from pools.actions.planning.plan import Capacity
from pools.actions.planning.situation import PoolSituation
from pools.wording import counted, listed
from topology.records import Machine, PoolType, keys


def capacity(situation: PoolSituation, effect: Effect) -> Capacity:
    desired = situation.replicas
    after = desired if effect.replicas is None else effect.replicas
    if not situation.records.has_machines or any(state.ready is None for state in situation.states.values()):
        return Capacity(desired, after, None, None)
    return Capacity(desired, after, len(situation.ready), _left(situation, effect, situation.ready))


def _left(situation: PoolSituation, effect: Effect, working: frozenset[str]) -> int:
    """How many of `working` remain at the worst moment, if chance takes those first."""
    victims = effect.victims
    excess = len(situation.records.machines) - (effect.replicas or 0)
    drawn = min(len(victims.possible & working), max(excess - len(victims.certain), 1))
    return max(len(working - victims.certain) - drawn - effect.unavailable, 0)


def _perhaps_working(situation: PoolSituation) -> frozenset[str]:
    """A machine whose state is unknown may well be working."""
    return frozenset(name for name, state in situation.states.items() if state.ready is not False)


def too_little_left(situation: PoolSituation, effect: Effect) -> Concern | None:
    """Too little is half of what the pool is meant to have, or less."""
    desired = situation.replicas or 0
    if situation.records.has_machines:
        working = _perhaps_working(situation)
        before, after = len(working), _left(situation, effect, working)
    else:
        before = len(situation.pool.provider_ids)
        after = before - effect.unavailable if effect.replicas is None else min(before, effect.replicas)
    if after >= before or after * 2 > desired:
        return None
    left = counted(after, "working machine") if after > 0 else "no working machine"
    when = "When its turn comes, this" if _only_queues(situation, effect) else "This"
    return Concern(
        Code.LOW_CAPACITY, f"{when} leaves {left}, of the {before} that it has now.", "Scale up first."
    )


def zone_emptied(situation: PoolSituation, effect: Effect) -> Concern | None:
    ready = [each for each in situation.records.machines if each.name in situation.ready and each.zone]
    sizes = Counter(each.zone for each in ready)
    certain = Counter(each.zone for each in ready if each.name in effect.victims.certain)
    possible = Counter(each.zone for each in ready if each.name in effect.victims.possible)
    draws = (
        len(ready) - sum(certain.values()) - _left(situation, effect, frozenset(each.name for each in ready))
    )
    emptied = sorted(
        zone
        for zone, size in sizes.items()
        if certain[zone] + min(possible[zone] + effect.unavailable, draws) >= size
    )
    if len(sizes) < 2 or not emptied:
        return None
    will = "will" if all(certain[zone] == sizes[zone] for zone in emptied) else "may"
    will = "may" if _only_queues(situation, effect) else will
    return Concern(
        Code.ZONE_EMPTY, f"{listed(emptied)} {will} be left with no ready machine.", "Scale up first."
    )


def _only_queues(situation: PoolSituation, effect: Effect) -> bool:
    return effect.column is GuardColumn.MARK and not situation.marks_delete_at_once


def quorum_lost(situation: PoolSituation, effect: Effect) -> Concern | None:
    pool, machines = situation.pool, situation.records.machines
    if pool.type is not PoolType.CONTROL_PLANE or not machines:
        return None
    instead = "Repair or replace the unhealthy machines first, or scale up."
    if pool.external_etcd:
        message = "This would leave the cluster with no working API server."
        working = _perhaps_working(situation)
        none_left = working and not _left(situation, effect, working)
        return Concern(Code.QUORUM, message, instead) if none_left else None
    healthy = frozenset(each.name for each in machines if each.name in situation.ready and _votes(each))
    left = _left(situation, effect, healthy)
    if len(healthy) < _majority(len(machines)):
        message = (
            f"Only {len(healthy)} of {counted(len(machines), 'etcd member')} can be seen to be healthy, "
            f"and a quorum takes {_majority(len(machines))}. No member can safely join or leave."
        )
        return Concern(Code.QUORUM, message, "Bring the failed members back, or restore etcd, first.")
    # A scale-down lowers the quorum as it goes, one member at a time. The healthy ones may go first.
    shrinks = effect.replicas is not None and effect.replicas < len(machines)
    members = len(machines) - (len(healthy) - left if shrinks else 0)
    if left < _majority(members):
        leaves = counted(left, "healthy etcd member")
        message = f"This would leave {leaves}, and a quorum takes {_majority(members)}."
        return Concern(Code.QUORUM, message, instead)
    return None


def _votes(machine: Machine) -> bool:
    """Whether a ready machine's etcd member can be counted on. A paused Machine's status is not refreshed."""
    checks = filter(None, map(machine.condition, ("EtcdMemberHealthy", "EtcdPodHealthy")))
    return not machine.pause_annotated and all(check.status == "True" for check in checks)


def quorum_unchecked(situation: PoolSituation, effect: Effect) -> Concern | None:
    """Some distributions run their control plane on MachineDeployments, perhaps spread over several."""
    if situation.pool.type is PoolType.CONTROL_PLANE:
        return None
    at_stake = effect.victims.certain | effect.victims.possible
    machines = (each for each in situation.records.machines if each.name in at_stake)
    if not any(keys.CONTROL_PLANE_ROLE_LABEL in each.meta.labels for each in machines):
        return None
    message = "These machines run the control plane, and the dashboard cannot check etcd's quorum for them."
    return Concern(Code.QUORUM, message, "Check that the other members are healthy first.")


def _majority(members: int) -> int:
    return members // 2 + 1


def control_plane_size(situation: PoolSituation, effect: Effect) -> Concern | None:
    pool = situation.pool
    size = situation.replicas if effect.replicas is None else effect.replicas
    if pool.type is not PoolType.CONTROL_PLANE or size is None or not situation.records.has_machines:
        return None
    if size <= 0:
        message = "A control plane cannot have no machines."
    elif size % 2 == 0 and not pool.external_etcd:
        message = f"A control plane that runs its own etcd needs an odd number of machines, not {size}."
    else:
        return None
    if situation.targets:
        return Concern(
            Code.CONTROL_PLANE_SIZE, message, "Replace the machine instead.", offer=Suggestion.REPLACE
        )
    return Concern(Code.CONTROL_PLANE_SIZE, message, "Scale it to 1, 3 or 5.")
