"""Arranges a campaign's waves and steps for its page."""

from typing import Any, NamedTuple

from pools.campaigns.models import CampaignStep
from pools.campaigns.states import NEEDS_A_PERSON, UNDER_WAY, CampaignState, StepState
from pools.campaigns.visibility import CampaignPart, CommitWait, WavePart
from pools.campaigns.windows import StartWindow
from pools.history.rollouts.current_status import headline
from pools.status.progress.progress import Progress
from pools.web.pages.campaigns.forms import window_fields
from pools.web.visit import Visit
from topology.records import PoolKey

_IN_VIEW = (*UNDER_WAY, *NEEDS_A_PERSON, StepState.ROLLED_BACK)
_MOST_QUIET = 10  # of a wave's steps that are neither under way nor stopped


class PoolLine(NamedTuple):
    key: PoolKey
    progress: Progress
    headline: str


class StepLine(NamedTuple):
    step: CampaignStep
    rollouts: list[PoolLine]
    machines: list[str]  # only in a preview
    wait: CommitWait | None


class WaveCard(NamedTuple):
    part: WavePart
    lines: list[StepLine]
    folded: int
    window: str


def campaign_context(visit: Visit, part: CampaignPart) -> dict[str, Any]:
    """What the preview and the running campaign both show."""
    return {
        "part": part,
        "campaign": part.campaign,
        "controls": part.controls,
        "codes": " ".join(part.to_acknowledge),
        "cards": wave_cards(part, visit.query.get("wave", "")),
        "has_gitops": any(step.gitops for step in part.steps),
    }


def wave_cards(part: CampaignPart, unfolded: str) -> list[WaveCard]:
    """A preview lists every step. Later a long wave shows only what is going on, unless it is `unfolded`."""
    is_preview, cards = part.campaign.state == CampaignState.PLANNED, []
    for wave in part.waves:
        steps = wave.steps
        if not is_preview and unfolded != str(wave.number):
            active = [
                step
                for step in steps
                if step.state in _IN_VIEW or step.still_rolling or step.number == part.campaign.cause_step
            ]
            steps = steps if len(steps) - len(active) <= _MOST_QUIET else active
        lines = [
            StepLine(
                step,
                _rollouts(part, step),
                part.machines[step.number] if is_preview else [],
                part.commit_waits.get(step.number),
            )
            for step in steps
        ]
        cards.append(WaveCard(wave, lines, len(wave.steps) - len(steps), _in_words(wave.wave.window)))
    return cards


def _rollouts(part: CampaignPart, step: CampaignStep) -> list[PoolLine]:
    pools = part.rollouts.get(step.number, {}).items()
    return [PoolLine(key, each, headline(each, part.view.now)) for key, each in pools if each.under_way]


def _in_words(window: StartWindow | None) -> str:
    if window is None:
        return ""
    if not (fields := window_fields(window.opens, window.closes)):
        return f"from “{window.opens}” until “{window.closes}”, {window.time_zone}"
    days = "daily" if len(fields["days"]) == 7 else "on " + ", ".join(fields["days"]).title()
    return f"{days} from {fields['opens']} until {fields['closes']}, {window.time_zone}"
