"""Changes a topology's variables or its class. Each pool whose templates change then rolls, all at once."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.action import ActionType, Draft, Effect, GuardColumn
from pools.actions.planning.actions import change, change_request, rollout
from pools.actions.planning.actions.change_outcome import as_planned, judge_cluster
from pools.actions.planning.actions.change_request import FROM, Values, named
from pools.actions.planning.actions.change_variables import VARIABLES, Variables
from pools.actions.planning.actions.topology_guards import of_cluster, of_its_pool
from pools.actions.planning.fresh_reads import Reader
from pools.actions.planning.guards import other_writers
from pools.actions.planning.guards.codes import Code, block
from pools.actions.planning.guards.replacement import cannot_join
from pools.actions.planning.guards.table import warning
from pools.actions.planning.new_hardware import new_hardware
from pools.actions.planning.plan import Guard, Param
from pools.actions.planning.situation import ClusterSituation, PoolSituation, RecipesOf
from pools.status.state.target import pending_version
from pools.status.wording import are, listed
from topology.records import ClusterClass, PoolType, Ref, fields, read

CLASS = Param("class", "Class", "text", suggests="class")


def _other_class(situation: ClusterSituation) -> Ref | None:
    topology, name = situation.cluster.topology, situation.params.get(CLASS.name)
    if not (topology and name) or name == topology.cluster_class.name:
        return None
    return replace(topology.cluster_class, name=name)


def _class_after(situation: ClusterSituation) -> ClusterClass | None:
    if not (ref := _other_class(situation)):
        return situation.cluster_class
    found = read(raw) if (raw := situation.raw.get(ref)) else None
    return found if isinstance(found, ClusterClass) and not found.deleting else None


def _variables_of(situation: ClusterSituation) -> Variables:
    topology = situation.cluster.topology
    assert topology
    names = frozenset(topology.variables)
    return Variables(fields.TOPOLOGY_VARIABLES, names, names, topology.values, _class_after(situation))


def _new_variables(situation: ClusterSituation) -> dict[str, Any]:
    return _variables_of(situation).differing(situation.params.get(VARIABLES.name, {}))


def _present(situation: ClusterSituation) -> Values:
    topology = situation.cluster.topology
    assert topology
    return named({"class": topology.cluster_class.name, "variables": topology.values})


def _wanted(situation: ClusterSituation) -> Values:
    ref = _other_class(situation)
    return named({**({"class": ref.name} if ref else {}), "variables": _new_variables(situation)})


def _inherited(situation: ClusterSituation, pool: PoolSituation) -> dict[str, Any]:
    overrides = pool.records.entry.overrides if pool.records.entry else {}
    return {name: value for name, value in _new_variables(situation).items() if name not in overrides}


def reached_pools(situation: ClusterSituation) -> list[PoolSituation]:
    """Those whose templates may change."""
    generated = (each for each in situation.pools if each.records.entry)
    return [each for each in generated if _other_class(situation) or _inherited(situation, each)]


def _replaces(situation: ClusterSituation, pool: PoolSituation) -> bool:
    return change.replaces_for(pool, {} if _other_class(situation) else _inherited(situation, pool))


def check(situation: ClusterSituation, _: Effect) -> Iterator[Guard]:
    cluster = situation.cluster
    if cluster.topology is None:
        message = "This Cluster has no topology, and so no class and no variables."
        yield block(Code.UNSUPPORTED, message, "Change each of its pools.")
        return
    yield from of_cluster(situation)
    if not situation.params:  # A button has no values to check.
        return
    if not (wanted := _wanted(situation)):
        yield block(Code.NO_CHANGE, f"{cluster.name} already has these values.", "Give another value.")
        return
    yield from change_request.check_origin(situation.params, _present(situation), wanted)
    yield from warning(other_writers.applied_from_git(cluster), other_writers.also_writes(cluster, "inputs"))
    yield from _check_class(situation)
    yield from _variables_of(situation).check(_new_variables(situation))
    pools = reached_pools(situation)
    if waiting := [each.pool.name for each in pools if pending_version(each.records)]:
        message = f"{are(waiting)} waiting for an upgrade, and any other change waits with it."
        yield block(Code.UPGRADE_PENDING, message, "Let the upgrade finish, lifting any deferral.")
    for each in pools:
        yield from of_its_pool(each, Effect(GuardColumn.UPGRADE, unavailable=rollout.taken_at_once(each)))
        joins = warning(cannot_join(each, each.pool.version)) if each.pool.desired else []
        stays = [] if _replaces(situation, each) else [change.ONLY_NEW]
        # Another class may use the variable in another way.
        kept = {} if _other_class(situation) else _inherited(situation, each)
        for guard in (
            *change.refused_by_provider(each.records, kept),
            *joins,
            *rollout.on_delete(each),
            *stays,
        ):
            yield replace(guard, message=f"{each.pool.name}: {guard.message}")


def _check_class(situation: ClusterSituation) -> Iterator[Guard]:
    """Cluster API's webhook checks more, and the dry run asks it."""
    ref, after, before = _other_class(situation), _class_after(situation), situation.cluster_class
    topology = situation.cluster.topology
    if not (ref and topology and situation.is_read_afresh):
        return
    if after is None:
        message = f"The dashboard finds no ClusterClass named {ref.name} in {ref.namespace}."
        yield block(Code.UNSUPPORTED, message, "Create the class first.")
        return
    offered = {(each.type, each.name) for each in after.workers}
    workers = (each for each in topology.entries if each.type is not PoolType.CONTROL_PLANE)
    instead = "Choose a class that is compatible with the present one."
    if missing := sorted(
        {each.worker_class for each in workers if (each.type, each.worker_class) not in offered}
    ):
        message = f"{ref.name} has no worker class {listed(missing)}, which this Cluster uses."
        yield block(Code.UNSUPPORTED, message, instead)
    if before and (before.infra_kind, before.control_plane_kind) != (
        after.infra_kind,
        after.control_plane_kind,
    ):
        yield block(
            Code.UNSUPPORTED, f"{ref.name} has another kind of infrastructure or control plane.", instead
        )


def form(situation: ClusterSituation) -> Iterator[Param]:
    if topology := situation.cluster.topology:
        yield from _variables_of(situation).form()
        yield replace(CLASS, asked=True, help=f"It is now {topology.cluster_class.name}.")


def draft(situation: ClusterSituation, _: Effect) -> Draft:
    cluster, pools, wanted = situation.cluster, reached_pools(situation), _wanted(situation)
    values = _variables_of(situation).edits(_new_variables(situation))
    if ref := _other_class(situation):
        values[fields.class_name(cluster)] = ref.name
    write = situation.patch(cluster, values, f"Set the topology's {listed(list(wanted))}")
    generated = [each for each in situation.pools if each.records.entry]
    groups = {
        "Each of these replaces its machines if its templates change, all at the same time": pools,
        "These override it, and stay as they are": [each for each in generated if each not in pools],
    }
    notes = [
        f"{label}: {listed([each.pool.name for each in its], 20)}." for label, its in groups.items() if its
    ]
    notes.append("The class's patches decide which templates change, and the dashboard does not run them.")
    expected = ((each, change.facts_set_by(each.records, _inherited(situation, each))) for each in pools)
    return Draft(
        f"On Cluster {cluster.name}, change the {change_request.old_and_new(_present(situation), wanted)}.",
        (write,),
        tuple(notes),
        destructive=True,
        awaits=tuple(as_planned(each, replaces=_replaces(situation, each)) for each in pools),
        hardware=tuple(
            one for each, facts in expected for one in new_hardware(each.records, facts, each.pool.version)
        ),
    )


def _read_more(reader: Reader, situation: ClusterSituation, _: RecipesOf) -> ClusterSituation:
    if (ref := _other_class(situation)) and "/" not in ref.name:
        reader.optional(ref)
    return situation


ACTION = ActionType[ClusterSituation](
    name="change",
    target="cluster",
    label="Change",
    description="Give the cluster another class, or another value of a variable.",
    role=Role.OPERATOR,
    destructive=True,
    in_details=True,
    params=(VARIABLES, CLASS, FROM),
    needs_a_param=True,
    check=check,
    draft=draft,
    judge=judge_cluster,
    form=form,
    shown=lambda situation: situation.cluster.topology is not None,
    detail=change_request.detail,
    reads_pools=True,
    read_more=_read_more,
    replaces_all=True,
    reaches=reached_pools,
    why_undrained=change.ACTION.why_undrained,
)
