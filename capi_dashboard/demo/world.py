"""One namespace's objects and a clock: all that a simulated controller can see or change.

Objects have the v1beta2 shape. A World needs no server; `LiveWorld` is one that writes through to a server.
"""

import contextlib
import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import Object, annotations, clone, deleting, get, labels, name, stamp


class StepTimes(NamedTuple):
    """How many seconds each step of a machine's life takes."""

    boot: float
    drain: float
    terminate: float
    sync: float  # between the AWS provider's looks at a pool with Machines

    @property
    def resync(self) -> float:
        """Ten minutes to the three of `sync`."""
        return self.sync * 10 / 3


INSTANT = StepTimes(0, 0, 0, 0)
BRISK = StepTimes(4, 3, 1, 3)
REALISTIC = StepTimes(170, 35, 20, 180)


class World:
    def __init__(self, namespace: str, now: datetime, pace: StepTimes = BRISK, seed: object = None) -> None:
        self.namespace = namespace
        self.now = now
        self.pace = pace
        self.random = random.Random(None if seed is None else str(seed))
        self.writes = 0
        self.stopped: frozenset[str] = frozenset()  # providers whose controllers do nothing
        self.wake_at: datetime | None = None
        self.at_rest: dict[str, object] = {}
        self.events: dict[str, Object] = {}  # the Warning Events, by name
        self._objects: dict[str, dict[str, Object]] = defaultdict(dict)

    # The objects that these return are shared. To change one, use `edit`.

    def find(self, kind: str, object_name: str) -> Object | None:
        return self._objects[kind].get(object_name)

    def follow(self, reference: Object | None) -> Object | None:
        return self.find(reference["kind"], reference["name"]) if reference else None

    def all(self, kind: str) -> list[Object]:
        return list(self._objects[kind].values())

    def everything(self) -> list[Object]:
        return [obj for objects in self._objects.values() for obj in objects.values()]

    def owned(self, owner: Object, kind: str) -> list[Object]:
        uid = owner["metadata"]["uid"]
        return [
            obj
            for obj in self._objects[kind].values()
            for link in obj["metadata"].get("ownerReferences", ())
            if link["uid"] == uid
        ]

    def controller(self, obj: Object) -> Object | None:
        links = obj["metadata"].get("ownerReferences", ())
        return self.follow(next((link for link in links if link.get("controller")), None))

    def pool_of(self, machine: Object) -> Object | None:
        owner = self.controller(machine)
        return self.controller(owner) if owner and owner["kind"] == "MachineSet" else owner

    def cluster_of(self, obj: Object) -> Object | None:
        if obj["kind"] == "Cluster":
            return obj
        return self.find("Cluster", get(obj, "spec.clusterName") or labels(obj).get(keys.CLUSTER_NAME, ""))

    def pause_cause(self, obj: Object) -> str:
        if get(self.cluster_of(obj), "spec.paused"):
            return "Cluster spec.paused is set to true"
        return f"{obj['kind']} has the {keys.PAUSED} annotation" if keys.PAUSED in annotations(obj) else ""

    def reached(self, time: datetime | str, plus_seconds: float = 0) -> bool:
        """Whether that time has come. If not, the controllers will run again when it does."""
        start = datetime.fromisoformat(time) if isinstance(time, str) else time
        due = start + timedelta(seconds=plus_seconds)
        if due > self.now:
            self.wake_at = min(due, self.wake_at or due)
        return due <= self.now

    def next_tick(self, start: datetime, seconds: float) -> datetime:
        """When something that has happened this often since `start` happens next."""
        return self.now + (start - self.now) % timedelta(seconds=seconds) if seconds else self.now

    def suffix(self, length: int = 5) -> str:
        return "".join(self.random.choices("bcdfghjklmnpqrstvwxz2456789", k=length))

    def refresh(self, kind: str) -> None:
        """Make sure that our copies of a kind are no older than anything read so far."""

    @contextlib.contextmanager
    def edit(self, obj: Object) -> Iterator[Object]:
        """Returns a copy of the object as it is now, and saves what was changed in it."""
        before = self._objects[obj["kind"]][name(obj)]
        after = clone(before)
        yield after
        if after != before:
            self._update(before, after)

    def create(self, obj: Object) -> Object:
        if obj["kind"].endswith("Machine"):
            self.now += timedelta(seconds=1)  # Machines of equal age would be removed in any order.
        identity = {"namespace": self.namespace, "uid": str(uuid.uuid4()), "generation": 1}
        obj["metadata"] |= identity | {"creationTimestamp": stamp(self.now)}
        return self._keep(obj)

    def delete(self, obj: Object) -> None:
        current = self.find(obj["kind"], name(obj))
        if current and not deleting(current):
            self._delete(current)

    def warn(self, obj: Object, reason: str, message: str) -> Object:
        """Records a Warning Event, or counts it again."""
        uid, now = obj["metadata"]["uid"], stamp(self.now)
        event_name = f"{name(obj)}.{reason.lower()}.{uid[:8]}"
        subject = {"namespace": self.namespace, "name": name(obj), "uid": uid}
        earlier = self.events.get(event_name)
        self.events[event_name] = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"namespace": self.namespace, "name": event_name, "uid": event_name},
            "involvedObject": {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **subject},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "source": {"component": f"{obj['kind'].lower()}-controller"},
            "count": get(earlier, "count", 0) + 1,
            "firstTimestamp": get(earlier, "firstTimestamp", now),
            "lastTimestamp": now,
        }
        return self.events[event_name]

    def _delete(self, obj: Object) -> None:
        deletion = {"deletionTimestamp": stamp(self.now), "deletionGracePeriodSeconds": 0}
        self._keep(obj | {"metadata": obj["metadata"] | deletion})

    def _update(self, before: Object, after: Object) -> None:
        after["metadata"]["generation"] += after.get("spec") != before.get("spec")
        self._keep(clone(after))

    def _keep(self, obj: Object) -> Object:
        self.writes += 1
        if deleting(obj) and not obj["metadata"].get("finalizers"):
            del self._objects[obj["kind"]][name(obj)]
        else:
            self._objects[obj["kind"]][name(obj)] = obj
        return obj
