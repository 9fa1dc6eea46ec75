"""The buttons that open the action dialog, and what a pool's page shows of the log."""

import json
from collections.abc import Iterable
from typing import Any

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils.http import urlencode
from msgspec.structs import replace

from pools.actions.authorization import why_disabled
from pools.actions.log_queries import open_rollout
from pools.actions.planning import buttons, instances
from pools.actions.planning.actions import actions_on
from pools.actions.planning.build_plan import READ_ONLY
from pools.actions.planning.plan import Offer, Write
from pools.fleet.view import FleetView
from pools.web.scope import view_of
from topology.graph.joined import ClusterRecords, PoolRecords
from topology.records import Machine, PoolKey

register = template.Library()


@register.inclusion_tag("actions/_buttons.html", takes_context=True)
def pool_actions(context: template.Context, management: str, records: PoolRecords) -> dict[str, Any]:
    rollout = open_rollout(management, records)
    found = buttons.offers(records, _view(context).now, read_only=settings.READ_ONLY, rolling=bool(rollout))
    return _buttons(context, found, management, *records.key) | {"rollout": rollout}


@register.inclusion_tag("actions/_buttons.html", takes_context=True)
def machine_actions(
    context: template.Context, management: str, records: PoolRecords, machine: Machine
) -> dict[str, Any]:
    rolling = bool(open_rollout(management, records))
    found = buttons.offers(
        records, _view(context).now, machine, read_only=settings.READ_ONLY, rolling=rolling
    )
    return _buttons(context, found, management, machine.namespace, "machine", machine.name)


@register.inclusion_tag("actions/_buttons.html", takes_context=True)
def lone_machine_actions(context: template.Context, management: str, machine: Machine) -> dict[str, Any]:
    found = buttons.lone_offers(machine, _view(context).now, read_only=settings.READ_ONLY)
    return _buttons(context, found, management, machine.namespace, "machine", machine.name)


@register.inclusion_tag("actions/_buttons.html", takes_context=True)
def cluster_actions(context: template.Context, management: str, records: ClusterRecords) -> dict[str, Any]:
    found = buttons.cluster_offers(records, _view(context).now, read_only=settings.READ_ONLY)
    namespace, name = records.key
    shown = _buttons(context, found, management, namespace, "cluster", name)
    for button in shown["buttons"]:
        offer = button["offer"]
        if actions_on("cluster")[offer.action].needs_campaign(records):
            offer = replace(offer, blocked=READ_ONLY if settings.READ_ONLY else None)
            query = {"from": "cluster", "cluster": f"{management}/{namespace}/{name}"}
            button["campaign_url"] = reverse("campaign-new", query=query)
            button["why_not"] = why_disabled(_view(context).principal, offer, management, namespace)
    return shown


@register.inclusion_tag("actions/_buttons.html", takes_context=True)
def pool_action(context: template.Context, name: str, management: str, key: PoolKey) -> dict[str, Any]:
    """One button, for a page that has none of the pool's records. The preview finds what blocks it."""
    action = actions_on("pool")[name]
    blocked = READ_ONLY if settings.READ_ONLY else None
    offer = Offer(action.name, action.label, action.description, action.role, action.destructive, blocked)
    found = _buttons(context, [offer], management, *key)
    found["buttons"][0]["id"] += "-alone"
    return found


@register.inclusion_tag("actions/_bulk.html", takes_context=True)
def bulk_actions(context: template.Context, management: str, records: PoolRecords) -> dict[str, Any]:
    found = buttons.bulk_offers(records, _view(context).now, read_only=settings.READ_ONLY)
    return _buttons(context, found, management, records.key.namespace, "machine", "")


@register.inclusion_tag("actions/_pool_card.html")
def pool_activity(management: str, records: PoolRecords, log_version: int) -> dict[str, Any]:
    query = urlencode(
        {"management": management, "namespace": records.key.namespace, "pool": records.key.name}
    )
    url = reverse("pool-activity", args=[management, *records.key])
    return {"url": url, "query": query, "cue": log_version}


@register.inclusion_tag("actions/_instance.html")
def instance_commands(records: PoolRecords, provider_id: str) -> dict[str, Any]:
    return {"instance": instances.instance_commands(records, provider_id)}


@register.filter
def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@register.filter
def as_script(writes: Iterable[Write]) -> str:
    """Each command runs only if the one before it worked, so a failed mark lowers no replicas."""
    return " &&\n".join(write.command for write in writes)


def _view(context: template.Context) -> FleetView:
    return view_of(context["request"])


def _buttons(
    context: template.Context, found: Iterable[Offer], management: str, namespace: str, kind: str, name: str
) -> dict[str, Any]:
    principal = _view(context).principal
    target = {"management": management, "namespace": namespace, "kind": kind}
    return {
        "target": target,
        "buttons": [
            {
                "offer": offer,
                "id": f"{offer.action}-{kind}-{name}",
                "url": reverse("action-new", query={"action": offer.action, **target, "name": name}),
                "why_not": why_disabled(principal, offer, management, namespace),
            }
            for offer in found
        ],
    }
