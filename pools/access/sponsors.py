"""How long a worker may act for someone whose role comes from the identity provider's groups."""

from collections.abc import Collection
from datetime import datetime

from django.conf import settings

from pools.access.principal import Principal, load_account, principal_in_groups
from pools.access.roles import Role

Place = tuple[str, str] | tuple[str, str, str]  # a namespace, or one cluster in it


def sign_in_due(sponsor_id: str, role: Role, places: Collection[Place]) -> datetime | None:
    """When work that needs this role in these places halts, unless its sponsor signs in again first.

    None if the work does not depend on groups, or if the groups would not be enough either.
    """
    user = load_account(sponsor_id)
    membership = getattr(user, "membership", None)
    if not (user and membership and membership.groups):
        return None

    def is_enough(principal: Principal) -> bool:
        return all(principal.holds(role, *place) for place in places)

    # With impersonation the groups are sent with each write, and the cluster's RBAC may depend on them.
    if not settings.IMPERSONATE and is_enough(principal_in_groups(user, ())):
        return None
    return membership.trusted_until if is_enough(principal_in_groups(user, membership.groups)) else None


def why_sign_in_again(sponsor: Principal, role: Role, places: Collection[Place]) -> str:
    """Why the work must halt until its sponsor signs in again, or "" if it need not."""
    if not (sponsor.groups_expired and sign_in_due(sponsor.id, role, places)):
        return ""
    return (
        f"The last single sign-on of {sponsor.name} was over {settings.SESSION_HOURS} h ago, so their groups "
        "no longer count. They can sign in again and resume, or someone else with the role can resume."
    )
