"""Decides a pool rollout's next step. It uses only the pool's state, so it is safe after a crash."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pools.actions.planning.guards.table import holds
from pools.actions.planning.situation import PoolSituation
from pools.status.state.working import worth
from topology.graph.joined import PoolRecords
from topology.records import Machine


class Decision(Struct, frozen=True):
    """`wait` is for a drain or a replacement, and has a deadline. `hold` is for anything else."""

    next: Literal["delete", "wait", "hold", "done"]
    message: str
    batch: tuple[Machine, ...] = ()
    setback: str = ""  # a fault that keeps a replacement from coming


def decide(records: PoolRecords, outdated: Collection[str], max_unavailable: int, now: datetime) -> Decision:
    """`outdated` holds the UIDs of the machines to replace."""
    if blocks := holds(records, now):
        return Decision("hold", f"Waiting. {blocks[0].message}")

    situation = PoolSituation(records=records, now=now)
    members = {each.machine.uid: each for each in situation.status.members.by_key.values() if each.machine}
    states = {uid: member.state for uid, member in members.items()}

    def waiting(what: str, machine: Machine) -> Decision:
        state = states[machine.uid]
        detail = f"{state.label}: {state.cause}" if state.cause else state.label
        return Decision("wait", f"Waiting for {machine.name} {what} ({detail.rstrip('.')}).")

    if leaving := [machine for machine in records.machines if members[machine.uid].leaving]:
        return waiting("to go", leaving[0])
    if unknown := [machine for machine in records.machines if states[machine.uid].state == "unknown"]:
        return Decision("hold", f"Waiting, because whether {unknown[0].name} is ready cannot be told.")

    old = [machine for machine in records.machines if machine.uid in outdated]
    new = [machine for machine in records.machines if machine.uid not in outdated]
    if unready := [machine for machine in new if states[machine.uid].ready is False]:
        faults = (f"{each.name}: {states[each.uid].cause}" for each in unready if states[each.uid].problem)
        return replace(waiting("to be ready", unready[0]), setback=next(faults, ""))
    present, desired = len(records.machines), records.pool.desired
    if records.entry and records.entry.replicas not in (None, desired):
        return Decision("wait", f"Waiting for the topology to resize the pool to {records.entry.replicas}.")
    if desired is not None and present < desired:
        finding = situation.stops_new_machines
        cause = finding.message if finding else ""
        message = f"Waiting for a new machine: the pool has {present} of {desired}. {cause}".strip()
        return Decision("wait", message, setback=cause)
    if not old:
        if unchecked := [machine for machine in new if members[machine.uid].paused]:
            return Decision("hold", f"Waiting, because {unchecked[0].name} is paused.")
        done = f"Every machine is newer than the rollout, and all {present} are ready."
        if any(members[machine.uid].up_to_date is False for machine in new):
            done += " Some still have older settings than the pool asks for: its page says which."
        return Decision("done", done)
    if desired is not None and present > desired:
        # The provider is about to delete a machine, and would do so in addition to ours.
        return Decision("wait", f"Waiting for the pool to shrink from {present} machines to {desired}.")

    # Broken machines sort first, so a working one is deleted only if the limit still allows it.
    old.sort(key=lambda machine: (worth(states[machine.uid]), machine.meta.created or now, machine.name))
    paused = [machine for machine in old if members[machine.uid].paused]
    room = max(max_unavailable - sum(states[machine.uid].ready is False for machine in paused), 0)
    batch = tuple(machine for machine in old if not members[machine.uid].paused)[:room]
    if not batch:
        return Decision("hold", f"Waiting, because {paused[0].name} is paused.")
    return Decision("delete", f"Replacing {', '.join(machine.name for machine in batch)}.", batch)
