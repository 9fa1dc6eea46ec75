"""Whether a change has reached every machine."""

from datetime import datetime

from msgspec.structs import replace

from pools.actions.planning import outcome_checks
from pools.actions.planning.action import Effect
from pools.actions.planning.actions.change_hardware import FACTS
from pools.actions.planning.actions.change_request import named
from pools.actions.planning.actions.upgrade_outcome import updated_in_place
from pools.actions.planning.guards.state import incomplete_read
from pools.actions.planning.plan import ActionOutcome, Plan, PlannedPool
from pools.actions.planning.situation import ClusterSituation, PoolSituation, Situation
from pools.status.state.conditions import words_of
from pools.status.state.etcd import unlocated_etcd_fault
from pools.status.state.pauses import Work, pause_stopping
from pools.status.state.provider_errors import provider_error_of
from pools.status.state.quoting import says
from pools.status.state.thresholds import latest
from pools.status.state.topology_waits import is_failing, says_deferred, unreconciled
from pools.status.wording import listed
from topology.graph.joined import PoolRecords
from topology.kube.client import FIELD_MANAGER
from topology.records import Cluster, PoolType, fields
from topology.records.common import split_conditions
from topology.records.raw import fingerprint, items, number, text, time

# How long a controller that says nothing is given to act, or to object.
_QUIET_SECONDS = 30
_BOOTSTRAP_UNSEEN = "A MachinePool's bootstrap config is edited in place, and was not compared."


def as_planned(situation: PoolSituation, *, replaces: bool) -> PlannedPool:
    records, pool = situation.records, situation.pool
    # Those that are outdated already may match again after the change. They are judged as they are then.
    everything = records.profile is not None and records.profile.replaces_all
    current = [
        identity
        for name, identity in _identities(situation).items()
        if everything or situation.up_to_date.get(name) is not False
    ]
    return PlannedPool(
        pool.name,
        pool.uid,
        situation.replicas,
        outdates=tuple(current) if replaces else (),
        settings=_settings(records),
        replaced_on=_replaced_on(records),
        replaces=replaces,
        template=_template_name(records),
        overrides=tuple(records.entry.overrides) if records.entry else (),
    )


def _identities(situation: PoolSituation) -> dict[str, str]:
    """Machines by name with their UIDs, or else instances by provider ID."""
    records = situation.records
    if records.has_machines:
        return {each.name: each.uid for each in records.machines}
    return {each: each for each in records.provider_ids}


def _settings(records: PoolRecords) -> str:
    infra = records.infra_pool
    return fingerprint([_replaced_on(records), infra and infra.settings])


def _replaced_on(records: PoolRecords) -> str:
    """A digest of what makes the pool replace its machines when it changes."""
    pool, infra = records.pool, records.infra_pool
    inline = pool.control.settings if pool.control else None
    return fingerprint([pool.template.infra, pool.template.bootstrap, infra and infra.fingerprint, inline])


def _template_name(records: PoolRecords) -> str:
    return records.pool.template.infra.name if records.pool.template.infra else ""


def judge_pool(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    if outcome := _overwritten(plan, situation):
        return outcome
    (planned,), records = plan.awaits, situation.records
    if records.entry and records.cluster:
        outcome = _of_override(plan, situation, records.cluster, overdue)
    else:
        outcome = _of_pool(plan, planned, situation, overdue)
    if outcome.state == "succeeded":
        kept = [fact for fact in FACTS if not any(getattr(each, fact) for each in plan.hardware)]
        changed = listed(
            list(named({key: each for key, each in plan.request.params.items() if key not in kept}))
        )
        return replace(outcome, message=f"{situation.pool.name} has the new {changed}. {outcome.message}")
    return outcome


def _of_override(plan: Plan, situation: PoolSituation, cluster: Cluster, overdue: bool) -> ActionOutcome:
    (planned,), records, params = plan.awaits, situation.records, plan.request.params
    if _settings(records) == planned.settings:
        return _not_passed_on(plan, situation, cluster, overdue)
    outcome = _of_pool(plan, planned, situation, overdue)
    for fact in FACTS:
        if (has := getattr(records.hardware, fact)) != params.get(fact, has):
            message = f"The topology has given the pool the {fact.replace('_', ' ')} {has or 'none'}"
            outcome = ActionOutcome("diverged", f"{message}, and not {params[fact]}.")
    # The pool's new templates may be the work of an earlier change.
    unproven = has_applied(situation, cluster) is False and not _shows_every_value(plan, records)
    if unproven and outcome.state in ("succeeded", "diverged"):
        return waiting_for_topology(cluster, overdue)
    return outcome


def _shows_every_value(plan: Plan, records: PoolRecords) -> bool:
    """Whether each variable was to set the image or the instance type, and has."""
    pairs = ((getattr(new, fact), getattr(records.hardware, fact)) for new in plan.hardware for fact in FACTS)
    return sum(wanted == has for wanted, has in pairs if wanted) == len(plan.writes[0].changes)


def _of_pool(plan: Plan, planned: PlannedPool, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    records = situation.records
    if not planned.replaces or (records.entry and _replaced_on(records) == planned.replaced_on):
        only_new = "Only new machines get it, since its provider does not roll the pool."
        return _waiting_for_provider(plan, situation, overdue) or ActionOutcome("succeeded", only_new)
    old = sum(
        _is_old(name, identity, plan, planned, situation) for name, identity in _identities(situation).items()
    )
    total = max(len(planned.outdates), old)
    outcome = outcome_checks.judge_rolled(plan, situation, overdue, old=old, total=total, planned=planned)
    # An empty pool shows nothing, and nor does a new instance that has no Machine.
    unproven = not total or (not records.has_machines and provider_error_of(records, situation.clock))
    if outcome.state == "succeeded" and records.infra_pool and unproven:
        return _waiting_for_provider(plan, situation, overdue) or outcome
    return outcome


def _is_old(name: str, identity: str, plan: Plan, planned: PlannedPool, situation: PoolSituation) -> bool:
    """A MachineDeployment's sets show what is old. Elsewhere old machines seem up to date for a while."""
    if situation.pool.type is PoolType.DEPLOYMENT:
        return not situation.up_to_date.get(name)
    if identity in planned.outdates:
        renamed = _template_name(situation.records) != planned.template
        return not updated_in_place(name, plan, situation, template_tells=renamed)
    return situation.up_to_date.get(name) is False


def _waiting_for_provider(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome | None:
    """Where no machine shows the change, the most that can be seen is that the provider does not object."""
    records, infra = situation.records, situation.records.infra_pool
    error, pause = provider_error_of(records, situation.clock), pause_stopping(records, Work.UPGRADE)
    # A topology can pass a change on long after it was written.
    passed_on = [each.time for each in infra.writers] if infra and records.entry else []
    if error or pause or records.stopped_controllers or not _has_had_time(plan, situation, *passed_on):
        why = says("The provider", error.words) if error else pause.sentence if pause else ""
        return outcome_checks.waiting("the provider to take it", why, overdue=overdue, started=bool(error))
    return None


def _not_passed_on(plan: Plan, situation: PoolSituation, cluster: Cluster, overdue: bool) -> ActionOutcome:
    if not (has_applied(situation, cluster) and _has_had_time(plan, situation)):
        return waiting_for_topology(cluster, overdue)
    if situation.pool.type is PoolType.MACHINE_POOL:
        message = "The topology has been applied, and this pool's infrastructure is as it was."
        return ActionOutcome("no_effect", f"{message} {_BOOTSTRAP_UNSEEN}")
    message = "The topology has been applied, and this pool's templates are as they were."
    return ActionOutcome("no_effect", f"{message} No patch of the class may use the variable for it.")


def _has_had_time(plan: Plan, situation: Situation, *since: datetime | None) -> bool:
    managers = items(situation.raw.get(plan.writes[-1].ref), "metadata.managedFields")
    ours = (time(each, "time") for each in managers if text(each, "manager") == FIELD_MANAGER)
    return situation.clock.lasted(latest(plan.at, *ours, *since), _QUIET_SECONDS)


def waiting_for_topology(cluster: Cluster, overdue: bool) -> ActionOutcome:
    condition = unreconciled(cluster)
    why = says("Cluster API", words_of(condition)) if condition else ""
    return outcome_checks.waiting("the topology to apply it", why, overdue=overdue, started=bool(condition))


def has_applied(situation: Situation, cluster: Cluster) -> bool | None:
    """None where the release of Cluster API does not say which generation its condition is about."""
    if (condition := unreconciled(cluster)) and (is_failing(condition) or not says_deferred(condition)):
        return False
    conditions = split_conditions(situation.raw.get(cluster.ref, {}))[0]
    seen = [
        number(each, "observedGeneration")
        for each in conditions
        if text(each, "type") == "TopologyReconciled"
    ]
    return seen[0] >= cluster.meta.generation if seen and seen[0] is not None else None


def judge_cluster(plan: Plan, situation: ClusterSituation, overdue: bool) -> ActionOutcome:
    if outcome := _overwritten(plan, situation):
        return outcome
    cluster, present = situation.cluster, {each.pool.uid: each for each in situation.pools}
    pairs = [(each, present[each.uid]) for each in plan.awaits if each.uid in present]
    for planned, pool in pairs:
        if concern := incomplete_read(pool, Effect()):
            awaited = f"{planned.name} to be read"
            return outcome_checks.waiting(awaited, concern.message, overdue=overdue, started=True)
        if names := _overridden_since(plan, planned, pool.records):
            return ActionOutcome(
                "diverged", f"{planned.name} now overrides {listed(names)} with another value."
            )
    changed = [(planned, pool) for planned, pool in pairs if _settings(pool.records) != planned.settings]
    outcomes = [(pool, _of_pool(plan, planned, pool, overdue)) for planned, pool in changed]
    if unfinished := [(pool, each) for pool, each in outcomes if each.state != "succeeded"]:
        return _worst(unfinished)
    applied = has_applied(situation, cluster)
    if applied is False or (applied is None and not changed):
        return waiting_for_topology(cluster, overdue)
    if missing := [each.name for each in plan.awaits if each.uid not in present]:
        return ActionOutcome("diverged", f"{listed(missing)} went, or could not be read, in the meantime.")
    if fault := next(filter(None, (unlocated_etcd_fault(pool.records) for _, pool in changed)), None):
        return outcome_checks.waiting("etcd to be healthy", fault, overdue=overdue, started=True)
    results = [f"{pool.pool.name}: {each.message}" for pool, each in outcomes]
    others = "No other pool's templates changed." if results else "No pool's templates changed."
    if any(pool.pool.type is PoolType.MACHINE_POOL for _, pool in pairs):
        others += f" {_BOOTSTRAP_UNSEEN}"
    return ActionOutcome("succeeded", " ".join(["The topology has applied it.", *results, others]))


def _overridden_since(plan: Plan, planned: PlannedPool, records: PoolRecords) -> list[str]:
    """As after a rollback of the pool, which also gives it new templates and new machines."""
    entry, topology = records.entry, records.cluster.topology if records.cluster else None
    if not (entry and topology):
        return []
    return [
        name
        for name in plan.request.params.get("variables", {})
        if name in entry.overrides and name not in planned.overrides
        if entry.overrides[name] != topology.variables.get(name)
    ]


def _worst(unfinished: list[tuple[PoolSituation, ActionOutcome]]) -> ActionOutcome:
    """A pool that has failed ends the action. Until one has, a pool that is held up is reported first."""
    pool, outcome = min(unfinished, key=lambda each: (each[1].state == "verifying", not each[1].setbacks))
    setbacks = tuple(
        replace(one, cause=f"{its.pool.name}: {one.cause}")
        for its, each in unfinished
        for one in each.setbacks or ()
    )
    rest = [each.pool.name for each, _ in unfinished if each is not pool]
    also = f" Not finished either: {listed(rest)}." if rest else ""
    return ActionOutcome(outcome.state, f"{pool.pool.name}: {outcome.message}{also}", setbacks=setbacks)


def _overwritten(plan: Plan, situation: Situation) -> ActionOutcome | None:
    """The shared check does not look into a value that is an object or a list."""
    for write in plan.writes:
        for change in write.changes if write.ref.kind == "Cluster" else ():
            if not fields.holds(change.after, fields.value_at(situation.raw.get(write.ref), change.steps)):
                return ActionOutcome(
                    "diverged", f"{change.path} on Cluster {write.ref.name} has been changed again."
                )
    return outcome_checks.overwritten(plan, situation)
