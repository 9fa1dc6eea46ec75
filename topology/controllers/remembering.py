"""Follows a controller that was seen and is no longer listed. Its absence is no evidence of a recovery."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from topology.controllers.dependence import covers
from topology.controllers.objects import ControllerDeployment
from topology.records import Controller, Ref


def stand_in(seen: Controller, now: datetime) -> ControllerDeployment:
    """In place of its deleted Deployment, so that it is judged like any other."""
    return ControllerDeployment(
        seen.ref,
        seen.provider,
        seen.version,
        replicas=0,
        elects=True,
        written=seen.since or seen.gone or now,
        watch_namespace=seen.watch_namespace,
        watch_filter=seen.watch_filter,
        missing=True,
        lease=seen.lease,
    )


def carried_on(
    seen: Mapping[Ref, Controller],
    judged: Sequence[Controller],
    deployments: Iterable[ControllerDeployment],
    why_unlisted: str,
    now: datetime,
) -> tuple[Controller, ...]:
    """`judged` with what we knew before, and the controllers that could not be looked for."""
    listed = {each.ref: each for each in deployments if not each.missing}
    starting = {ref for ref, each in listed.items() if each.replicas and not each.ready}
    known = [*seen.values(), *judged]
    found = []
    for each in judged:
        earlier = seen.get(each.ref, each)
        if deployment := listed.get(each.ref):
            each = replace(each, beside=_beside(each, known))
            # Where its Lease showed that it was down, only a Lease shows that it is back.
            unproven = each.ref in starting or bool(deployment.elects and earlier.lease)
        else:
            lease = each.lease or earlier.lease
            each = replace(each, beside=earlier.beside, gone=earlier.gone or now, lease=lease)
            unproven = True
        if unproven and (earlier.state, each.state) == ("down", "unknown"):
            each = _still_down(replace(each, since=earlier.since, lease=earlier.lease), each.reason)
        found.append(replace(each, crds=earlier.crds))
    hidden = seen.keys() - {each.ref for each in judged}
    found += [_unlisted(seen[ref], why_unlisted) for ref in sorted(hidden)]
    # One that is still starting has not taken over yet.
    successors = [
        each for each in found if each.ref in listed and (each.state != "unknown" or each.ref not in starting)
    ]
    return tuple(
        each for each in found if each.ref in listed or not any(_succeeds(new, each) for new in successors)
    )


def _unlisted(seen: Controller, why: str) -> Controller:
    return _still_down(seen, why) if seen.state == "down" else replace(seen, state="unknown", reason=why)


def _still_down(controller: Controller, why: str) -> Controller:
    return replace(controller, state="down", reason=f"It was down when last checked. {why}")


def _beside(controller: Controller, known: Iterable[Controller]) -> tuple[str, ...]:
    place = (controller.provider, controller.namespace)
    names = {each.name for each in known if (each.provider, each.namespace) == place}
    return tuple(sorted(names - {controller.name}))


def _succeeds(new: Controller, old: Controller) -> bool:
    """An upgrade may move or rename a Deployment. One that ran beside it must take its Lease."""
    if new.namespace == old.namespace and new.name in old.beside:
        return bool(old.lease) and new.lease == old.lease
    return covers(new, old)
