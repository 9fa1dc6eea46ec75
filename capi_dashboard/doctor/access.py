"""Checks the roles that the settings give."""

from collections.abc import Iterator

from capi_dashboard.doctor.results import Result
from pools.access.principal import configured_group_roles
from pools.fleet.scopes import warnings_for_the_owner


def group_roles() -> Iterator[Result]:
    scopes = {scoped_role.scope for _, scoped_role in configured_group_roles()}
    for warning in warnings_for_the_owner(scopes).values():
        yield Result("warn", warning, "Correct it in CAPI_DASHBOARD_OIDC_GROUP_ROLES.")
