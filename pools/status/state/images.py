"""Which image a machine runs, where it does not say so itself."""

from typing import NamedTuple

from pools.status.state.target import RolloutMemory
from topology.graph.joined import PoolRecords


class AssumedImages(NamedTuple):
    """For each answer to "is it up to date?". Empty where nothing can be assumed."""

    current: str = ""
    outdated: str = ""
    undecided: str = ""

    def of(self, up_to_date: bool | None) -> str:
        return self.undecided if up_to_date is None else self.current if up_to_date else self.outdated


def assumed_images(records: PoolRecords, memory: RolloutMemory) -> AssumedImages:
    # Any other machine is a copy of its template, and names its own image.
    if records.infra_pool is None:
        return AssumedImages()
    image, earlier = records.hardware.image, memory.origin.image if memory.origin else ""
    changed = memory.goal is not None and earlier != image
    return AssumedImages(image, earlier, "" if changed else image)
