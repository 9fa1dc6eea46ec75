"""Asks the API server about the controllers."""

import contextlib
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from topology.controllers.liveness import ControllerObservation, Liveness
from topology.controllers.objects import (
    CORE_LEASE,
    ControllerDeployment,
    LeaderLease,
    missing_core,
    read_deployment,
    read_lease,
)
from topology.controllers.remembering import carried_on, stand_in
from topology.kube.client import Client
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden
from topology.records import Controller, Ref, keys

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)

NOT_PERMITTED = "The dashboard may not list Deployments. `capi-dashboard doctor` gives the rules to add."
NONE_FOUND = f"No Deployment has the label {keys.PROVIDER_LABEL}. The controllers may run elsewhere."


class ControllerReport(Struct, frozen=True, omit_defaults=True):
    controllers: tuple[Controller, ...] = ()
    unchecked: str = ""
    """Why no Deployment was found. Any `controllers` are then those that were seen before."""


class ControllerCheck:
    """`namespaces` are searched where we may not list Deployments everywhere. Raises KubeError."""

    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        self.liveness = Liveness()
        self.seen: dict[Ref, Controller] = {}
        """Each controller as it was last judged, whether or not it still has a Deployment."""
        self._namespaces = namespaces
        self._crds: dict[str, tuple[str, ...]] = {}

    def recall(self, controllers: Iterable[Controller]) -> None:
        """Adds what an earlier check saw, unless we know better."""
        for each in controllers:
            self.seen.setdefault(each.ref, each)

    def run(self, client: Client, *, failing: bool = False) -> ControllerReport:
        """A server that is `failing` is not sent the first request twice, which would add to its load."""
        listed, searched = self._deployments(client.without_retries() if failing else client)
        unlisted = self.seen.keys() - {each.ref for each in listed}
        deleted = [
            self.seen[ref] for ref in sorted(unlisted) if searched is None or ref.namespace in searched
        ]
        providers = {each.provider for each in listed} | {each.provider for each in deleted}
        if searched is None and keys.CORE_PROVIDER not in providers:
            listed += _deleted_core(client)
        now = client.server_time() if deleted else datetime.now(UTC)
        deployments = (*listed, *(stand_in(each, now) for each in deleted))
        controllers = carried_on(self.seen, self._judge(client, deployments), deployments, NOT_PERMITTED, now)
        controllers = self._with_crds(client, controllers)
        self.seen = {each.ref: each for each in controllers}
        return ControllerReport(
            controllers, "" if listed else NONE_FOUND if searched is None else NOT_PERMITTED
        )

    def _judge(self, client: Client, deployments: tuple[ControllerDeployment, ...]) -> tuple[Controller, ...]:
        if not deployments:
            self.liveness.interrupted()
            return ()
        # One namespace at a time: every Node has a Lease too.
        namespaces = sorted({each.ref.namespace for each in deployments})
        with ThreadPoolExecutor(4) as threads:
            leases = dict(zip(namespaces, threads.map(lambda n: _leases(client, n), namespaces), strict=True))
        observed = ControllerObservation(client.server_time(), deployments, leases, datetime.now(UTC))
        return self.liveness.judge(observed, time.monotonic())

    def _with_crds(self, client: Client, controllers: tuple[Controller, ...]) -> tuple[Controller, ...]:
        """A provider's CRDs may be deleted with it, or hidden from us, so those that we knew are kept."""
        down = {each.provider for each in controllers if each.state == "down"}
        self._crds = {name: self._crds[name] if name in self._crds else _crds(client, name) for name in down}
        return tuple(
            replace(each, crds=(self._crds[each.provider] or each.crds) if each.provider in down else ())
            for each in controllers
        )

    def _deployments(self, client: Client) -> tuple[tuple[ControllerDeployment, ...], set[str] | None]:
        """Also the namespaces that we could search, or None for all."""
        with contextlib.suppress(Forbidden):
            every = client.list(DEPLOYMENTS, label_selector=keys.PROVIDER_LABEL)
            return tuple(map(read_deployment, every)), None
        found, searched = [], set()
        for namespace in self._namespaces:
            with contextlib.suppress(Forbidden):
                found += client.list(DEPLOYMENTS, namespace, label_selector=keys.PROVIDER_LABEL)
                searched.add(namespace)
        return tuple(map(read_deployment, found)), searched


def check_controllers(
    client: Client, namespaces: Sequence[str] = (), seen: Iterable[Controller] = ()
) -> ControllerReport:
    """From fresh reads, and those that were `seen`.

    Where the clocks disagree, this waits a few seconds to see a renewal.
    """
    check = ControllerCheck(namespaces)
    check.recall(seen)
    report = check.run(client)
    if (until := check.liveness.undecided_until()) is None:
        return report
    time.sleep(max(until - time.monotonic(), 0))
    return check.run(client)


def _deleted_core(client: Client) -> tuple[ControllerDeployment, ...]:
    """A Lease outlives its Deployment. Only the name of Cluster API's own is known without having seen it."""
    try:
        return tuple(map(missing_core, client.list(LEASES, field_selector=f"metadata.name={CORE_LEASE}")))
    except Forbidden:
        return ()


def _leases(client: Client, namespace: str) -> list[LeaderLease] | None:
    try:
        return [read_lease(raw) for raw in client.list(LEASES, namespace)]
    except Forbidden:
        return None


def _crds(client: Client, provider: str) -> tuple[str, ...]:
    try:
        names = client.names(CRDS, label_selector=f"{keys.PROVIDER_LABEL}={provider}")
    except Forbidden:
        return ()
    # A provider may bring hundreds of CRDs for its cloud's own resources, which no pool refers to.
    return tuple(name for name in names if "cluster" in name or "machine" in name or "controlplane" in name)
