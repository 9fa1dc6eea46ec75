"""Gives the answer to a form an address of its own, so that Back and Reload never send the form again."""

import logging
import re
import secrets
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

import msgspec
from django import db
from django.db import transaction
from django.db.models.functions import Length
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils import timezone
from redis import RedisError

from pools.access.models import KeptForm
from pools.access.principal import Principal, principal_of
from pools.access.roles import Role, Scope
from pools.fleet.connections import redis_client
from pools.fleet.database_outage import current_outage, outage_cause, report_failure
from pools.web.visit import visit_of

logger = logging.getLogger(__name__)

PARAMETER = "kept"
KEPT_FOR = timedelta(days=7)
# For each person. The oldest go first.
MOST_FORMS = 100
MOST_BYTES = 4 * 2**20
MOST_IN_REDIS = 5
WHY_GONE = (
    f"It is kept for {KEPT_FOR.days} days, among the last {MOST_FORMS} that you sent, "
    "and only you can open it, with the access that you had then."
)
_KEY = re.compile(r"[0-9a-f]{32}")


class Kept(msgspec.Struct, frozen=True, tag=True):
    """All that a page needs to show its answer again. Showing it must change nothing."""


class _Envelope(msgspec.Struct):
    scopes: frozenset[Scope]
    value: msgspec.Raw
    clusters: frozenset[int] = frozenset()  # those that their selectors matched


_K = TypeVar("_K", bound=Kept)


def answer(
    request: HttpRequest, route: str, value: _K, show: Callable[[HttpRequest, _K], HttpResponse]
) -> HttpResponse:
    """Sends a browser to `route`, whose view calls `recall`. If nothing can be stored, it is shown here."""
    # A script has no Back, and gets its answer and status at once.
    if "text/html" in request.headers.get("Accept", "") and (key := keep(principal_of(request), value)):
        address = visit_of(request).with_selector(reverse(route, query={PARAMETER: key}))
        return HttpResponseRedirect(address, status=303)
    return show(request, value)


def keep(principal: Principal, value: Kept, key: str = "") -> str:
    """Returns its key, or "" if neither the database nor Redis takes it. Each person has their own keys."""
    key = key if _KEY.fullmatch(key) else secrets.token_hex(16)
    selected = frozenset(each.pk for each in principal.selected_clusters().all)
    envelope = _Envelope(principal.scopes, msgspec.Raw(msgspec.msgpack.encode(value)), selected)
    packed = zlib.compress(msgspec.msgpack.encode(envelope))
    if not current_outage():
        try:
            _store(principal.id, key, packed)
        except db.Error as error:
            if not outage_cause(error):
                raise
            report_failure(error)
        else:
            return key
    try:
        name = _in_redis(principal)
        pipeline = redis_client().pipeline()
        pipeline.lpush(name, key.encode() + packed)
        pipeline.ltrim(name, 0, MOST_IN_REDIS - 1)
        pipeline.expire(name, KEPT_FOR)
        pipeline.execute()
    except RedisError as error:
        logger.warning("Cannot keep a form: %s", error)
        return ""
    return key


def recall(principal: Principal, key: str, kind: type[_K]) -> _K | None:
    """None if it has expired, is someone else's, or may name what its owner can no longer see."""
    if not (_KEY.fullmatch(key) and (packed := _load(principal, key))):
        return None
    with suppress(msgspec.ValidationError):
        envelope = msgspec.msgpack.decode(zlib.decompress(packed), type=_Envelope)
        scopes_hold = all(principal.covers(Role.VIEWER, scope) for scope in envelope.scopes)
        if scopes_hold and _still_sees(principal, envelope.clusters):
            return msgspec.msgpack.decode(envelope.value, type=kind)
    return None


def _still_sees(principal: Principal, keys: frozenset[int]) -> bool:
    """A Cluster may have been relabelled since."""
    others = keys - {each.pk for each in principal.selected_clusters().all}
    known = principal.clusters.known.all if others else ()
    return all(principal.can_see(*each.id[:2]) for each in known if each.pk in others)


@transaction.atomic
def _store(owner_id: str, key: str, packed: bytes) -> None:
    now, own = timezone.now(), KeptForm.objects.filter(owner_id=owner_id)
    KeptForm.objects.filter(kept_at__lt=now - KEPT_FOR).delete()
    KeptForm.objects.bulk_create([KeptForm(owner_id=owner_id, key=key, packed=packed)], ignore_conflicts=True)
    total, surplus = 0, []
    for count, (pk, size) in enumerate(own.order_by("-pk").values_list("pk", Length("packed"))):
        total += size
        if count and (count >= MOST_FORMS or total > MOST_BYTES):
            surplus.append(pk)
    own.filter(pk__in=surplus).delete()


def _load(principal: Principal, key: str) -> bytes:
    rows = KeptForm.objects.filter(owner_id=principal.id, key=key, kept_at__gte=timezone.now() - KEPT_FOR)
    if row := rows.first():
        return bytes(row.packed)
    entries: Any = []
    with suppress(RedisError):
        entries = redis_client().lrange(_in_redis(principal), 0, -1)
    return next((each[len(key) :] for each in entries if each.startswith(key.encode())), b"")


def _in_redis(principal: Principal) -> str:
    """Holds a person's latest forms while the database cannot be written."""
    return f"capi-site:1:kept:{principal.id}"
