"""Pools that a controller outside Cluster API writes."""

import pytest

from pools.status.state.replica_owners import replica_owners
from tests.support.objects import Fleet, annotate
from tests.support.planning import guard, levels, plan_for, set_value, verdict_on


def owned_by(api_version, kind, controller=True):
    owner = {"apiVersion": api_version, "kind": kind, "name": "source", "uid": "1", "controller": controller}
    return lambda pool: pool["metadata"]["ownerReferences"].append(owner)


def applied_by_rancher(pool):
    annotate(pool, "objectset.rio.cattle.io/owner-gvk", "provisioning.cattle.io/v1, Kind=Cluster")
    annotate(pool, "objectset.rio.cattle.io/owner-name", "source")


def pool_after(arrange):
    fleet = Fleet()
    fleet.control_plane()
    pool = fleet.deployment(replicas=5)
    arrange(pool)
    return fleet, pool


@pytest.mark.parametrize(
    ("arrange", "who"),
    [
        (
            owned_by("provisioning.cattle.io/v1", "Cluster"),
            "Rancher generates this pool from its Cluster source",
        ),
        (applied_by_rancher, "Rancher generates this pool from its Cluster source"),
        (owned_by("platform.example/v1", "NodeGroup"), "from its NodeGroup source (platform.example)"),
    ],
)
def test_the_owner_is_named_and_what_it_would_undo_warns(arrange, who):
    fleet, pool = pool_after(arrange)
    (owner,) = replica_owners(fleet.records(pool))
    assert who in owner.sentence
    machine = fleet.machines(pool)[0]
    for plan in (
        plan_for(fleet, "scale", pool, replicas=6),
        plan_for(fleet, "scale", pool, replicas=4),
        plan_for(fleet, "remove", machine),
        plan_for(fleet, "upgrade", pool, version="v1.33.9"),
    ):
        assert levels(plan) == {"generated": "warn"}
        assert who in guard(plan, "generated").message
    assert levels(plan_for(fleet, "replace", machine)) == {}


@pytest.mark.parametrize(
    "arrange",
    [
        owned_by("cluster.x-k8s.io/v1beta2", "Cluster"),
        owned_by("controlplane.cluster.x-k8s.io/v1beta2", "SomeControlPlane"),
        owned_by("platform.example/v1", "Backup", controller=False),
        lambda pool: annotate(pool, "objectset.rio.cattle.io/owner-gvk", "nonsense"),
    ],
)
def test_other_owners_write_nothing(arrange):
    fleet, pool = pool_after(arrange)
    assert [each.kind for each in replica_owners(fleet.records(pool))] == ["pool"]


def test_karpenter_is_an_autoscaler():
    fleet, pool = pool_after(
        lambda pool: pool["metadata"]["labels"].update({"node.cluster.x-k8s.io/karpenter-member": ""})
    )
    assert (
        "Karpenter sizes this pool" in guard(plan_for(fleet, "scale", pool, replicas=6), "autoscaler").message
    )


def test_a_removal_that_rancher_turns_into_a_replacement_is_diverged():
    fleet, pool = pool_after(applied_by_rancher)
    machine = fleet.machines(pool)[0]
    plan = plan_for(fleet, "remove", machine)
    fleet.objects.remove(machine)
    assert verdict_on(fleet, plan).state == "diverged"
    set_value(pool, plan.writes[-1].changes[0])
    assert verdict_on(fleet, plan).state == "succeeded"
