"""Every campaign: those that are not over, halted first, and then those that are."""

from datetime import timedelta
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Max

from pools.campaigns.models import CampaignEntry, Schedule
from pools.campaigns.schedules.visibility import visible_schedules
from pools.campaigns.states import UNFINISHED, CampaignState
from pools.campaigns.visibility import CampaignPart, unfinished_version, visible_campaigns
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Input, Section
from pools.web.visit import Visit
from topology.mirror.topics import topics_within

_PAGE_SIZE = 10
_STOPPED_SHOWN_FOR = timedelta(days=7)


@live_page(Audience.PERSON)
def page(visit: Visit) -> Declared:
    view = visit.view
    found = visible_campaigns(view)
    schedules = visible_schedules(
        view, Schedule.objects.exclude(stopped_at__lt=view.now - _STOPPED_SHOWN_FOR)
    )

    def context() -> dict[str, Any]:
        unfinished = sorted(
            found.filter(state__in=UNFINISHED), key=lambda each: each.state != CampaignState.HALTED
        )
        over = found.exclude(finished_at=None).order_by("-finished_at")
        shown = Paginator(over, _PAGE_SIZE).get_page(visit.query.get("page"))
        return {
            "under_way": [CampaignPart(view, each) for each in unfinished],
            "ended": [CampaignPart(view, each) for each in shown],
            "schedules": schedules,
            "page": shown,
        }

    # A campaign that began and ended between two checks has still added to its timeline.
    latest = CampaignEntry.objects.filter(campaign__in=found).aggregate(Max("id"))
    version = latest, unfinished_version(view), [each.version for each in schedules]
    stored = Input(topics_within("campaigns"), version, exact=False)
    return [Section("campaigns/list.html", [stored], context)]
