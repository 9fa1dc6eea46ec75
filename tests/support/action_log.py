"""Rows of the action log, and the ways to read them back."""

import csv
import io
from datetime import timedelta

from django.http import QueryDict
from django.test import Client
from django.utils import timezone

from pools.access.principal import principal_of_user
from pools.actions.log_search import index_action
from pools.actions.models import Action
from pools.web.live.rendering import render_section
from pools.web.live.sections import Input
from pools.web.pages.activity.activity import activity_section
from pools.web.visit import Visit
from tests.support.people import bearer
from topology.records import PoolKey


def logged(name="web", hours_ago=0, **fields):
    usual = {
        "action": "scale",
        "management": "prod",
        "namespace": "shop",
        "kind": "machinepool",
        "names": [name],
        "pool_kind": "machinepool",
        "pool_name": name,
        "author": "on-call",
        "state": "succeeded",
        "at": timezone.now() - timedelta(hours=hours_ago),
    }
    action = Action.objects.create(**usual | fields)
    index_action(action)
    return action


def listed(query="", scope=None):
    answer = Client(headers=bearer("viewer", scope)).get(f"/api/v1/actions?{query}").json()
    return [item["target"]["name"] for item in answer["items"]]


def exported(client, query=""):
    return list(csv.DictReader(io.StringIO(client.get(f"/activity.csv?{query}").text, newline="")))


def pool_activity(client, name):
    """The card on the page of a pool of prod/shop, which needs no mirror."""
    visit = Visit(principal_of_user(client.user), "/", QueryDict())
    key = PoolKey("shop", "machinepool", name)
    section = activity_section(visit, "pool/page.html", "prod", key, Input((), 1))
    return render_section(section, visit).html
