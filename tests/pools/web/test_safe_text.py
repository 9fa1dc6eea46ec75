"""A cluster's text, by each way out that is not a page."""

import csv
import io
import json
import logging
from datetime import UTC, datetime

import pytest

from capi_dashboard.logs import JsonFormatter, TextFormatter
from capi_dashboard.terminal.text import plain
from pools.notifications.messages import Notification, delivery_of
from pools.notifications.routes import NotificationRoute
from pools.web.exports import csv_response
from pools.web.timeline_rows import as_markdown

KEPT = "東京👩\u200d💻"
TEXT = f"\x1b]0;title\x07 \x9b2J \u202egpj \u2066 {KEPT}"


def notification(format):
    news = Notification(
        key="1",
        event="action.failed",
        level="failed",
        management="prod",
        namespace="shop",
        text=TEXT,
        path="/",
        data={"findings": [{"message": TEXT}]},
        at=datetime.now(UTC),
    )
    return delivery_of(news, NotificationRoute("team", format, "", frozenset())).body


def logged(formatter):
    error = ValueError(TEXT)
    fields = {"msg": TEXT, "levelname": "ERROR", "cause": error, "exc_info": (ValueError, error, None)}
    return formatter.format(logging.makeLogRecord(fields))


def decoded(text):
    return json.dumps(json.loads(text), ensure_ascii=False).replace("\\u001b", "\x1b")


WAYS_OUT = {
    "csv": lambda: csv_response("pools", ["why"], [[TEXT]]).text,
    "markdown": lambda: as_markdown(TEXT, [TEXT], []),
    "slack": lambda: decoded(notification("slack")),
    "apprise": lambda: decoded(notification("apprise")),
    "webhook": lambda: decoded(notification("json")),
    "text log": lambda: logged(TextFormatter()),
    "json log": lambda: decoded(logged(JsonFormatter())),
    "terminal": lambda: plain(TEXT),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_escapes_and_overrides_are_spelt_out_and_the_rest_survives(way):
    written = WAYS_OUT[way]()
    assert not set(written) & set("\x1b\x07\x9b\u202e\u2066")
    assert r"\u202egpj" in written and KEPT in written


def test_a_cell_keeps_its_lines_and_is_never_a_formula():
    response = csv_response("pools", [], [["a\nb", "=1", "\r=1", "\u200b=1", -1, None]])
    assert list(csv.reader(io.StringIO(response.text)))[1] == ["a\nb", "'=1", r"'\r=1", r"\u200b=1", "-1", ""]
