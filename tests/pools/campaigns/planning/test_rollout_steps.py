"""A campaign's rollout knows from the mirror alone which control planes can roll."""

import pytest

from tests.support.campaigning import preview
from tests.support.control_planes import cluster_with
from tests.support.objects import Fleet, ago
from tests.support.people import signed_in
from tests.support.planning import add_class, add_topology
from topology.records import Workload, read_node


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


@pytest.mark.parametrize(
    ("made", "code"), [(ago(days=40), ""), ("2100-01-01T00:00:00Z", "no-change"), (None, "age-unknown")]
)
def test_instances_count_by_their_nodes_age(mirrored, db, made, code):
    fleet = Fleet()
    ids = fleet.machine_pool(kind="AWSMachinePool", replicas=2)["spec"]["providerIDList"]
    nodes = [
        read_node(
            {"metadata": {"name": f"n{n}", "creationTimestamp": made}, "spec": {"providerID": id}},
            "default",
            "shop",
        )
        for n, id in enumerate(ids)
    ]
    read = [Workload(meta=Workload.meta_for("default", "shop"), state="live"), *nodes] if made else []
    mirrored().load([*fleet.objects, *read])
    plan = preview(signed_in("operator"), {"rollout": True, "older_than_days": 30})
    assert [each["code"] for each in plan["steps"] + plan["skipped"] if each["name"] == "workers"] == [code]
