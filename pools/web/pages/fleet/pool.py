"""A pool's page."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_safe

from pools.actions.log_queries import pool_log_version
from pools.actions.planning.instances import instance_commands
from pools.fleet.errors import DomainError
from pools.fleet.view import FleetView
from pools.status.state.behaviour import behaviour_of
from pools.status.state.members import Member
from pools.status.state.replica_owners import replica_owners
from pools.status.summary import PoolSummary
from pools.web.exports import csv_response
from pools.web.gone import says_when_gone
from pools.web.links import object_url
from pools.web.live.rendering import render_live
from pools.web.pages.action_buttons import bulk_buttons, pool_buttons
from pools.web.pages.activity.activity import activity_card
from pools.web.pages.fleet.graph import draw
from pools.web.pages.fleet.graph_status import VertexStatuses
from pools.web.pages.fleet.tiles import tiles
from pools.web.pages.problems.next_steps import with_next_steps
from pools.web.scope import view_of
from topology.graph.joined import PoolRecords
from topology.graph.tree import pool_tree
from topology.mirror.reader import PoolData
from topology.providers.instances import console_name, parse_provider_id
from topology.records import PoolKey, Ref

PAGE_SIZE = 25
# Beyond these, ready machines fold into one vertex of the graph, and into one row of a table that has
# other machines to show and would take several pages.
MOST_READY_ROWS = 12
MOST_READY_VERTICES = 6


@require_safe
@says_when_gone("pool")
def page(request: HttpRequest, management: str, namespace: str, kind: str, name: str) -> HttpResponse:
    view, key = view_of(request), PoolKey(namespace, kind.lower(), name)
    if request.GET.get("format") == "csv":
        return _export(request, view.pool(management, key))
    try:
        version = view.pool_version(management, key)
    except DomainError:
        # A pool that could not be read still has the page that any object has.
        if not view.locate(management, *key) or "X-Revision" in request.headers:
            raise
        return redirect(object_url(management, Ref("", key.kind, namespace, name)))
    logged = pool_log_version(management, *key)
    return render_live(
        request,
        "pool/page.html",
        (version, logged),
        lambda: _context(request, management, view.pool(management, key), logged),
        audience=view.principal.scoped_roles,
    )


def _members(view: FleetView, pool: PoolData[PoolSummary]) -> list[Member]:
    members = view.members(pool)
    return sorted(
        members, key=lambda member: (not member.state.problem, member.quiet, member.up_to_date is not False)
    )


def _context(
    request: HttpRequest, management: str, pool: PoolData[PoolSummary], logged: int
) -> dict[str, Any]:
    view = view_of(request)
    records, progress, members = pool.records, pool.summary.progress, _members(view, pool)
    statuses = VertexStatuses([(pool, members)], live=pool.status.state == "live")
    return {
        "management": management,
        "status": pool.status,
        "summary": pool.summary,
        "records": records,
        "behaviour": behaviour_of(records),
        "pool": records.pool,
        "key": records.key,
        "actions": pool_buttons(view, management, records),
        "bulk": bulk_buttons(view, management, records) if records.has_machines else None,
        "findings": with_next_steps(view, management, records.key, pool.summary.findings),
        "activity": activity_card(management, records.key, logged),
        "zones": (records.infra_pool.zones if records.infra_pool else ()) or records.pool.zones,
        "strategy": (records.infra_pool or records.pool).strategy,
        "controllers": replica_owners(records),
        # The panel's period is in this page's query, and a stream knows a region only by its address.
        "rollout_url": reverse("pool-rollout", args=[management, *records.key], query=request.GET),
        "rollout_cue": f"{pool.status.state} {progress.state} {progress.id} {request.GET.urlencode()}",
        "graph": draw(request, management, pool_tree(records), statuses, MOST_READY_VERTICES),
        **(
            _table(request, records, members)
            if records.has_machines or records.nodes_visible
            else _lists(request, records)
        ),
    }


def _table(request: HttpRequest, records: PoolRecords, members: list[Member]) -> dict[str, Any]:
    rows = _chosen(request, members)
    quiet = sum(member.quiet for member in rows)
    crowded = MOST_READY_ROWS < quiet < len(rows) and len(rows) > PAGE_SIZE
    folded = quiet if crowded and not (request.GET.get("state") or request.GET.get("q")) else 0
    if folded:
        rows = [member for member in rows if not member.quiet]
    states = Counter(member.state.state for member in members)
    page = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    one_instance = len(page) == 1 and not records.has_machines
    return {
        "members": members,
        "states": list(states.items()),
        "tiles": tiles(members) if len(members) > MOST_READY_ROWS else "",
        "folded": folded,
        "page": page,
        "by_hand": instance_commands(records, page[0].provider_id) if one_instance else None,
    }


def _chosen(request: HttpRequest, members: list[Member]) -> list[Member]:
    state, text = request.GET.get("state", ""), request.GET.get("q", "").strip().lower()
    if state not in ("", "all"):
        members = [member for member in members if member.state.state == state]
    if text:
        members = [each for each in members if text in _text_of(each)]
        # An instance has no page of its own, so a link to the one that ends in /1 must not also show /10.
        members = [each for each in members if not each.machine and text in _text_of(each).split()] or members
    return members


def _text_of(member: Member) -> str:
    names = member.name, member.node_name, member.provider_id, console_name(member.provider_id)
    return " ".join((*names, member.zone, member.version, *(each for _, each in member.addresses))).lower()


def _matching(request: HttpRequest, names: Iterable[str]) -> list[str]:
    text = request.GET.get("q", "").strip().lower()
    found = [each for each in names if text in f"{each} {console_name(each)}".lower()]
    return [each for each in found if text in (each.lower(), console_name(each).lower())] or found


def _lists(request: HttpRequest, records: PoolRecords) -> dict[str, Any]:
    """The Nodes and provider IDs of a pool without Machines. The two lists cannot be paired."""
    provider_ids = _matching(request, records.pool.provider_ids)
    node_names = _matching(request, records.pool.node_names)
    longer = max(len(provider_ids), len(node_names))
    page = Paginator(range(longer), PAGE_SIZE).get_page(request.GET.get("page"))
    shown = slice(max(page.start_index() - 1, 0), page.end_index())
    instances = [*map(parse_provider_id, provider_ids[shown])]
    return {
        "page": page,
        "instances": instances,
        "by_hand": instance_commands(records, instances[0].provider_id) if len(instances) == 1 else None,
        "node_names": node_names[shown],
    }


def _export(request: HttpRequest, pool: PoolData[PoolSummary]) -> HttpResponse:
    name, records = f"{pool.summary.name}-machines", pool.records
    if not (records.has_machines or records.nodes_visible):
        listed = [("provider_id", each) for each in _matching(request, records.pool.provider_ids)]
        listed += [("node", each) for each in _matching(request, records.pool.node_names)]
        return csv_response(name, ["type", "value"], listed)
    fields = ["name", "node_name", "provider_id", "address", "zone", "instance_type", "version", "up_to_date"]
    fields += ["marked", "created"]
    return csv_response(
        name,
        [*fields, "state", "cause"],
        (
            [*(getattr(member, field) for field in fields), member.state.label, member.state.cause]
            for member in _chosen(request, _members(view_of(request), pool))
        ),
    )
