"""What to know before machines are replaced. Each check has passed, has failed or was not made."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from msgspec.structs import replace

from pools.actions.planning.action import ActionType, GuardColumn
from pools.actions.planning.build_plan import ordered
from pools.actions.planning.drain import doomed_by, with_drains
from pools.actions.planning.guards.codes import Code, warn
from pools.actions.planning.guards.preflight import failed_preflight
from pools.actions.planning.guards.standalone import out_of_place
from pools.actions.planning.plan import Check, CheckName, Guard, Plan
from pools.actions.planning.removed_apis import check_removed_apis, moving_to_a_new_minor
from pools.actions.planning.request import action_for
from pools.actions.planning.situation import AnySituation, PoolSituation
from pools.fleet.workloads import sources_for
from pools.status.health.findings import Health
from pools.status.wording import listed
from topology.records import PoolType
from topology.workload.preview import REQUEST_SECONDS, SECONDS

_DRAIN_FAULTS = (Code.BUDGET_BLOCKS_DRAIN, Code.PODS_WITHOUT_CONTROLLER, Code.PODS_WITH_LOCAL_STORAGE)
_NONE_CAN_COME = (Code.NO_REPLACEMENT, Code.CONTROLLER_DOWN, Code.PROVIDER_ERROR)
# A workload cluster is read once, for the preview, so these are not compared when the plan is confirmed.
WORKLOAD_GUARDS = frozenset({*_DRAIN_FAULTS, Code.DRAIN_UNCHECKED, Code.REMOVED_API, Code.API_UNCHECKED})
_READING_IS_OFF = "Reading its workload cluster is not turned on."


def with_checks(planned: Sequence[tuple[Plan, AnySituation]], *, thorough: bool) -> list[Plan]:
    """Adds what their workload cluster says to plans of one cluster, whose writes have been tried out."""
    first, situation = planned[0]
    sources, cluster = sources_for(first.request.management), (first.request.namespace, first.cluster)
    plans = [plan for plan, _ in planned]
    apis: dict[int, tuple[Check, list[Guard]]] = {}
    if sources and sources.covers(*cluster):
        seconds = REQUEST_SECONDS if thorough else SECONDS
        with ThreadPoolExecutor() as threads:
            asked = {
                index: threads.submit(check_removed_apis, sources, control, each.params["version"], seconds)
                for index, (plan, each) in enumerate(planned)
                if plan.allowed and (control := moving_to_a_new_minor(action_for(plan.request), each))
            }
            doomed = [(plan, doomed_by(plan, each)) for plan, each in planned]
            plans = with_drains(doomed, sources, cluster, _cluster_labels(situation), thorough=thorough)
            plans = [_warning_of_unlisted(plan, each) for plan, (_, each) in zip(plans, planned, strict=True)]
            apis = {index: each.result() for index, each in asked.items()}
    return [_checked(plan, planned[index][1], apis.get(index)) for index, plan in enumerate(plans)]


def check_names(action: ActionType[Any], situation: AnySituation) -> Iterator[CheckName]:
    """The checks that apply. An action that replaces no machine has none."""
    if out_of_place(action, situation):
        return
    if not (action.replaces_all or action.effect(situation).column is GuardColumn.REPLACE):
        return
    yield "writes"
    if _with_nodes(action, situation):
        yield from ("new-machines", "drain")
    if moving_to_a_new_minor(action, situation):
        yield "removed-apis"


def not_made(names: Iterable[CheckName], guards: Iterable[Guard], why: str = "") -> tuple[Check, ...]:
    """The checks of a plan that got no further than these guards."""
    block = next((each for each in guards if each.level == "block"), None)
    if block and block.code == Code.NO_FRESH_READ:
        why, block = block.message, None
    return tuple(
        Check(name, "failed", block.message)
        if block and name == "writes"
        else Check(name, "not-checked", "It is blocked." if block else why)
        for name in names
    )


def _writes(plan: Plan) -> Check:
    if not plan.tried_out:
        return Check("writes", "not-checked", "The dry run is made as whoever approves it.")
    if plan.only_git and plan.only_git.code != Code.GIT_ONLY:
        return Check("writes", "not-checked", "No dry run could be made.")
    return Check("writes", "passed")


def _checked(plan: Plan, situation: AnySituation, apis: tuple[Check, list[Guard]] | None) -> Plan:
    action = action_for(plan.request)
    names = list(check_names(action, situation))
    if not plan.allowed:
        return replace(plan, checks=not_made(names, plan.guards))
    api_check, api_guards = apis or (Check("removed-apis", "not-checked", _READING_IS_OFF), [])
    made = (
        _writes(plan),
        _new_machines(plan, _with_nodes(action, situation)),
        _drain(plan, situation),
        api_check,
    )
    checks = tuple(each for each in made if each.name in names)
    return replace(plan, guards=(*plan.guards, *api_guards), checks=checks)


def _new_machines(plan: Plan, pools: Sequence[PoolSituation]) -> Check:
    if said := _messages(plan, _NONE_CAN_COME):
        return Check("new-machines", "failed", said)
    # A rollback does not warn of the fault that it is meant to end.
    if fault := next((each.stops_new_machines for each in pools if each.stops_new_machines), None):
        detail = f"Whether the change ends this fault is not known. {fault.message}"
        return Check("new-machines", "not-checked", detail)
    unstable = (failed_preflight(each.records, new_set=True, at_own_version=False) for each in pools)
    if wait := next(filter(None, unstable), ""):
        return Check("new-machines", "not-checked", wait)
    if unseen := [each.pool.name for each in pools if not _shows_its_machines(each)]:
        detail = f"The management cluster does not show whether the machines of {listed(unseen)} join."
        return Check("new-machines", "not-checked", detail)
    return Check(
        "new-machines", "passed", "Nothing that is reported stops them. A cloud's quota is not visible."
    )


def _shows_its_machines(pool: PoolSituation) -> bool:
    return pool.records.has_machines and pool.status.summary.health not in (Health.UNKNOWN, Health.UNVERIFIED)


def _drain(plan: Plan, situation: AnySituation) -> Check:
    if said := _messages(plan, _DRAIN_FAULTS):
        return Check("drain", "failed", said)
    if said := _messages(plan, [Code.DRAIN_UNCHECKED]):
        return Check("drain", "not-checked", said)
    if plan.drain:
        return Check("drain", "passed")
    if doomed_by(plan, situation) or _unlisted(plan, situation):
        return Check("drain", "not-checked", _READING_IS_OFF)
    return Check("drain", "passed", "No Node is drained.")


def _unlisted(plan: Plan, situation: AnySituation) -> list[str]:
    """The pools whose instances it replaces, and that do not say which those are."""
    action = action_for(plan.request)
    pools = _with_nodes(action, situation) if plan.allowed and action.replaces_all else []
    return [
        each.pool.name
        for each in pools
        if each.replicas and not (each.records.has_machines or each.records.provider_ids)
    ]


def _warning_of_unlisted(plan: Plan, situation: AnySituation) -> Plan:
    if not (names := _unlisted(plan, situation)):
        return plan
    message = f"No instance is listed for {listed(names)}, so what a drain would meet there is not known."
    return replace(plan, guards=ordered([*plan.guards, warn(Code.DRAIN_UNCHECKED, message)]))


def _messages(plan: Plan, codes: Collection[str]) -> str:
    return " ".join(each.message for each in plan.guards if each.code in codes)


def _with_nodes(action: ActionType[Any], situation: AnySituation) -> list[PoolSituation]:
    """A hosted control plane has no machines to drain or to make."""
    pools = action.reaches(situation)
    return [
        each for each in pools if each.records.has_machines or each.pool.type is not PoolType.CONTROL_PLANE
    ]


def _cluster_labels(situation: AnySituation) -> dict[str, str]:
    cluster = situation.records.cluster if isinstance(situation, PoolSituation) else situation.cluster
    return cluster.meta.labels if cluster else {}
