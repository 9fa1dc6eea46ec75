"""A pool's page."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_safe

from pools.actions.log_queries import pool_log_version
from pools.actions.planning.instances import instance_commands
from pools.fleet.errors import DomainError
from pools.status.machine_rows import MachineRow
from pools.status.state.behaviour import behaviour_of
from pools.status.state.replica_owners import replica_owners
from pools.status.summary import PoolSummary
from pools.web.exports import csv_response
from pools.web.gone import says_when_gone
from pools.web.links import object_url
from pools.web.live.rendering import render_live
from pools.web.pages.action_buttons import pool_buttons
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


def _worst_first(rows: list[MachineRow]) -> list[MachineRow]:
    return sorted(
        rows, key=lambda row: (not row.state.problem, row.quiet, row.status.up_to_date is not False)
    )


def _context(
    request: HttpRequest, management: str, pool: PoolData[PoolSummary], logged: int
) -> dict[str, Any]:
    view = view_of(request)
    records, progress, members = pool.records, pool.summary.progress, _worst_first(view.rows(pool))
    actions, bulk = pool_buttons(view, management, records)
    statuses = VertexStatuses([(pool, members)], live=pool.status.state == "live")
    return {
        "management": management,
        "status": pool.status,
        "summary": pool.summary,
        "records": records,
        "behaviour": behaviour_of(records),
        "pool": records.pool,
        "key": records.key,
        "actions": actions,
        "bulk": bulk if records.has_machines else None,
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
            _table(request, pool, members)
            if records.has_machines or records.nodes_visible
            else _lists(request, records)
        ),
    }


def _table(request: HttpRequest, pool: PoolData[PoolSummary], members: list[MachineRow]) -> dict[str, Any]:
    records, rows = pool.records, _chosen(request, pool) if request.GET else members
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
        "lines": [(row, node.ref if (node := records.nodes.get(row.provider_id)) else None) for row in page],
        "by_hand": instance_commands(records, page[0].provider_id) if one_instance else None,
    }


def _chosen(request: HttpRequest, pool: PoolData[PoolSummary]) -> list[MachineRow]:
    state, rows = request.GET.get("state", ""), view_of(request).rows(pool, request.GET.get("q", ""))
    return _worst_first([row for row in rows if state in ("", "all", row.state.state)])


def _matching(request: HttpRequest, names: Iterable[str]) -> list[str]:
    text = request.GET.get("q", "").strip().lower()
    found = [each for each in names if text in f"{each} {console_name(each)}".lower()]
    return [each for each in found if text in (each.lower(), console_name(each).lower())] or found


def _lists(request: HttpRequest, records: PoolRecords) -> dict[str, Any]:
    """The Nodes and provider IDs of a pool without Machines. The two lists cannot be paired."""
    provider_ids = _matching(request, records.provider_ids)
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
        listed = [("provider_id", each) for each in _matching(request, records.provider_ids)]
        listed += [("node", each) for each in _matching(request, records.pool.node_names)]
        return csv_response(name, ["type", "value"], listed)
    columns = {
        "name": "name",
        "node_name": "node",
        "provider_id": "provider_id",
        "address": "address",
        **{each: f"build.{each}" for each in ("zone", "instance_type", "version")},
        **{each: f"status.{each}" for each in ("up_to_date", "marked")},
        "created": "created_at",
        "state": "state.label",
        "cause": "state.cause",
    }
    return csv_response(name, [*columns], map(attrgetter(*columns.values()), _chosen(request, pool)))
