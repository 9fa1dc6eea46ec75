"""Reads what a drain depends on, all at once and against a deadline."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import msgspec

from topology.kube.client import Client
from topology.kube.discovery import CLUSTER_API, Resource
from topology.kube.errors import KubeError, NotInstalled
from topology.providers.instances import comparable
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

# Someone waits for a dialog, and for a campaign's checks nobody does.
SECONDS = 3.0
LONG_SECONDS = 30.0
# A server that has gone silent is given up on sooner than one that has much to send.
REQUEST_SECONDS = 8.0
# Each Node costs two requests, so for more than this many the whole cluster's Nodes and Pods are listed.
MAX_SINGLY = 20
# Kubernetes is built for 110 Pods on a Node, and 150,000 in a cluster. Some clouds allow more on a Node.
MAX_PODS = 1000
MAX_LISTED = 150_000

T = TypeVar("T")


class Victim(msgspec.Struct, frozen=True):
    """A Machine's Node, by name. An instance that has no Machine is found by its `provider_id`."""

    node: str = ""
    labels: Mapping[str, str] = {}
    drained: bool = True
    provider_id: str = ""


class NodeDrain(msgspec.Struct, frozen=True):
    node: str
    pods: list[PodFate]


def read_drains(
    sources: Sources,
    namespace: str,
    cluster: str,
    cluster_labels: Mapping[str, str],
    victims: Sequence[Victim],
    seconds: float = SECONDS,
) -> list[NodeDrain | None]:
    """For each victim, or None where it has no Node. Raises WorkloadUnreadable, within `seconds`."""
    threads = ThreadPoolExecutor(16, "drain-preview")
    reads, timeout = _Reads(threads, seconds), min(seconds, REQUEST_SECONDS)
    try:
        management = sources.management().with_timeout(timeout)
        hurried = msgspec.structs.replace(sources, management=lambda: management)
        rules = threads.submit(_drain_rules, management, namespace)
        client = reads.wait(threads.submit(hurried.connect, namespace, cluster)).with_timeout(timeout)
        budgets = reads.start(client, BUDGETS, Budget)
        daemon_sets = reads.start(client, DAEMON_SETS, Named)
        namespaces = reads.start(client, NAMESPACES, Named)
        nodes = _nodes_of(victims, client, reads)
        pods = _pods_on([each.metadata.name for each in nodes if each], client, reads)
        around = Surroundings(
            reads.wait(budgets),
            frozenset(found.full_name for found in reads.wait(daemon_sets)),
            {found.metadata.name: found.metadata.labels for found in reads.wait(namespaces)},
        )

        def drain(victim: Victim, node: NodeObject) -> NodeDrain:
            name, by_cloud = node.metadata.name, not victim.node
            every_rule = () if by_cloud else reads.wait(rules)
            its_rules = [rule for rule in every_rule if rule.covers_machine(victim.labels, cluster_labels)]
            fates = foresee(node, pods[name], its_rules, around, drained=victim.drained, by_cloud=by_cloud)
            return NodeDrain(name, fates)

        return [drain(victim, node) if node else None for victim, node in zip(victims, nodes, strict=True)]
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _nodes_of(victims: Sequence[Victim], client: Client, reads: "_Reads") -> list[NodeObject | None]:
    singly = len(victims) <= MAX_SINGLY and all(each.node for each in victims)
    selectors = [f"metadata.name={each.node}" for each in victims] if singly else [""]
    nodes = reads.all(client, NODES, NodeObject, selectors)
    by_name = {each.metadata.name: each for each in nodes}
    by_id = {comparable(each.spec.provider_id): each for each in nodes}
    return [
        by_name.get(each.node) if each.node else by_id.get(comparable(each.provider_id)) for each in victims
    ]


def _pods_on(nodes: Sequence[str], client: Client, reads: "_Reads") -> dict[str, list[Pod]]:
    selectors = {f"spec.nodeName={name}" for name in nodes} if len(nodes) <= MAX_SINGLY else [""]
    pods: dict[str, list[Pod]] = defaultdict(list)
    for pod in reads.all(client, PODS, Pod, selectors):
        pods[pod.spec.node_name].append(pod)
    if crowded := next((name for name in nodes if len(pods[name]) > MAX_PODS), None):
        raise WorkloadUnreadable(f"The Node {crowded} has over {MAX_PODS} Pods.")
    return pods


class _Reads:
    def __init__(self, threads: ThreadPoolExecutor, seconds: float) -> None:
        self._threads = threads
        self._deadline = time.monotonic() + seconds
        self._too_slow = f"The workload cluster did not answer within {seconds:g} seconds."

    def start(self, client: Client, resource: Resource, shape: type[T], fields: str = "") -> Future[list[T]]:
        return self._threads.submit(self._list, client, resource, shape, fields)

    def all(self, client: Client, resource: Resource, shape: type[T], selectors: Iterable[str]) -> list[T]:
        started = [self.start(client, resource, shape, each) for each in selectors]
        return [item for read in started for item in self.wait(read)]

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
                if len(found) > MAX_LISTED:
                    raise WorkloadUnreadable(f"It has over {MAX_LISTED:,} {resource.kind}s.")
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
