"""Health and progress on each kind of control plane."""

import pytest

from pools.status.progress.progress import RolloutState
from tests.support.control_planes import SHAPES, cluster_with
from tests.support.health import codes, summary_of
from tests.support.objects import NOW, ago, annotate, set_condition
from tests.support.status import progress
from topology.providers import BUILT_IN
from topology.records import keys

K3S, TALOS, K0S = "KThreesControlPlane", "TalosControlPlane", "K0sControlPlane"


def test_every_built_in_profile_is_tried_here():
    assert set(SHAPES) == {kind for _, kind in BUILT_IN.control_planes}


@pytest.mark.parametrize("kind", SHAPES)
def test_a_working_control_plane_is_healthy_and_idle(kind):
    fleet, plane = cluster_with(kind)
    summary = summary_of(fleet, plane)
    assert (summary.health, codes(summary)) == ("healthy", [])
    assert not progress(fleet.records(plane), NOW).under_way


@pytest.mark.parametrize(
    ("on", "type", "health"),
    [("plane", "Available", "degraded"), ("cluster", "RemoteConnectionProbe", "unknown")],
)
def test_running_instances_alone_do_not_make_it_healthy(on, type, health):
    fleet, plane = cluster_with(K0S)
    set_condition(plane if on == "plane" else fleet.cluster, type, "False")
    assert summary_of(fleet, plane).health == health


def test_a_k0s_controller_that_is_also_a_worker_needs_its_node():
    fleet, plane = cluster_with(K0S)
    plane["spec"]["k0sConfigSpec"]["args"] = ["--enable-worker"]
    del plane["status"]["externalManagedControlPlane"]
    assert summary_of(fleet, plane).health == "failed"


@pytest.mark.parametrize(
    ("reason", "age", "health"),
    [("Failed", 20, "progressing"), ("Failed", 7200, "degraded"), ("Pending", 20, "degraded")],
)
def test_kamaji_says_failed_while_it_waits_and_pending_when_it_fails(reason, age, health):
    fleet, plane = cluster_with("KamajiControlPlane", 2)
    since = plane["metadata"]["creationTimestamp"] = ago(seconds=age)
    plane["status"] |= {"ready": False, "readyReplicas": 0, "initialization": {}, "conditions": []}
    set_condition(plane, "TenantControlPlaneAddressReady", "False", reason, "no address", since=since)
    assert summary_of(fleet, plane).health == health


@pytest.mark.parametrize("kind", [K3S, TALOS])
def test_a_rollout_shows_though_no_machine_says_that_it_is_outdated(kind):
    fleet, plane = cluster_with(kind)
    message = "Rolling 2 replicas with outdated spec (1 replicas up to date)"
    set_condition(plane, "MachinesSpecUpToDate", "False", "RollingUpdateInProgress", message)
    found = progress(fleet.records(plane), NOW)
    assert (found.under_way, found.updated, found.total) == (True, 1, 3)
    set_condition(plane, "MachinesSpecUpToDate", "True")
    assert progress(fleet.records(plane), NOW).state is RolloutState.IDLE
    for machine, template in zip(fleet.machines(plane), ("old", "old", "older"), strict=True):
        annotate(fleet.infra(machine), keys.CLONED_FROM, template)
    assert progress(fleet.records(plane), NOW).updated == 2
