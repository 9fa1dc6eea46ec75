"""What the admin pages share."""

import logging
from collections.abc import Iterable
from typing import Any, TypeVar

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from pools.access.models import RoleInScope
from pools.access.principal import Principal, principal_of
from pools.access.roles import Role, Scope
from pools.fleet.errors import ForbiddenError
from pools.fleet.scopes import grant_warnings, known_scopes, scope_warnings
from pools.fleet.view import FleetView

PAGE_SIZE = 100
_Row = TypeVar("_Row", bound=RoleInScope)

logger = logging.getLogger("pools.access")


def admin_of(request: HttpRequest) -> Principal:
    principal = principal_of(request)
    if not principal.is_admin:
        raise ForbiddenError("Only admins manage access.")
    return principal


def fleet_admin_of(request: HttpRequest) -> Principal:
    """Requires a fleet-wide admin, because an account can hold roles in any scope."""
    principal = principal_of(request)
    if not principal.is_fleet_admin:
        raise ForbiddenError("Only an admin of everything manages accounts.")
    return principal


def administered(admin: Principal, rows: QuerySet[_Row]) -> QuerySet[_Row]:
    """The grants or tokens whose whole scope is the admin's."""
    if admin.is_fleet_admin:
        return rows
    return rows.filter(pk__in=[each.pk for each in rows if admin.administers(each.scope)])


def page_of(request: HttpRequest, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def suggested_scopes(admin: Principal) -> list[str]:
    places = sorted({*(each.place for each in admin.scopes), *known_scopes(FleetView(admin))})
    return [str(each) for each in places if admin.best_role_in(each.management, each.namespace) is Role.ADMIN]


def empty_scopes(admin: Principal, rows: Iterable[Any]) -> dict[Scope, str]:
    """The scopes of these grants, tokens or configured roles that match nothing."""
    return scope_warnings(FleetView(admin), {row.scope for row in rows})


def warn_of_slips(request: HttpRequest, scope: Scope) -> None:
    for warning in grant_warnings(FleetView(principal_of(request)), {scope}).values():
        messages.warning(request, warning)


def announce(request: HttpRequest, change: str) -> None:
    """Show the admin a message, and write it to the server's log."""
    logger.info("Access changed by %r: %r", principal_of(request).name, change)
    messages.success(request, change)
