"""Which scopes exist in the fleet, and why one matches nothing, or more than was meant."""

import difflib
from contextlib import suppress

from redis import RedisError

from pools.access.principal import Principal
from pools.access.roles import EVERYTHING, Role, Scope, ScopedRole
from pools.access.selector import LabelSelector, read_selector
from pools.fleet.connections import management_names
from pools.fleet.contents import ClusterRow, Fleet
from pools.fleet.labels import labels_in, likely_typos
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
    """The places in which the caller sees something. Without Redis, the namespaces are left out."""
    found = {EVERYTHING, *map(Scope, _managements() or ())}
    with suppress(RedisError, ConfigError):
        fleet = view.whole_fleet
        found |= {Scope(row.management, row.summary.key.namespace) for row in fleet.pools}
        found |= {Scope(row.management, row.summary.key.namespace) for row in fleet.clusters}
    return sorted(each for each in found if view.principal.reaches(each.management, each.namespace))


def scope_warnings(view: FleetView, scopes: "frozenset[Scope] | set[Scope]") -> dict[Scope, str]:
    """A sentence for each scope that is known to match nothing. It suggests only what the caller may see."""
    managements = _managements()
    if managements is None or scopes <= {EVERYTHING}:
        return {}
    known, complete = known_scopes(view), _fully_read(view)
    warnings = {}
    for scope in sorted(scopes - {EVERYTHING, *known}):
        if scope.management and scope.management not in managements:
            cause = f"no management cluster is called {scope.management}.{_suggestion(scope.place, known)}"
        elif scope.selector:
            is_certain = {scope.management} <= complete if scope.management else set(managements) <= complete
            cause = _why_unselected(view, scope) if is_certain else ""
        elif scope.namespace and scope.management in complete:
            cause = f"{scope.management} has no cluster in the namespace {scope.namespace}."
            cause += _suggestion(scope, known)
        else:
            continue
        if cause:
            named = f"The scope of {scope}" if scope.selector else f"The scope {scope}"
            warnings[scope] = f"{named} matches nothing: {cause}"
    return warnings


def grant_warnings(view: FleetView, scopes: set[Scope]) -> dict[Scope, str]:
    """For whoever grants them. A slip in a test that leaves Clusters out, as team!=bank does, widens it."""
    warnings = {}
    with suppress(RedisError, ConfigError):
        for scope in (each for each in scopes if view.can_see(each.management, each.namespace)):
            tests = read_selector(scope.selector).tests
            negative = tuple(each for each in tests if each.operator in ("NotIn", "DoesNotExist"))
            if negative and (typos := _typos(LabelSelector(tests=negative), _clusters_in(view, scope))):
                warnings[scope] = f"The scope of {scope} may leave out less than you mean. {typos[0]}"
    return warnings | scope_warnings(view, scopes)


def _clusters_in(view: FleetView, scope: Scope) -> list[ClusterRow]:
    rows = view.whole_fleet.clusters
    return [row for row in rows if row.summary.exists and scope.reaches(*row.cluster_id[:2])]


def _typos(selector: LabelSelector, clusters: list[ClusterRow]) -> list[str]:
    return likely_typos(selector, labels_in(Fleet([], [], clusters)), "Cluster there") if clusters else []


def _why_unselected(view: FleetView, scope: Scope) -> str:
    """Empty if a Cluster matches."""
    fleet, clusters = view.whole_fleet, _clusters_in(view, scope)
    if any(scope.selects(row.summary.labels) for row in clusters):
        return ""
    if any(scope.reaches(*row.cluster_id[:2]) and scope.selects(row.labels) for row in fleet.pools):
        return "no Cluster has those labels, and a pool's own labels do not count."
    return " ".join(["no Cluster has those labels.", *_typos(read_selector(scope.selector), clusters)[:1]])


def warnings_for_the_owner(scopes: set[Scope]) -> dict[Scope, str]:
    """For commands. Whoever runs one can read the kubeconfig, so any scope may be suggested."""
    owner = Principal(id="", name="", source="local", scoped_roles=(ScopedRole(Role.VIEWER),))
    return grant_warnings(FleetView(owner), scopes)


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
