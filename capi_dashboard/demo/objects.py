"""Read and edit Kubernetes objects, which the simulator keeps as plain dicts."""

import functools
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from capi_dashboard.demo.kinds import KINDS

Object = dict[str, Any]
T = TypeVar("T")


def get(obj: Object | None, path: str, default: Any = None) -> Any:
    """The controllers spend more time here than anywhere, and the demo's start waits for them."""
    value: Any = obj
    try:
        for step in _steps(path):
            value = value[step]
    except (KeyError, TypeError):
        return default
    return default if value is None else value


@functools.cache
def _steps(path: str) -> list[str]:
    return path.split(".")


def put(obj: Object, path: str, value: Any) -> None:
    """Set a field, making its parents. None removes it."""
    if value is None:
        take(obj, path)
        return
    *parents, last = path.split(".")
    for step in parents:
        obj = obj.setdefault(step, {})
    obj[last] = value


def take(obj: Object, path: str) -> Any:
    """Remove a field and give its value. Parents that this leaves empty go too."""
    step, _, rest = path.partition(".")
    if not rest:
        return obj.pop(step, None)
    value = take(obj[step], rest) if isinstance(obj.get(step), dict) else None
    if value is not None and not obj[step]:
        del obj[step]
    return value


def clone(value: T) -> T:
    copy: T = msgspec.json.decode(msgspec.json.encode(value))
    return copy


def name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def labels(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def annotate(obj: Object, key: str, value: str | None) -> None:
    """Set an annotation. None removes it."""
    kept = {other: text for other, text in annotations(obj).items() if other != key}
    put(obj, "metadata.annotations", (kept if value is None else kept | {key: value}) or None)


def stamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def created(obj: Object) -> datetime:
    return datetime.fromisoformat(obj["metadata"]["creationTimestamp"])


def deleting(obj: Object) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def reference(kind: str, object_name: str) -> Object:
    return {"apiGroup": KINDS[kind].group, "kind": kind, "name": object_name}


def owner_reference(owner: Object, *, controller: bool = True) -> Object:
    link = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name(owner)}
    control = {"controller": True, "blockOwnerDeletion": True} if controller else {}
    return {**link, "uid": owner["metadata"]["uid"], **control}


def adopt(obj: Object, owner: Object, *, controller: bool = True) -> None:
    owners = obj["metadata"].setdefault("ownerReferences", [])
    if all(link["uid"] != owner["metadata"]["uid"] for link in owners):
        owners.append(owner_reference(owner, controller=controller))


def new(kind: str, object_name: str, spec: Object, *, owner: Object | None = None, **metadata: Any) -> Object:
    meta = {"name": object_name, **{field: value for field, value in metadata.items() if value}}
    if owner:
        meta["ownerReferences"] = [owner_reference(owner)]
    return clone({"apiVersion": KINDS[kind].api_version(), "kind": kind, "metadata": meta, "spec": spec})


def selects(selector: Object, obj: Object) -> bool:
    return all(labels(obj).get(key) == value for key, value in selector.get("matchLabels", {}).items())
