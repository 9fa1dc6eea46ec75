"""Rollouts of each kind of pool."""

import dataclasses
from datetime import timedelta

import pytest

from pools.actions.planning.build_plan import decide
from pools.actions.planning.guards.table import holds
from tests.support.campaigning import FLUX
from tests.support.control_planes import cluster_with
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import (
    add_class,
    add_topology,
    changes,
    levels,
    names,
    plan_for,
    request_for,
    situation_of,
    write_to,
)
from topology.records import keys

PAUSED = f"metadata.annotations.{keys.PAUSED}"
ENTRY = "spec.topology.workers.machineDeployments[web]"


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    return fleet


def test_a_rollout_is_dated_two_seconds_back(fleet):
    plan = plan_for(fleet, "rollout", fleet.deployment())
    assert changes(plan) == {("MachineDeployment", "spec.rollout.after"): ago(seconds=2)}


@pytest.mark.parametrize("kind", ["deployment", "control plane", "topology", "machine pool", "refresh"])
def test_a_second_rollout_is_blocked_even_before_any_controller_has_acted(fleet, kind):
    pool = {
        "control plane": lambda: fleet.plane,
        "machine pool": fleet.machine_pool,
        "refresh": lambda: fleet.machine_pool(kind="AWSMachinePool"),
    }.get(kind, fleet.deployment)()
    if kind == "topology":
        add_topology(fleet, pool)
        add_class(fleet)
    first = plan_for(fleet, "rollout", pool)
    assert first.allowed
    write_to(fleet, *first.writes)
    second = plan_for(fleet, "rollout", pool, now=NOW + timedelta(seconds=1))
    assert levels(second)["rollout-under-way"] == "block"


def test_a_topology_rollout_keeps_the_strategy_of_the_class(fleet):
    pool = fleet.deployment()
    entry = add_topology(fleet, pool)
    add_class(fleet, {"type": "OnDelete"})
    assert changes(plan_for(fleet, "rollout", pool)) == {
        ("Cluster", f"{ENTRY}.rollout.after"): ago(seconds=2),
        ("Cluster", f"{ENTRY}.rollout.strategy"): {"type": "OnDelete"},
    }
    entry["rollout"] = {"strategy": {"type": "RollingUpdate"}}
    assert list(changes(plan_for(fleet, "rollout", pool))) == [("Cluster", f"{ENTRY}.rollout.after")]


def test_a_topology_whose_schema_has_no_trigger_is_rolled_through_the_generated_pool(fleet):
    pool = fleet.deployment()
    add_topology(fleet, pool)
    add_class(fleet)
    request = request_for("rollout", pool)
    old = dataclasses.replace(
        situation_of(fleet.objects, request), has_field=lambda ref, _: ref.kind != "Cluster"
    )
    assert list(changes(decide(request, old))) == [("MachineDeployment", "spec.rollout.after")]


def test_a_control_plane_that_its_entry_would_jam_is_written_directly():
    fleet, plane = cluster_with("KThreesControlPlane")
    entry = add_topology(fleet, plane)
    add_class(fleet)
    fleet.cluster["metadata"]["labels"] |= FLUX
    request = request_for("rollout", plane)

    def plan():
        def has_field(ref, path):
            return ref.kind == "Cluster" or path == ("spec", "rolloutAfter")

        return decide(request, dataclasses.replace(situation_of(fleet.objects, request), has_field=has_field))

    own = [("KThreesControlPlane", "spec.rolloutAfter")]
    assert (list(changes(plan())), levels(plan())) == (own, {})
    entry["rollout"] = {"after": ago(days=1)}
    assert (list(changes(plan())), levels(plan())) == (own, {"topology-stuck": "warn"})


def test_an_on_delete_pool_warns_that_nothing_goes_by_itself(fleet):
    pool = fleet.deployment()
    put(pool, "spec.rollout.strategy.type", "OnDelete")
    assert levels(plan_for(fleet, "rollout", pool)) == {"on-delete": "warn"}


def test_max_unavailable_is_refused_where_it_would_be_ignored(fleet):
    assert levels(plan_for(fleet, "rollout", fleet.deployment(), max_unavailable=2)) == {
        "unsupported": "block"
    }


def test_our_worker_replaces_unhealthy_machines_first_and_then_the_oldest(fleet):
    pool = fleet.machine_pool(replicas=4)
    machines = fleet.machines(pool)
    machines[2]["metadata"]["creationTimestamp"] = ago(days=30)
    set_condition(machines[3], "NodeReady", "False")
    plan = plan_for(fleet, "rollout", pool, max_unavailable=2)
    assert names(plan.replacement.machines) == ["workers-3", "workers-2", "workers-0", "workers-1"]
    assert (plan.replacement.max_unavailable, levels(plan)) == (2, {"low-capacity": "warn"})


def test_our_worker_holds_for_a_pause_or_a_freeze_but_not_for_its_own_rollout(fleet):
    pool = fleet.machine_pool()
    write_to(fleet, *plan_for(fleet, "rollout", pool).writes)
    assert holds(fleet.records(pool), NOW) == []
    annotate(pool, keys.FREEZE)
    put(fleet.cluster, "spec.paused", True)
    assert [each.code for each in holds(fleet.records(pool), NOW)] == ["paused", "frozen"]


def test_a_group_without_machines_is_refreshed_by_a_tag(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool")
    plan = plan_for(fleet, "rollout", pool)
    tag = ("AWSMachinePool", "spec.additionalTags.capi-dashboard.io/refreshed-at")
    assert (changes(plan), levels(plan), plan.replacement) == ({tag: ago()}, {"no-drain": "warn"}, None)
    put(fleet.infra(pool), "spec.refreshPreferences.disable", True)
    assert levels(plan_for(fleet, "rollout", pool))["provider-ignores"] == "block"


def test_elsewhere_a_rollout_is_blocked_with_what_does_replace_instances(fleet):
    (block,) = plan_for(fleet, "rollout", fleet.machine_pool(kind="AWSManagedMachinePool")).blocks
    assert "amiVersion" in block.instead
