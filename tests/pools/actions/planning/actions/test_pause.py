"""Pausing and resuming."""

import pytest

from pools.access.roles import Role
from tests.support.objects import Fleet, annotate, put
from tests.support.planning import (
    changes,
    levels,
    plan_for,
    write_to,
)
from topology.records import keys

PAUSED = f"metadata.annotations.{keys.PAUSED}"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


@pytest.mark.parametrize(
    ("target", "written", "role"),
    [
        (Fleet.deployment, [("MachineDeployment", "spec.paused")], Role.ON_CALL),
        (lambda fleet: fleet.plane, [("KubeadmControlPlane", PAUSED)], Role.OPERATOR),
        (Fleet.machine_pool, [("DockerMachinePool", PAUSED), ("MachinePool", PAUSED)], Role.OPERATOR),
        (lambda fleet: fleet.cluster, [("Cluster", "spec.paused")], Role.OPERATOR),
    ],
)
def test_each_kind_is_paused_by_what_really_stops_it_even_when_frozen(fleet, target, written, role):
    raw = target(fleet)
    annotate(fleet.cluster, keys.FREEZE)
    assert not plan_for(fleet, "resume", raw).allowed
    plan = plan_for(fleet, "pause", raw)
    assert (list(changes(plan)), plan.role, plan.exempt, plan.guards) == (written, role, True, ())
    write_to(fleet, *plan.writes)
    assert levels(plan_for(fleet, "pause", raw)) == {"no-change": "block"}
    assert changes(plan_for(fleet, "resume", raw)) == dict.fromkeys(written)


def test_on_call_may_pause_a_control_plane_that_is_rolling(fleet):
    write_to(fleet, *plan_for(fleet, "rollout", fleet.plane).writes)
    assert plan_for(fleet, "pause", fleet.plane).role is Role.ON_CALL


def test_resuming_warns_of_the_deletions_that_have_been_waiting(fleet):
    put(fleet.cluster, "spec.paused", True)
    pool = fleet.deployment()
    assert not plan_for(fleet, "resume", fleet.cluster).destructive
    pool["spec"]["replicas"] = 1
    plan = plan_for(fleet, "resume", fleet.cluster)
    assert (levels(plan), plan.destructive) == ({"resume-starts-work": "warn"}, True)
