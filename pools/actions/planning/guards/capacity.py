"""Guards against leaving too few machines in a pool."""

from collections import Counter

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern, Suggestion
from pools.actions.planning.plan import Capacity
from pools.actions.planning.situation import PoolSituation
from pools.status.state.etcd import is_etcd_unwatched, unlocated_etcd_fault
from pools.status.state.quoting import named
from pools.status.wording import are, counted, listed
from topology.records import Machine, PoolType, keys


def capacity(situation: PoolSituation, effect: Effect) -> Capacity:
    desired = situation.replicas
    after = desired if effect.replicas is None else effect.replicas
    if not situation.records.has_machines or any(
        each.state == "unknown" for each in situation.states.values()
    ):
        return Capacity(desired, after, None, None)
    return Capacity(desired, after, len(situation.ready), _left(situation, effect, situation.ready))


def _left(situation: PoolSituation, effect: Effect, working: frozenset[str]) -> int:
    """The fewest `working` machines that can remain, if random choices delete those first."""
    victims = effect.victims
    excess = len(situation.records.machines) - (effect.replicas or 0)
    drawn = min(len(victims.possible & working), max(excess - len(victims.certain), 1))
    return max(len(working - victims.certain) - drawn - _taken_by_rollout(situation, effect), 0)


def _taken_by_rollout(situation: PoolSituation, effect: Effect) -> int:
    """How many working machines are deleted at a time. Unready ones count towards a worker pool's limit."""
    if situation.pool.type is PoolType.CONTROL_PLANE:
        return effect.unavailable
    down = max((situation.replicas or 0) - len(_perhaps_working(situation)), 0)
    return max(effect.unavailable - down, 0)


def _perhaps_working(situation: PoolSituation) -> frozenset[str]:
    """A machine whose state is unknown may well be working, and so may one that is said to have failed."""
    return frozenset(
        name for name, state in situation.states.items() if state.ready is not False or state.node_works
    )


def too_little_left(situation: PoolSituation, effect: Effect) -> Concern | None:
    """Objects if half of the pool's desired size, or less, would be left."""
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
    condemned = healthy & _about_to_go(situation)
    left = _left(situation, effect, healthy)
    if len(healthy) < _majority(len(machines)):
        message = (
            f"Only {len(healthy)} of {counted(len(machines), 'etcd member')} can be seen to be healthy, "
            f"and a quorum takes {_majority(len(machines))}. No member can safely join or leave."
        )
        return Concern(Code.QUORUM, message, "Bring the failed members back, or restore etcd, first.")
    if (fault := unlocated_etcd_fault(situation.records)) and (left < len(healthy) or effect.whole_pool):
        message = (
            f"{fault} Nothing shows which member is at fault, "
            "so taking a working machine could lose the quorum."
        )
        return Concern(Code.QUORUM, message, "Find the failed member with etcd's tools, and repair it first.")
    # A scale-down lowers the quorum as it goes, one member at a time. The healthy ones may go first.
    shrinks = effect.replicas is not None and effect.replicas < len(machines)
    members = len(machines) - (len(healthy) - left if shrinks else 0)
    staying = _left(situation, effect, healthy - condemned)
    if staying < _majority(members):
        leaves = counted(staying, "healthy etcd member")
        message = f"This would leave {leaves}, and a quorum takes {_majority(members)}."
        if condemned:
            message += f" {are(sorted(condemned))} already about to go."
        return Concern(Code.QUORUM, message, instead)
    return None


def _about_to_go(situation: PoolSituation) -> set[str]:
    """Other machines that still look ready, though a health check or a provider is about to end them."""
    infra = situation.records.infra_machines
    return {
        each.name
        for each in situation.siblings
        if keys.REMEDIATE in each.meta.annotations or (each.name in infra and infra[each.name].deleting)
    }


def _votes(machine: Machine) -> bool:
    """Whether a ready machine's etcd member can be counted on."""
    return machine.etcd_healthy is not False


def quorum_unchecked(situation: PoolSituation, effect: Effect) -> Concern | None:
    is_plane = situation.pool.type is PoolType.CONTROL_PLANE
    message = _without_evidence(situation, effect) if is_plane else _among_workers(situation, effect)
    return (
        Concern(Code.QUORUM, message, "Check that the other members are healthy first.") if message else None
    )


def _without_evidence(situation: PoolSituation, effect: Effect) -> str:
    pool, control = situation.pool, situation.pool.control
    keeps_members = not situation.records.has_machines or (
        control is not None and control.updates == "in-place" and "template" not in situation.params
    )
    if control is None or (keeps_members and effect.whole_pool):
        return ""
    if not control.known:
        return f"The dashboard has no profile for {pool.kind}, so etcd's quorum cannot be checked."
    if pool.external_etcd or not situation.records.has_machines:
        return ""
    if is_etcd_unwatched(situation.records):
        return f"The controller of {named(pool)} is down, so etcd's quorum cannot be checked."
    ready = [each for each in situation.records.machines if each.name in situation.ready]
    if (control.etcd and control.etcd.status == "True") or all(
        each.etcd_healthy is not None for each in ready
    ):
        return ""
    return f"{named(pool)} gives no evidence of etcd's health, so its quorum cannot be checked."


def _among_workers(situation: PoolSituation, effect: Effect) -> str:
    """Some distributions run their control plane on MachineDeployments, perhaps spread over several."""
    members = [each.name for each in situation.records.machines if each.runs_control_plane]
    at_stake = effect.victims.certain | effect.victims.possible
    if not members or (not effect.whole_pool and at_stake.isdisjoint(members)):
        return ""
    message = "These machines run the control plane, and the dashboard cannot check etcd's quorum for them."
    working = situation.ready.intersection(members)
    left, needed = _left(situation, effect, working), _majority(len(members))
    if left < min(needed, len(working)):
        message += (
            f" If this pool's {len(members)} are all of the members, the quorum is lost: "
            f"it takes {needed}, and this leaves {left}."
        )
    return message


def _majority(members: int) -> int:
    return members // 2 + 1


def control_plane_size(situation: PoolSituation, effect: Effect) -> Concern | None:
    pool = situation.pool
    size = situation.replicas if effect.replicas is None else effect.replicas
    if pool.type is not PoolType.CONTROL_PLANE or size is None:
        return None
    if not situation.records.has_machines:
        message = "With no replicas the cluster would have no API server."
        return Concern(Code.CONTROL_PLANE_SIZE, message, "Scale it to 1 or more.") if size <= 0 else None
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
