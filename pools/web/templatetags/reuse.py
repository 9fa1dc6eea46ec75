"""Saves drawing a row again when only its neighbours have changed."""

import functools
import hashlib
import time

import msgspec
from django import template
from django.urls import get_script_prefix
from django.utils.safestring import SafeString

register = template.Library()

# A row shows ages, which the browser keeps current. Even so, none is reused for longer than this.
_KEEP_SECONDS = 30
_MOST_KEPT = 6000


@functools.lru_cache(maxsize=1)
def _kept_in(period: int) -> dict[bytes, SafeString]:
    return {}


@register.simple_tag(takes_context=True)
def reused(context: template.Context, name: str, **values: object) -> SafeString:
    """Like `include … only`. The part sees only the values, so equal values give equal text."""
    kept = _kept_in(int(time.time()) // _KEEP_SECONDS)
    key = hashlib.sha256(msgspec.msgpack.encode((name.encode(), get_script_prefix(), values))).digest()
    if (text := kept.get(key)) is None:
        assert context.template
        text = context.template.engine.get_template(name).nodelist.render(context.new(values))
        if len(kept) < _MOST_KEPT:
            kept[key] = text
    return text
