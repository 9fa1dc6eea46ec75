"""A management cluster's page: its controllers, and what the dashboard cannot read there."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from pools.fleet.contents import version_of
from pools.fleet.errors import NotFoundError
from pools.status.state.controllers import how_to_revive
from pools.web.live.rendering import render_live
from pools.web.scope import view_of


@require_safe
def page(request: HttpRequest, management: str) -> HttpResponse:
    status = view_of(request).status(management)
    if status is None:
        raise NotFoundError(f"There is no management cluster {management}, or it is not yours to see.")

    def context() -> dict[str, Any]:
        return {
            "status": status,
            "controllers": [
                (each, how_to_revive(each) if each.state == "down" else "") for each in status.controllers
            ],
            "unseen": [each for each in status.unseen if each.reason in ("forbidden", "error")],
        }

    return render_live(request, "management/page.html", version_of([status], with_data=False), context)
