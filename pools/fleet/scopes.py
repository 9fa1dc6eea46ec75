"""Which scopes exist in the fleet, and why one matches nothing."""

import difflib
from contextlib import suppress

from redis import RedisError

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole
from pools.fleet.connections import management_names
from pools.fleet.view import FleetView
from topology.kube.kubeconfig import ConfigError


def read_scope(text: "str | Scope | None") -> Scope:
    """A scope as people type it. Raises ValueError."""
    if not isinstance(text, str):
        return Scope.parse(text)
    typed = "/".join(part.strip() for part in text.split("/"))
    # A management cluster with that name keeps the narrower meaning.
    if typed.lower() == str(EVERYTHING) and str(EVERYTHING) not in map(str.lower, _managements() or ()):
        return EVERYTHING
    return Scope.parse(typed or text)


def known_scopes(view: FleetView) -> list[Scope]:
    """Those that the caller may see. Without Redis, the namespaces are left out."""
    found = {EVERYTHING, *map(Scope, _managements() or ())}
    with suppress(RedisError, ConfigError):
        fleet = view.whole_fleet
        found |= {Scope(row.management, row.summary.key.namespace) for row in fleet.pools}
        found |= {Scope(row.management, row.summary.key.namespace) for row in fleet.clusters}
    return sorted(each for each in found if view.can_see(each.management, each.namespace))


def scope_warnings(view: FleetView, scopes: "frozenset[Scope] | set[Scope]") -> dict[Scope, str]:
    """A sentence for each scope that is known to match nothing. It suggests only what the caller may see."""
    managements = _managements()
    if managements is None or scopes <= {EVERYTHING}:
        return {}
    known, complete = known_scopes(view), _fully_read(view)
    warnings = {}
    for scope in sorted(scopes - {EVERYTHING, *known}):
        if scope.management not in managements:
            cause = f"no management cluster is called {scope.management}"
        elif scope.namespace and scope.management in complete:
            cause = f"{scope.management} has no cluster in the namespace {scope.namespace}"
        else:
            continue
        warnings[scope] = f"The scope {scope} matches nothing: {cause}.{_suggestion(scope, known)}"
    return warnings


def warnings_for_the_owner(scopes: set[Scope]) -> dict[Scope, str]:
    """For commands. Whoever runs one can read the kubeconfig, so any scope may be suggested."""
    owner = Principal(id="", name="", source="local", scoped_roles=(ScopedRole(Role.VIEWER),))
    return scope_warnings(FleetView(owner), scopes)


def _managements() -> list[str] | None:
    """None where the kubeconfig cannot be read, as when a token is made before the first start."""
    try:
        return management_names()
    except ConfigError:
        return None


def _fully_read(view: FleetView) -> set[str]:
    try:
        return {each.name for each in view.whole_fleet.statuses if each.state == "live"}
    except RedisError:
        return set()


def _suggestion(scope: Scope, known: list[Scope]) -> str:
    typed = str(scope).lower()
    if typed == str(EVERYTHING):  # Only the forms and the token command take the word for the whole fleet.
        return " For the whole fleet, give no scope."
    names = {str(each).lower(): str(each) for each in known}
    close = [str(each) for each in known if each.namespace == typed]
    close = close or [names[each] for each in difflib.get_close_matches(typed, names, 1)]
    return f" Did you mean {' or '.join(close[:3])}?" if close else ""
