from datetime import timedelta

import pytest

from pools.status.state.ages import has_machine_before
from tests.support.objects import NOW, Fleet, ago
from tests.support.status import status_at
from topology.records import Workload, read_node


def has_old(fleet, pool, node_days=(), state="live"):
    nodes = [
        read_node(
            {
                "metadata": {"name": f"n{days}", "creationTimestamp": ago(days=days)},
                "spec": {"providerID": id},
            },
            "default",
            "shop",
        )
        for days, id in zip(node_days, pool["spec"].get("providerIDList", ()), strict=False)
    ]
    read = [Workload(meta=Workload.meta_for("default", "shop"), state=state), *nodes] if nodes else []
    return has_machine_before(status_at(fleet.records(pool, *read), NOW).members, NOW - timedelta(days=30))


def test_a_machine_is_as_old_as_its_object():
    fleet = Fleet()
    pool = fleet.deployment()
    assert has_old(fleet, pool) is False
    fleet.machines(pool)[1]["metadata"]["creationTimestamp"] = ago(days=31)
    assert has_old(fleet, pool) is True


@pytest.mark.parametrize("state", ["live", "unreachable"])
@pytest.mark.parametrize(
    ("node_days", "expected"), [((1, 31), True), ((1, 29), False), ((31,), True), ((1,), None), ((), None)]
)
def test_an_instance_is_as_old_as_its_node(node_days, expected, state):
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSManagedMachinePool", replicas=2)
    assert has_old(fleet, pool, node_days, state) is expected


@pytest.mark.parametrize(("replicas", "expected"), [(0, False), (2, None)])
def test_a_pool_that_lists_no_instance_is_young_only_if_it_wants_none(replicas, expected):
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSManagedMachinePool", replicas=0)
    pool["spec"]["replicas"] = replicas
    assert has_old(fleet, pool) is expected
