"""A step as the preview sees it, with its action's guards as the mirror gives them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pools.actions.planning.action import ActionType
from pools.actions.planning.build_plan import plan_guards
from pools.actions.planning.checks import check_names, not_made
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.other_writers import gitops_of, is_for_git
from pools.actions.planning.plan import Check, Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.campaigns.intent import Wave
from pools.campaigns.planning.at_its_turn import WAITS_FOR, worded_for_a_step
from pools.fleet.selector import parse_selector
from topology.graph.joined import PoolRecords
from topology.records import Cluster, GitOps, Machine, Pool, PoolType


@dataclass(kw_only=True)
class StepDraft:
    wave: int
    verb: str
    target: Pool | Cluster
    pools: Sequence[PoolRecords]
    params: dict[str, Any] = field(default_factory=dict)
    before: dict[str, str] = field(default_factory=dict)
    chosen: Sequence[Machine] | None = None  # None for all the machines of its pools
    guards: list[Guard] = field(default_factory=list)
    checks: Sequence[Check] = ()
    reached: Sequence[PoolRecords] = ()  # its pools, without those that a topology defers
    gitops: GitOps | None = None
    to_commit: str = ""
    oldest: datetime | None = None  # for a rollout: when its oldest machine was made, if that is known

    @property
    def leads(self) -> bool:
        return isinstance(self.target, Cluster) or self.target.type is PoolType.CONTROL_PLANE

    @property
    def replaces_machines(self) -> bool:
        only_new = self.verb == "change" and any(each.code == Code.ONLY_NEW_MACHINES for each in self.guards)
        return self.verb != "set-bounds" and not (only_new and isinstance(self.target, Pool))

    @property
    def skipped(self) -> Guard | None:
        return next((guard for guard in self.guards if guard.level == "block"), None)

    def skip(self, code: str, message: str, instead: str = "") -> "StepDraft":
        self.guards.insert(0, Guard(str(code), "block", message, instead))
        return self

    def check(self, action: ActionType[Any], situation: PoolSituation | ClusterSituation) -> "StepDraft":
        guards = plan_guards(action, situation, waits_for=WAITS_FOR)
        self.guards += worded_for_a_step(guards)
        self.checks = not_made(check_names(action, situation), guards)
        self.reached = [each.records for each in action.reaches(situation)]
        if is_for_git(guards):
            self.gitops = gitops_of(situation)
        return self


class WaveChooser:
    def __init__(self, waves: Iterable[Wave]) -> None:
        self._selectors = [parse_selector(wave.selector) for wave in waves]

    def first(self, labels: dict[str, str]) -> int:
        """The number of the first wave that selects these labels, or 0."""
        return next((number for number, each in enumerate(self._selectors, 1) if each.matches(labels)), 0)

    def of_pool(self, records: PoolRecords, machine: Machine | None = None) -> int:
        owners = filter(None, (records.cluster, records.pool, machine))
        return self.first({key: value for each in owners for key, value in each.meta.labels.items()})
