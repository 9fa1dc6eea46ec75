"""Reads the ConfigMap in which the cluster autoscaler reports: YAML from v1.30 on, and text before that."""

import re
from datetime import UTC, datetime

from msgspec import Struct

from topology.documents import DocumentError, parse_documents
from topology.records.raw import Raw, get, items, mapping, parse_time, text, text_map
from topology.records.redact import redact_text
from topology.workload.client import WorkloadUnreadable

_UPDATED = "cluster-autoscaler.kubernetes.io/last-updated"
_TEXT_FORM = "Cluster-autoscaler status at "
_CONDITION = re.compile(r"(Health|ScaleUp|ScaleDown): +(\w+)")
_MAX_ERROR = 500
_MAX_BYTES = 1024 * 1024  # as for any ConfigMap
_MALFORMED = "The autoscaler's status is in a form that the dashboard does not know."


class Condition(Struct, frozen=True):
    status: str = ""
    since: datetime | None = None
    error: str = ""


class Status(Struct, frozen=True):
    at: datetime
    health: Condition  # of the whole cluster
    scale_ups: dict[str, Condition]  # by the name of the node group


def read_status(config_map: Raw) -> Status:
    """Raises WorkloadUnreadable."""
    content = get(config_map, "data.status")
    if not isinstance(content, str) or len(content) > _MAX_BYTES:
        raise WorkloadUnreadable(_MALFORMED)
    document = _from_text(content) if content.startswith(_TEXT_FORM) else _from_yaml(content)
    at = _time(get(document, "time")) or _time(text_map(config_map, "metadata.annotations").get(_UPDATED))
    if at is None:
        raise WorkloadUnreadable(_MALFORMED)
    groups = {text(each, "name"): _condition(each, "scaleUp") for each in items(document, "nodeGroups")}
    return Status(at, _condition(document, "clusterWide.health"), groups)


def _from_yaml(content: str) -> Raw:
    try:
        documents = parse_documents(content.encode(errors="replace"), "It", strict=False, aliases=False)
    except DocumentError:
        documents = []
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise WorkloadUnreadable(_MALFORMED)
    return documents[0]


def _from_text(content: str) -> Raw:
    """Gives it the shape of the YAML form. The text has no error."""
    first, *lines = content.splitlines()
    section: dict[str, object] = {}
    condition: dict[str, object] = {}
    groups: list[dict[str, object]] = []
    document = {"time": first.removeprefix(_TEXT_FORM), "clusterWide": section, "nodeGroups": groups}
    for line in map(str.strip, lines):
        key, _, value = line.partition(":")
        if key == "Name":
            section = {"name": value.strip()}
            groups.append(section)
        elif found := _CONDITION.match(line):
            section[key[0].lower() + key[1:]] = condition = {"status": found[2]}
        elif key == "LastTransitionTime":
            condition["lastTransitionTime"] = value
    return document


def _condition(section: Raw, path: str) -> Condition:
    found = mapping(section, path)
    words = (get(found, f"backoffInfo.{field}") for field in ("errorCode", "errorMessage"))
    # Redact before cutting, so that no secret is cut into a shape that is not recognised.
    error = redact_text(": ".join(each for each in words if each and isinstance(each, str)))
    return Condition(text(found, "status")[:40], _time(found.get("lastTransitionTime")), error[:_MAX_ERROR])


def _time(value: object) -> datetime | None:
    """RFC 3339, or as Go prints it: "2026-01-02 15:04:05.9 +0000 UTC m=+1". Go's zero time is none."""
    words = str(value).split()
    found = parse_time(f"{words[0]}T{''.join(words[1:3])}" if len(words) > 1 else "".join(words))
    return found.astimezone(UTC) if found and 1970 < found.year < 9000 else None
