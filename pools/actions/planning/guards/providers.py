"""Guards that depend on what a pool's provider supports."""

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.guards.concern import Concern, Suggestion
from pools.actions.planning.instances import as_script, instance_commands
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.victims.pool import is_predictable, rolls_by_chance
from pools.status.state.edits import describe_edit
from topology.providers.instances import parse_provider_id
from topology.records import PoolType

DRAINS = {
    "yes": "It drains them first.",
    "no": "Nothing drains them first, so disruption budgets do not apply.",
    "time-limited": "It evicts their Pods first, but ends them after a time limit, whatever the budgets say.",
    "unknown": "Whether it drains them first is not known.",
}


def unknown_provider(situation: PoolSituation, effect: Effect) -> Concern | None:
    pool = situation.pool
    if pool.type is PoolType.MACHINE_POOL and situation.records.profile is None:
        kind = pool.template.infra.kind if pool.template.infra else "this pool's infrastructure"
        message = f"The dashboard has no profile for {kind}, so it cannot say what the provider will do."
        return Concern(
            Code.UNKNOWN_PROVIDER, message, "Add a profile for this kind, or use the provider's tools."
        )
    chooses = effect.column in (GuardColumn.SCALE_DOWN, GuardColumn.MARK, GuardColumn.REMOVE)
    if pool.control and chooses and situation.records.has_machines and not is_predictable(situation.records):
        message = f"The dashboard does not know how a {pool.kind} chooses the machine to delete."
        return Concern(
            Code.UNKNOWN_PROVIDER, message, "Replace the machine instead.", offer=Suggestion.REPLACE
        )
    return None


def provider_failing(situation: PoolSituation, _: Effect) -> Concern | None:
    """Where new machines are needed, `no-replacement` says this."""
    findings = situation.status.summary.findings
    finding = next((each for each in findings if each.code == "provider-error"), None)
    return Concern(Code.PROVIDER_ERROR, finding.message, finding.next_step) if finding else None


def edit_not_reached(situation: PoolSituation, effect: Effect) -> Concern | None:
    # A refresh by the cloud begins with a new template, which has all of the provider's own fields.
    refreshes = effect.column is GuardColumn.UPGRADE or not situation.records.has_machines
    waiting = [each for each in situation.edits if not each.reached and (each.of_bootstrap or not refreshes)]
    if not waiting:
        return None
    described = " ".join(describe_edit(each, situation.records) for each in waiting)
    return Concern(Code.EDIT_NOT_REACHED, f"New machines would start without the latest edit. {described}")


def cloud_chooses(situation: PoolSituation, effect: Effect) -> Concern | None:
    profile = situation.records.profile
    if profile is None or is_predictable(situation.records):
        return None
    who = "ends every instance" if effect.replicas == 0 else "chooses which instances go"
    message = f"The {profile.title} {who}. {DRAINS[profile.cloud_drains]}"
    return Concern(Code.CLOUD_CHOOSES, message, "Drain and end the instance yourself.")


def uneven_zones(situation: PoolSituation, effect: Effect) -> Concern | None:
    profile, infra, pool = situation.records.profile, situation.records.infra_pool, situation.pool
    if not (profile and infra and profile.divides_by_zones and effect.replicas):
        return None
    zones = len(infra.zones or {parse_provider_id(each).zone for each in pool.provider_ids})
    # Outside a regional cluster, replicas is already the number for each zone.
    per_zone = bool(pool.desired) and len(pool.provider_ids) == (pool.desired or 0) * zones
    if zones < 2 or per_zone or not (spare := effect.replicas % zones):
        return None
    real = effect.replicas - spare
    message = (
        f"This {profile.title} has the same number in each of its {zones} zones, and rounds down: "
        f"{effect.replicas} would give {real}."
    )
    return Concern(Code.UNEVEN_ZONES, message, f"Scale it to {real} or {real + zones}.")


def mark_ignored(situation: PoolSituation, _: Effect) -> Concern | None:
    profile = situation.records.profile
    if profile is None or (situation.behaviour.mark != "ignored" and is_predictable(situation.records)):
        return None
    message = (
        f"The {profile.title} ignores marks, and chooses for itself which instances go when it shrinks. "
        + DRAINS[profile.cloud_drains]
    )
    if situation.behaviour.deletion_terminates:
        return Concern(
            Code.PROVIDER_IGNORES, message, "Replace the machine instead.", offer=Suggestion.REPLACE
        )
    return _by_hand(situation, message)


def instance_survives(situation: PoolSituation, _: Effect) -> Concern | None:
    profile = situation.records.profile
    if profile is None or situation.behaviour.deletion_terminates:
        return None
    return _by_hand(situation, f"Deleting a Machine of this {profile.title} leaves its instance running.")


def _by_hand(situation: PoolSituation, message: str) -> Concern:
    scripts = (
        as_script(instance_commands(situation.records, machine.provider_id))
        for machine in situation.targets
        if machine.provider_id
    )
    instead = "Drain the Node, then end the instance in the cloud."
    return Concern(Code.PROVIDER_IGNORES, message, instead, snippet="\n".join(scripts))


def picks_again(situation: PoolSituation, effect: Effect) -> Concern | None:
    """A draining instance still counts as ready, so each new pick drains one more."""
    if effect.column is not GuardColumn.UPGRADE or not rolls_by_chance(situation.records, situation.now):
        return None
    message = (
        "The provider picks by chance among instances of one age, or under the Random order, and may pick "
        "again while its first pick drains. So more may be unavailable at a time than its strategy allows."
    )
    return Concern(Code.MAY_PICK_AGAIN, message)
