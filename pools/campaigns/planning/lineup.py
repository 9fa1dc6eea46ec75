"""What follows from which steps are to run: the canaries, and the warnings about the whole campaign."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.plan import Guard
from pools.campaigns.intent import Intent
from pools.campaigns.models import CampaignStep
from pools.campaigns.planning.empty_waves import empty_wave_guards
from pools.campaigns.read_only import why_read_only
from pools.campaigns.states import CONTROL_PLANE_SKIPPED, LETS_POOLS_FOLLOW, NOTHING_TO_DO
from pools.fleet.contents import Fleet
from topology.records import Machine

LINEUP_GUARDS = (Code.READ_ONLY, NOTHING_TO_DO, "empty-wave")


def behind(skipped_lead: Guard | None) -> Guard | None:
    """Why a pool is not upgraded, given why its control plane is skipped."""
    if skipped_lead is None or skipped_lead.code in LETS_POOLS_FOLLOW:
        return None
    return Guard(CONTROL_PLANE_SKIPPED, "block", f"Its control plane is skipped: {skipped_lead.message}")


def pick_canaries(intent: Intent, steps: Iterable[CampaignStep]) -> None:
    """The first clusters of each wave that have a step to run."""
    canaries: dict[int, list[tuple[str, str, str]]] = defaultdict(list)
    for step in steps:
        chosen = canaries[step.wave]
        room = len(chosen) < intent.waves[step.wave - 1].canary
        if room and not step.left_out and step.cluster_id not in chosen:
            chosen.append(step.cluster_id)
        step.canary = step.cluster_id in chosen


def lineup_guards(
    intent: Intent,
    steps: Sequence[CampaignStep],
    fleet: Fleet,
    machines: Iterable[Machine],
    gated: Collection[int],
) -> Iterator[Guard]:
    if message := why_read_only(steps):
        instead = "Leave them out of the waves, or use a dashboard that was started without --read-only."
        yield block(Code.READ_ONLY, message, instead)
    if intent.repeat:
        # Its later runs may have work. But to match nothing at all is more likely a slip.
        if not steps:
            yield Guard(NOTHING_TO_DO, "warn", "Nothing matches, so no run has work until something does.")
    elif all(step.left_out for step in steps):
        message = "Every target is skipped." if steps else "Nothing matches."
        yield Guard(NOTHING_TO_DO, "block", message, "Change the waves or the change.")
    yield from empty_wave_guards(intent, steps, fleet, machines, gated)
