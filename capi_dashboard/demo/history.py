"""Builds the demo's rollout history, by feeding the simulated past to the dashboard's own recorder."""

from collections import defaultdict
from datetime import datetime, timedelta

from capi_dashboard.demo.objects import Object
from capi_dashboard.demo.story import Frame
from capi_dashboard.demo.versions import for_server
from pools.rollouts.models import Watch
from pools.rollouts.recording.recorder import RolloutRecorder
from pools.webhooks.models import Delivery
from topology.graph.index import Index
from topology.records import CORE_KINDS, Ref, guess_role, read

SPAN = timedelta(days=14)


def record(management: str, frames: list[Frame], api_version: str) -> None:
    end = max(frame.at for frame in frames)
    start = end - SPAN
    frames = sorted(frames, key=lambda frame: frame.at)
    opening = {frame.namespace: frame._replace(at=start) for frame in frames if frame.at <= start}

    recorder = RolloutRecorder(management)
    recorder.historian.work()
    namespaces: dict[str, _Namespace] = defaultdict(lambda: _Namespace(api_version))
    for frame in [*opening.values(), *(frame for frame in frames if frame.at > start)]:
        namespaces[frame.namespace].show(recorder, frame.objects, frame.at)
        recorder.flush(watch=False)
    recorder.historian.work()
    Watch.objects.create(management=management, start=start, end=end)
    Delivery.objects.filter(management=management).delete()  # Send no notifications about the simulated past.


class _Namespace:
    def __init__(self, api_version: str) -> None:
        self._api_version = api_version
        self._index = Index()
        self._known: dict[str, tuple[Object, Ref]] = {}

    def show(self, recorder: RolloutRecorder, objects: list[Object], now: datetime) -> None:
        current = {obj["metadata"]["uid"]: obj for obj in objects if _is_mirrored(obj)}
        for uid in self._known.keys() - current.keys():
            self._index.remove(self._known.pop(uid)[1])
        for uid, obj in current.items():
            if uid not in self._known or self._known[uid][0] is not obj:
                found = read(for_server(obj, self._api_version))
                self._index.put(found)
                self._known[uid] = (obj, found.ref)
        # If nothing changed then time has passed, which can stall a rollout.
        for key in self._index.take_changed()[0] or self._index.pool_keys():
            if records := self._index.pool(key):
                recorder.note(records, recorder.summarise(records, now), now)


def _is_mirrored(obj: Object) -> bool:
    return (obj["apiVersion"].partition("/")[0], obj["kind"]) in CORE_KINDS or bool(guess_role(obj["kind"]))
