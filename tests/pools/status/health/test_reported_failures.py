"""A failure is called final, and a pool failed, only where the objects bear that out."""

import pytest

from pools.status.health.new_machines import why_none_can_come
from tests.support.control_planes import cluster_with
from tests.support.health import cluster_summary_of, codes, finding, start_over, summary_of
from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import levels, plan_for
from topology.records import keys

REMEDY = "It was upgraded to 1.34. This can be fixed by changing the version"


def copy_of(raw):
    return (
        f'Failure detected from referenced resource {raw["apiVersion"]}, Kind={raw["kind"]} with name "a": b'
    )


@pytest.mark.parametrize("kind", ["AWSManagedControlPlane", "ROSAControlPlane", "KubeadmControlPlane"])
def test_a_control_plane_that_works_is_degraded_by_a_failure(kind):
    fleet, plane = cluster_with(kind)
    plane["status"]["failureMessage"] = REMEDY
    fleet.cluster["status"]["failureMessage"] = copy_of(plane)
    summary = summary_of(fleet, plane)
    (only,) = summary.findings
    assert (summary.health, REMEDY in only.message) == ("degraded", True)
    assert "final" not in only.message
    assert "delete" not in only.next_step
    assert cluster_summary_of(fleet).findings == ()


def test_a_hosted_control_plane_that_does_not_answer_has_failed():
    fleet, plane = cluster_with("AWSManagedControlPlane")
    plane["status"]["failureMessage"] = "in unexpected FAILED state"
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False")
    assert summary_of(fleet, plane).health == "failed"


@pytest.mark.parametrize(
    ("kind", "final"),
    [
        ("AWSManagedMachinePool", False),
        ("ROSAMachinePool", False),
        ("NewMachinePool", False),
        ("AzureMachinePool", True),
    ],
)
def test_a_failure_is_final_only_where_the_provider_never_clears_one(kind, final):
    fleet = Fleet()
    pool = fleet.machine_pool(kind=kind)
    fleet.infra(pool)["status"]["failureMessage"] = REMEDY
    found = finding(summary_of(fleet, pool), "pool-failed")
    assert (found.level, "final" in found.message) == ("failed" if final else "degraded", final)


def test_a_copy_of_a_failure_that_has_cleared_is_no_alarm():
    fleet = Fleet()
    pool = fleet.machine_pool()
    put(pool, "status.deprecated.v1beta1.failureMessage", copy_of(fleet.infra(pool)))
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("healthy", ["failure-outlived"])


@pytest.mark.parametrize(("hours", "expected"), [(1, False), (9, True)])
def test_a_machine_that_joined_later_shows_that_new_ones_can_come(hours, expected):
    fleet = Fleet()
    pool = fleet.deployment()
    stuck, other, _ = fleet.machines(pool)
    start_over(fleet, stuck, provisioned=True, hours=5)
    other["metadata"]["creationTimestamp"] = ago(hours=hours)
    assert bool(why_none_can_come(fleet.records(pool), summary_of(fleet, pool).findings)) is expected


@pytest.mark.parametrize("also", ["provider", "cluster"])
def test_a_pause_does_not_promise_what_another_pause_stops(also):
    fleet = Fleet()
    pool = fleet.machine_pool()
    annotate(pool, keys.PAUSED)
    if also == "provider":
        annotate(fleet.infra(pool), keys.PAUSED)
    else:
        fleet.cluster["spec"]["paused"] = True
    assert finding(summary_of(fleet, pool), "pool-paused").message.endswith("are not refreshed.")


def test_upgrading_a_hosted_control_plane_does_not_warn_of_new_machines():
    fleet, plane = cluster_with("AWSManagedControlPlane")
    plane["status"]["failureMessage"] = "It was upgraded automatically. Raise its version."
    assert "no-replacement" not in levels(plan_for(fleet, "upgrade", plane, version="v1.34.1"))
