"""Which warnings a person is asked to accept, and for which steps. A step accepts nothing for another."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from pools.campaigns import state_changes
from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.states import NOT_CHECKED, UNHEALTHY, UNVERIFIED, CampaignState, StepState
from pools.fleet.errors import AnswerError


def asked_of(campaign: Campaign, step: CampaignStep, *, early: bool = False) -> list[str]:
    """The codes that confirming, or resuming, would accept for this step.

    An `early` answer is to a preview whose checks had not finished.
    """
    codes = set()
    if campaign.state == CampaignState.PLANNED or step.state == StepState.HELD:
        codes = {guard.code for guard in step.guards if guard.level == "warn"}
        codes |= {UNVERIFIED, UNHEALTHY} & {step.code}
    if campaign.is_being_checked or (early and campaign.state == CampaignState.PLANNED):
        codes -= set(step.late_codes)
    if step.number == campaign.cause_step:
        codes |= {UNVERIFIED, UNHEALTHY} & {campaign.code}
    return sorted(codes - set(step.accepted))


def answer_for(campaign: Campaign, steps: Iterable[CampaignStep]) -> list[str]:
    """An `acknowledge` that accepts what is asked now, and nothing that a step raises later."""
    numbers = defaultdict(list)
    for step in steps:
        for code in asked_of(campaign, step):
            numbers[code].append(str(step.number))
    return [*_own_codes(campaign), *(f"{code}:{','.join(each)}" for code, each in sorted(numbers.items()))]


def accept(campaign: Campaign, steps: Iterable[CampaignStep], acknowledged: Collection[str]) -> list[str]:
    """Needs the campaign's lock. Gives the codes that it accepted.

    `CODE` covers every step that asks for it now, and `CODE:3,7` only those steps.
    """
    given: dict[str, set[str]] = defaultdict(set)
    for code, _, numbers in (each.partition(":") for each in acknowledged):
        given[code].update(numbers.split(",") if numbers else ())
    early = NOT_CHECKED in acknowledged
    asked = {step: codes for step in steps if (codes := asked_of(campaign, step, early=early))}
    own = _own_codes(campaign)
    missing = {code for code in own if code not in acknowledged} | {
        code
        for step, codes in asked.items()
        for code in codes
        if code not in acknowledged and str(step.number) not in given[code]
    }
    if missing:
        raise AnswerError(f"Acknowledge the warnings first: {', '.join(sorted(missing))}.", "unacknowledged")
    for step, codes in asked.items():
        step.accepted = sorted({*step.accepted, *codes})
    CampaignStep.objects.bulk_update(asked, ["accepted"], batch_size=200)
    accepted = set(own).union(*asked.values())
    state_changes.update(campaign, accepted=sorted({*campaign.accepted, *accepted}))
    return sorted(accepted)


def _own_codes(campaign: Campaign) -> list[str]:
    """Of the preview's warnings that belong to no step."""
    guards = campaign.guards if campaign.state == CampaignState.PLANNED else []
    return sorted({guard.code for guard in guards if guard.level == "warn"})
