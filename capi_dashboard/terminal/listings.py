"""The columns of `get`."""

from collections.abc import Callable
from datetime import UTC, datetime

from capi_dashboard.terminal.client import Json

Column = str | Callable[[Json], object]  # a field's name, or how to work the cell out
INCOMPLETE = "ended incomplete"


def _age(field: str) -> Column:
    def cell(item: Json) -> str:
        if not item[field]:
            return ""
        seconds = max((datetime.now(UTC) - datetime.fromisoformat(item[field])).total_seconds(), 0)
        units = (("d", 86400), ("h", 3600), ("m", 60))
        unit, length = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
        return f"{int(seconds // length)}{unit}"

    return cell


def _share(part: int | None, whole: int | None, doubtful: bool) -> str:
    if whole is None:
        return ""
    return f"?/{whole}" if part is None else f"{part}/{whole}{'?' * doubtful}"


def pool_readiness(pool: Json) -> str:
    return _share(pool["ready"], pool["desired"], not pool["ready_verified"])


def campaign_state(campaign: Json) -> str:
    if campaign["code"] == "some-skipped":
        return INCOMPLETE
    return "held up" if campaign.get("held_up") else str(campaign["state"])


def cluster_readiness(cluster: Json) -> str:
    return _share(cluster["ready"], cluster["desired"], bool(cluster["unchecked"]))


def _pool_rollout(pool: Json) -> str:
    rollout = pool["rollout"]
    if rollout["state"] == "idle":
        return ""
    return f"{rollout['state']} {_share(rollout['updated'], rollout['total'], rollout['estimate'])}"


def _places(problem: Json) -> str:
    first = next((f"{each['namespace']}/{each['name']}".lstrip("/") for each in problem["places"]), "")
    pools = problem["pools"]
    return f"{pools} pools" if pools > 1 else first


_PLACE: dict[str, Column] = {"MANAGEMENT": "management", "NAMESPACE": "namespace"}
COLUMNS: dict[str, dict[str, Column]] = {
    "clusters": {
        **_PLACE,
        "NAME": "name",
        "HEALTH": "health",
        "READY": cluster_readiness,
        "VERSION": "version",
        "POOLS": "pools",
        "ROLLOUTS": "rollouts",
        "REASON": "reason",
    },
    "classes": {
        **_PLACE,
        "NAME": "name",
        "STATE": "state",
        "CLUSTERS": lambda each: ",".join(cluster["name"] for cluster in each["clusters"]),
    },
    "pools": {
        **_PLACE,
        "KIND": "kind",
        "NAME": "name",
        "HEALTH": "health",
        "READY": pool_readiness,
        "VERSION": "version",
        "ROLLOUT": _pool_rollout,
        "REASON": "reason",
    },
    "machines": {
        **_PLACE,
        "NAME": "name",
        "STATE": "state",
        "NODE": "node",
        "ZONE": "zone",
        "VERSION": "version",
        "AGE": _age("created_at"),
        "CAUSE": "cause",
    },
    "problems": {
        "ID": "id",
        "LEVEL": "level",
        "WHERE": _places,
        "AGE": _age("opened_at"),
        "ACKNOWLEDGED": lambda problem: "yes" if problem["acknowledged"] else "no",
        "MESSAGE": "message",
    },
    "rollouts": {
        "ID": "id",
        **_PLACE,
        "POOL": "name",
        "STATE": "state",
        "UPDATED": lambda rollout: _share(rollout["updated"], rollout["total"], rollout["estimate"]),
        "AGE": _age("started_at"),
        "CHANGE": "change",
    },
    "campaigns": {
        "ID": "id",
        "NAME": "name",
        "STATE": campaign_state,
        "STEPS": lambda campaign: _share(campaign["done"], campaign["total"], not campaign["whole"]),
        "AGE": _age("confirmed_at"),
        "CAUSE": "cause",
    },
    "schedules": {
        "ID": "id",
        "NAME": "name",
        "STATE": "state",
        "OWNER": "owner",
        "NEXT": lambda schedule: schedule["next_at"] or "",
        "LAST": lambda schedule: next(
            (run["campaign_state"] or run["outcome"] for run in schedule["runs"]), ""
        ),
        "CAUSE": "cause",
    },
}
_WIDE: dict[str, dict[str, Column]] = {
    "pools": {
        "MIN": "min",
        "MAX": "max",
        "ZONES": lambda pool: ",".join(pool.get("zones", ())),
        "TYPE": lambda pool: pool["instance_type"].replace(", ", ","),
        "IMAGE": "image",
    },
    "machines": {"TYPE": "instance_type", "IMAGE": "image"},
}


def columns_of(kind: str, *, wide: bool) -> dict[str, Column]:
    """The last column stays last, since it holds sentences."""
    *first, last = COLUMNS[kind].items()
    return dict([*first, *(_WIDE.get(kind, {}).items() if wide else ()), last])


def cells(columns: dict[str, Column], item: Json) -> list[object]:
    return [item.get(column) if isinstance(column, str) else column(item) for column in columns.values()]
