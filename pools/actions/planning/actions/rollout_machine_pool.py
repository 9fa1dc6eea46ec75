"""Rolls a MachinePool, for which Cluster API has no trigger: by deleting Machines, or by changing a tag."""

from collections.abc import Iterator
from datetime import timedelta

from pools.actions.planning.action import Draft
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.drains import drain_and
from pools.actions.planning.pace import pace_of
from pools.actions.planning.plan import Guard, Param, Replacement
from pools.actions.planning.situation import PoolSituation
from pools.actions.planning.writes import timestamp
from pools.status.state.pauses import is_paused
from pools.status.state.provider_errors import may_be_unlisted
from pools.status.state.target import REPLACE_BEFORE
from pools.status.state.working import worth
from pools.status.wording import are, counted, duration
from topology.records import PoolType, fields, keys
from topology.records.raw import parse_time

MAX_UNAVAILABLE = Param(
    "max_unavailable",
    "At a time",
    "count",
    "How many machines may be unavailable at once.",
    least=1,
    initial="1",
)
REFRESH_TAG = keys.OUR_PREFIX + "refreshed-at"
# The cloud reports no progress for a refresh, so assume that a recent one is still running.
REFRESH_TAKES = timedelta(minutes=15)


def by_worker(situation: PoolSituation) -> bool:
    is_machine_pool = situation.pool.type is PoolType.MACHINE_POOL
    return is_machine_pool and situation.behaviour.deletion_terminates and situation.records.has_machines


def taken_at_once(situation: PoolSituation) -> int:
    if by_worker(situation):
        return int(situation.params.get("max_unavailable", 1))
    return pace_of(situation.records, situation.replicas or 0).unavailable if _tag(situation) else 0


def _tag(situation: PoolSituation) -> fields.Path | None:
    profile = situation.records.profile
    return (*fields.dotted(profile.refresh_tags), REFRESH_TAG) if profile and profile.refresh_tags else None


def check(situation: PoolSituation) -> Iterator[Guard]:
    infra, profile, tag = situation.records.infra_pool, situation.records.profile, _tag(situation)
    if infra is None or profile is None or by_worker(situation):
        return
    if tag is None:
        message = f"Nothing lets the dashboard roll this {profile.title} as it is."
        yield block(Code.PROVIDER_IGNORES, message, f"What replaces instances here: {profile.replaced_by}")
        return
    if infra.refresh_disabled:
        message = f"Instance refreshes are turned off on {infra.kind} {infra.name}."
        yield block(Code.PROVIDER_IGNORES, message, "Turn them on first.")
    last = parse_time(str(situation.value(infra, tag)))
    if last and situation.now - last < REFRESH_TAKES:
        message = f"A refresh was started at {timestamp(last)}, and a second would cancel it."
        instead = f"Let it finish. Another can start {duration(REFRESH_TAKES.total_seconds())} after it."
        yield block(Code.ROLLOUT_UNDER_WAY, message, instead)
    if unlisted := may_be_unlisted(situation.records):
        yield warn(
            Code.UNSETTLED, f"{unlisted} The refresh takes them too, but may seem finished before it has."
        )
    message = "Cluster API does not drain in an instance refresh. Unless the cloud does, Pods are killed."
    yield warn(Code.NO_DRAIN, message)


def draft(situation: PoolSituation) -> Draft:
    if by_worker(situation):
        return _replacement(situation)
    infra, tag, pool = situation.records.infra_pool, _tag(situation), situation.pool
    assert infra and tag
    write = situation.patch(infra, {tag: timestamp(situation.now)}, "Change a tag, which starts a refresh")
    sentence = f"Have the cloud refresh the {counted(len(pool.provider_ids), 'instance')} of {pool.name}."
    note = "The cloud reports no progress: the dashboard estimates it from the instances that have gone."
    if at_once := taken_at_once(situation):
        sentence += f" Up to {at_once} may be unavailable at a time."
    return Draft(sentence, (write,), (note,), destructive=True)


def _replacement(situation: PoolSituation) -> Draft:
    pool, at_once = situation.pool, taken_at_once(situation)
    machines = sorted(
        (machine for machine in situation.records.machines if not machine.deleting),
        key=lambda machine: (worth(situation.states[machine.name]), machine.meta.created or situation.now),
    )
    members = {member.name: member for member in situation.members()}
    # Timestamps are whole seconds, and a machine created in this second must be replaced too.
    newest = [each.meta.created + timedelta(seconds=1) for each in machines if each.meta.created]
    before = timestamp(max([situation.now, *newest]))
    summary = "Record on the pool that its present machines are to be replaced"
    paused = [machine.name for machine in machines if is_paused(machine, situation.records)]
    replace = drain_and("replace", situation.records)
    return Draft(
        f"{replace} the {counted(len(machines), 'machine')} of {pool.name}, {at_once} at a time.",
        (situation.patch(pool, {fields.annotation(REPLACE_BEFORE): before}, summary),),
        (
            "The dashboard deletes them itself, unhealthy ones first, and waits for ready replacements.",
            "It can be paused, resumed and cancelled.",
            *([f"{are(paused)} paused, and will stay until that is lifted."] if paused else []),
        ),
        Replacement(tuple(members[machine.name] for machine in machines), at_once),
        destructive=True,
    )
