"""Finds machines that are gone, by the whole or the start of a name, an address or an ID."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from pools.source.view import FleetView
from pools.timeline.aliases import names_of, term_for
from pools.timeline.models import MachineAlias, MachineLife, Place
from pools.timeline.where import pool_id
from topology.mirror.search import Hit, needle

# A machine has several terms that begin alike, such as its Node's short and long names.
_TERMS_ALIKE = 3


class DepartedHit(NamedTuple):
    life: MachineLife
    matched: str
    exact: bool


def search_departed(view: FleetView, text: str, limit: int) -> list[DepartedHit]:
    """Exact matches first, and among equals the latest to go. Each holder of a reused name is a hit."""
    if not (wanted := needle(text)):
        return []
    term, aliases = term_for(wanted), _aliases(view)
    whole = aliases.filter(term=term).order_by("-id")[:limit]
    begun = aliases.filter(term__gt=term, term__lt=term + b"\xff").order_by("term", "id")[
        : limit * _TERMS_ALIKE
    ]
    ids = dict.fromkeys(id for each in (whole, begun) for id in each.values_list("life_id", flat=True))
    hits = [_hit(life, wanted) for life in _latest_first(list(ids)[:limit])]
    return sorted(hits, key=lambda hit: not hit.exact)


def departed_named(
    view: FleetView, management: str, namespace: str, name: str, limit: int
) -> list[MachineLife]:
    """The machines that once had this name, the latest first."""
    here = _aliases(view).filter(
        life__name=name, life__place__management=management, life__place__namespace=namespace
    )
    return _latest_first(
        list(here.filter(term=term_for(name)).order_by("-id").values_list("life_id", flat=True)[:limit])
    )


def living_since(hit: Hit) -> datetime | None:
    """When the living machine that a search found was made."""
    if hit.pool is None:
        return None
    living = MachineLife.objects.filter(
        pool_id=pool_id(hit.management, hit.pool), gone_at=None, name=hit.name
    )
    return living.values_list("created_at", flat=True).first()


def _aliases(view: FleetView) -> QuerySet[MachineAlias]:
    if not (scope := view.principal.scope_filter()):
        return MachineAlias.objects.all()
    return MachineAlias.objects.filter(Exists(Place.objects.filter(scope, id=OuterRef("life__place"))))


def _latest_first(ids: list[int]) -> list[MachineLife]:
    lives = MachineLife.objects.filter(id__in=ids).select_related("place").defer("working")
    return list(lives.order_by("-gone_at", "name"))


def _hit(life: MachineLife, wanted: str) -> DepartedHit:
    matched = min((each for each in names_of(life) if wanted in each.lower()), key=len, default=life.name)
    return DepartedHit(life, matched, matched.lower() == wanted)
