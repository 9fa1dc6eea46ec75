"""Sends the outbox, in order, at least once. Any number of workers may run this at the same time."""

import logging
import time
from datetime import timedelta
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from django.utils import timezone

from pools.webhooks.models import Delivery
from pools.webhooks.outbox import destinations

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
RUN_SECONDS = 5  # then the task returns, to free the worker's thread
CLAIM = timedelta(seconds=60)  # after this, the sender is assumed dead
LONGEST_WAIT_SECONDS = 300
GIVE_UP = timedelta(days=1)
# A receiver that rejects one message must not keep the others waiting for a day.
REJECTED_ATTEMPTS = 3
TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class DeliveryFailure(NamedTuple):
    message: str
    rejected: bool = False


def deliver_due() -> None:
    for destination, url in destinations().items():
        deadline = time.monotonic() + RUN_SECONDS
        while time.monotonic() < deadline and (delivery := _claim(destination)):
            _settle(delivery, _post(url, delivery))


def _claim(destination: str) -> Delivery | None:
    """Only the oldest is ever sent, so that "finished" cannot overtake "started"."""
    now, pending = timezone.now(), Delivery.objects.filter(destination=destination, due__isnull=False)
    first = pending.order_by("pk").first()
    if first is None or first.due is None or first.due > now:
        return None
    # Two workers can read the same row, but the UPDATE matches for only one.
    claimed = pending.filter(pk=first.pk, attempts=first.attempts).update(
        due=now + CLAIM, attempts=first.attempts + 1
    )
    first.attempts += 1
    return first if claimed else None


def _post(url: str, delivery: Delivery) -> DeliveryFailure | None:
    """Sends one notification. Errors never quote the URL, which is a secret, or the reply."""
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": delivery.key,
        "User-Agent": "capi-dashboard",
    }
    try:
        with _connections(url) as connections:
            response = connections.request(
                "POST",
                url,
                body=delivery.body.encode(),
                headers=headers,
                timeout=TIMEOUT_SECONDS,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            response.close()
    except urllib3.exceptions.HTTPError as error:
        return DeliveryFailure(f"The receiver could not be reached ({type(error).__name__}).")
    status = response.status
    if HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        return None
    rejected = status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in TRY_AGAIN
    return DeliveryFailure(f"The receiver answered {status}.", rejected)


def _connections(url: str) -> urllib3.PoolManager:
    parts = urlsplit(url)
    host, proxy = parts.hostname or "", getproxies().get(parts.scheme)
    direct = not proxy or host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host)
    return urllib3.PoolManager() if direct else urllib3.ProxyManager(str(proxy))


def _settle(delivery: Delivery, failure: DeliveryFailure | None) -> None:
    now, row = timezone.now(), Delivery.objects.filter(pk=delivery.pk)
    if failure is None:
        row.update(delivered_at=now, due=None, error="")
        return
    hopeless = now - delivery.created_at > GIVE_UP or (
        failure.rejected and delivery.attempts >= REJECTED_ATTEMPTS
    )
    wait = timedelta(seconds=min(2**delivery.attempts, LONGEST_WAIT_SECONDS))
    row.update(due=None if hopeless else now + wait, error=failure.message)
    logger.warning(
        "Webhook %s: %s %s", delivery, failure.message, "Giving up." if hopeless else "It will be retried."
    )
