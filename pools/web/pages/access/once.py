"""Keeps a form from taking effect twice.

A reply that shows a secret cannot redirect, because the secret would have to be stored. So a reload sends the
form again.
"""

from datetime import timedelta

from django.contrib import messages
from django.http import HttpRequest
from django.utils import timezone

from pools.access.digests import digest_of
from pools.access.models import SentForm

# Longer than any session, after which the form's page cannot be reloaded.
_KEPT = timedelta(days=400)


def is_repeat(request: HttpRequest) -> bool:
    """Whether this form was sent before. If so, the next page says that nothing was done."""
    # Django masks the CSRF token anew for each page, so only a repeat has the same fields.
    if "csrfmiddlewaretoken" not in request.POST:
        return False
    key = f"{request.path}?{request.POST.urlencode()}"
    SentForm.objects.filter(sent_at__lt=timezone.now() - _KEPT).delete()
    _, is_first = SentForm.objects.get_or_create(digest=digest_of(key))
    if not is_first:
        messages.info(request, "That form was already sent, so nothing was made or changed again.")
    return not is_first
