"""Fills the timeline with copies of one machine's whole life, as the real recorder stored it."""

import copy
import hashlib
import uuid
from datetime import timedelta

from django.db import connection, transaction

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole
from pools.fleet.selector import parse_selector
from pools.fleet.view import FleetView
from pools.history import queries
from pools.history.aliases import terms_of
from pools.history.entries import save_places
from pools.history.location import Location, ids_of, stable_id
from pools.history.models import HistoryEntry, MachineAlias, MachineLife
from pools.history.reading import TimelineFilter, TimelineSubject, read_page
from pools.history.search import search_departed
from tests.support.objects import NOW, set_condition
from tests.support.rolling import Scene, stamp
from tests.support.timeline import Worker, gone, kill_node, remediate
from topology.records import ClusterKey

PAGE = 20
PLACES = [
    Location(
        "local",
        f"team-{n % 2}",
        f"storefront-{n % 4}",
        "machinedeployment",
        f"storefront-{n}-general",
        (("n", str(n)),),
    )
    for n in range(8)
]


def whole_life():
    """A machine that came, died and was remediated, through three stages of deletion."""
    scene = Scene("MachineDeployment", 1)
    objects = scene.fleet.objects
    worker = Worker().see(objects).see(objects)
    machine = scene.add()
    machine["status"]["nodeInfo"]["osImage"] = "Ubuntu 24.04.3 LTS"
    set_condition(machine, "NodeReady", "True", since=stamp(scene.now))
    kill_node(machine, worker.see(objects).now)
    remediate(machine, worker.see(objects).wait(300).now)
    for stage in ("DrainingNode", "WaitingForInfrastructureDeletion", "DeletingNode"):
        set_condition(machine, "Deleting", "True", stage)
        worker.see(objects)
    scene.drop(machine)
    worker.see(objects).wait(30)
    life = gone()["new-1"]
    return life, list(life.entries.order_by("id"))


def instance_id(number):
    return "i-0" + hashlib.sha256(str(number).encode()).hexdigest()[:16]


def address(number):
    return f"10.0.{number % 4000 // 250}.{number % 250}"


class LongHistory:
    def __init__(self):
        self._life, self._entries = whole_life()
        self.departed = 0
        save_places(PLACES)

    def grow_to(self, entries):
        last = entries // len(self._entries)
        for start in range(self.departed, last, 500):
            self._add(range(start, min(start + 500, last)))
        self.departed = last
        return self

    @transaction.atomic
    def _add(self, numbers):
        lives = [self._copy(number) for number in numbers]
        MachineLife.objects.bulk_create(lives)
        MachineAlias.objects.bulk_create(
            MachineAlias(term=term, life=life) for life in lives for term in terms_of(life)
        )
        HistoryEntry.objects.bulk_create(
            HistoryEntry(
                key=stable_id(life.id, entry.id),
                at=entry.at + (life.gone_at - self._life.gone_at),
                machine=life,
                **{name: getattr(entry, name) for name in ("kind", "text", "by")},
                **{name: getattr(life, name) for name in ("place_id", "cluster_id", "pool_id")},
            )
            for life in lives
            for entry in self._entries
        )

    def _copy(self, number):
        life, where, ip = copy.copy(self._life), PLACES[number % len(PLACES)], address(number)
        node, name = (
            f"ip-{ip.replace('.', '-')}.eu-west-1.compute.internal",
            f"{where.pool_name}-x7k2j-{instance_id(number)[-5:]}",
        )
        vars(life).update(
            ids_of(where)._asdict(),
            id=stable_id(number),
            uid=str(uuid.UUID(int=number)),
            name=name,
            replaced_by=name,
            successor_id=stable_id(number + 1),
            node=node,
            addresses=[["InternalIP", ip], ["InternalDNS", node], ["Hostname", node]],
            provider_id=f"aws:///eu-west-1a/{instance_id(number)}",
            zone="eu-west-1a",
            instance_type="m6i.2xlarge",
            gone_at=life.gone_at + timedelta(minutes=number),
        )
        life._state = type(life._state)()
        return life


def _view(scope=EVERYTHING, selector=""):
    return FleetView(
        Principal("", "", "token", (ScopedRole(role=Role.VIEWER, scope=scope),)), parse_selector(selector)
    )


_ADMIN, _TEAM = _view(), _view(Scope("local", "team-1"))


def _page(subject=TimelineSubject(), **filters):  # noqa: B008 (immutable)
    chosen = TimelineFilter(filters)
    chosen.check()
    return read_page(_ADMIN, subject, chosen, PAGE).entries


# Each gives a page of rows.
LOOKUPS = {
    "the fleet's timeline": lambda: list(queries.entries(_ADMIN)[:PAGE]),
    "one namespace's timeline": lambda: list(queries.entries(_TEAM)[:PAGE]),
    "a selector's timeline": lambda: list(queries.entries(_view(selector="n=3"))[:PAGE]),
    "a cluster's timeline": lambda: list(
        queries.entries(_TEAM, "local", ClusterKey("team-1", "storefront-1"))[:PAGE]
    ),
    "a pool's timeline": lambda: list(queries.entries(_TEAM, "local", PLACES[1].pool)[:PAGE]),
    "a machine's timeline": lambda: list(queries.entries_of(queries.find_life(_TEAM, stable_id(1)))),
    "the oldest page of the fleet's timeline": lambda: _page(before=f"{int(NOW.timestamp()) + 1800}-0"),
    "the fleet's problems alone": lambda: _page(topic="problems"),
    "a machine's timeline with its problems": lambda: _page(
        TimelineSubject("local", PLACES[1].pool, queries.find_life(_TEAM, stable_id(1)))
    ),
    "the latest departures": lambda: list(queries.departed(_ADMIN)[:PAGE]),
    "a namespace's departures": lambda: list(queries.departed(_TEAM)[:PAGE]),
    "search by instance ID": lambda: search_departed(_TEAM, instance_id(1), PAGE),
    "search by the start of a name": lambda: search_departed(_TEAM, "storefront-1", PAGE),
}


def database_bytes():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
        else:
            cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]
