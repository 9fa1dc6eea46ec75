"""What a campaign announces. Call these inside the transaction that makes the change."""

from collections.abc import Mapping
from datetime import datetime

from pools.campaigns.models import Campaign, CampaignStep
from pools.campaigns.states import OVER, SOME_SKIPPED, CampaignState, lacks_the_change
from pools.history.last_labels import last_labels
from pools.notifications.outbox import announce, resolve
from pools.status.clock import Clock
from pools.status.state.thresholds import thresholds
from pools.status.wording import duration
from topology.records import ClusterKey


def announce_state(campaign: Campaign) -> None:
    steps = campaign.steps.filter(left_out=False)
    about = (
        steps.filter(number=campaign.cause_step).first() or steps.exclude(state__in=OVER).first() or steps[0]
    )
    event = f"awaits_{campaign.code}" if campaign.state == CampaignState.WAITING else campaign.state
    # Each wait is told once. A halt can come again only after a person has acted, which raises the revision.
    occasion = campaign.revision if campaign.state == CampaignState.HALTED else 0
    abouts, state = [about], campaign.state
    if campaign.code == SOME_SKIPPED:
        # They share a key, so a route hears once, if it covers any cluster that lacks the change.
        lacking = (each for each in campaign.steps.all() if lacks_the_change(each.state, each.code))
        abouts, state = [about, *{each.cluster_id: each for each in lacking}.values()], "ended incomplete"
    for each in abouts:
        _announce(campaign, each, event, f"{about.number}:{occasion}", f"{state}. {campaign.cause}")


def resolve_halt(campaign: Campaign) -> None:
    resolve("campaign.halted", f"campaign:{campaign.id}:")


def follow_doubts(campaign: Campaign, doubts: Mapping[CampaignStep, str], now: datetime) -> None:
    """Announces a wait on unknown or stale data that has lasted. It ends when no step is in doubt."""
    if not doubts:
        end_doubts(campaign)
        return
    since, told = campaign.doubted_since or now, set(campaign.doubts_told)
    if Clock(now).lasted(since, thresholds().settle):
        untold = [step for step in doubts if step.number not in told]
        waited = duration((now - since).total_seconds())
        # They share a key, so a route hears once, of the first cluster that it covers.
        for step in {each.cluster_id: each for each in untold}.values():
            text = f"it has waited {waited} on unknown or stale data. {step}: {doubts[step]}"
            _announce(campaign, step, "awaits_data", f"{since.timestamp():.6f}", text)
        told.update(step.number for step in untold)
    _remember(campaign, since, sorted(told))


def end_doubts(campaign: Campaign) -> None:
    if campaign.doubts_told:
        resolve("campaign.awaits_data", f"campaign:{campaign.id}:")
    _remember(campaign, None, [])


def _remember(campaign: Campaign, since: datetime | None, told: list[int]) -> None:
    if (since, told) != (campaign.doubted_since, campaign.doubts_told):
        campaign.doubted_since, campaign.doubts_told = since, told
        campaign.save(update_fields=["doubted_since", "doubts_told"])


def _announce(campaign: Campaign, about: CampaignStep, event: str, occasion: str, text: str) -> None:
    announce(
        key=f"campaign:{campaign.id}:{event}:{occasion}",
        event=f"campaign.{event}",
        management=about.management,
        namespace=about.namespace,
        cluster=about.cluster,
        text=f"{campaign.author}'s campaign “{campaign}”: {text}".strip(),
        path=campaign.get_absolute_url(),
        data={"id": str(campaign.id), "name": campaign.name, "state": campaign.state, "code": campaign.code},
        labels=last_labels(about.management, ClusterKey(about.namespace, about.cluster)),
    )
