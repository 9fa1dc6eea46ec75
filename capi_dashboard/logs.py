"""One line per event, as JSON or as text. Whatever is passed as `extra=` becomes a field."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse

from topology.text import safe_text, safe_values

logger = logging.getLogger(__name__)

# Django and Celery attach whole requests and task arguments to their records.
NOT_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "request", "data"}


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in NOT_FIELDS}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            **_fields(record),
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(safe_values(msgspec.to_builtins(event, enc_hook=str))).decode()


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={value}" for name, value in _fields(record).items())
        line = (
            f"{self.formatTime(record, '%H:%M:%S')} {record.levelname.lower()}: {record.getMessage()}{fields}"
        )
        # Text from a cluster must not forge a line or drive the terminal.
        trace = f"\n{self.formatException(record.exc_info)}" if record.exc_info else ""
        return safe_text(line) + safe_text(trace, lines=True)


class RequestLogMiddleware:
    """Logs the route rather than the path, which for a sign-in link is a secret."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        started = time.monotonic()
        response = self.get_response(request)
        # Open tabs poll every few seconds, which would bury everything else.
        level = logging.DEBUG if request.method in ("GET", "HEAD") else logging.INFO
        if logger.isEnabledFor(level):
            fields = {
                "method": request.method,
                "route": route_of(request),
                "status": response.status_code,
                "ms": round((time.monotonic() - started) * 1000),
            }
            logger.log(level, "request", extra=fields)
        return response


def route_of(request: HttpRequest) -> str | None:
    return f"/{request.resolver_match.route}" if request.resolver_match else None
