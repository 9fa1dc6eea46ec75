from datetime import UTC, datetime

import pytest

from tests.support.objects import Fleet, put, set_condition
from tests.support.people import signed_in
from tests.support.tenants import add_tenant, pages_do_not_age  # noqa: F401


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def shop():
    """A healthy control plane and deployment, a pool without Machines, and a pool with a dead Node."""
    fleet = Fleet()
    fleet.control_plane()
    fleet.deployment("web")
    fleet.machine_pool("eks", "AWSManagedMachinePool", spec={"instanceType": "m6i.large"})
    workers = fleet.machine_pool("workers", "AzureMachinePool", replicas=4)
    put(fleet.infra(workers), "spec.template.vmSize", "Standard_D4s_v5")
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(fleet.find("Machine", "workers-2"), type, "Unknown", "NodeStatusUnknown")
    return fleet


@pytest.fixture
def local(mirrored, shop):
    return mirrored().load(shop.objects, now=datetime.now(UTC))
