"""The form that plans a campaign, filled in from the page that led to it."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django import db
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST
from msgspec.structs import replace
from redis import RedisError

from pools.campaigns.intent import MAX_CHOSEN, MAX_WAVES, parse_intent
from pools.campaigns.models import Campaign
from pools.campaigns.planning.preview import create_campaign
from pools.campaigns.values import in_words
from pools.campaigns.visibility import load_campaign
from pools.fleet import listing
from pools.fleet.clusters import select_clusters
from pools.fleet.database_outage import report_failure, why_unwritable
from pools.fleet.errors import InputError, NotFoundError, RefusedError
from pools.fleet.view import FleetView
from pools.history.rollouts import upgrade_report
from pools.status.wording import counted, listed
from pools.web.errors import status_of
from pools.web.kept_forms import PARAMETER, WHY_GONE, Kept, answer, keep, recall
from pools.web.pages.campaigns import value_rows
from pools.web.pages.campaigns.forms import CampaignForm, WaveForm, fields_of
from pools.web.selection import resolve_selection
from pools.web.visit import view_of

_Fields = dict[str, Any]


class Draft(Kept, frozen=True):
    fields: _Fields
    waves: tuple[_Fields, ...] = ({},)
    notes: tuple[str, ...] = ()
    focus: int = 0
    """The number of the wave that takes the focus."""
    at_values: bool = False
    """The last row of values takes the focus."""
    error: str = ""
    status: int = 200
    campaign: UUID | None = None
    """The preview that was made from it."""


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    view = view_of(request)
    if request.method == "POST":
        return _submitted(request)
    if PARAMETER in request.GET:
        gone = Draft({}, notes=(f"That form is no longer here, so this one is new. {WHY_GONE}",), status=404)
        return _show(request, recall(view.principal, request.GET[PARAMETER], Draft) or gone)
    if "like" in request.GET:
        fields, waves = _like(view, request.GET["like"])
        return _show(request, Draft(fields, tuple(waves)))
    if rows := value_rows.linked_rows(request.GET.dict()):
        return _show(request, _for_values(request, rows))
    return _show(request, Draft(_carried_over(request)))


@require_POST
def from_selection(request: HttpRequest) -> HttpResponse:
    """Opens the form with the machines that were ticked. Nothing is planned."""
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
        "ticks": " ".join(each.id for each in chosen),
    }
    return answer(request, "campaign-new", Draft(fields, notes=tuple(notes)), _show)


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
        case "fleet":
            pools = listing.select(view.fleet.pools, query)
            key = "image" if query.get("image") else "instance_type"
            by_value = listing.select(view.fleet.pools, {key: query.get(key)})
            chosen, narrowed = {row.cluster_id for row in pools}, len(pools) < len(by_value)
            fields["versions"] = ""
        case _:
            return fields
    if narrowed and not chosen:
        raise InputError("No cluster matches those filters, so there is nothing to start a campaign on.")
    return fields | {"clusters": "\n".join(sorted(map("/".join, chosen))) if narrowed else ""}


def _for_values(request: HttpRequest, rows: list[value_rows.ValueRow]) -> Draft:
    fields, notes = _carried_over(request), []
    # On the fleet's list, an instance type beside an image is one more filter.
    rows = rows[:1] if request.GET.get("from") == "fleet" else rows
    with suppress(RedisError):
        rows = value_rows.as_the_fleet_spells(rows, view_of(request).fleet)
    if fields.get("clusters"):
        notes.append("The list's other filters became a list of clusters, each with all its pools.")
    name = f"New {listed([in_words(row.what) for row in rows])}"[:100]
    return Draft(fields | {"name": name, "kind": "set", "values": rows}, notes=tuple(notes), at_values=True)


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
    draft = Draft(_typed(form), tuple(map(_typed, waves)))
    if "add-value" in data:
        _keep_for_back(request, draft)
        fields = draft.fields | {"values": value_rows.with_another(draft.fields["values"])}
        return answer(request, "campaign-new", replace(draft, fields=fields, at_values=True), _show)
    if "add" in data or "remove" in data:
        _keep_for_back(request, draft)
        kept = tuple(_typed(each) for each in waves if each.prefix != data.get("remove"))
        kept = (*kept, {})[:MAX_WAVES] if "add" in data or not kept else kept
        return answer(request, "campaign-new", replace(draft, waves=kept, focus=len(kept)), _show)
    error, status = "Nothing was planned. Correct what is marked below.", 400
    if all(each.is_valid() for each in (form, *waves)):
        try:
            campaign = create_campaign(view, parse_intent(form.as_document(waves), view.now))
        except (InputError, RefusedError) as fault:
            error, status = fault.message, status_of(fault)
        except RedisError:
            error, status = "The fleet cannot be read just now, so nothing was planned. Try again.", 503
        except db.Error as fault:
            if not (cause := why_unwritable(fault)):
                raise
            report_failure(fault)
            error, status = f"{cause}, so this cannot be stored, and nothing was planned.", 503
        else:
            _keep_for_back(request, replace(draft, campaign=campaign.id))
            return redirect(campaign)
    _keep_for_back(request, draft)
    return answer(request, "campaign-new", replace(draft, error=error, status=status), _show)


def _keep_for_back(request: HttpRequest, draft: Draft) -> None:
    """static/js/campaigns.js has put this key in the address of the page that sent the form."""
    if key := request.GET.get(PARAMETER):
        keep(view_of(request).principal, draft, key)


def _typed(form: CampaignForm | WaveForm) -> _Fields:
    return {field.name: field.data for field in form}


def _show(request: HttpRequest, draft: Draft) -> HttpResponse:
    """Only a draft with an error has its fields checked."""
    form, waves = CampaignForm(draft.fields if draft.error else None, initial=draft.fields), []
    for number, fields in enumerate(draft.waves, 1):
        data = {f"wave{number}-{name}": value for name, value in fields.items()} if draft.error else None
        waves.append(WaveForm(data, initial=fields, prefix=f"wave{number}"))
    notes = list(draft.notes)
    if draft.campaign and Campaign.objects.filter(pk=draft.campaign).exclude(confirmed_at=None).exists():
        notes.append("You have already started a campaign from this form. A preview would plan another.")
    context = {
        "form": form,
        "waves": waves,
        "may_add": len(waves) < MAX_WAVES,
        "notes": notes,
        "focus": draft.focus,
        "arrive_at_values": draft.at_values,
        "value_choices": value_rows.choices(),
        "error": draft.error,
    }
    with suppress(RedisError):
        context["versions"] = upgrade_report.versions_in(view_of(request).whole_fleet)
        context["known_values"] = value_rows.suggestions(view_of(request).whole_fleet)
    return render(request, "campaigns/new.html", context, status=draft.status)
