"""Rows of the action log, and the ways to read them back."""

import csv
import io
from datetime import timedelta

from django.test import Client
from django.utils import timezone

from pools.actions.log_search import index_action
from pools.actions.models import Action
from tests.support.people import bearer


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
