"""Write conditions, in both of Cluster API's styles."""

from datetime import datetime

from capi_dashboard.demo.objects import Object, get, put, stamp

NEW_STYLE = "status.conditions"
OLD_STYLE = "status.deprecated.v1beta1.conditions"
STATUS = {True: "True", False: "False", None: "Unknown"}


def condition(obj: Object, kind: str, path: str = NEW_STYLE) -> Object:
    """The condition of this type, or an empty dict."""
    conditions: list[Object] = get(obj, path, [])
    for found in conditions:
        if found["type"] == kind:
            return found
    return {}


def is_true(obj: Object, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def is_false(obj: Object, kind: str) -> bool:
    return condition(obj, kind).get("status") == "False"


class Conditions:
    """Sets one object's conditions. A status of None is Unknown."""

    def __init__(self, obj: Object, now: datetime, old_style_path: str = OLD_STYLE) -> None:
        self._obj = obj
        self._now = now
        self._old_style_path = old_style_path

    def new(self, kind: str, status: bool | None, reason: str, message: str = "") -> None:
        generation = self._obj["metadata"]["generation"]
        self._set(NEW_STYLE, kind, status, reason=reason, message=message, observedGeneration=generation)

    def flag(self, kind: str, status: bool, message: str = "", word: str = "") -> None:
        """A condition whose reason is its type (or `word`), with "Not" before it when False."""
        self.new(kind, status, ("" if status else "Not") + (word or kind), message)

    def activity(self, kind: str, message: str) -> None:
        """A condition that is True while there is something to say, such as RollingOut."""
        self.flag(kind, bool(message), message)

    def old(
        self, kind: str, status: bool | None, reason: str = "", message: str = "", severity: str = "Info"
    ) -> None:
        details = {"reason": reason, "message": message, "severity": severity if status is False else ""}
        kept = {} if status else {field: text for field, text in details.items() if text}
        self._set(self._old_style_path, kind, status, **kept)

    def remove(self, kind: str) -> None:
        for path in (NEW_STYLE, self._old_style_path):
            put(self._obj, path, [each for each in get(self._obj, path, ()) if each["type"] != kind] or None)

    def _set(self, path: str, kind: str, status: bool | None, **details: object) -> None:
        current = condition(self._obj, kind, path)
        if not current:
            put(self._obj, path, [*get(self._obj, path, ()), current])
        since = current["lastTransitionTime"] if current.get("status") == STATUS[status] else stamp(self._now)
        current.clear()
        current.update(type=kind, status=STATUS[status], lastTransitionTime=since, **details)
