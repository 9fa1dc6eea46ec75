"""Every campaign: those that are not over, halted first, and then those that are."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.campaigns.models import CampaignEntry
from pools.campaigns.states import UNFINISHED, CampaignState
from pools.campaigns.visibility import CampaignPart, visible_campaigns
from pools.web.live.rendering import render_live
from pools.web.scope import view_of

_PAGE_SIZE = 10


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    view = view_of(request)
    found = visible_campaigns(view)

    def context() -> dict[str, Any]:
        unfinished = sorted(
            found.filter(state__in=UNFINISHED), key=lambda each: each.state != CampaignState.HALTED
        )
        over = found.exclude(finished_at=None).order_by("-finished_at")
        shown = Paginator(over, _PAGE_SIZE).get_page(request.GET.get("page"))
        return {
            "under_way": [CampaignPart(view, each) for each in unfinished],
            "ended": [CampaignPart(view, each) for each in shown],
            "page": shown,
        }

    # Whatever happens to a campaign adds a line to its timeline.
    version = CampaignEntry.objects.filter(campaign__in=found).aggregate(Max("id"))
    return render_live(request, "campaigns/list.html", version, context)
