"""Fills the action log, and opens the Activity page on it."""

import uuid
from datetime import timedelta
from functools import partial

from django.db import connection, transaction
from django.test import RequestFactory
from django.utils import timezone

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole
from pools.actions.log_search import SEARCHED, folded_words, fragments_of
from pools.actions.models import Action, SearchedText
from pools.web.pages.activity.activity import activity
from tests.support.long_history import instance_id

_STATES = ["succeeded"] * 16 + ["refused", "refused", "failed", "cancelled"]


class LongLog:
    def __init__(self):
        self.size, self._now = 0, timezone.now()
        self.lookups = {
            "Activity": _open,
            "one namespace's Activity": partial(_open, Scope("local", "team-1")),
            "the last 12 hours": partial(_open, hours=12),
            "the cancelled actions": partial(_open, state="cancelled"),
            "search by instance ID": partial(_open, q=instance_id(7)),
            "search for a common word": partial(_open, q="stÖrung"),
            "search that finds nothing": partial(_open, q="nowhere", found=False),
        }

    @transaction.atomic
    def grow_to(self, size):
        for start in range(self.size, size, 1000):
            actions = Action.objects.bulk_create(map(self._action, range(start, min(start + 1000, size))))
            words = {each.pk: folded_words(getattr(each, name) for name in SEARCHED) for each in actions}
            SearchedText.objects.bulk_create(
                SearchedText(action_id=id, text=" ".join(each)) for id, each in words.items()
            )
            with connection.cursor() as cursor:  # millions of rows, for which models are too slow
                cursor.executemany(
                    "INSERT INTO actions_searchfragment (action_id, fragment) VALUES (%s, %s)",
                    [(id.hex, piece) for id, each in words.items() for piece in fragments_of(each)],
                )
        self.size = size
        return self

    def _action(self, number):
        at, pool = self._now - timedelta(minutes=10 * number), f"web-{number % 8}"
        machine = f"{pool}-{instance_id(number)[-5:]}"
        return Action(
            id=uuid.UUID(int=number),
            action=("replace", "remove", "mark")[number % 3],
            management="local",
            namespace=f"team-{number % 2}",
            kind="machine",
            names=[machine],
            pool_kind="machinedeployment",
            pool_name=pool,
            author="ana",
            reason="Störung" if number % 3 else "Disk errors",
            keywords=f"{machine} {instance_id(number)}",
            state=_STATES[number % len(_STATES)],
            at=at,
            finished_at=at,
        )


def _open(scope=EVERYTHING, found=True, **query):
    request = RequestFactory().get("/activity", query, headers={"X-Revision": "none"})
    request.principal = Principal("", "", "token", (ScopedRole(role=Role.VIEWER, scope=scope),))
    response = activity(request)
    assert (b'class="log"' in response.content) == found
    return response
