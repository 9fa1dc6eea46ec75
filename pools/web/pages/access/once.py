"""Keeps a form from taking effect twice, and lets its repeat show the same secret.

A browser drops the reply to the first half of a double click. A reload also sends a form again, because a
reply that shows a secret cannot redirect without storing it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest
from django.utils import timezone

from pools.access.digests import digest_of, new_secret, secret_from
from pools.access.models import SentForm

DOUBLE_CLICK = timedelta(minutes=1)
# Longer than any session, after which the form's page cannot be reloaded.
_KEPT = timedelta(days=400)


class Sending(NamedTuple):
    is_first: bool
    secret: str
    """For whatever the form makes. A prompt repeat gets the same one, and a later repeat gets ""."""


def form_key(request: HttpRequest) -> str:
    """Text that only a repeat of this form shares, and that only its browser knows. "" for a script."""
    # Django masks the CSRF token anew for each page, so only a repeat has the same fields.
    return f"{request.path}?{request.POST.urlencode()}" if request.POST.get("csrfmiddlewaretoken") else ""


@contextmanager
def once(request: HttpRequest) -> Iterator[Sending]:
    """Act only if `is_first`. A repeat waits for the first, and takes its place if that one raised."""
    with transaction.atomic():
        if not (key := form_key(request)):
            yield Sending(True, new_secret())
            return
        now = timezone.now()
        SentForm.objects.filter(sent_at__lt=now - _KEPT).delete()
        sent, is_first = SentForm.objects.get_or_create(digest=digest_of(key))
        secret = secret_from(f"{request.session.session_key} {key}")
        yield Sending(is_first, secret if now - sent.sent_at < DOUBLE_CLICK else "")
    if not is_first:
        messages.info(request, "That form was already sent. It took effect once.")
