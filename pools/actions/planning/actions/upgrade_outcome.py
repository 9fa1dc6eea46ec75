"""Whether a pool's upgrade has succeeded."""

from pools.actions.planning import outcome_checks
from pools.actions.planning.guards.codes import Code
from pools.actions.planning.lowered_targets import planned_replicas, shrinkage
from pools.actions.planning.plan import ActionOutcome, Plan
from pools.actions.planning.situation import PoolSituation
from topology.records import PoolType, fields
from topology.records.versions import (
    leaves_patch_open,
    plain_version,
    same_minor,
    same_release,
)


def outdated(situation: PoolSituation, version: str) -> int:
    """How many machines are not known to run the version. A hosted control plane counts as one."""
    pool = situation.pool
    if pool.type is PoolType.CONTROL_PLANE and not situation.records.has_machines:
        return int(
            not (same_release(pool.version, version) and same_release(pool.observed_version, pool.version))
        )
    return sum(not each for each in situation.up_to_date.values())


def known_to_run(situation: PoolSituation, version: str) -> str:
    """For a pool that has arrived: `version`, or only its minor where nothing shows the patch."""
    pool = situation.pool
    if situation.records.minor_only and set(situation.status.summary.versions) == {plain_version(version)}:
        return version
    told = (situation.records.effective(pool.version), pool.observed_version if pool.hosted else "")
    return next((plain_version(each) for each in told if leaves_patch_open(each, version)), version)


def updated_in_place(name: str, plan: Plan, situation: PoolSituation, *, template_tells: bool = True) -> bool:
    """Whether a Machine that the plan knew has since been given the new settings, without being replaced."""
    records, pool = situation.records, situation.pool
    machine, infra = records.machine(name), records.infra_machines.get(name)
    if not (machine and situation.up_to_date.get(name)) or machine.deleting or machine.is_false("UpToDate"):
        return False
    if pool.type is PoolType.MACHINE_POOL or not same_release(machine.kubelet_version, pool.version):
        return False
    if pool.type is PoolType.DEPLOYMENT:
        return True  # It has been moved to the current MachineSet.
    # Just after the write, a control plane's Machines still carry the verdict from before it.
    if template_tells and infra and infra.cloned_from and pool.template.infra:
        return infra.cloned_from == pool.template.infra.name
    verdict = machine.condition("UpToDate")
    return bool(verdict and verdict.since and verdict.since >= plan.at)


def judge(plan: Plan, situation: PoolSituation, overdue: bool) -> ActionOutcome:
    pool = situation.pool
    version = pool.versioning.spelt(plan.request.params["version"])
    old, total = outdated(situation, version), len(plan.members or plan.instances)
    # Kubelet versions do not show a new image, and a newer kubelet can be mistaken for the wanted one.
    moves = any(
        each.steps == fields.version(pool)
        and not (situation.records.minor_only and same_minor(each.before, version))
        for write in plan.writes
        for each in write.changes
    )
    in_place = pool.control is not None and pool.control.updates == "in-place"
    versions_tell = moves and (in_place or not any(guard.code == Code.DOWNGRADE for guard in plan.guards))
    if plan.members and not versions_tell:
        stayed = outcome_checks.remaining(plan.members, situation)
        old = max(old, sum(not updated_in_place(each.name, plan, situation) for each in stayed))
    elif plan.instances and not plan.members and not (versions_tell and situation.pool.versions):
        old = len(set(plan.instances) & set(situation.pool.provider_ids))
    outcome = outcome_checks.judge_rolled(plan, situation, overdue, old=old, total=max(total, old))
    if outcome.state != "succeeded":
        return outcome
    known = known_to_run(situation, version)
    doubt = "" if known == version else f" Its provider picks the patch, so {version} is not confirmed."
    shrunk = shrinkage(planned_replicas(plan), situation)
    return ActionOutcome("succeeded", f"The pool runs {known}.{doubt} {shrunk}".strip())
