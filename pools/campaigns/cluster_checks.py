"""A preview's checks by cluster: for each check, the worst that any of its steps got."""

from collections import defaultdict
from collections.abc import Iterable
from typing import get_args

from msgspec import Struct

from pools.actions.planning.plan import CHECK_LABELS, Check, CheckName, CheckResult
from pools.campaigns.models import CampaignStep
from pools.status.wording import listed

_WORST_FIRST = get_args(CheckResult)


class ClusterChecks(Struct, frozen=True):
    management: str
    namespace: str
    cluster: str
    pending: bool  # a worker has yet to make them
    checks: list[Check]

    @property
    def rank(self) -> tuple[int, int]:
        worst = min(_WORST_FIRST.index(each.result) for each in self.checks)
        return worst, self.pending


def checks_by_cluster(steps: Iterable[CampaignStep]) -> list[ClusterChecks]:
    """Worst first."""
    clusters = defaultdict(list)
    for step in steps:
        if _that_count(step):
            clusters[step.cluster_id].append(step)
    found = (
        ClusterChecks(*where, any(not (each.checked or each.left_out) for each in its), _merged(its))
        for where, its in sorted(clusters.items())
    )
    return sorted(found, key=lambda each: each.rank)


def _that_count(step: CampaignStep) -> list[Check]:
    """A step that is left out drains nothing and makes no machine, so only its failure matters."""
    return [each for each in step.checks if not step.left_out or each.result == "failed"]


def _merged(steps: list[CampaignStep]) -> list[Check]:
    by_name: dict[CheckName, list[tuple[str, Check]]] = defaultdict(list)
    for step in steps:
        for check in _that_count(step):
            by_name[check.name].append((step.name, check))
    return [_worst(name, by_name[name]) for name in CHECK_LABELS if name in by_name]


def _worst(name: CheckName, checks: list[tuple[str, Check]]) -> Check:
    result = min((check.result for _, check in checks), key=_WORST_FIRST.index)
    targets: dict[str, dict[str, None]] = defaultdict(dict)
    for target, check in checks:
        if check.result == result and check.detail:
            targets[check.detail][target] = None
    if result != "failed":
        return Check(name, result, " ".join(targets))
    return Check(
        name, result, " ".join(f"{listed(list(each))}: {detail}" for detail, each in targets.items())
    )
