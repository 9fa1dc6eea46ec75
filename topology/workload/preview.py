"""Reads what a drain depends on, all at once and against a deadline."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import msgspec

from topology.kube.client import Client
from topology.kube.discovery import CLUSTER_API, Resource
from topology.kube.errors import KubeError, NotInstalled
from topology.workload.client import (
    BUDGETS,
    DAEMON_SETS,
    NAMESPACES,
    NODES,
    PODS,
    WorkloadUnreadable,
    explain,
)
from topology.workload.drain import PodFate, Surroundings, foresee
from topology.workload.objects import Budget, DrainRule, Named, NodeObject, Pod
from topology.workload.sources import Sources

SECONDS = 3.0
# Kubernetes is built for 110 Pods on a Node; some clouds allow several hundred.
MAX_PODS = 1000

T = TypeVar("T")


class Victim(msgspec.Struct, frozen=True):
    node: str
    labels: Mapping[str, str] = {}
    drained: bool = True


def read_drains(
    sources: Sources,
    namespace: str,
    cluster: str,
    cluster_labels: Mapping[str, str],
    victims: Sequence[Victim],
    seconds: float = SECONDS,
) -> list[list[PodFate] | None]:
    """The Pods of each victim, or None where its Node is gone. Raises Unreadable, within `seconds`."""
    threads = ThreadPoolExecutor(16, "drain-preview")
    reads = _Reads(threads, seconds)
    try:
        management = sources.management().with_timeout(seconds)
        hurried = msgspec.structs.replace(sources, management=lambda: management)
        rules = threads.submit(_drain_rules, management, namespace)
        client = reads.wait(threads.submit(hurried.connect, namespace, cluster)).with_timeout(seconds)
        budgets = reads.start(client, BUDGETS, Budget)
        daemon_sets = reads.start(client, DAEMON_SETS, Named)
        namespaces = reads.start(client, NAMESPACES, Named)
        nodes = [reads.start(client, NODES, NodeObject, f"metadata.name={victim.node}") for victim in victims]
        pods = [reads.start(client, PODS, Pod, f"spec.nodeName={victim.node}") for victim in victims]

        around = Surroundings(
            reads.wait(budgets),
            frozenset(found.full_name for found in reads.wait(daemon_sets)),
            {found.metadata.name: found.metadata.labels for found in reads.wait(namespaces)},
        )
        drains: list[list[PodFate] | None] = []
        for victim, node, its_pods in zip(
            victims, map(reads.wait, nodes), map(reads.wait, pods), strict=True
        ):
            if len(its_pods) > MAX_PODS:
                raise WorkloadUnreadable(f"The Node {victim.node} has over {MAX_PODS} Pods.")
            its_rules = [
                rule for rule in reads.wait(rules) if rule.covers_machine(victim.labels, cluster_labels)
            ]
            drains.append(
                foresee(node[0], its_pods, its_rules, around, drained=victim.drained) if node else None
            )
        return drains
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class _Reads:
    def __init__(self, threads: ThreadPoolExecutor, seconds: float) -> None:
        self._threads = threads
        self._deadline = time.monotonic() + seconds
        self._too_slow = f"The workload cluster did not answer within {seconds:g} seconds."

    def start(self, client: Client, resource: Resource, shape: type[T], fields: str = "") -> Future[list[T]]:
        return self._threads.submit(self._list, client, resource, shape, fields)

    def wait(self, read: Future[T]) -> T:
        try:
            return read.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            raise WorkloadUnreadable(self._too_slow) from None

    def _list(self, client: Client, resource: Resource, shape: type[T], fields: str) -> list[T]:
        found: list[T] = []
        try:
            for page in client.pages(resource, field_selector=fields):
                found += (msgspec.convert(item, shape) for item in page.items)
                if time.monotonic() > self._deadline:
                    raise WorkloadUnreadable(self._too_slow)
        # The server is not trusted to send even the right shape.
        except Exception as error:
            raise WorkloadUnreadable(explain(error, f"list {resource.kind}s")) from None
        return found


def _drain_rules(management: Client, namespace: str) -> list[DrainRule]:
    try:
        found = management.list(management.resource(CLUSTER_API, "MachineDrainRule"), namespace)
        return msgspec.convert(found, list[DrainRule])
    except NotInstalled:
        return []  # They came with Cluster API 1.9.
    except KubeError as error:
        raise WorkloadUnreadable(
            f"We cannot list MachineDrainRules, which decide what is evicted. {error}"
        ) from None
    except msgspec.ValidationError as error:
        raise WorkloadUnreadable(f"A MachineDrainRule cannot be understood: {error}.") from None
