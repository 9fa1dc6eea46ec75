"""Every error is a designed page, or under /api/ `{"error": {"code", "message"}}`."""

import logging
import re
import sys
from collections.abc import Callable

from django import db
from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from kombu.exceptions import OperationalError as BrokerError
from redis import RedisError

from capi_dashboard.logs import route_of
from pools.fleet.database_outage import outage_cause, report_failure, why_unwritable
from pools.fleet.errors import DomainError, ForbiddenError
from pools.fleet.selector import SelectorError
from pools.web.errors import json_error, status_of
from topology.mirror.refusals import explain_refusal

logger = logging.getLogger(__name__)

RETRY_SECONDS = "5"
MAY_HAVE_RUN = "The change may have been made. Confirm again to find out: a plan never runs twice."

# Status -> code, title, and the message to give when the cause has none of its own.
ERRORS = {
    400: ("bad_request", "That request is not valid here", "The request could not be understood."),
    401: ("unauthorized", "Sign in first", "Sign in, or send a bearer token."),
    403: ("forbidden", "You may not do that", "Your role does not allow this. An admin can change it."),
    404: ("not_found", "Not found", "It does not exist, has been deleted, or is outside your access."),
    405: ("method_not_allowed", "That cannot be done here", "This address does not take that HTTP method."),
    409: ("conflict", "Something changed meanwhile", "Reload, and retry if it still applies."),
    410: ("gone", "That has expired", "It is no longer available."),
    411: ("length_required", "The request has no length", "Send a Content-Length header."),
    413: ("too_large", "That request is too large", "The request's body is too large."),
    422: ("invalid", "That is not valid", "The request is not valid."),
    429: ("rate_limited", "Too many requests", "Wait a minute and try again."),
    500: (
        "internal_error",
        "The dashboard failed",
        "This is a fault in the dashboard, and its log has the details. If you were confirming an action, "
        "look at Activity before you try again.",
    ),
    502: ("bad_gateway", "The cluster did not answer", "The management cluster could not be reached."),
    503: ("unavailable", "Not available just now", "Try again shortly."),
}


def error_response(request: HttpRequest, status: int, message: str = "", code: str = "") -> HttpResponse:
    usual_code, title, usual_message = ERRORS.get(status, ERRORS[400 if status < 500 else 500])
    message = message or usual_message
    if is_api(request):
        return json_error(status, code or usual_code, message)
    # Rendered without the request, so that it needs neither the database nor Redis.
    retrying = status == 503 and request.method == "GET"
    context = {"status": status, "title": title, "message": message, "retrying": retrying}
    # After an outage or too many requests, Reload is the way to send the form again.
    refused = request.method == "POST" and status < 500 and status != 429
    page = render_to_string("error.html", {**context, "refused": refused, "simulated": settings.SIMULATED})
    return HttpResponse(page, status=status, headers={"Refresh": RETRY_SECONDS} if retrying else {})


def refusal_response(request: HttpRequest, error: DomainError) -> HttpResponse:
    """The response to a domain error that no view has handled."""
    if isinstance(error, SelectorError) and not is_api(request):
        return render(request, "bad_selector.html", status=400)
    return error_response(request, status_of(error, api=is_api(request)), error.message, error.code)


def is_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def outage_response(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if outage_cause(error):
        report_failure(error)
        part = "its database"
    elif isinstance(error, RedisError | BrokerError):
        part = "Redis"
    else:
        return None
    logger.error("Cannot use %s: %s", part, error, extra={"route": route_of(request)})
    unwritable = why_unwritable(error)
    cause = (
        (unwritable and f"{unwritable}, so this cannot be stored. Pages and the API can still be read.")
        or explain_refusal(error)
        or f"The dashboard cannot reach {part}, so it cannot say how the fleet is doing."
    )
    if request.path_info.endswith("/confirm"):
        # This request, or an earlier one for the same plan, may have reached the cluster.
        cause = f"{unwritable or f'The dashboard cannot use {part}'}. {MAY_HAVE_RUN}"
    elif request.method == "POST" and request.path_info.startswith("/access"):
        cause = f"{cause} Whoever had access still has it."
    message = f"{cause} Your clusters keep running. The command capi-dashboard doctor shows the cause."
    response = error_response(request, 503, message)
    response["Retry-After"] = RETRY_SECONDS
    return response


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        message = (
            "The dashboard does not answer to this host name. Set CAPI_DASHBOARD_PUBLIC_URL to the address "
            "that people use, or add the name to CAPI_DASHBOARD_ALLOWED_HOSTS."
        )
        return error_response(request, 400, message)
    return error_response(request, 400, message_of(exception))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    """For Django and its libraries. Our own code raises ForbiddenError."""
    return refusal_response(request, ForbiddenError(message_of(exception)))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error_response(request, 404, message_of(exception))


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if response := outage_response(request, error):
        return response
    logger.error("A request failed", exc_info=error, extra={"route": route_of(request)})
    return error_response(request, 500)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = (
        "Nothing was done, because the form was out of date or came from another site. Go back, reload the "
        "page and try again. Scripts should send a bearer token."
    )
    return refusal_response(request, ForbiddenError(message, "csrf_failed"))


def message_of(exception: Exception) -> str:
    # The URL resolver's 404 holds the patterns that it tried instead of a message.
    return exception.args[0] if exception.args and isinstance(exception.args[0], str) else ""


class ErrorMiddleware:
    """Gives a body to the errors that libraries send bare, such as 405, and turns outages into 503."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self.get_response(request)
        # Pages show what one person may see at one moment: no cache should replay them.
        response.setdefault("Cache-Control", "no-store")
        if response.status_code < 400 or response.streaming:
            return response
        is_json = response.get("Content-Type", "").startswith("application/json")
        if not response.content or (is_api(request) and not is_json):
            designed = error_response(request, response.status_code)
            response.content = designed.content
            response["Content-Type"] = designed["Content-Type"]
            response["Content-Length"] = len(designed.content)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if isinstance(exception, DomainError):
            return refusal_response(request, exception)
        if isinstance(exception, db.DataError) and re.search(r"NUL|\\u0000", str(exception)):
            return error_response(request, 400, "PostgreSQL cannot hold the NUL character in this request.")
        return outage_response(request, exception)
