"""A campaign's rollout knows from the mirror alone which control planes can roll."""

import pytest

from tests.support.campaigning import preview
from tests.support.control_planes import cluster_with
from tests.support.people import signed_in
from tests.support.planning import add_class, add_topology


@pytest.mark.parametrize("topology", [False, True])
@pytest.mark.parametrize(
    ("kind", "skipped"), [("RKE2ControlPlane", ["unsupported"]), ("KThreesControlPlane", [])]
)
def test_a_control_plane_with_no_trigger_is_skipped(mirrored, db, kind, skipped, topology):
    fleet, plane = cluster_with(kind)
    if topology:
        add_topology(fleet, plane)
        add_class(fleet)
    mirrored().load(fleet.objects)
    plan = preview(signed_in("operator"), {"rollout": True})
    assert ([each["code"] for each in plan["skipped"]], len(plan["steps"])) == (skipped, 1 - len(skipped))
