"""How a step's plan differs from that of an action which would run now."""

from collections.abc import Iterable

from msgspec.structs import replace

from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import Guard
from topology.graph.joined import PoolRecords

# A step waits for the end of these blocks, so its preview only warns of them.
WAITS_FOR = (Code.FROZEN,)
_INSTEAD = {
    Code.FROZEN: "Its step waits for the freeze to end.",
    Code.GITOPS: "Its step gives a change to commit.",
}


def after_control_plane(records: PoolRecords, version: str) -> PoolRecords:
    """A pool as it will be once its control plane's step has taken that to `version`."""
    if not (control := records.control_plane):
        return records
    template = replace(control.template, version=version)
    upgraded = replace(control, template=template, observed_version=version, versions={})
    return replace(records, control_plane=upgraded)


def worded_for_a_step(guards: Iterable[Guard]) -> list[Guard]:
    return [
        Guard(each.code, each.level, f"{each.message} {_INSTEAD[Code(each.code)]}")
        if each.code in _INSTEAD and each.level == "warn"
        else each
        for each in guards
    ]
