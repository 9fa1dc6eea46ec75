"""What the fleet's own pools say against an image or an instance type that a plan would set.

No cloud is asked. Only pools that the caller may see count, and only those that are known to run the value.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from msgspec.structs import replace
from redis import RedisError

from pools.actions.planning.build_plan import ordered
from pools.actions.planning.guards.codes import Code, warn
from pools.actions.planning.plan import Guard, NewHardware, Plan
from pools.fleet.contents import Fleet
from pools.fleet.view import FleetView
from pools.status.summary import PoolSummary
from pools.status.wording import listed
from topology.records.editable import Fact
from topology.records.versions import same_version

# The mirror is read once, for the preview, so these are not compared when the plan is confirmed.
EVIDENCE_GUARDS = frozenset(
    {Code.IMAGE_REGION, Code.IMAGE_ARCHITECTURE, Code.IMAGE_KUBELET, Code.IMAGE_UNCHECKED}
)
_UNCHECKED = warn(
    Code.IMAGE_UNCHECKED, "The fleet cannot be read just now, so where else this runs is not known."
)
_MOST_NAMED = 3


class _Pool(NamedTuple):
    summary: PoolSummary
    region: str
    cluster_id: tuple[str, str, str]


class Evidence:
    """Made once for all the plans of a campaign."""

    def __init__(self, fleet: Fleet | None) -> None:
        rows, clusters = (fleet.pools, fleet.clusters) if fleet else ([], [])
        regions = {row.cluster_id: row.summary.region for row in clusters}
        self._pools = {
            row.summary.uid: _Pool(row.summary, regions.get(row.cluster_id, ""), row.cluster_id)
            for row in rows
        }
        self._running: dict[tuple[Fact, str], list[_Pool]] = defaultdict(list)
        for pool in self._pools.values():
            summary = pool.summary
            # In a pool that is still rolling, the ready machines may all be the old ones.
            if summary.ready and not summary.progress.under_way:
                if summary.image and not summary.other_images:
                    self._running["image", summary.image].append(pool)
                if summary.instance_type and not summary.other_instance_types:
                    self._running["instance_type", summary.instance_type].append(pool)

    @classmethod
    def seen_by(cls, view: FleetView) -> Self:
        try:
            return cls(view.whole_fleet)
        except RedisError:
            return cls(None)

    def added_to(self, plan: Plan) -> Plan:
        if not (plan.allowed and plan.hardware):
            return plan
        guards, notes = list(plan.guards), dict[str, tuple[tuple[str, str, str], ...]]()
        for new in plan.hardware:
            if (own := self._pools.get(new.pool)) is None:
                guards.append(_UNCHECKED)
                continue
            alike = self._running.get(("image", new.image), [])
            on_image = [each for each in alike if each.summary.provider == own.summary.provider]
            on_type = self._running.get(("instance_type", new.instance_type), [])
            guards += _objections(new, own, on_image, on_type)
            notes |= {
                _where(value, on): tuple(sorted({each.cluster_id for each in on[:_MOST_NAMED]}))
                for value, on in ((new.image, on_image), (new.instance_type, on_type))
                if value
            }
        return replace(plan, guards=ordered(guards), notes=(*plan.notes, *notes), named_in_notes=notes)


def _where(value: str, pools: list[_Pool]) -> str:
    names = listed([each.summary.name for each in pools], _MOST_NAMED)
    return f"{value} runs in {names}." if pools else f"No pool that you can see runs {value} yet."


def _objections(
    new: NewHardware, pool: _Pool, on_image: list[_Pool], on_type: list[_Pool]
) -> Iterator[Guard]:
    own = pool.summary
    regions = sorted({each.region for each in on_image})
    if new.regional and pool.region and regions and not {pool.region, ""} & set(regions):
        message = f"{new.image} runs only in {listed(regions)}, and {own.name} is in {pool.region}."
        yield warn(Code.IMAGE_REGION, message, "Check that the image exists there, under this name.")

    of_image = _architectures(on_image if new.image else [pool] if new.keeps_pinned_image else [])
    of_type = _architectures(on_type if new.instance_type else [pool])
    if of_image and of_type and of_image.isdisjoint(of_type):
        image, type = new.image or own.image, new.instance_type or own.name
        message = f"{image} runs only on {listed(sorted(of_image))}, and {type} is {listed(sorted(of_type))}."
        yield warn(
            Code.IMAGE_ARCHITECTURE, message, "The image and the instance type must be of one architecture."
        )

    kubelets = sorted({version for each in on_image for version in each.summary.versions})
    if new.kubelet and kubelets and not any(same_version(each, new.kubelet) for each in kubelets):
        message = (
            f"{new.image} runs only with kubelet {listed(kubelets)}, and {own.name} asks for {new.kubelet}."
        )
        yield warn(Code.IMAGE_KUBELET, message, "To change the version too, use Upgrade.")


def _architectures(pools: Iterable[_Pool]) -> set[str]:
    return {each.summary.architecture for each in pools} - {""}
