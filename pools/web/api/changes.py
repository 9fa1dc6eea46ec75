"""The changes that await a commit, of actions and of campaigns' steps alike."""

from typing import Any, Self
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router

from pools.access.principal import Principal
from pools.actions.commits import ListedChange, as_yaml, commit_for
from pools.actions.log_queries import selected_actions, visible
from pools.actions.models import Action, ActionQuerySet, ActionState
from pools.actions.planning.git_change import as_fragments
from pools.campaigns.commit_holds import holds_of_actions
from pools.fleet.view import FleetView
from pools.web.api.action_schemas import CommitOut
from pools.web.api.schemas import Items, SelectorWindow
from pools.web.exports import yaml_response
from pools.web.visit import view_of

router = Router(tags=["Actions"])


class ChangesQuery(SelectorWindow):
    management: str = ""


class AwaitedChange(CommitOut):
    id: UUID = Field(description="Of its action")
    url: str
    title: str
    reason: str
    author: str
    campaign: str = Field(description="The ID of the campaign that it is a step of, if any")
    management: str
    namespace: str
    cluster: str
    due: bool = Field(description="Whether it is to be committed now")
    hold: str = Field(description="Why it is not")

    @classmethod
    def of_action(cls, reader: Principal, action: Action, hold: str) -> Self:
        commit = commit_for(reader, action)
        assert commit
        copied = ("id", "reason", "author", "campaign", "management", "namespace", "cluster")
        return cls.of(
            commit,
            **{name: getattr(action, name) for name in copied},
            url=action.get_absolute_url(),
            title=_title(action),
            due=not hold,
            hold=hold,
        )


@router.get("/changes", response=Items[AwaitedChange])
def list_changes(request: HttpRequest, query: Query[ChangesQuery]) -> dict[str, Any]:
    """Every change that awaits a commit, oldest first. `apply-changes` makes those that are due."""
    view = view_of(request)
    waiting = _waiting(view, query.management)
    holds = holds_of_actions(list(waiting[query.slice]), view.now)
    return {
        "items": [AwaitedChange.of_action(view.principal, *each) for each in holds.items()],
        "count": waiting.count(),
    }


@router.get("/changes.yaml")
def download_changes(
    request: HttpRequest, management: str = "", selector: str = "", due: bool = False
) -> HttpResponse:
    """The same, as fragments of manifests. With `due`, only those that are to be committed now."""
    view = view_of(request)
    changes = (
        ListedChange(
            each.management,
            commit.owner,
            commit.source,
            f"{_title(each)}, by {each.by}",
            hold,
            as_fragments(commit.edits),
        )
        for each, hold in holds_of_actions(list(_waiting(view, management)), view.now).items()
        if (commit := commit_for(view.principal, each))
    )
    return yaml_response("changes", as_yaml(each for each in changes if not (due and each.hold)))


def _waiting(view: FleetView, management: str) -> ActionQuerySet:
    found = visible(view.principal).filter(state=ActionState.AWAITING_COMMIT)
    return selected_actions(view, found.filter(management=management) if management else found).order_by(
        "at", "id"
    )


def _title(action: Action) -> str:
    return f"{action.plan.title} {action.detail}".strip()
