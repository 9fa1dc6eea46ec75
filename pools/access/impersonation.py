"""The name under which a caller's writes reach the API server, when impersonation is on."""

from django.conf import settings

from pools.access.principal import Principal

# Namespace admins choose token names, so the prefix stops a token from impersonating a person.
TOKEN_PREFIX = "capi-dashboard:token:"


class CannotImpersonate(Exception):
    """The write must be refused: sending it as the dashboard itself would skip the cluster's RBAC."""


def identity_of(principal: Principal) -> tuple[str, tuple[str, ...]]:
    """The user name and groups for `Client.as_user`. Groups that may not be sent are left out."""
    prefix = {"token": TOKEN_PREFIX, "sso": settings.IMPERSONATE_PREFIX}.get(principal.source, "")
    name = prefix + principal.name
    if not principal.name or not _may_send(name):
        raise CannotImpersonate(
            f"The dashboard cannot act as {name!r}: names that begin with system: belong to Kubernetes, "
            "and a name must be printable."
        )
    groups = (prefix + group for group in principal.groups)
    return name, tuple(group for group in groups if _may_send(group))


def _may_send(name: str) -> bool:
    # HTTP strips spaces around a header's value, which would turn " system:masters" into "system:masters".
    return name.isprintable() and name == name.strip() and not name.lower().startswith("system:")
