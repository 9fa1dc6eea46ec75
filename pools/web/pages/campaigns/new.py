"""The form that plans a campaign, filled in from the page that led to it."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST
from redis import RedisError

from pools.campaigns.intent import MAX_CHOSEN, MAX_WAVES, parse_intent
from pools.campaigns.planning.preview import create_campaign
from pools.campaigns.visibility import load_campaign
from pools.fleet.clusters import select_clusters
from pools.fleet.errors import InputError, NotFoundError, RefusedError
from pools.fleet.view import FleetView
from pools.history.rollouts import upgrade_report
from pools.status.wording import counted, listed
from pools.web.errors import status_of
from pools.web.pages.campaigns.forms import CampaignForm, WaveForm, fields_of
from pools.web.scope import view_of
from pools.web.selection import resolve_selection

_Fields = dict[str, Any]


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _submitted(request)
    if "like" in request.GET:
        return _blank(request, *_like(view_of(request), request.GET["like"]))
    return _blank(request, _carried_over(request), [{}])


@require_POST
def from_selection(request: HttpRequest) -> HttpResponse:
    """Opens the form with the machines that were ticked. Nothing is stored."""
    machines, missing, shown = resolve_selection(view_of(request), request.POST)
    if len(machines) > MAX_CHOSEN:
        raise InputError(f"A campaign replaces at most {MAX_CHOSEN:,} machines, and {len(machines):,} match.")
    chosen = [each for each in machines if each.uid]
    notes = [f"Left out, being gone or out of sight: {listed(missing, 20)}."] if missing else []
    if instances := [each.name for each in machines if not each.uid]:
        notes.append(f"Left out, having no Machine to delete: {listed(instances, 20)}.")
    if shown is not None and shown != len(machines):
        notes.append(f"The page showed {counted(shown, 'machine')}, and now there are {len(machines):,}.")
    fields = {
        "name": f"Replace {counted(len(chosen), 'machine')}",
        "kind": "replace",
        "machines": "\n".join(f"{each.home.management}/{each.home.namespace}/{each.name}" for each in chosen),
    }
    return _blank(request, fields, [{}], notes=notes)


def _carried_over(request: HttpRequest) -> _Fields:
    """A page's selector stays a selector. Its other filters become a list of clusters."""
    view, query = view_of(request), request.GET
    fields = {"labels": view.selector.text, "versions": query.get("version", "")}
    match query.get("from"):
        case "cluster":
            if not (cluster := query.get("cluster", "").strip()):
                raise InputError("The link names no cluster, so there is nothing to start a campaign on.")
            return {"name": f"Upgrade {cluster.rpartition('/')[2]}"[:100], "clusters": cluster}
        case "clusters":
            fields["versions"] = ""  # there, it is a filter
            rows = select_clusters(view.clusters, query)
            chosen = {(each.management, each.summary.namespace, each.summary.name) for each in rows}
            narrowed = len(rows) < len(view.clusters)
        case "report":
            pools = upgrade_report.filtered(view.fleet, query.dict()).pools
            chosen, narrowed = {row.cluster_id for row in pools}, len(pools) < len(view.fleet.pools)
        case _:
            return fields
    if narrowed and not chosen:
        raise InputError("No cluster matches those filters, so there is nothing to start a campaign on.")
    return fields | {"clusters": "\n".join(sorted(map("/".join, chosen))) if narrowed else ""}


def _like(view: FleetView, text: str) -> tuple[_Fields, list[_Fields]]:
    """Only for its author, since an intent can name what others may not see."""
    with suppress(ValueError):
        campaign = load_campaign(view, UUID(text)).campaign
        if campaign.author_id == view.principal.id and (fields := fields_of(campaign.intent)):
            return fields
    raise NotFoundError("There is no such campaign of yours that this form can hold.")


def _submitted(request: HttpRequest) -> HttpResponse:
    view, data = view_of(request), request.POST
    count = max(1, min(len(data.getlist("wave")), MAX_WAVES))
    form, waves = CampaignForm(data), [WaveForm(data, prefix=f"wave{n}") for n in range(1, count + 1)]
    if "add" in data or "remove" in data:
        kept = [_typed(each) for each in waves if each.prefix != data.get("remove")]
        kept = [*kept, {}][:MAX_WAVES] if "add" in data or not kept else kept
        return _blank(request, _typed(form), kept, focus=len(kept))
    error, status = "Nothing was planned. Correct what is marked below.", 400
    if all(each.is_valid() for each in (form, *waves)):
        try:
            return redirect(create_campaign(view, parse_intent(form.as_document(waves), view.now)))
        except (InputError, RefusedError) as fault:
            error, status = fault.message, status_of(fault)
        except RedisError:
            error, status = "The fleet cannot be read just now, so nothing was planned. Try again.", 503
    return _form_page(request, form, waves, status, error=error)


def _typed(form: CampaignForm | WaveForm) -> _Fields:
    return {field.name: field.data for field in form}


def _blank(request: HttpRequest, fields: _Fields, waves: list[_Fields], **more: object) -> HttpResponse:
    """The form with these values, and no errors."""
    forms = [WaveForm(initial=each, prefix=f"wave{number}") for number, each in enumerate(waves, 1)]
    return _form_page(request, CampaignForm(initial=fields), forms, 200, **more)


def _form_page(
    request: HttpRequest, form: CampaignForm, waves: list[WaveForm], status: int, **more: object
) -> HttpResponse:
    context = {"form": form, "waves": waves, "may_add": len(waves) < MAX_WAVES, **more}
    with suppress(RedisError):
        context["versions"] = upgrade_report.versions_in(view_of(request).whole_fleet)
    return render(request, "campaigns/new.html", context, status=status)
