"""Stops a schedule. The list of campaigns, and each of its runs, shows it."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from pools.campaigns.schedules.controls import stop_schedule
from pools.campaigns.schedules.visibility import load_schedule
from pools.fleet.errors import AnswerError, ConflictError
from pools.web.visit import view_of


@require_POST
def stop(request: HttpRequest, schedule_id: UUID) -> HttpResponse:
    part = load_schedule(view_of(request), schedule_id)
    try:
        stop_schedule(part.view.principal, part.schedule, request.POST.get("reason", ""))
    except AnswerError as refusal:
        messages.error(request, f"Not stopped. {refusal.message}")
    except ConflictError:
        pass  # After a second click it is stopped already, which is what was asked for.
    return redirect(part.schedule)
