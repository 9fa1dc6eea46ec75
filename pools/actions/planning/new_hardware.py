"""The image and the instance type that a plan gives a pool, for comparing with what the fleet runs."""

from collections.abc import Mapping

from pools.actions.planning.plan import NewHardware
from pools.status.state.behaviour import behaviour_of
from topology.graph.joined import PoolRecords
from topology.records.editable import Fact


def new_hardware(records: PoolRecords, values: Mapping[Fact, str], version: str) -> tuple[NewHardware, ...]:
    """`version` is the one that the pool will ask for. Empty if there are no new values."""
    if not values:
        return ()
    image = values.get("image", "")
    field = next((each for each in records.editable("image") if each.takes(image)), None)
    # A provider that looks an image up does so for the pool's version.
    pins = field is not None and (field.pins or records.minor_only)
    holds_kubelet = pins and not records.downloads_version and behaviour_of(records).reads_version
    return (
        NewHardware(
            records.pool.uid,
            image=image,
            instance_type=values.get("instance_type", ""),
            kubelet=records.effective(version) if holds_kubelet else "",
            regional=field is not None and field.editing.regional,
            keeps_pinned_image=not image and bool(records.hardware.pinned_field),
        ),
    )
