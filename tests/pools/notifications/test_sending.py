import base64
import json
import socketserver
import threading
import time
from datetime import timedelta
from email import message_from_bytes
from email.utils import format_datetime

import pytest
from django.db.models import F
from django.utils import timezone

from pools.notifications import delivery
from pools.notifications.delivery import deliver_due
from pools.notifications.models import Delivery
from pools.notifications.outbox import announce


def tell(key="one", event="rollout.started", namespace="shop", management="prod", text=""):
    where = {"management": management, "namespace": namespace, "path": f"/rollouts/{key}", "labels": None}
    announce(key=key, event=event, text=text or f"About {key}.", data={"id": key}, **where)


def deliver_later():
    Delivery.objects.exclude(due=None).update(due=timezone.now())
    Delivery.objects.update(delivered_at=F("delivered_at") - delivery.PACE)
    deliver_due()


def test_a_hundred_rollouts_are_one_slack_message_and_a_hundred_events(hooks, settings):
    settings.WEBHOOK_URL, settings.SLACK_WEBHOOK_URL = f"{hooks.url}/json", f"{hooks.url}/slack"
    for number in range(100):
        tell(f"pool-{number}")

    while Delivery.objects.exclude(due=None).exists():
        deliver_due()

    (message,) = hooks.at("/slack")
    title, *lines = message["text"].splitlines()
    assert title == "*100 rollouts started*" and len(lines) == 100
    assert lines[7] == "• About pool-7. [prod/shop] <https://capi.example/rollouts/pool-7|Open>"
    assert len(hooks.at("/json")) == 100


def test_a_trickle_is_paced(hooks, route):
    route("team", slack=f"{hooks.url}/team")
    for key in "abc":
        tell(key)
        deliver_due()
    assert len(hooks.received) == 1

    deliver_later()

    assert hooks.at("/team")[1]["text"].startswith("*2 rollouts started*")


def test_a_retry_sends_the_same_group(hooks, route):
    route("team", slack=f"{hooks.url}/team")
    hooks.answers = [(None, {})]
    tell("a"), tell("b"), deliver_due()

    tell("c"), deliver_later(), deliver_later()

    first, again, last = hooks.received
    assert first.body == again.body and first.headers["Idempotency-Key"] == again.headers["Idempotency-Key"]
    assert last.body["text"].startswith("About c.")


def test_each_filter_holds_inside_a_group(hooks, route):
    route("ml", slack=f"{hooks.url}/ml", managements=["prod"], namespaces=["ml"], level="degraded")
    route("ends", events=["rollout.ended"])
    route("unlabelled", selector="team!=ml")
    tell("mine", "rollout.stalled", "ml"), tell("also", "action.failed", "ml")
    (
        tell("mild", "rollout.ended", "ml"),
        tell("theirs", "action.failed"),
        tell("far", "action.failed", "ml", "lab"),
    )

    deliver_due()

    title, *lines = hooks.at("/ml")[0]["text"].splitlines()
    assert title == "*1 rollout stalled and 1 action failed*"
    assert [line.split()[2] for line in lines] == ["mine.", "also."]
    assert [each["id"] for each in hooks.at("/ends")] == ["mild"]
    assert hooks.at("/unlabelled") == []


@pytest.mark.parametrize(("header", "seconds"), [("120", 120), ("date", 120), ("soon", 2), ("9" * 30, 3600)])
def test_retry_after_holds_the_whole_route(hooks, route, stop_the_clock, header, seconds):
    route("team")
    tell("a"), tell("b")
    now = stop_the_clock()
    date = format_datetime(now + timedelta(seconds=120), usegmt=True)
    hooks.answers = [(429, {"Retry-After": date if header == "date" else header})]
    deliver_due()

    assert len(hooks.received) == 1
    # The header's date is measured from the real clock, and the wait then from the stopped one.
    slack = 1 + time.time() - now.timestamp() if header == "date" else 0
    assert seconds - slack <= (Delivery.objects.get(key="a").due - now).total_seconds() <= seconds


def test_credentials_reach_the_proxy_and_the_receiver(hooks, settings, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("topology.proxies.is_loopback", lambda server: False)
    monkeypatch.delenv("HTTP_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", f"http://ann:p%40ss@{hooks.address}")
    settings.WEBHOOK_URL = f"http://bob:word@127.0.0.2:{hooks.server_port}/hook"
    tell(), deliver_due()

    ((path, headers, _),) = hooks.received
    assert path == f"http://127.0.0.2:{hooks.server_port}/hook"
    sent = [base64.b64decode(headers[name].split()[1]) for name in ("Proxy-Authorization", "Authorization")]
    assert sent == [b"ann:p@ss", b"bob:word"]


def test_apprise_groups_rests_after_a_429_and_tells_no_secret(hooks, route, caplog):
    caplog.set_level("WARNING")
    route("team", apprise=f"json://{hooks.address}/planted-token")
    hooks.answers = [(429, {})]
    tell("a"), tell("b", "action.failed"), deliver_due()

    waiting = Delivery.objects.get(key="a")
    assert waiting.error == "The receiver answered 429." and waiting.due - waiting.created_at >= timedelta(
        minutes=1
    )
    deliver_later()

    body = hooks.received[-1].body
    assert (body["title"], body["type"]) == ("1 rollout started and 1 action failed", "failure")
    assert body["message"].splitlines()[0] == "About a. [prod/shop] https://capi.example/rollouts/a"
    assert "planted-token" not in caplog.text + str(list(Delivery.objects.values()))


def test_teams_gets_what_fits_and_no_markup_from_a_cluster(hooks, route, monkeypatch):
    import requests

    post = requests.post  # Apprise writes https for Teams, and the receiver speaks http.
    monkeypatch.setattr(requests, "post", lambda url, **rest: post(f"{hooks.url}/teams", **rest))
    route("team", apprise=f"workflows://{hooks.address}/workflow/signature")
    for number in range(40):
        tell(f"pool-{number}", text="[click](http://elsewhere.example)")

    deliver_due()

    (card,) = map(json.dumps, (each.body for each in hooks.received))
    assert "40 rollouts started" in card and "more" in card and "[click](" not in card


def test_a_problem_that_eases_is_no_alarm(hooks, route):
    route("team", apprise=f"json://{hooks.address}/team")
    tell("a", "problem.eased"), deliver_due()

    (body,) = hooks.at("/team")
    assert (body["title"], body["type"]) == ("Problem eased", "info")


class MailServer(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mail = message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"250 ok\r\n")


def test_email_goes_through_apprise(route):
    with socketserver.TCPServer(("127.0.0.1", 0), MailServer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        port = server.server_address[1]
        route("mail", apprise=f"mailto://127.0.0.1:{port}?from=capi@ops.example&to=team@ops.example")
        tell(text="<b>Down</b>"), deliver_due()

    assert Delivery.objects.get().state == "delivered"
    assert (server.mail["To"], server.mail["Subject"]) == ("team@ops.example", "Rollout started")
    parts = {each.get_content_type(): each.get_payload(decode=True) for each in server.mail.walk()}
    assert b"<b>" not in parts.get("text/html", b"") and b"rollouts/one" in b"".join(
        filter(None, parts.values())
    )
