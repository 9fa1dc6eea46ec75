"""What the three kinds of change share: a step as the preview sees it, checked by the action's own guards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pools.actions.planning.action import ActionType
from pools.actions.planning.build_plan import guards_of
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.other_writers import gitops_of
from pools.actions.planning.guards.standalone import out_of_place
from pools.actions.planning.guards.table import blocking
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import ClusterSituation, PoolSituation
from pools.campaigns.intent import Wave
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
    gitops: GitOps | None = None
    to_commit: str = ""

    @property
    def leads(self) -> bool:
        return isinstance(self.target, Cluster) or self.target.type is PoolType.CONTROL_PLANE

    @property
    def skipped(self) -> Guard | None:
        return next((guard for guard in self.guards if guard.level == "block"), None)

    def skip(self, code: str, message: str, instead: str = "") -> "StepDraft":
        self.guards.insert(0, Guard(str(code), "block", message, instead))
        return self

    def check(self, action: ActionType[Any], situation: PoolSituation | ClusterSituation) -> "StepDraft":
        if never := out_of_place(action, situation):
            self.guards += blocking(never)
            return self
        for guard in guards_of(action, situation, action.effect(situation), read_only=False):
            if guard.code == Code.FROZEN:
                guard = Guard(guard.code, "warn", f"{guard.message} Its step waits for the freeze to end.")
            elif guard.code == Code.GITOPS:
                self.gitops = gitops_of(situation)
                guard = Guard(guard.code, "warn", f"{guard.message} Its step gives a change to commit.")
            self.guards.append(guard)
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
