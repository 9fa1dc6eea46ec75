from datetime import UTC, datetime

import pytest

from tests.support.cluster import running_cluster
from tests.support.controllers import deployment, lease
from tests.support.waiting import wait_for
from topology.controllers import liveness
from topology.controllers.checking import DEPLOYMENTS, LEASES, NONE_FOUND, ControllerCheck, check_controllers
from topology.controllers.objects import CORE_LEASE


@pytest.mark.server
def test_cluster_apis_controller_is_down_once_its_deployment_is_deleted(monkeypatch):
    monkeypatch.setattr(liveness, "ABSENT_SECONDS", 1.0)
    with running_cluster(bare=True) as server:
        client, check = server.client, ControllerCheck()
        server.request("POST", "/api/v1/namespaces", {"metadata": {"name": "capi-system"}})
        client.create(DEPLOYMENTS, "capi-system", deployment(), field_manager="test")
        client.create(LEASES, "capi-system", lease(datetime.now(UTC), name=CORE_LEASE), field_manager="test")
        (before,) = check.run(client).controllers

        server.request("DELETE", "/apis/apps/v1/namespaces/capi-system/deployments/manager")
        wait_for(lambda: [each.state for each in check.run(client).controllers] == ["down"])
        (seen_by_a_plan,) = check_controllers(client).controllers
        assert (seen_by_a_plan.ref, seen_by_a_plan.state) == (before.ref, "down")
        assert "Its Deployment is gone" in seen_by_a_plan.reason

        server.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/capi-system/leases/{CORE_LEASE}")
        assert check.run(client).unchecked == NONE_FOUND
