"""Whether someone may act, and as whom their writes are sent."""

from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from pools.access.impersonation import CannotImpersonate, identity_of
from pools.access.principal import Principal, last_known_principal, load_account, load_principal
from pools.access.roles import Role
from pools.access.sponsors import why_sign_in_again
from pools.actions.fresh_labels import read_labels
from pools.actions.models import Action, Via
from pools.actions.planning.plan import Offer
from pools.fleet.connections import client_for
from pools.fleet.errors import ForbiddenError
from topology.kube.client import Client

REQUEST_TIMEOUT = 15.0
READ_ONLY = "This dashboard is read-only, so it writes nothing."
# A day more than bounds can be set for, so that only a return that is held up long meets it.
_GROUPS_LAST_WHILE_WAITING = timedelta(days=31)


def missing_role(principal: Principal, role: Role, management: str, namespace: str, cluster: str = "") -> str:
    """Why the principal's role is not enough, or "" if it is."""
    if principal.holds(role, management, namespace, cluster):
        return ""
    held = principal.role_in(management, namespace, cluster)
    where = f"on the cluster {cluster} in" if cluster and principal.has_selector else "in"
    return (
        f"This needs the {role} role {where} {management}/{namespace}, and the role held is {held or 'none'}."
    )


def require_role(
    principal: Principal, role: Role, management: str, namespace: str, cluster: str = ""
) -> None:
    if message := missing_role(principal, role, management, namespace, cluster):
        raise ForbiddenError(message)


def identity_for(principal: Principal) -> list[str]:
    """The user name and groups to impersonate. Empty if the dashboard writes as itself."""
    if not settings.IMPERSONATE:
        return []
    try:
        name, groups = identity_of(principal)
    except CannotImpersonate as error:
        raise ForbiddenError(str(error), "cannot_impersonate") from None
    return [name, *groups]


def authorise(principal: Principal | None, action: Action, via: str = Via.CLUSTER) -> list[str]:
    """Refuse unless the principal may make this action's writes now. Returns the identity to send them as."""
    if settings.READ_ONLY and via == Via.CLUSTER:
        raise ForbiddenError(READ_ONLY, "read_only")
    if principal is None:
        raise ForbiddenError("The account or token behind this action no longer works.")
    require_role(principal, action.plan.role, action.management, action.namespace, action.cluster)
    return identity_for(principal) if via == Via.CLUSTER else []


def load_absent_author(principal_id: str) -> Principal | None:
    """For a return, a proposal or an awaited commit. None of them needs its author to sign in again."""
    user = load_account(principal_id)
    membership = getattr(user, "membership", None)
    if user and membership and timezone.now() < membership.trusted_until + _GROUPS_LAST_WHILE_WAITING:
        return last_known_principal(user)
    return load_principal(principal_id)


def judged_afresh(principal: Principal, action: Action) -> Principal:
    """On the labels that the action's Cluster has now, if their role rests on those. Raises KubeError."""
    management, namespace, cluster = place = action.management, action.namespace, action.cluster
    if principal.holds(action.plan.role, management, namespace) or not principal.has_selector:
        return principal
    return principal.knowing(place, read_labels(client_as(management, ()), namespace, cluster))


def reauthorise(principal_id: str, action: Action) -> list[str]:
    """Raises KubeError if the role rests on labels that cannot be read."""
    load = (
        load_absent_author if action.via == Via.GIT or action.returns_attempted.exists() else load_principal
    )
    principal, place = load(principal_id), (action.management, action.namespace, action.cluster)
    principal = principal and judged_afresh(principal, action)
    if principal and (cause := why_sign_in_again(principal, action.plan.role, [place])):
        raise ForbiddenError(cause)
    return authorise(principal, action, action.via)


def client_as(management: str, identity: Sequence[str]) -> Client:
    client = client_for(management).with_timeout(REQUEST_TIMEOUT)
    return client.as_user(identity[0], identity[1:], writes_only=True) if identity else client


def why_disabled(
    principal: Principal, offer: Offer, management: str, namespace: str, cluster: str = ""
) -> str:
    """Why this caller cannot press an action's button, or "" if they can. Proposing it is enough."""
    blocked = f"{offer.blocked.message} {offer.blocked.instead}" if offer.blocked else ""
    if principal.holds(Role.REQUESTER, management, namespace, cluster):
        return blocked
    return missing_role(principal, offer.role, management, namespace, cluster)
