"""Lifts the freeze of a pool or a Cluster."""

from collections.abc import Iterator
from typing import Any

from pools.access.roles import Role
from pools.actions.planning import outcome_checks
from pools.actions.planning.action import ActionType, Draft, Effect, TargetKind
from pools.actions.planning.actions.freeze import ANNOTATION, holder
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.status.state.pauses import freeze_of
from topology.records.manifests import manifest_behind


def check(situation: PoolSituation | ClusterSituation, _: Effect) -> Iterator[Guard]:
    target = holder(situation)
    cluster = situation.records.cluster if isinstance(situation, PoolSituation) else None
    wider = freeze_of(cluster, clock=situation.clock)
    # The annotation of a freeze that has ended can still be cleared away.
    if not target.frozen:
        instead = "Unfreeze its Cluster." if wider else "There is nothing to do."
        yield block(Code.NO_CHANGE, f"{target.name} has no freeze of its own.", instead)
    elif wider:
        yield warn(Code.FROZEN, f"{wider.sentence} That freeze stays.")
    if (manifest := manifest_behind(situation.raw.get(target.ref, {}))) and manifest.has(ANNOTATION):
        yield warn(Code.GITOPS, manifest.owner.applies("this freeze"), "Take it out of the manifest.")


def draft(situation: PoolSituation | ClusterSituation, _: Effect) -> Draft:
    target = holder(situation)
    freeze = freeze_of(target, clock=situation.clock)
    write = situation.patch(target, {ANNOTATION: None}, f"Unfreeze {target.kind} {target.name}")
    notes = (freeze.sentence, "Campaigns and rollouts that wait for it carry on.") if freeze else ()
    return Draft(f"Lift the freeze of {target.name}.", (write,), notes)


def _on(target: TargetKind) -> ActionType[Any]:
    return ActionType[PoolSituation | ClusterSituation](
        name="unfreeze",
        target=target,
        label="Unfreeze",
        description=f"Let the dashboard and its campaigns change this {target} again.",
        role=Role.OPERATOR,
        in_git=False,
        check=check,
        draft=draft,
        judge=lambda plan, situation, overdue: outcome_checks.written(
            "The freeze is lifted.", plan, situation
        ),
        shown=lambda situation: freeze_of(holder(situation), clock=situation.clock) is not None,
        needs_controllers=False,
        exempt=lambda situation, effect: True,
    )


ACTION, CLUSTER_ACTION = _on("pool"), _on("cluster")
