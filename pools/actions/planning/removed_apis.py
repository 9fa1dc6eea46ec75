"""Whether a cluster still uses an API that its control plane's new minor version removes."""

from typing import Any

from pools.actions.planning.action import ActionType
from pools.actions.planning.guards.codes import Code, warn
from pools.actions.planning.plan import Check, Guard
from pools.actions.planning.situation import AnySituation
from pools.status.wording import listed
from topology.records import Pool, PoolType
from topology.records.versions import parse_version
from topology.workload.client import WorkloadUnreadable
from topology.workload.deprecated_apis import MetricsForbidden, read_deprecated_apis
from topology.workload.sources import Sources


def moving_to_a_new_minor(action: ActionType[Any], situation: AnySituation) -> Pool | None:
    """The control plane, if this action takes it to a later minor version."""
    wanted = parse_version(situation.params.get("version", ""))
    for pool in (each.pool for each in action.reaches(situation)):
        present = parse_version(pool.version or pool.observed_version)
        if pool.type is PoolType.CONTROL_PLANE and wanted and present and wanted[:2] > present[:2]:
            return pool
    return None


def check_removed_apis(
    sources: Sources, control: Pool, version: str, seconds: float
) -> tuple[Check, list[Guard]]:
    wanted = parse_version(version)
    assert wanted
    if control.versioning.scheme != "kubernetes":
        return Check("removed-apis", "not-checked", f"{version} is not a version of Kubernetes itself."), []
    try:
        in_use = read_deprecated_apis(sources, *control.cluster_key, seconds)
    except MetricsForbidden as error:
        return Check("removed-apis", "not-checked", error.message), []
    except WorkloadUnreadable as error:
        guard = warn(
            Code.API_UNCHECKED, f"Whether it uses an API that {version} removes is not known. {error}"
        )
        return Check("removed-apis", "not-checked", error.message), [guard]
    if removed := [each.name for each in in_use if each.removed_in[:2] <= wanted[:2]]:
        message = f"{version} no longer serves APIs that are in use here: {listed(removed, 10)}."
        instead = "Move their clients to a newer API version first. The audit log says who they are."
        return Check("removed-apis", "failed", message), [warn(Code.REMOVED_API, message, instead)]
    return Check(
        "removed-apis", "passed", "The API server that answered has seen none used since it started."
    ), []
