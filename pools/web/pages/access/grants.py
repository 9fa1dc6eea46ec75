"""The page that gives and removes roles."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from pools.access.accounts import LastAdmin, keeping_an_admin
from pools.access.forms import GrantForm
from pools.access.models import Grant, scope_columns
from pools.access.principal import configured_group_roles
from pools.fleet.scopes import read_scope
from pools.web.pages.access.common import (
    admin_of,
    administered,
    announce,
    empty_scopes,
    page_of,
    suggested_scopes,
    warn_of_slips,
)
from pools.web.pages.access.once import once


@require_http_methods(["GET", "HEAD", "POST"])
def grants(request: HttpRequest) -> HttpResponse:
    admin = admin_of(request)
    form = GrantForm(admin, request.POST if request.method == "POST" else None, read_scope)
    form.initial["name"] = request.GET.get("name")
    if form.is_valid():
        data = form.cleaned_data
        fields = {
            "user": data.get("user"),
            "group": data["name"] if data["holder"] == "group" else "",
            "role": data["role"],
            **scope_columns(data["scope"]),
        }
        with once(request) as sending:
            if sending.is_first:
                existing = Grant.objects.filter(**fields).first()
                grant = existing or Grant.objects.create(**fields, created_by=admin.name)
        if sending.is_first:
            announce(request, f"Granted {grant}.")
        warn_of_slips(request, data["scope"])
        return redirect("access")
    rows = administered(admin, Grant.objects.all()).select_related("user")
    page = page_of(request, rows.order_by("management", "namespace", "group", "user__username", "pk"))
    configured = [entry for entry in configured_group_roles() if admin.administers(entry[1].scope)]
    context = {
        "tab": "grants",
        "form": form,
        "page": page,
        "empty_scopes": empty_scopes(admin, [*page, *(scoped_role for _, scoped_role in configured)]),
        "configured": configured,
        "scopes": suggested_scopes(admin),
    }
    return render(request, "access/grants.html", context, status=400 if form.errors else 200)


@require_POST
def remove(request: HttpRequest, pk: int) -> HttpResponse:
    within_reach = administered(admin_of(request), Grant.objects.filter(pk=pk))
    try:
        with once(request) as sending, keeping_an_admin():
            if not sending.is_first:
                return redirect("access")
            grant = get_object_or_404(within_reach, pk=pk)
            grant.delete()
    except LastAdmin as error:
        messages.error(request, str(error))
    else:
        announce(request, f"Removed {grant}.")
    return redirect("access")
