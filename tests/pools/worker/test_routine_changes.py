"""Scaling and deleting old pools alarms nobody, in whatever order the watches deliver the changes."""

import copy
from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

import pytest

from capi_dashboard.demo.objects import get, stamp
from capi_dashboard.demo.world import REALISTIC, World
from pools.history.gaps import GAP
from pools.history.models import HistoryEntry
from pools.status.state.thresholds import Thresholds
from tests.support.objects import NOW
from tests.support.recordings import RECORDINGS, is_mirrored, recorded_lines
from tests.support.simulation import ClusterBuilder, settle
from tests.support.timeline import Worker, gone, kinds_of
from topology.records import read

AGE = timedelta(days=347)  # any older, and its certificates would be about to expire
START = NOW - timedelta(seconds=10)
LAG = timedelta(seconds=2)
POOLS = {
    "deployment": ("docker", lambda cluster, size: cluster.deployment("web", size)),
    "docker": ("docker", lambda cluster, size: cluster.machine_pool("web", size)),
    "azure": ("azure", lambda cluster, size: cluster.machine_pool("web", size)),
    "aws": ("aws", lambda cluster, size: cluster.machine_pool("web", size)),
    "aws without machines": ("aws", lambda cluster, size: cluster.machine_pool("web", size, machines=False)),
    "eks": (
        "eks",
        lambda cluster, size: cluster.machine_pool("web", size, scaling={"minSize": 0, "maxSize": 9}),
    ),
    "control plane": ("docker", None),
}


class Event(NamedTuple):
    at: datetime
    raw: dict
    deleted: bool = False


class WatchedWorld(World):
    """Keeps every write, as a watch would deliver it."""

    def __init__(self, managed_fields):
        super().__init__("default", NOW - AGE, REALISTIC, 0)
        self.managed_fields, self.events = managed_fields, []

    def _keep(self, obj):
        if self.managed_fields:
            before = self.find(obj["kind"], obj["metadata"]["name"])
            entries = {each["manager"]: each for each in obj["metadata"].get("managedFields", ())}
            entries["controller"] = {"manager": "controller", "time": stamp(self.now), "fieldsV1": {}}
            if before is None or get(before, "spec.replicas") != get(obj, "spec.replicas"):
                fields = {"f:spec": {"f:replicas": {}}}
                entries["kubectl"] = {"manager": "kubectl", "time": stamp(self.now), "fieldsV1": fields}
            obj["metadata"]["managedFields"] = list(entries.values())
        super()._keep(obj)
        deleted = self.find(obj["kind"], obj["metadata"]["name"]) is None
        self.events.append(Event(self.now, copy.deepcopy(obj), deleted))
        return obj


def simulated(pool_kind, size, change, managed_fields=False):
    """The objects of a cluster that is nearly a year old, and the events of one change to it."""
    world, (provider, add_pool) = WatchedWorld(managed_fields), POOLS[pool_kind]
    cluster = ClusterBuilder(world, "shop", provider)
    pool = cluster.control_plane(1 if add_pool else size)
    pool = add_pool(cluster, size) if add_pool else pool
    settle(world)
    world.now, world.events, objects = NOW, [], copy.deepcopy(world.everything())
    if isinstance(change, int):
        with world.edit(pool) as edited:
            edited["spec"]["replicas"] = change
    else:
        world.delete(pool if change == "delete pool" else cluster.cluster)
    settle(world, until=NOW + timedelta(hours=1))
    return objects, [each for each in world.events if is_mirrored(each.raw)]


def lags_of(events, every_kind):
    """Each kind has its own watch, which keeps that kind's order and may run behind the others."""
    kinds = sorted({each.raw["kind"] for each in events})
    random = Random(0)
    lags = [{}, *({kind: LAG * random.random() for kind in kinds} for _ in range(2))]
    for kind in kinds if every_kind else ():
        lags += [{kind: LAG}, {other: LAG for other in kinds if other != kind}]
    return lags


def delivered(events, lag):
    late = (each._replace(at=each.at + lag.get(each.raw["kind"], timedelta())) for each in events)
    return sorted(late, key=lambda each: each.at)


def watch_until(worker, time):
    while time - worker.now > GAP:
        worker.commit(worker.now + GAP)


def alarms(worker, objects, events):
    """Commits each event by itself. Returns the alarming findings that came of them."""
    found = {}

    def note(commit):
        for key, each in (commit.pools | commit.clusters).items():
            findings = each.after.summary.findings if each.after else ()
            found.update({(key.name, one.code): str(one.since) for one in findings if one.alarming})

    worker.writer.listeners.append(note)
    worker.see(objects)
    for at, raw, deleted in events:
        watch_until(worker, at)
        worker.writer.remove(read(raw).ref) if deleted else worker.writer.put(read(raw))
        worker.commit(at)
    watch_until(worker, worker.now + timedelta(seconds=Thresholds().scaling) + GAP)
    return found


CHANGES = [(3, 1), (1, 3), (2, 0), (0, 2), (2, "delete pool"), (2, "delete cluster")]
CASES = [(kind, *change) for kind in POOLS for change in CHANGES if kind != "control plane"]
CASES += [("control plane", 3, 1), ("control plane", 1, 3), ("control plane", 3, "delete cluster")]


@pytest.mark.slow
@pytest.mark.parametrize("managed_fields", [False, True])
@pytest.mark.parametrize(("pool_kind", "size", "change"), CASES)
def test_no_order_of_events_makes_an_alarm(pool_kind, size, change, managed_fields):
    objects, events = simulated(pool_kind, size, change, managed_fields)

    for lag in lags_of(events, every_kind=not managed_fields):
        assert not (found := alarms(Worker(now=START, database=False), objects, delivered(events, lag))), (
            found,
            lag,
        )


def recorded(name):
    """Its first list, made much older, and the events that follow."""
    lines = recorded_lines(name)
    start = next(number for number, line in enumerate(lines) if line.get("checkpoint") == "listed")
    listed = {line["object"]["metadata"]["uid"] for line in lines[:start] if "object" in line}
    objects, events = [], []
    for number, line in enumerate(lines):
        if "object" in line and is_mirrored(raw := line["object"]):
            meta = raw["metadata"]
            if meta["uid"] in listed:
                meta["creationTimestamp"] = stamp(datetime.fromisoformat(meta["creationTimestamp"]) - AGE)
            if number < start:
                objects.append(raw)
            else:
                events.append(Event(datetime.fromisoformat(line["at"]), raw, line["type"] == "DELETED"))
    return objects, events


@pytest.mark.slow
@pytest.mark.parametrize("managed_fields", [False, True])
@pytest.mark.parametrize(
    "name", [each for each in RECORDINGS if each.endswith(("scale", "to-zero", "remove-marked", "replace"))]
)
def test_no_order_of_recorded_events_makes_an_alarm(name, managed_fields):
    objects, events = recorded(name)
    for raw in () if managed_fields else (*objects, *(each.raw for each in events)):
        raw["metadata"].pop("managedFields", None)

    for lag in lags_of(events, every_kind=not managed_fields):
        assert not (
            found := alarms(Worker(now=events[0].at - LAG, database=False), objects, delivered(events, lag))
        ), (
            found,
            lag,
        )


@pytest.mark.parametrize(
    ("change", "late", "behind"),
    [
        ("delete pool", "", 0),
        ("delete pool", "Machine", 0),
        ("delete pool", "MachineDeployment MachinePool", 0),
        ("delete pool", "", 8),
        ("delete cluster", "", 0),
    ],
)
@pytest.mark.parametrize("pool_kind", ["deployment", "azure"])
def test_the_machines_of_a_deleted_pool_have_their_deletion_and_its_reason(
    db, pool_kind, change, late, behind
):
    objects, events = simulated(pool_kind, 2, change)
    names = [each["metadata"]["name"] for each in objects if each["kind"] == "Machine"]
    names = [name for name in names if "web" in name]

    events = [each._replace(at=each.at + timedelta(seconds=behind)) for each in events]

    alarms(Worker(now=START), objects, delivered(events, dict.fromkeys(late.split(), LAG)))

    assert [gone()[name].gone_because for name in names] == ["pool-deleted"] * 2
    assert all({"deleting", "deletion-stage"} <= set(kinds_of(name)) for name in names)
    assert not HistoryEntry.objects.filter(kind__startswith="problem-").exists()
