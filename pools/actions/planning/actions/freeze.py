"""Keeps the dashboard, and its campaigns, from changing a pool or a Cluster."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, TargetKind
from pools.actions.planning.guards import state
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.table import blocking
from pools.actions.planning.plan import Guard, Param
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.state.pauses import freeze_note, freeze_of, in_words
from topology.records import Cluster, Pool, fields, keys

ANNOTATION = fields.annotation(keys.FREEZE)
REASON = Param("reason", "Why", "note", "Shown to whoever the freeze holds back.", required=True)
UNTIL = Param(
    "until", "Last day", "date", "It ends by itself after that day, in UTC. Leave empty for no end."
)


def holder(situation: PoolSituation | ClusterSituation) -> Pool | Cluster:
    return situation.pool if isinstance(situation, PoolSituation) else situation.cluster


def _end(situation: PoolSituation | ClusterSituation) -> datetime | None:
    until = situation.params.get("until")
    return datetime.fromisoformat(until) if until else None


def check(situation: PoolSituation | ClusterSituation, _: Effect) -> Iterator[Guard]:
    target, end = holder(situation), _end(situation)
    yield from blocking(state.being_deleted(target))
    if end and end <= situation.now:
        yield block(Code.NO_CHANGE, f"{in_words(end)} has passed.", "Choose a later day.")
    if freeze := freeze_of(target, clock=situation.clock):
        yield warn(Code.FROZEN, f"{freeze.sentence} This takes the place of that freeze.")


def draft(situation: PoolSituation | ClusterSituation, _: Effect) -> Draft:
    target, end = holder(situation), _end(situation)
    note = freeze_note(situation.params["reason"], end)
    write = situation.patch(target, {ANNOTATION: note}, f"Freeze {target.kind} {target.name}")
    what = f"Cluster {target.name} and all its pools" if isinstance(target, Cluster) else target.name
    notes = (
        "The dashboard will not roll, upgrade or shrink it, and campaigns wait.",
        "Pausing, scaling up and replacing a machine that is not ready stay possible.",
        "Cluster API and other tools take no notice, so a rollout that they run carries on.",
    )
    return Draft(f"Freeze {what} until {in_words(end) if end else 'someone unfreezes it'}.", (write,), notes)


def _on(target: TargetKind) -> ActionType[Any]:
    return ActionType[PoolSituation | ClusterSituation](
        name="freeze",
        target=target,
        label="Freeze",
        description=f"Keep the dashboard and its campaigns from changing this {target}.",
        role=Role.OPERATOR,
        in_git=False,
        params=(REASON, UNTIL),
        check=check,
        draft=draft,
        judge=lambda plan, situation, overdue: outcome_checks.written("It is frozen.", plan, situation),
        shown=lambda situation: freeze_of(holder(situation), clock=situation.clock) is None,
        needs_controllers=False,
        exempt=lambda situation, effect: True,
    )


ACTION, CLUSTER_ACTION = _on("pool"), _on("cluster")
