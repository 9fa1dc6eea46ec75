"""Who is asking, and what they may see and do."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

import msgspec
from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest

from pools.access.cluster_labels import ClusterLabels, NamedAt, StoredLabels
from pools.access.cluster_rows import of_clusters
from pools.access.known_clusters import ClusterId, ClusterSet, Labels
from pools.access.models import Token
from pools.access.plain_sql import enabled_account, granted_roles
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole, parse_group_role


class Principal(msgspec.Struct, frozen=True):
    id: str
    name: str
    source: Literal["local", "sso", "token", "anonymous"]
    scoped_roles: tuple[ScopedRole, ...] = ()
    groups: tuple[str, ...] = ()
    groups_expired: bool = False
    """They had groups, which count again once the identity provider confirms them."""
    may_approve: bool = False
    """Whether they can be the second person that an approval needs. The role is a separate question."""
    clusters: ClusterLabels = msgspec.field(default_factory=StoredLabels)
    """A request's principal and a `FleetView`'s go by the mirror, which SQL can lag behind."""

    @property
    def scopes(self) -> frozenset[Scope]:
        """What may be seen, whatever the role."""
        return frozenset(scoped_role.scope for scoped_role in self.scoped_roles)

    @property
    def is_admin(self) -> bool:
        """An admin of any scope, however small."""
        return any(scoped_role.role is Role.ADMIN for scoped_role in self.scoped_roles)

    @property
    def is_fleet_admin(self) -> bool:
        return self.administers(EVERYTHING)

    @property
    def has_selector(self) -> bool:
        return any(scoped_role.scope.selector for scoped_role in self.scoped_roles)

    def administers(self, scope: Scope) -> bool:
        return self.covers(Role.ADMIN, scope)

    def covers(self, role: Role, scope: Scope) -> bool:
        """Whether they hold the role in all of the scope, however Clusters are labelled."""
        return any(each.role >= role and each.scope.covers(scope) for each in self.scoped_roles)

    def holds(self, role: Role, management: str, namespace: str, cluster: str = "") -> bool:
        held = self.role_in(management, namespace, cluster)
        return held is not None and held >= role

    def role_in(self, management: str, namespace: str, cluster: str = "") -> Role | None:
        """The highest role that applies to one Cluster, by its name.

        With no cluster it asks about the whole namespace, where a role with a selector does not count. With
        no namespace it asks about the whole management cluster.
        """
        near = [each for each in self.scoped_roles if each.scope.reaches(management, namespace)]
        needs_labels = cluster and any(each.scope.selector for each in near)
        labels = self.clusters.of((management, namespace, cluster)) if needs_labels else None
        return max((each.role for each in near if each.scope.selects(labels)), default=None)

    def can_see(self, management: str, namespace: str, cluster: str = "") -> bool:
        return self.role_in(management, namespace, cluster) is not None

    def can_see_management(self, management: str) -> bool:
        """Whether any part of it is in scope."""
        return any(scoped_role.scope.management in ("", management) for scoped_role in self.scoped_roles)

    def best_role_in(self, management: str, namespace: str) -> Role | None:
        """The highest that some Cluster there could give them, for when the cluster is not yet known."""
        roles = (each.role for each in self.scoped_roles if each.scope.reaches(management, namespace))
        return max(roles, default=None)

    def reaches(self, management: str, namespace: str) -> bool:
        """Whether any part of the namespace can be in scope."""
        return self.best_role_in(management, namespace) is not None

    def selectors_in(self, management: str) -> list[Scope]:
        """The scopes with a selector that reach into it."""
        return sorted(each for each in self.scopes if each.selector and each.management in ("", management))

    def namespaces_in(self, management: str) -> set[str]:
        """Those that are granted whole. It matters only where `can_see(management, "")` is false."""
        whole = (each for each in self.scopes if not each.selector)
        return {each.namespace for each in whole if each.management in ("", management)}

    def knowing(self, cluster: ClusterId, labels: Labels | None) -> "Principal":
        """To be judged on these labels, just read. None if there is no such Cluster. It knows of no other."""
        given = {} if labels is None else {cluster: labels}
        return msgspec.structs.replace(self, clusters=ClusterLabels(given))

    def as_of(self, at: datetime) -> "Principal":
        """To be judged on what was stored at that time, when a Cluster's name may have been another's."""
        return msgspec.structs.replace(self, clusters=NamedAt(self.clusters, at))

    def selected_clusters(self, at_least: Role = Role.VIEWER) -> ClusterSet:
        """The Clusters, living or gone, on which a selector gives them this role."""
        scopes = {each.scope for each in self.scoped_roles if each.role >= at_least and each.scope.selector}
        return self.clusters.known.selected_by(frozenset(scopes)) if scopes else ClusterSet()

    def place_filter(self, at_least: Role = Role.VIEWER) -> Q:
        """Selects the rows of the places that are granted whole, by `management` and `namespace`."""
        rows = Q(pk__in=[])
        for scope in {scoped_role.scope for scoped_role in self.scoped_roles if scoped_role.role >= at_least}:
            if scope == EVERYTHING:
                return Q()
            if scope.selector:
                continue
            if scope.namespace:
                rows |= Q(management=scope.management, namespace=scope.namespace)
            else:
                rows |= Q(management=scope.management)
        return rows

    def scope_filter(self, at_least: Role = Role.VIEWER, *, began: str = "planned_at") -> Q:
        """Also selects the rows of their selectors' Clusters, by `cluster` and the time in `began`."""
        places = self.place_filter(at_least)
        if not (places and self.has_selector):
            return places
        return places | of_clusters(self.selected_clusters(at_least), began)


ANONYMOUS = Principal(id="", name="", source="anonymous")


def principal_of(request: HttpRequest) -> Principal:
    """The caller, as the middleware found them. Templates have it as `principal`."""
    return getattr(request, "principal", ANONYMOUS)


def load_principal(principal_id: str) -> Principal | None:
    """A caller with their current roles. None if the account is disabled or the token no longer works."""
    kind, _, key = principal_id.partition(":")
    if kind == "token":
        token = Token.objects.filter(pk=key).first()
        return principal_of_token(token) if token and token_works(token) else None
    user = load_account(principal_id)
    return principal_of_user(user) if user else None


def load_account(principal_id: str) -> User | None:
    """None for a token, and for an account that is disabled or deleted."""
    kind, _, key = principal_id.partition(":")
    return enabled_account(int(key)) if kind == "user" else None


def token_works(token: Token) -> bool:
    return token.state == "active" and not why_suspended(token)


def why_suspended(token: Token) -> str:
    """Why the token's maker no longer stands behind it, or "" if they do or it has none."""
    if not (maker_id := maker_of(token)):
        return ""
    if (maker := load_account(maker_id)) is None:
        return "Its maker's account is disabled or deleted."
    # Expired groups count here, or a wall screen would go blank a few hours after its maker last signed in.
    if not last_known_principal(maker).covers(token.scoped_role.role, token.scope):
        return f"Its maker no longer has the {token.role} role on {token.scope}."
    return ""


def maker_of(token: Token) -> str:
    """The `Principal.id` of the account that made it, or "" for the command line."""
    if token.maker_id or not token.created_by:
        return token.maker_id
    # Tokens from release 0.1.0 have only their maker's name. No account has the number 0.
    maker = User.objects.filter(username=token.created_by).first()
    return f"user:{maker.pk if maker else 0}"


def principal_of_token(token: Token) -> Principal:
    return Principal(
        id=f"token:{token.pk}",
        name=token.name,
        source="token",
        scoped_roles=(token.scoped_role,),
        may_approve=token.may_approve,
    )


def principal_of_user(user: User) -> Principal:
    membership = getattr(user, "membership", None)
    if membership and membership.groups and membership.has_expired:
        return msgspec.structs.replace(principal_in_groups(user, ()), groups_expired=True)
    return last_known_principal(user)


def last_known_principal(user: User) -> Principal:
    """With the groups of their last single sign-on, however long ago."""
    membership = getattr(user, "membership", None)
    return principal_in_groups(user, membership.groups if membership else ())


def principal_in_groups(user: User, groups: Sequence[str]) -> Principal:
    scoped_roles = granted_roles(user.pk, groups)
    scoped_roles.update(scoped_role for group, scoped_role in configured_group_roles() if group in groups)
    return Principal(
        id=f"user:{user.pk}",
        name=user.username,
        source="sso" if hasattr(user, "membership") else "local",
        scoped_roles=tuple(sorted(scoped_roles)),
        groups=tuple(groups),
        may_approve=True,
    )


def configured_group_roles() -> list[tuple[str, ScopedRole]]:
    return [parse_group_role(entry) for entry in settings.OIDC_GROUP_ROLES]
