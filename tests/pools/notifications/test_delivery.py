import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connection
from django.utils import timezone

from pools.notifications.models import Delivery
from pools.notifications.outbox import announce
from pools.worker.notifications import deliver_webhooks


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((self.path, self.headers["Idempotency-Key"], body))
        status = self.server.answers.pop(0) if self.server.answers else 200
        if status is not None:  # None closes the connection without a reply
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(settings, db):
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.answers = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        settings.WEBHOOK_URL = f"{server.url}/hook/planted-token"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def tell(key="one", text="It started."):
    where = {"management": "prod", "namespace": "shop", "path": "/rollouts/abc", "labels": None}
    announce(key=key, event="rollout.started", text=text, data={"total": 4}, **where)


def keys(receiver):
    return [key for _, key, _ in receiver.received]


def deliver_later():
    Delivery.objects.exclude(due=None).update(due=timezone.now())
    deliver_webhooks()


def test_both_formats_are_sent_and_slack_gets_no_markup_from_a_cluster(receiver, settings):
    settings.SLACK_WEBHOOK_URL, settings.PUBLIC_URL = f"{receiver.url}/slack", "https://capi.example"
    tell(text="<!channel> & more")

    deliver_webhooks()

    (_, _, plain), (path, _, slack) = receiver.received
    assert plain.pop("at").endswith("Z")
    assert plain == {
        "id": "one",
        "event": "rollout.started",
        "management": "prod",
        "namespace": "shop",
        "text": "<!channel> & more",
        "url": "https://capi.example/rollouts/abc",
        "data": {"total": 4},
        "simulated": False,
    }
    assert path == "/slack"
    assert slack["text"] == "&lt;!channel&gt; &amp; more [prod/shop] <https://capi.example/rollouts/abc|Open>"


def test_nothing_is_queued_without_a_webhook(db):
    tell()

    assert not Delivery.objects.exists()


def test_the_same_news_is_sent_once(receiver):
    for _ in range(2):
        tell()
        deliver_later()

    assert keys(receiver) == ["one"]


def test_failures_are_retried_later_and_in_order(receiver, stop_the_clock, caplog):
    receiver.answers = [503, None, 429]
    tell("one")
    tell("two")
    stop_the_clock()

    deliver_webhooks()
    assert keys(receiver) == ["one"]
    assert Delivery.objects.get(key="one").due >= Delivery.objects.get(key="two").due + timedelta(seconds=2)
    for _ in range(3):
        deliver_later()

    assert keys(receiver) == ["one"] * 4 + ["two"]
    assert {each.state for each in Delivery.objects.all()} == {"delivered"}
    assert "answered 503" in caplog.text
    assert "planted-token" not in caplog.text


@pytest.mark.parametrize("status", [400, 307])
def test_a_rejected_message_is_given_up_on_and_no_redirect_is_followed(receiver, status):
    receiver.answers = [status] * 3
    tell("one")
    tell("two")

    for _ in range(3):
        deliver_later()

    assert [each.state for each in Delivery.objects.order_by("pk")] == ["abandoned", "delivered"]
    assert {path for path, _, _ in receiver.received} == {"/hook/planted-token"}


def test_a_failing_destination_does_not_hold_up_the_other(receiver, settings):
    settings.SLACK_WEBHOOK_URL, receiver.answers = f"{receiver.url}/slack", [500]
    tell()

    deliver_webhooks()

    assert {each.destination: each.state for each in Delivery.objects.all()} == {
        "json": "pending",
        "slack": "delivered",
    }


def test_workers_that_race_send_each_once(transactional_db, receiver):
    for number in range(10):
        tell(str(number))

    def work(_):
        while Delivery.objects.exclude(due=None).exists():
            deliver_webhooks()
        connection.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))

    assert keys(receiver) == [str(number) for number in range(10)]
