"""Campaigns for scripts: plan, confirm, follow and control."""

from typing import Any, Literal
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router
from redis import RedisError

from pools.actions.commits import as_yaml
from pools.campaigns import controls, step_controls
from pools.campaigns.commits import listed_changes
from pools.campaigns.intent import parse_intent
from pools.campaigns.planning.preview import create_campaign
from pools.campaigns.states import CampaignState
from pools.campaigns.visibility import CampaignPart, load_campaign, visible_campaigns
from pools.fleet.connections import management_names
from pools.fleet.contents import not_live
from pools.web.api import campaign_schemas
from pools.web.api.action_schemas import Confirmation
from pools.web.api.schemas import Items
from pools.web.exports import yaml_response
from pools.web.visit import view_of

router = Router(tags=["Campaigns"])


@router.post("/campaigns", response=campaign_schemas.CampaignDetail)
def plan_campaign(
    request: HttpRequest, body: campaign_schemas.CampaignRequest
) -> campaign_schemas.CampaignDetail:
    """Changes nothing. Read it again until `checking` is false. A blocked plan is still a 200."""
    view = view_of(request)
    campaign = create_campaign(view, parse_intent(body.model_dump(exclude_unset=True), view.now))
    return campaign_schemas.CampaignDetail.in_full(CampaignPart(view, campaign))


class Campaigns(Items[campaign_schemas.CampaignOut]):
    not_live: list[str] = Field(description="Management clusters whose steps are as last seen")


@router.get("/campaigns", response=Campaigns)
def list_campaigns(request: HttpRequest, query: Query[campaign_schemas.CampaignQuery]) -> dict[str, Any]:
    """Newest first. Previews are left out unless `state` asks for them."""
    view = view_of(request)
    visible = visible_campaigns(view)
    found = visible.filter(state=query.state) if query.state else visible.exclude(state=CampaignState.PLANNED)
    items = [campaign_schemas.CampaignOut.of(CampaignPart(view, each)) for each in found[query.slice]]
    try:
        stale = not_live(view.statuses)
    except RedisError:  # The list itself needs only the database.
        stale = list(filter(view.principal.can_see_management, management_names()))
    return {"items": items, "count": found.count(), "not_live": stale}


@router.get("/campaigns/{uuid:campaign_id}", response=campaign_schemas.CampaignDetail)
def get_campaign(request: HttpRequest, campaign_id: UUID) -> campaign_schemas.CampaignDetail:
    return campaign_schemas.CampaignDetail.in_full(load_campaign(view_of(request), campaign_id))


@router.get("/campaigns/{uuid:campaign_id}/changes.yaml")
def download_changes(request: HttpRequest, campaign_id: UUID, due: bool = False) -> HttpResponse:
    """What its GitOps steps ask to have committed. With `due`, only the steps whose turn has come."""
    part = load_campaign(view_of(request), campaign_id)
    return yaml_response("changes", as_yaml(listed_changes(part.view, part.steps, only_due=due)))


@router.post("/campaigns/{uuid:campaign_id}/confirm", response=campaign_schemas.CampaignDetail)
def confirm_campaign(
    request: HttpRequest, campaign_id: UUID, body: Confirmation
) -> campaign_schemas.CampaignDetail:
    """`confirm` is the campaign's name. A worker then starts its steps."""
    view = view_of(request)
    campaign = load_campaign(view, campaign_id).campaign
    controls.confirm_campaign(view.principal, campaign, body.reason, body.confirm, body.acknowledge)
    return campaign_schemas.CampaignDetail.in_full(CampaignPart(view, campaign))


@router.post("/campaigns/{uuid:campaign_id}/{control}", response=campaign_schemas.CampaignDetail)
def control_campaign(
    request: HttpRequest,
    campaign_id: UUID,
    control: Literal["pause", "resume", "skip", "repeat", "release", "cancel", "approve"],
    body: campaign_schemas.CampaignControl | None = None,
) -> campaign_schemas.CampaignDetail:
    view, body = view_of(request), body or campaign_schemas.CampaignControl.model_validate({})
    principal, campaign = view.principal, load_campaign(view, campaign_id).campaign
    match control:
        case "pause":
            controls.pause_campaign(principal, campaign, body.reason)
        case "resume":
            controls.resume_campaign(principal, campaign, body.reason, body.acknowledge)
        case "skip":
            step_controls.skip_step(principal, campaign, body.reason, body.step)
        case "repeat":
            step_controls.repeat_step(principal, campaign, body.reason, body.step)
        case "release":
            step_controls.release_step(principal, campaign, body.reason, body.step)
        case "cancel":
            controls.cancel_campaign(principal, campaign, body.reason)
        case "approve":
            controls.approve_wave(principal, campaign, body.reason, body.wave)
    return campaign_schemas.CampaignDetail.in_full(CampaignPart(view, campaign))
