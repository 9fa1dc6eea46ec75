"""One pass over a campaign: gathers the facts, asks what to do next, and does it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Prefetch, prefetch_related_objects
from django.utils import timezone
from redis import RedisError

from pools.access.principal import Principal, load_principal
from pools.access.sponsors import why_sign_in_again
from pools.actions.authorization import missing_role
from pools.actions.models import Action
from pools.actions.proposals.approvers import setting_requires_approval
from pools.campaigns import state_changes
from pools.campaigns.approvals import places_needing_a_role
from pools.campaigns.models import Campaign, CampaignStep, WaveGate
from pools.campaigns.notifications import follow_doubts
from pools.campaigns.planning.checking import check_preview
from pools.campaigns.read_only import NOT_ALL_IN_GIT, why_read_only
from pools.campaigns.running.fleet_checks import FleetChecks
from pools.campaigns.running.lease import CampaignLease
from pools.campaigns.running.next_moves import CampaignFacts, Moves, Objection, StepFacts, next_moves
from pools.campaigns.running.reports import report_of
from pools.campaigns.running.rollbacks import find_rollback, note_arrivals
from pools.campaigns.running.start_step import start_step
from pools.campaigns.running.still_rolling import follow_still_rolling
from pools.campaigns.states import NEEDS_NO_CHANGE, STOPPED, UNDER_WAY, CampaignState, StepState

# The fleet is read again before each start, because planning the last one may have been slow.
STARTS_PER_PASS = 10
_UNATTENDED_AFTER = timedelta(minutes=2)
_EARLY_PASS_EVERY = timedelta(seconds=30)
_NO_MIRROR = Objection("doubt", "not-live", "Redis cannot be reached, so nothing is known.")


def run_pass_if_due(campaign: Campaign) -> None:
    lease = CampaignLease(campaign)
    if lease.take_if_due():
        with lease.held():
            (check_preview if campaign.state == CampaignState.PLANNED else run_pass)(lease)


def run_pass(lease: CampaignLease) -> None:
    campaign = lease.campaign
    for _ in range(STARTS_PER_PASS):
        now, sponsor = timezone.now(), load_principal(campaign.sponsor_id)
        rows = campaign.steps.filter(left_out=False).defer("machines", "to_commit", "encoded_guards")
        steps = {step.number: step for step in rows}
        note_arrivals(list(steps.values()))
        fleet, objections = _check_fleet(campaign, list(steps.values()), now)
        if fleet:
            follow_still_rolling(lease, list(steps.values()), fleet, now)
        moves = next_moves(_facts(campaign, list(steps.values()), fleet, objections, sponsor, now), now)
        with lease.saving():
            _save(campaign, steps, moves, now)
        if not (moves.start and sponsor and fleet):
            break
        step = steps[moves.start[0]]
        start_step(lease, step, sponsor, fleet)
    lease.next_pass_in = 5.0 if campaign.state in STOPPED else 1.0
    if start := campaign.starts_at(now):
        lease.next_pass_in = min(_EARLY_PASS_EVERY, start - now).total_seconds()


def _check_fleet(
    campaign: Campaign, steps: list[CampaignStep], now: datetime
) -> tuple[FleetChecks | None, dict[int, list[Objection]]]:
    # The last step of a stage may end in this pass, so check the next stage that has a pending step.
    stage = min((step.stage for step in steps if step.state == StepState.PENDING), default=None)
    relevant = [step for step in steps if step.started_at or step.still_rolling or step.stage == stage]
    try:
        fleet = FleetChecks(now)
        problems = fleet.new_problems(campaign, steps)
        touched = {name for step in steps if step.started_at for name in step.hold_names}
        objections = {
            step.number: [
                *filter(None, [find_rollback(step, fleet)]),
                *fleet.of_target(step, touched=not touched.isdisjoint(step.hold_names)),
                *problems[step.number],
            ]
            for step in relevant
        }
    except RedisError:
        return None, {step.number: [_NO_MIRROR] for step in relevant}
    # Labels, or the setting, may have changed since the preview.
    due = [step for step in steps if step.state == StepState.PENDING and step.stage == stage]
    if any(setting_requires_approval(*fleet.labels(step)) for step in due):
        WaveGate.objects.get_or_create(campaign=campaign, wave=due[0].wave)
    return fleet, objections


def _facts(
    campaign: Campaign,
    steps: list[CampaignStep],
    fleet: FleetChecks | None,
    objections: dict[int, list[Objection]],
    sponsor: Principal | None,
    now: datetime,
) -> CampaignFacts:
    of_cluster = defaultdict(list)
    for step in steps:
        of_cluster[step.cluster_id].append(step)
    under_way = [step for step in steps if step.state in UNDER_WAY]
    prefetch_related_objects(under_way, Prefetch("action", Action.objects.defer("preview")))
    fault, fault_step = _sponsor_fault(campaign, steps, sponsor)
    if campaign.starts_at(now) and (why_read_only(steps) or (sponsor and sponsor.groups_expired)):
        fault, fault_step = "", None  # Either may be over by its start, with nobody having to resume.
    return CampaignFacts(
        state=CampaignState(campaign.state),
        waves=campaign.waves,
        steps=[
            _step_facts(step, of_cluster[step.cluster_id], fleet, objections.get(step.number))
            for step in steps
        ],
        upgrades=campaign.intent.change.kind == "versions",
        unapproved=frozenset(campaign.gates.filter(approved_at=None).values_list("wave", flat=True)),
        left_work_out=campaign.steps.filter(left_out=True).exclude(code__in=NEEDS_NO_CHANGE).exists(),
        sponsor_fault=fault,
        sponsor_fault_step=fault_step,
        soaked_stage=campaign.soaked_stage,
        soak_until=campaign.soak_until,
        looked_at=campaign.looked_at,
        unattended=now - (campaign.looked_at or now) > _UNATTENDED_AFTER,
        cleared_at=campaign.cleared_at,
        not_before=campaign.intent.not_before,
    )


def _step_facts(
    step: CampaignStep,
    siblings: Sequence[CampaignStep],
    fleet: FleetChecks | None,
    objections: list[Objection] | None,
) -> StepFacts:
    if objections is None:
        # No step starts before its target has been checked.
        objections = [Objection("wait", "next", "Its turn is next.")]
    return StepFacts(
        number=step.number,
        stage=step.stage,
        after=tuple(each.number for each in siblings if step.follows(each)),
        label=str(step),
        state=StepState(step.state),
        code=step.code,
        message=step.message,
        started_at=step.started_at,
        still_rolling=step.still_rolling,
        not_before=step.not_before,
        report=report_of(step, fleet, objections) if step.state in UNDER_WAY else None,
        objections=tuple(objections),
    )


def _sponsor_fault(
    campaign: Campaign, steps: list[CampaignStep], sponsor: Principal | None
) -> tuple[str, int | None]:
    if why_read_only(steps):
        return NOT_ALL_IN_GIT, None
    if sponsor is None:
        return f"The account or token of its sponsor, {campaign.sponsor}, no longer works.", None
    if cause := why_sign_in_again(sponsor, campaign.role, places_needing_a_role(steps)):
        return cause, None
    sponsor = sponsor.as_of(campaign.planned_at)
    for step in steps:
        lacks = missing_role(sponsor, campaign.role, *step.cluster_id)
        if lacks and step.state != StepState.SKIPPED:
            return f"Its sponsor, {campaign.sponsor}, has lost a role. {lacks}", step.number
    return "", None


def _save(campaign: Campaign, steps: dict[int, CampaignStep], moves: Moves, now: datetime) -> None:
    for number, change in moves.changes.items():
        if change.state == StepState.ROLLED_BACK:
            state_changes.roll_back(steps[number], change.message)
        else:
            state_changes.move_step(steps[number], change.state, change.code, change.message)
    state_changes.update(
        campaign, soaked_stage=moves.soaked_stage, soak_until=moves.soak_until, looked_at=now
    )
    if campaign_change := moves.campaign_change:
        state_changes.move(
            campaign, campaign_change.state, campaign_change.code, campaign_change.cause, campaign_change.step
        )
    follow_doubts(campaign, {steps[number]: why for number, why in moves.doubts.items()}, now)
    if campaign.state in STOPPED:
        # A rollout that was being confirmed when the campaign stopped may have started since.
        state_changes.pause_pool_rollouts(campaign)
