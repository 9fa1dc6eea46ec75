"""Builds the demo's history, by feeding the simulated past to the dashboard's own recorder."""

from collections import defaultdict
from datetime import datetime, timedelta

from capi_dashboard.demo.objects import Object
from capi_dashboard.demo.scenario import Frame
from capi_dashboard.demo.versions import for_server
from pools.history.gaps import GAP
from pools.history.recorder import Recorder
from pools.notifications.models import Delivery, FollowedProblem
from pools.worker.judging import judge
from topology.graph.index import Index
from topology.mirror.commit import Commit, Transition
from topology.records import CORE_KINDS, Ref, guess_role, read

SPAN = timedelta(days=14)


def record(management: str, frames: list[Frame], api_version: str) -> None:
    end = max(frame.at for frame in frames)
    start = end - SPAN
    frames = sorted(frames, key=lambda frame: frame.at)
    opening = {frame.namespace: frame._replace(at=start) for frame in frames if frame.at <= start}

    # There is no mirror yet to take the repeats that history recalls, or to judge pools again.
    recorder = Recorder(management, lambda *repeats: None, lambda pools: None)
    recorder.save()
    namespaces: dict[str, _Namespace] = defaultdict(lambda: _Namespace(api_version))
    now = start
    for frame in [*opening.values(), *(frame for frame in frames if frame.at > start)]:
        # Empty commits say that nothing happened in between, where silence would be a gap.
        for step in range(1, (frame.at - now) // GAP + 1):
            recorder.on_commit(Commit(at=now + GAP * step, live=True))
        recorder.on_commit(namespaces[frame.namespace].show(recorder, frame.objects, now := frame.at))
        recorder.flush()
    recorder.save()
    Delivery.objects.filter(management=management).delete()  # Send no notifications about the simulated past.
    FollowedProblem.objects.all().delete()


class _Namespace:
    def __init__(self, api_version: str) -> None:
        self._api_version = api_version
        self._index = Index()
        self._known: dict[str, tuple[Object, Ref]] = {}

    def show(self, recorder: Recorder, objects: list[Object], now: datetime) -> Commit:
        current = {obj["metadata"]["uid"]: obj for obj in objects if _is_mirrored(obj)}
        for uid in self._known.keys() - current.keys():
            self._index.remove(self._known.pop(uid)[1])
        for uid, obj in current.items():
            if uid not in self._known or self._known[uid][0] is not obj:
                found = read(for_server(obj, self._api_version))
                self._index.put(found)
                self._known[uid] = (obj, found.ref)
        commit, (pools, clusters) = Commit(at=now, live=True), self._index.take_changed()
        # If nothing changed then time has passed, which can stall a rollout.
        for key in pools or self._index.pool_keys():
            if records := self._index.pool(key):
                commit.pools[key] = Transition(None, judge(recorder, records, now, True, None))
        for cluster_key in clusters:
            if cluster := self._index.cluster(cluster_key):
                commit.clusters[cluster_key] = Transition(None, judge(recorder, cluster, now, True, None))
        return commit


def _is_mirrored(obj: Object) -> bool:
    return (obj["apiVersion"].partition("/")[0], obj["kind"]) in CORE_KINDS or bool(guess_role(obj["kind"]))
