"""A status that was never written, or a failure that was never cleared, does not outrank the evidence."""

import pytest

from tests.support.health import cluster_summary_of, codes, finding, stop_kubelet, summary_of
from tests.support.objects import Fleet, ago, put, set_condition
from tests.support.planning import guard, levels, plan_for

FAILURE = "no host was free"


def moved_in(*, paused=True, **age):
    """Copies with no status, and only one of three workers."""
    fleet = Fleet()
    plane, pool = fleet.control_plane(), fleet.deployment()
    for machine in fleet.machines(pool)[1:]:
        fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)
    for raw in fleet.objects:
        raw["status"], raw["metadata"]["creationTimestamp"] = {}, ago(**age)
        if paused:
            set_condition(raw, "Paused", "True")
    fleet.cluster["spec"]["paused"] = paused
    return fleet, plane, pool


@pytest.mark.parametrize(("minutes", "health"), [(1, "paused"), (120, "unknown")])
@pytest.mark.parametrize("not_copied", [None, "DockerMachine", "DockerMachineTemplate"])
def test_the_target_of_a_move_is_paused_or_unknown(minutes, health, not_copied):
    fleet, *pools = moved_in(minutes=minutes)
    fleet.objects[:] = [raw for raw in fleet.objects if raw["kind"] != not_copied]
    summaries = [summary_of(fleet, pool) for pool in pools]
    assert [(each.health, each.ready) for each in summaries] == [(health, None)] * 2
    assert set(codes(cluster_summary_of(fleet))) == {"move-unfinished", "cluster-paused"}


def test_a_restored_machine_that_no_controller_has_seen_is_unknown_not_failed():
    fleet, plane, _ = moved_in(paused=False, hours=2)
    summary = summary_of(fleet, plane)
    assert summary.health != "failed"
    assert finding(summary, "no-status").level == "unknown"


def test_resuming_the_target_of_a_move_warns_of_what_has_not_arrived():
    fleet, *_ = moved_in(hours=2)
    assert (
        "web has 1 of 3 Machines"
        in guard(plan_for(fleet, "resume", fleet.cluster), "move-unfinished").message
    )


def test_an_ordinary_pause_is_no_move():
    fleet = Fleet()
    fleet.control_plane()
    fleet.cluster["spec"]["paused"] = True
    assert levels(plan_for(fleet, "resume", fleet.cluster)) == {}
    assert codes(cluster_summary_of(fleet)) == ["cluster-paused"]


def on_the_machine(fleet, machine):
    put(machine, "status.deprecated.v1beta1.failureMessage", FAILURE)


def in_its_phase_too(fleet, machine):
    machine["status"] |= {"failureMessage": FAILURE, "phase": "Failed"}


def still_the_providers_word(fleet, machine):
    fleet.infra(machine)["status"]["failureMessage"] = FAILURE


def beside_the_providers_ready(fleet, machine):
    still_the_providers_word(fleet, machine)
    set_condition(fleet.infra(machine), "Ready", "True")


def two_failures(arrange):
    fleet = Fleet()
    pool = fleet.deployment()
    both = fleet.machines(pool)[:2]
    for machine in both:
        arrange(fleet, machine)
    return fleet, pool, both


@pytest.mark.parametrize("arrange", [on_the_machine, in_its_phase_too, beside_the_providers_ready])
def test_an_old_failure_is_shown_beside_a_node_that_works(arrange):
    fleet, pool, both = two_failures(arrange)
    summary = summary_of(fleet, pool)
    assert (summary.ready, codes(summary)) == (3, ["failure-outlived"])
    assert FAILURE in summary.findings[0].message
    assert "the Node is ready" in summary.findings[0].message
    stop_kubelet(both[0], minutes=5)
    assert codes(summary_of(fleet, pool)) == ["machine-failed", "failure-outlived"]


@pytest.mark.parametrize("arrange", [on_the_machine, still_the_providers_word])
def test_draining_both_warns(arrange):
    fleet, _, both = two_failures(arrange)
    assert (
        "leaves 1 working machine, of the 3"
        in guard(plan_for(fleet, "replace", *both), "low-capacity").message
    )


def test_an_old_failure_hides_no_fault_of_its_control_plane():
    fleet = Fleet()
    plane = fleet.control_plane()
    on_the_machine(fleet, fleet.machines(plane)[0])
    set_condition(plane, "CertificatesAvailable", "False", since=ago(hours=1))
    assert summary_of(fleet, plane).health == "degraded"
