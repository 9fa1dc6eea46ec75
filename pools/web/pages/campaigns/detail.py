"""A campaign's one address: its preview until it is confirmed, and then its progress and controls."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods
from redis import RedisError

from pools.campaigns import controls, step_controls
from pools.campaigns.models import Campaign
from pools.campaigns.states import ADVANCING, BY_HAND, STEP_STALLED, STILL_ROLLING, UNFINISHED, CampaignState
from pools.campaigns.visibility import CampaignPart, load_campaign
from pools.fleet.errors import ConflictError, InputError, RefusedError
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page, serves
from pools.web.live.sections import Audience, Input, Section
from pools.web.pages.campaigns.preview import preview_sections, refused_preview
from pools.web.pages.campaigns.rows import campaign_context
from pools.web.pages.campaigns.ways_back import ways_back
from pools.web.visit import Visit, view_of
from topology.mirror.topics import topics_within

_NEGLECTED_AFTER = timedelta(seconds=30)
_LATEST_ENTRIES = 15
_REFUSED_REASON = "campaign-reason"
_STATES_AFTER = {
    "pause": (CampaignState.PAUSED,),
    "resume": (*ADVANCING, CampaignState.SUCCEEDED),
    "cancel": (CampaignState.CANCELLED,),
}


@live_page(Audience.PERSON)
def _shown(visit: Visit, campaign_id: UUID) -> Declared:
    part = load_campaign(visit.view, campaign_id)
    is_preview = part.campaign.state == CampaignState.PLANNED
    return preview_sections(visit, part) if is_preview else _progress(visit, part)


@serves(_shown)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest, campaign_id: UUID) -> HttpResponse:
    if request.method != "POST":
        reason = _refused_reason(request)
        return _shown.respond(request, {"campaign_id": campaign_id}, {"reason": reason} if reason else None)
    part = load_campaign(view_of(request), campaign_id)
    return _confirm(request, part) if "confirm" in request.POST else _control(request, part)


def _progress(visit: Visit, part: CampaignPart) -> list[Section]:
    campaign, view = part.campaign, part.view
    statuses = None  # It must still be possible to pause a campaign when Redis is down.
    with suppress(RedisError):
        statuses = view.statuses if campaign.state in UNFINISHED else []

    def context() -> dict[str, Any]:
        timeline = part.timeline[::-1]
        entries = timeline if "history" in visit.query else timeline[:_LATEST_ENTRIES]
        involved = {step.management for step in part.steps}
        overdue = campaign.due is not None and view.now - campaign.due > _NEGLECTED_AFTER
        return campaign_context(visit, part) | {
            "statuses": [each for each in statuses or () if each.name in involved],
            "unreadable": statuses is None,
            "neglected": overdue and campaign.state in ADVANCING and not part.held_up,
            "ways_back": list(ways_back(part)),
            "waits_on_rollout": (STILL_ROLLING, STEP_STALLED),
            "entries": entries,
            "earlier": len(timeline) - len(entries),
            "reason": "",
        }

    steps = [(each.state, each.message) for each in part.steps]
    digest = campaign.revision, campaign.state, campaign.cause, campaign.timeline.count(), steps
    timing = part.sign_in_due, part.starts_at, part.schedule and part.schedule.version
    shown = [Input(topics_within("campaigns"), (digest, timing), exact=False)]
    shown += [inputs.fleet_input(view) if statuses else Input((), statuses)]
    if part.commit_waits:
        shown.append(Input(inputs.in_scope(view, "actions"), part.commit_waits))
    if campaign.state == CampaignState.HALTED:
        shown.append(Input(inputs.in_scope(view, "history"), part.other_problems))
    return [Section("campaigns/page.html", shown, context)]


def _refused_reason(request: HttpRequest) -> str:
    """Taking it out of the session is a write, which must not fail the page."""
    waits = _REFUSED_REASON in request.session and "X-Revision" not in request.headers
    return str(request.session.pop(_REFUSED_REASON)) if waits and not view_of(request).database_outage else ""


def _confirm(request: HttpRequest, part: CampaignPart) -> HttpResponse:
    data, campaign = request.POST, part.campaign
    try:
        reason, name = data.get("reason", ""), data["confirm"]
        controls.confirm_campaign(part.view.principal, campaign, reason, str(name), _acknowledged(request))
    except RefusedError as refusal:
        # After a second click it is running already, which is what was asked for.
        if campaign.state == CampaignState.PLANNED:
            return refused_preview(request, part, refusal)
    return redirect(campaign)


def _control(request: HttpRequest, part: CampaignPart) -> HttpResponse:
    """A button names its step or wave, so that a second click can never reach the next one."""
    principal, campaign, reason = part.view.principal, part.campaign, request.POST.get("reason", "")
    control = request.POST.get("control", "").split()
    try:
        if _ends_the_halt(campaign, control):
            _require_as_shown(request, part)
        match control:
            case ["pause"]:
                controls.pause_campaign(principal, campaign, reason)
            case ["resume"]:
                _require_as_shown(request, part)
                controls.resume_campaign(principal, campaign, reason, _acknowledged(request))
            case ["cancel"]:
                controls.cancel_campaign(principal, campaign, reason)
            case ["skip", number]:
                step_controls.skip_step(principal, campaign, reason, _number(number))
            case ["repeat", number]:
                step_controls.repeat_step(principal, campaign, reason, _number(number))
            case ["release", number]:
                step_controls.release_step(principal, campaign, reason, _number(number))
            case ["approve", number]:
                controls.approve_wave(principal, campaign, reason, _number(number))
            case _:
                raise InputError(
                    "control: give pause, resume, cancel, approve WAVE, or skip, repeat or release STEP."
                )
    except RefusedError as refusal:
        if refusal.code == "forbidden":
            raise
        halted_on_it = _ends_the_halt(campaign, control)
        if refusal.code in ("wrong_state", "changed") and _is_done(campaign, control) and not halted_on_it:
            return redirect(campaign)
        messages.error(request, f"Not done. {refusal.message}")
        if not part.view.database_outage:
            request.session[_REFUSED_REASON] = reason
    return redirect(campaign)


def _ends_the_halt(campaign: Campaign, control: list[str]) -> bool:
    """Each control of the step that a halt names also resumes."""
    of_the_cause = [[verb, str(campaign.cause_step)] for verb in ("skip", "repeat", "release")]
    return campaign.state == CampaignState.HALTED and control in of_the_cause


def _is_done(campaign: Campaign, control: list[str]) -> bool:
    """Whether it is already as asked, as after a double click."""
    match control:
        case ["skip", number]:
            return campaign.steps.filter(number=_number(number), code=BY_HAND).exists()
        case ["repeat", number]:
            return campaign.steps.filter(number=_number(number), finished_at=None).exists()
        case ["release", number]:
            return campaign.steps.filter(number=_number(number), still_rolling=False).exists()
        case ["approve", number]:
            return campaign.gates.filter(wave=_number(number)).exclude(approved_at=None).exists()
    return campaign.state in _STATES_AFTER[control[0]]


def _require_as_shown(request: HttpRequest, part: CampaignPart) -> None:
    """Resuming accepts the present problems, so only a page that showed this halt and them may do it."""
    revision, *problems = request.POST.get("shown", "").split(" ")
    if "resume" not in part.controls:
        return
    if revision != str(part.campaign.revision) or part.other_problems.keys() - problems:
        raise ConflictError(controls.CHANGED_SINCE, "changed")


def _acknowledged(request: HttpRequest) -> list[str]:
    return " ".join(request.POST.getlist("acknowledge")).split()


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 7 and int(text)):
        raise InputError("control: give the number of a step or a wave.")
    return int(text)
