"""A campaign's preview, whose checks fill in while it is open."""

from collections import Counter, defaultdict
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from redis import RedisError

from pools.actions.planning.actions.change_hardware import FACTS
from pools.actions.planning.plan import CHECK_LABELS
from pools.campaigns.models import CampaignStep
from pools.campaigns.values import values_in
from pools.campaigns.visibility import CampaignPart
from pools.fleet.errors import RefusedError
from pools.web.errors import status_of
from pools.web.live.sections import Input, Section
from pools.web.pages.campaigns.forms import fields_of
from pools.web.pages.campaigns.rows import campaign_context
from pools.web.visit import Visit, visit_of
from topology.mirror.topics import topics_within

_TEMPLATE = "campaigns/preview.html"
_NEGLECTED_AFTER = timedelta(seconds=15)
_CLUSTERS_SHOWN = 8


def preview_sections(visit: Visit, part: CampaignPart) -> list[Section]:
    # A large preview is slow to draw, so it is drawn again only for each tenth of its checks.
    steps = part.campaign.steps.filter(left_out=False)
    digest = part.campaign.checked_at, steps.filter(checked=True).count() * 10 // max(steps.count(), 1)
    checked = Input(topics_within("campaigns"), digest, exact=False)
    return [Section(_TEMPLATE, [checked], lambda: _context(visit, part))]


def refused_preview(request: HttpRequest, part: CampaignPart, refusal: RefusedError) -> HttpResponse:
    typed = {"refusal": refusal, "typed": request.POST, "ticked": request.POST.getlist("acknowledge")}
    return render(request, _TEMPLATE, _context(visit_of(request), part) | typed, status=status_of(refusal))


def _context(visit: Visit, part: CampaignPart) -> dict[str, Any]:
    campaign, now = part.campaign, part.view.now
    skipped: dict[str, dict[str, list[CampaignStep]]] = defaultdict(dict)
    for step in part.skipped:
        skipped[step.code].setdefault(step.message, []).append(step)
    return (
        campaign_context(visit, part)
        | _checks(part)
        | {
            "skipped": sorted(skipped.items()),
            "untried": _untried(part),
            "seconds": part.finishes_at and (part.finishes_at - (part.starts_at or now)).total_seconds(),
            "expired": now >= campaign.expires_at,
            "neglected": campaign.due is not None and now - campaign.due > _NEGLECTED_AFTER,
            "may_change": campaign.author_id == part.view.principal.id and fields_of(campaign.intent),
        }
    )


def _untried(part: CampaignPart) -> list[str]:
    """The new images and instance types that nothing has yet. One may be a typing mistake."""
    moves = {each for step in part.steps if step.verb == "change" for each in step.moves if each.key in FACTS}
    with suppress(RedisError):
        known = values_in(part.view.whole_fleet) if moves else {}
        return sorted({f"the {each.what} {each.new}" for each in moves if each.new not in known[each.key]})
    return []


def _checks(part: CampaignPart) -> dict[str, Any]:
    results = Counter((check.name, check.result) for each in part.checks for check in each.checks)
    names = [name for name in CHECK_LABELS if any(name == each for each, _ in results)]
    rows = [
        (each, [next((check for check in each.checks if check.name == name), None) for name in names])
        for each in part.checks
    ]
    return {
        "check_totals": [
            (CHECK_LABELS[name], *(results[name, each] for each in ("failed", "not-checked", "passed")))
            for name in names
        ],
        "check_rows": rows[:_CLUSTERS_SHOWN],
        "more_check_rows": rows[_CLUSTERS_SHOWN:],
        "clusters_checked": sum(not each.pending for each in part.checks),
    }
