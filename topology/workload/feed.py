"""Follows one workload cluster's Nodes on a thread of its own, and holds the changes for the writer."""

import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec

from topology.graph.index import Index
from topology.kube.client import Client, Object
from topology.kube.errors import KubeError
from topology.mirror.stream import Stream
from topology.records import ClusterKey, Node, Workload, read_node
from topology.workload.client import WorkloadUnreadable, explain
from topology.workload.sources import Sources

# Twice the size of the largest cluster that Kubernetes supports.
MAX_NODES = 10_000
MAX_NODE_BYTES = 32 * 1024
# How often to check the connection: a watch on a dead connection looks the same as an idle one.
PROVE_EVERY = 15.0
# How long Nodes stay trusted while a watch reconnects: after a routine renewal, and after an error.
RENEWAL_GRACE = 10.0
ERROR_GRACE = 2.0
# Read the Secret again, because its address may change without causing a 401.
REFETCH_AFTER = 30.0

NodeFeedState = Literal["syncing", "live", "unreachable"]


class NodeFeed:
    """`apply` and `withdraw` run on the writer's thread; the rest is the stream's Sink."""

    def __init__(self, sources: Sources, key: ClusterKey, earlier: Sequence[Node | Workload]) -> None:
        self._sources = sources
        self._key = key
        self._client: Client | None = None
        self._connected_at = 0.0
        self._listed = 0
        self._lock = threading.Lock()
        # Use an earlier worker's Nodes until the first list, so that a restart does not hide a Node's fault.
        self._nodes = {each.ref: each for each in earlier if isinstance(each, Node)}
        self._changed = set(self._nodes)
        self._opened_at: float | None = None
        self._good_until: float | None = None
        self._problem = ""
        self._applied: tuple[NodeFeedState, str] | None = None
        self._lost_at = next((each.meta.created for each in earlier if isinstance(each, Workload)), None)
        self.stream = Stream(self._connect, "", "Node", self._convert, self)

    def apply(self, index: Index) -> None:
        now = time.monotonic()
        with self._lock:
            changed = {ref: self._nodes.get(ref) for ref in self._changed}
            self._changed.clear()
            status = self._status(now)
            unproven = self._opened_at is not None and now - self._opened_at > PROVE_EVERY
        for ref, node in changed.items():
            if node:
                index.put(node)
            elif index.get(ref):
                index.remove(ref)
        if status != self._applied:
            self._lost_at = None if status[0] == "live" else self._lost_at or datetime.now(UTC)
            self._applied = status
            meta = msgspec.structs.replace(Workload.meta_for(*self._key), created=self._lost_at)
            index.put(Workload(meta=meta, state=status[0], message=status[1]))
        if unproven:
            self.stream.reconnect()

    @property
    def is_listing(self) -> bool:
        return self._applied is None or self._applied[0] == "syncing"

    def withdraw(self, index: Index) -> None:
        self.stream.stop()
        with self._lock:
            refs = {*self._nodes, *self._changed, Workload.meta_for(*self._key).ref}
        for ref in filter(index.get, refs):
            index.remove(ref)

    def replace(self, items: list[Node]) -> None:
        with self._lock:
            self._changed.update(self._nodes)
            self._nodes = {node.ref: node for node in items}
            self._changed.update(self._nodes)
        self._listed = 0

    def put(self, item: Node) -> None:
        self._listed = 0
        with self._lock:
            if item.ref not in self._nodes and len(self._nodes) >= MAX_NODES:
                raise WorkloadUnreadable(f"It has over {MAX_NODES:,} Nodes.")
            self._nodes[item.ref] = item
            self._changed.add(item.ref)

    def delete(self, item: Node) -> None:
        self._listed = 0
        with self._lock:
            if self._nodes.pop(item.ref, None):
                self._changed.add(item.ref)

    def watching(self) -> None:
        with self._lock:
            self._opened_at = time.monotonic()

    def interrupted(self, error: KubeError | None) -> None:
        now = time.monotonic()
        self._listed = 0
        with self._lock:
            if self._opened_at is not None:
                self._good_until = now + (ERROR_GRACE if error else RENEWAL_GRACE)
            self._opened_at = None
            self._problem = explain(error, "list and watch Nodes") if error else ""
        if error and self._client and now - self._connected_at > REFETCH_AFTER:
            self._client.close()
            self._client = None

    def _status(self, now: float) -> tuple[NodeFeedState, str]:
        if self._opened_at is not None or now < (self._good_until or 0):
            return "live", ""
        if self._good_until is None and not self._problem:
            return "syncing", ""
        return "unreachable", self._problem or "Its API server has stopped answering."

    def _connect(self) -> Client:
        if self._client is None:
            self._client = self._sources.connect(*self._key)
            self._connected_at = time.monotonic()
        return self._client

    def _convert(self, raw: Object) -> Node:
        self._listed += 1
        if self._listed > MAX_NODES:
            raise WorkloadUnreadable(f"It has over {MAX_NODES:,} Nodes.")
        node = read_node(raw, *self._key)
        if len(msgspec.msgpack.encode(node)) > MAX_NODE_BYTES:
            raise WorkloadUnreadable(
                f"One of its Nodes has over {MAX_NODE_BYTES >> 10} kB of conditions and addresses."
            )
        return node
