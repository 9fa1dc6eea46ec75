"""Judges a selector on the Cluster as it is now, since a write must not rest on labels that are mirrored."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace
from redis import RedisError

from pools.access.known_clusters import Labels
from pools.access.principal import Principal
from pools.actions.planning.fresh_reads import Reader, core_ref, find_pool
from pools.actions.planning.parallel import side_by_side
from pools.actions.planning.plan import Plan, Request, TargetNotFound
from pools.actions.planning.planner import TIMEOUT
from pools.fleet.connections import client_for, profiles
from pools.fleet.errors import DomainError, NotFoundError, UnreachableError
from pools.fleet.shared_objects import is_anothers
from pools.fleet.view import FleetView
from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.records import Record


def _depends_on_labels(principal: Principal, management: str, namespace: str) -> bool:
    """Whether a selector could give them more than they have in the whole namespace."""
    return principal.best_role_in(management, namespace) != principal.role_in(management, namespace)


def read_labels(client: Client, namespace: str, cluster: str) -> Labels | None:
    """None if there is no such Cluster. Raises KubeError."""
    found = Reader(client, namespace, profiles()).one(core_ref("Cluster", namespace, cluster))
    return found.meta.labels if found and found.kind == "Cluster" else None


class Asker(NamedTuple):
    """Whoever asks for a plan, as the target's Cluster makes them."""

    view: FleetView
    request: Request
    principal: Principal
    cluster: str = ""  # empty where no role of theirs depends on it

    @property
    def sees_namespace(self) -> bool:
        return self.view.can_see(self.request.management, self.request.namespace)

    def may_name(self, record: Record) -> bool:
        """Whether their request can bring in an object, such as a template, by its name."""
        return self.sees_namespace or not is_anothers(
            self.view.principal, self.request.management, record.meta
        )

    def checked(self, plan: Plan) -> Plan:
        """A machine can name one Cluster, and have an owner that leads the plan into another."""
        if self.cluster and plan.cluster not in ("", self.cluster) and not self.sees_namespace:
            raise _absent(self.view, self.request, self.request.names[0])
        return replace(plan, cluster=plan.cluster or self.cluster)


def asker_of(view: FleetView, request: Request) -> Asker:
    """Call it before planning. Raises one and the same error for another team's target and for none."""
    asker, place = Asker(view, request, view.principal), (request.management, request.namespace)
    if not _depends_on_labels(view.principal, *place):
        return asker
    client = client_for(request.management).with_timeout(TIMEOUT)
    try:
        clusters = side_by_side(lambda name: _cluster_of(client, request, name), request.names)
        labels = {each: read_labels(client, request.namespace, each) for each in set(clusters) if each}
    except KubeError as error:
        # Some reads fail only for an object that exists, so the failure is told only to those who see it.
        hidden = None if asker.sees_namespace else _first_unmirrored(view, request)
        raise (
            _absent(view, request, hidden) if hidden else UnreachableError(error.message, "unreachable")
        ) from None
    judged = [view.principal.knowing((*place, each), labels.get(each)) for each in clusters]
    for name, cluster, principal in zip(request.names, clusters, judged, strict=True):
        if not principal.can_see(*place, cluster):
            raise _absent(view, request, name)
    return Asker(view, request, judged[0], clusters[0])


def _cluster_of(client: Client, request: Request, name: str) -> str:
    """Empty if there is no such object."""
    reader = Reader(client, request.namespace, profiles())
    if request.kind == "cluster":
        return name
    if request.kind == "machine":
        found = reader.one(core_ref("Machine", request.namespace, name))
    else:
        try:
            found = find_pool(reader, reader.pool_ref(request.kind, name))
        except TargetNotFound:
            found = None
    return found.meta.cluster if found else ""


def _first_unmirrored(view: FleetView, request: Request) -> str | None:
    """The first target that the mirror does not show to be theirs."""
    with suppress(RedisError):
        place = request.management, request.namespace, request.kind
        return next((name for name in request.names if not view.locate(*place, name)), None)
    return request.names[0]


def _absent(view: FleetView, request: Request, name: str) -> DomainError:
    """A read may have failed, so without live data this does not say that there is no such target."""
    what = f"{request.kind} named {name} in {request.namespace}"
    with suppress(RedisError):
        if (status := view.status(request.management)) and status.state == "live":
            return NotFoundError(f"There is no {what}, or it is not yours to see.")
    message = f"No {what} could be found among your clusters, and the dashboard has no live data on them."
    return UnreachableError(message, "unreachable")
