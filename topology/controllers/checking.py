"""Asks the API server about the controllers."""

import contextlib
import time
from collections.abc import Sequence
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
from topology.kube.client import Client
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden
from topology.records import Controller, keys

DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments")
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases")
CRDS = Resource("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False)

NOT_PERMITTED = "The dashboard may not list Deployments. `capi-dashboard doctor` gives the rules to add."
NONE_FOUND = f"No Deployment has the label {keys.PROVIDER_LABEL}. The controllers may run elsewhere."


class ControllerReport(Struct, frozen=True, omit_defaults=True):
    controllers: tuple[Controller, ...] = ()
    unchecked: str = ""
    """Why no controller could be checked."""


class ControllerCheck:
    """`namespaces` are searched where we may not list Deployments everywhere. Raises KubeError."""

    def __init__(self, namespaces: Sequence[str] = ()) -> None:
        self.liveness = Liveness()
        self._namespaces = namespaces
        self._crds: dict[str, tuple[str, ...]] = {}

    def run(self, client: Client, *, failing: bool = False) -> ControllerReport:
        """A server that is `failing` is not sent the first request twice, which would add to its load."""
        deployments = self._deployments(client.without_retries() if failing else client)
        if not deployments:
            self.liveness.interrupted()
            return ControllerReport(unchecked=NOT_PERMITTED if deployments is None else NONE_FOUND)
        # One namespace at a time: every Node has a Lease too.
        namespaces = sorted({each.ref.namespace for each in deployments})
        with ThreadPoolExecutor(4) as threads:
            leases = dict(zip(namespaces, threads.map(lambda n: _leases(client, n), namespaces), strict=True))
        observed = ControllerObservation(client.server_time(), deployments, leases, datetime.now(UTC))
        controllers = self.liveness.judge(observed, time.monotonic())
        down = {each.provider for each in controllers if each.state == "down"}
        self._crds = {name: self._crds[name] if name in self._crds else _crds(client, name) for name in down}
        return ControllerReport(
            tuple(replace(each, crds=self._crds.get(each.provider, ())) for each in controllers)
        )

    def _deployments(self, client: Client) -> tuple[ControllerDeployment, ...] | None:
        with contextlib.suppress(Forbidden):
            every = tuple(map(read_deployment, client.list(DEPLOYMENTS, label_selector=keys.PROVIDER_LABEL)))
            has_core = any(each.provider == keys.CORE_PROVIDER for each in every)
            return every if has_core else every + _deleted_core(client)
        found = []
        for namespace in self._namespaces:
            with contextlib.suppress(Forbidden):
                found += client.list(DEPLOYMENTS, namespace, label_selector=keys.PROVIDER_LABEL)
        return tuple(map(read_deployment, found)) or None


def check_controllers(client: Client, namespaces: Sequence[str] = ()) -> ControllerReport:
    """From fresh reads alone. Where the clocks disagree, this waits a few seconds to see a renewal."""
    check = ControllerCheck(namespaces)
    report = check.run(client)
    if (until := check.liveness.undecided_until()) is None:
        return report
    time.sleep(max(until - time.monotonic(), 0))
    return check.run(client)


def _deleted_core(client: Client) -> tuple[ControllerDeployment, ...]:
    """A Lease outlives its Deployment. Only the name of Cluster API's own is known."""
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
