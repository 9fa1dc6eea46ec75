"""Simulate one namespace's past: make changes at chosen times, and let the controllers act on them."""

from datetime import datetime, timedelta
from typing import NamedTuple

from capi_dashboard.demo.builder import ClusterBuilder
from capi_dashboard.demo.controllers.manager import settle
from capi_dashboard.demo.keys import FLUX_HOME, FLUX_NAME, FLUX_NAMESPACE
from capi_dashboard.demo.objects import Object, annotate, get, labels, name, put, stamp
from capi_dashboard.demo.world import REALISTIC, StepTimes, World

FRAME_SECONDS = 3


class Frame(NamedTuple):
    at: datetime
    namespace: str
    objects: list[Object]


class Scenario:
    def __init__(self, namespace: str, now: datetime, pace: StepTimes = REALISTIC) -> None:
        self.world = World(namespace, now, pace, seed=namespace)
        self.frames: list[Frame] = []
        self._end = now

    def begin(self, cluster: str, provider: str, version: str, *, days: float) -> ClusterBuilder:
        self.world.now = self._end - timedelta(days=days)
        return ClusterBuilder(self.world, cluster, provider, version)

    def label(self, cluster: ClusterBuilder, team: str, environment: str, region: str) -> None:
        with self.world.edit(cluster.cluster) as edited:
            edited["metadata"]["labels"] |= {"team": team, "environment": environment, "region": region}

    def skip_to(self, **ago: float) -> None:
        """Let everything under way play out until that long ago."""
        until = self._end - timedelta(**ago)
        settle(self.world, until, self._take_frame)
        self.world.now = max(until, self.world.now)
        self._take_frame(self.world)

    def skip_to_last_night(self) -> None:
        """To 03:00 by this computer's clock, at least two hours ago."""
        latest = (self._end - timedelta(hours=2)).astimezone()
        night = latest.replace(hour=3, minute=0, second=0, microsecond=0)
        night -= timedelta(days=night > latest)
        self.skip_to(seconds=(self._end - night).total_seconds())

    def watch(self, minutes: int) -> None:
        """Takes a frame each minute, so that history sees the findings that come with time alone."""
        ago = (self._end - self.world.now).total_seconds()
        for minute in range(1, minutes + 1):
            self.skip_to(seconds=ago - 60 * minute)

    def finish(self) -> None:
        for minutes in range(60, -1, -5):
            if self.world.now < self._end - timedelta(minutes=minutes):
                self.skip_to(minutes=minutes)
        # The API server tracks who writes an object only once it has some field manager.
        for obj in self.world.everything():
            if not obj["kind"].endswith(("Machine", "Config")) and not get(obj, "metadata.managedFields"):
                with self.world.edit(obj) as edited:
                    self._sign(edited, "manager", "status")

    def set(self, obj: Object, path: str, value: object) -> None:
        with self.world.edit(obj) as edited:
            put(edited, path, value)
            self._sign(
                edited, "kustomize-controller" if FLUX_NAME in labels(edited) else "kubectl-patch", path
            )

    def hand_to_flux(self, pool: Object) -> None:
        with self.world.edit(pool) as edited:
            edited["metadata"]["labels"] |= {FLUX_NAME: self.world.namespace, FLUX_NAMESPACE: FLUX_HOME}
        self.set(pool, "spec.replicas", pool["spec"]["replicas"])

    def annotate(self, obj: Object, key: str, value: str) -> None:
        with self.world.edit(obj) as edited:
            annotate(edited, key, value)

    def upgrade(self, pool: Object, version: str) -> None:
        self.set(
            pool, "spec.template.spec.version" if get(pool, "spec.template") else "spec.version", version
        )

    def machines(self, pool: Object) -> list[Object]:
        return [m for m in self.world.all("Machine") if name(self.world.pool_of(m) or m) == name(pool)]

    def _sign(self, obj: Object, manager: str, path: str) -> None:
        entries = obj["metadata"].setdefault("managedFields", [])
        entry = next((entry for entry in entries if entry["manager"] == manager), None)
        if not entry:
            entries.append(entry := {"manager": manager, "operation": "Update", "fieldsType": "FieldsV1"})
        entry |= {"apiVersion": obj["apiVersion"], "time": stamp(self.world.now)}
        put(entry, "fieldsV1.f:" + path.replace(".", ".f:"), {})

    def _take_frame(self, world: World) -> None:
        frame = Frame(world.now, world.namespace, world.everything())
        if self.frames and (frame.at - self.frames[-1].at).total_seconds() < FRAME_SECONDS:
            self.frames.pop()
        self.frames.append(frame)
