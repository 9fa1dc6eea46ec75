"""A management cluster's page: its controllers, and what the dashboard cannot read there."""

from typing import Any

from pools.fleet.errors import NotFoundError
from pools.status.state.controllers import how_to_revive
from pools.web.live import inputs
from pools.web.live.pages import Declared, live_page
from pools.web.live.sections import Audience, Section
from pools.web.visit import Visit


@live_page(Audience.SCOPES)
def page(visit: Visit, management: str) -> Declared:
    status = visit.view.status(management)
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

    return [Section("management/page.html", [inputs.states_input([status])], context)]
