"""The machines against which a commit's result is judged. They come and go while it is awaited."""

from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from pools.actions.planning.fresh_reads import read_pool
from pools.actions.planning.plan import Plan, PlannedMachine
from topology.kube.client import Client
from topology.providers import Profiles

_OF_THE_POOL = (
    "members",
    "instances",
    "removes",
    "may_remove",
    "outdates",
    "awaits",
    "capacity",
    "supersedes",
)


def as_replanned(plan: Plan, fresh: Plan) -> Plan:
    """For a fresh plan that is allowed, and deletes the same machines."""
    return replace(plan, **{name: getattr(fresh, name) for name in _OF_THE_POOL})


def with_machines(plan: Plan, members: Iterable[PlannedMachine], instances: tuple[str, ...]) -> Plan:
    """Where no fresh plan can be used. What came meanwhile lacks the change, and was not shown as going."""
    shown = {each.uid: each for each in (*plan.removes, *plan.may_remove)}
    present = {each.uid: each for each in members}
    known = {*(each.uid for each in plan.members), *plan.instances}

    def outdated(earlier: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(each for each in present or instances if each in earlier or each not in known)

    return replace(
        plan,
        members=tuple((present | shown).values()),
        instances=instances,
        outdates=plan.outdates and outdated(plan.outdates),
        awaits=tuple(
            replace(each, outdates=outdated(each.outdates)) if plan.pool and each.replaces else each
            for each in plan.awaits
        ),
    )


def as_found_at(client: Client, plan: Plan, arrived_at: datetime, profiles: Profiles) -> Plan:
    """Adds the Machines made between the last check and the commit's arrival. Raises KubeError."""
    records = read_pool(client, plan.pool, profiles) if plan.pool else None
    known = {each.uid for each in plan.members}
    unchecked = [
        PlannedMachine(each.name, each.uid, each.node)
        for each in (records.machines if records else ())
        if each.uid not in known
        if (each.meta.created or arrived_at) < arrived_at <= (each.meta.deleted or arrived_at)
    ]
    return with_machines(plan, (*plan.members, *unchecked), plan.instances) if unchecked else plan
