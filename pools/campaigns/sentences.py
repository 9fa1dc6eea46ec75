"""What a campaign does, in one sentence."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from pools.campaigns.intent import FleetChange
from pools.campaigns.models import CampaignStep
from pools.status.wording import counted, duration, listed, moment

_MOST_PAIRS = 2


def sentence_of(change: FleetChange, steps: Sequence[CampaignStep], machine_count: int) -> str:
    """Values come from `steps`, since `change` may name those of targets that the reader cannot see."""
    if not (steps or change.rollout or change.replace):
        return "No target would be changed."
    clusters = counted(len({step.cluster_id for step in steps}), "cluster")
    machines = f"{counted(machine_count, 'machine')} in {clusters}"
    pools = f"{counted(len({name for step in steps for name in step.hold_names}), 'pool')} in {clusters}"
    if change.versions:
        return f"Upgrade {machines} to {listed(sorted({step.params['version'] for step in steps}), 5)}."
    if change.set:
        return f"Change {_values(steps)}, for {pools}."
    if change.bounds:
        bounds = listed([f"a {each.what} of {each.new}" for each in steps[0].moves])
        until = change.bounds.until and f", until {moment(datetime.fromisoformat(change.bounds.until))}"
        return f"Give {pools} {bounds}{until or ''}."
    if change.older_than_days:
        age = duration(change.older_than_days * 86400)
        return f"Roll the pools that have a machine over {age} old: {machines}."
    return f"{'Roll' if change.rollout else 'Replace'} {machines}."


def _values(steps: Sequence[CampaignStep]) -> str:
    pairs: dict[str, set[str]] = defaultdict(set)
    for move in (move for step in steps for move in step.moves):
        pairs[move.what].add(f"from {move.old} to {move.new}")
    return listed(
        [
            f"the {what} {listed(sorted(its)) if len(its) <= _MOST_PAIRS else f'({len(its)} old values)'}"
            for what, its in pairs.items()
        ],
        4,
    )
