import pytest

from pools.status.state.behaviour import behaviour_of
from tests.support.health import codes, stop_kubelet, summary_of
from tests.support.objects import CORE, Fleet, set_condition
from tests.support.standalone import lone_set
from topology.graph.index import Index
from topology.records import read


@pytest.fixture
def fleet():
    return Fleet()


def check_health(fleet, **status):
    check = fleet.add(CORE, "MachineHealthCheck", "nodes", {"clusterName": "shop", "selector": {}})
    check["status"] |= status
    return check


def test_a_short_circuited_health_check(fleet):
    pool = fleet.deployment()
    for machine in fleet.machines(pool)[:2]:
        stop_kubelet(machine, minutes=9)
    check = check_health(fleet, expectedMachines=3, currentHealthy=1)
    set_condition(check, "RemediationAllowed", "False", "TooManyUnhealthy")
    summary = summary_of(fleet, pool)
    assert codes(summary) == ["node-not-ready", "remediation-stopped"]
    assert summary.findings[1].details == ("Healthy: 1 of 3",)


@pytest.mark.parametrize(("kind", "remediated"), [("machine_pool", False), ("deployment", True)])
def test_only_pool_machines_are_flagged_and_left(fleet, kind, remediated):
    pool = getattr(fleet, kind)()
    check_health(fleet)
    machine = fleet.machines(pool)[0]
    stop_kubelet(machine, minutes=9)
    set_condition(machine, "HealthCheckSucceeded", "False", "UnhealthyNode")
    assert ("not-remediated" not in codes(summary_of(fleet, pool))) == remediated


def test_a_standalone_machine_set_remediates_its_machines(fleet):
    key = lone_set(fleet)
    records = Index(map(read, fleet.objects)).pool(key)
    assert not behaviour_of(records).ignores_remediation
