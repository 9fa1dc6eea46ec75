"""The Worlds, behind the product's own Kubernetes client. It stands in for the client's transport.

It has discovery, selectors, preconditions and dry runs, but no validation, RBAC or controllers' Pods.
"""

import random
from email.utils import format_datetime
from functools import partial
from itertools import count
from types import SimpleNamespace

import msgspec

from capi_dashboard.demo import crds
from capi_dashboard.demo.kinds import KINDS
from capi_dashboard.demo.objects import clone, get, labels
from capi_dashboard.demo.versions import for_server, from_server
from tests.simulation.clock import date_of
from topology.kube.config import Connection
from topology.kube.errors import Conflict, Invalid, NotFound, ReplyLost, Unreachable
from topology.kube.kubeconfig import ClusterEntry, UserEntry

LOST_REPLIES = 0.08
CRASHES = 0.12  # in a story of changes
_PLURALS = {kind.plural: kind.name for kind in KINDS.values()} | {"events": "Event"}


class Crash(BaseException):
    """Ends the process that is writing. No handler of the product's catches it."""


class ApiServer:
    def __init__(self, stage, management, seed):
        self.connection = Connection(management, ClusterEntry(), UserEntry())
        self._stage, self._version = stage, stage.api_version
        self._chance = random.Random(f"server {seed}")
        self._served, self._revisions = {}, count(1)

    def send(self, request):
        if self._stage.clock.now in self._stage.truth.stale:
            raise Unreachable("The management cluster does not answer.")
        date = format_datetime(date_of(self._stage.clock.now), usegmt=True)
        return SimpleNamespace(data=msgspec.json.encode(self._answer(request)), headers={"Date": date})

    def _answer(self, request):
        path = request.path.replace("/api/", "/apis/core/", 1).split("/")[2:]
        match request.method, path:
            case "GET", []:
                return {}
            case "GET", [group]:
                versions = {
                    each.own_version or self._version for each in KINDS.values() if each.group == group
                }
                return {"versions": [{"version": each} for each in sorted(versions)]}
            case "GET", [group, version]:
                return {"resources": self._resources(group, version)}
            case "GET", [_, _, "customresourcedefinitions", name]:
                return crds.definition(KINDS[_PLURALS[name.partition(".")[0]]], self._version)
            case "GET", ["apps" | "coordination.k8s.io", *_]:
                return {"metadata": {}, "items": []}
            case "POST", [_, _, "selfsubjectaccessreviews"]:
                return {"status": {"allowed": True}}
            case "POST", [*_, "events"]:
                return request.body
            case "POST", [_, _, "namespaces", namespace, _]:
                return self._create(request, self._cluster_in(namespace))
            case "GET", [_, _, "namespaces", namespace, plural]:
                return {"metadata": {}, "items": self._list(namespace, _PLURALS[plural], request.query)}
            case method, [_, _, "namespaces", namespace, plural, name]:
                cluster = self._cluster_in(namespace)
                if not (found := self._stage.fleet.worlds[cluster].find(_PLURALS[plural], name)):
                    raise NotFound(f'{plural} "{name}" not found', 404)
                return self._as_served(found) if method == "GET" else self._write(request, cluster, found)
        raise AssertionError(f"The simulated API server cannot answer {request.method} {request.path}")

    def _resources(self, group, version):
        served = [
            (plural, kind)
            for plural, kind in _PLURALS.items()
            if (KINDS[kind].api_version(self._version) if kind in KINDS else "core/v1")
            == f"{group}/{version}"
        ]
        return [{"name": plural, "kind": kind, "namespaced": True} for plural, kind in served]

    def _cluster_in(self, namespace):
        return next(each.cluster for each in self._stage.fleet.pools if each.namespace == namespace)

    def _list(self, namespace, kind, query):
        world = self._stage.fleet.worlds[self._cluster_in(namespace)]
        return [
            self._as_served(each)
            for each in (world.events.values() if kind == "Event" else world.all(kind))
            if _selects(query["labelSelector"], labels(each).get)
            and _selects(query["fieldSelector"], partial(get, each))
        ]

    def _as_served(self, obj):
        """A World replaces an object when it changes it, so each one that it holds is a revision."""
        uid = obj["metadata"]["uid"]
        if self._served.get(uid, (None,))[0] is not obj:
            served = for_server(obj, self._version)
            metadata = served["metadata"] | {"resourceVersion": str(next(self._revisions))}
            self._served[uid] = obj, served | {"metadata": metadata}
        return self._served[uid][1]

    def _write(self, request, cluster, found):
        served, body = self._as_served(found), request.body
        if request.method == "DELETE":
            after, required = None, body["preconditions"]
        else:
            after = _json_patched(served, body) if isinstance(body, list) else _merged(served, body)
            required = {key: after["metadata"][key] for key in ("uid", "resourceVersion")}
        if not required.items() <= served["metadata"].items():
            raise Conflict("The object has been modified.", 409)
        if not request.changes_things:
            return served
        self._store(cluster, lambda world: self._apply(world, found, after))
        return after or served

    def _create(self, request, cluster):
        body = clone(request.body)
        if self._stage.fleet.worlds[cluster].find(body["kind"], body["metadata"]["name"]):
            raise Conflict(f'{body["kind"]} "{body["metadata"]["name"]}" already exists', 409)
        if request.changes_things:
            stored = from_server(body, self._version) | {"spec": body["spec"]}
            self._store(cluster, lambda world: world.create(stored))
        return body

    def _store(self, cluster, write):
        """A write whose reply is lost, or whose writer crashes, has landed or not by chance."""
        fault, lands = self._stage.write_faults.pop(0) if self._stage.write_faults else self._some_fault()
        if lands:
            with self._stage.written_by_dashboard(cluster) as world:
                write(world)
        if fault is Crash:
            self._stage.tell(f"The dashboard crashes {'after' if lands else 'before'} a write")
        if fault:
            raise fault("The connection was reset.")

    def _some_fault(self):
        draw = self._chance.random()
        if draw >= LOST_REPLIES + CRASHES * self._stage.of_changes:
            return None, True
        return ReplyLost if draw < LOST_REPLIES else Crash, self._chance.random() < 0.5

    def _apply(self, world, found, after):
        if after is None:
            world.delete(found)
            return
        stored = from_server(clone(after), self._version)
        with world.edit(found) as edited:
            edited["spec"] = stored["spec"]
            edited["metadata"]["annotations"] = stored["metadata"].get("annotations", {})


def _selects(selector, value_of):
    terms = (each.partition("=") for each in selector.split(",") if each)
    return all(
        value_of(key) == value if equals else value_of(key) is not None for key, equals, value in terms
    )


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged


def _json_patched(target, operations):
    patched = clone(target)
    for operation in operations:
        *parents, last = (
            each.replace("~1", "/").replace("~0", "~") for each in operation["path"].split("/")[1:]
        )
        section = patched
        for step in parents:
            section = section[int(step) if isinstance(section, list) else step]
        if isinstance(section, list):
            index = len(section) if last == "-" else int(last)
            added = [] if operation["op"] == "remove" else [operation["value"]]
            section[index : index + (operation["op"] != "add")] = added
        elif operation["op"] == "test":
            if section.get(last) != operation["value"]:
                raise Invalid(f"The test of {operation['path']} failed.", 422)
        elif operation.get("value") is None:
            section.pop(last, None)
        else:
            section[last] = operation["value"]
    return patched
