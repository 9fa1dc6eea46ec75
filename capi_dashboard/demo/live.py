"""A World whose objects are on a real API server."""

from datetime import UTC, datetime

from capi_dashboard.demo.controllers import manager
from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.demo.objects import Object, deleting, name
from capi_dashboard.demo.versions import for_server, from_server
from capi_dashboard.demo.world import BRISK, StepTimes, World
from topology.kube.client import Client
from topology.kube.discovery import Resource
from topology.kube.errors import Conflict, NotFound

FIELD_MANAGER = "simulated-controllers"
EVENTS = Resource("", "v1", "Event", "events")


def resource(kind: str, api_version: str) -> Resource:
    known = KINDS[kind]
    return Resource(known.group, known.own_version or api_version, kind, known.plural)


class LiveWorld(World):
    """Keeps a copy of the namespace. Whoever learns that others have written to a kind adds it to `stale`."""

    def __init__(self, client: Client, namespace: str, api_version: str, pace: StepTimes = BRISK) -> None:
        super().__init__(namespace, datetime.now(UTC), pace)
        self._client = client
        self._api_version = api_version
        self.stale = set(KINDS)

    def step(self) -> bool:
        """One pass of each controller. True if there is more to do at once."""
        # Machines last, so that they are at least as new as the owners that decide about them.
        for kind in sorted(self.stale, key=lambda kind: kind == "Machine"):
            self.refresh(kind)
        self.now = datetime.now(UTC)
        try:
            return manager.run_once(self)
        except (Conflict, NotFound):
            self.stale = set(KINDS)
            return True

    def refresh(self, kind: str) -> None:
        found = self._client.list(resource(kind, self._api_version), self.namespace)
        self._objects[kind] = {name(obj): from_server(obj, self._api_version) for obj in found}
        self.stale.discard(kind)

    def create(self, obj: Object) -> Object:
        obj["metadata"]["namespace"] = self.namespace
        body = for_server(obj, self._api_version)
        reply = self._client.create(self._resource(obj), self.namespace, body, field_manager=FIELD_MANAGER)
        if "status" in body:
            reply = self._patch(reply, {"status": body["status"]}, "status")
        return self._keep(from_server(reply, self._api_version))

    def warn(self, obj: Object, reason: str, message: str) -> Object:
        event = super().warn(obj, reason, message)
        body = event | {"metadata": {"name": name(event)}}
        try:
            self._client.patch(EVENTS, self.namespace, name(event), body, field_manager=FIELD_MANAGER)
        except NotFound:
            self._client.create(EVENTS, self.namespace, body, field_manager=FIELD_MANAGER)
        return event

    def _delete(self, obj: Object) -> None:
        reply = self._client.delete(
            self._resource(obj), self.namespace, name(obj), uid=obj["metadata"]["uid"]
        )
        if reply["kind"] == obj["kind"] and deleting(reply):
            self._keep(from_server(reply, self._api_version))
        else:
            super()._delete(obj | {"metadata": obj["metadata"] | {"finalizers": []}})

    def _update(self, before: Object, after: Object) -> None:
        current = for_server(before, self._api_version)
        changes = merge_patch(current, for_server(after, self._api_version))
        if not changes:
            return
        # Status first: once the last finalizer is removed there is nothing left to patch.
        if "status" in changes:
            current = self._patch(current, {"status": changes.pop("status")}, "status")
        if changes:
            current = self._patch(current, changes)
        # The reply to removing the last finalizer may still list it.
        gone = deleting(after) and not after["metadata"].get("finalizers")
        self._keep(after if gone else from_server(current, self._api_version))

    def _patch(self, obj: Object, changes: Object, subresource: str = "") -> Object:
        metadata = changes.get("metadata", {}) | {"resourceVersion": obj["metadata"]["resourceVersion"]}
        return self._client.patch(
            self._resource(obj),
            self.namespace,
            name(obj),
            changes | {"metadata": metadata},
            subresource=subresource,
            field_manager=FIELD_MANAGER,
        )

    def _resource(self, obj: Object) -> Resource:
        return resource(obj["kind"], self._api_version)


def merge_patch(before: Object, after: Object) -> Object:
    patch: Object = dict.fromkeys(before.keys() - after.keys())
    for key, value in after.items():
        if value != before.get(key):
            nested = isinstance(value, dict) and isinstance(before.get(key), dict)
            patch[key] = merge_patch(before[key], value) if nested else value
    return patch
