"""What the rest of the fleet says against an image."""

import pytest
from django.utils import timezone

from pools.actions import log_queries
from pools.actions.image_evidence import Evidence
from pools.actions.models import Action
from pools.fleet import contents
from tests.support.objects import NOW, VERSION, Fleet, put
from tests.support.people import principal, selecting
from tests.support.planning import guard, levels, plan_for
from tests.support.status import cluster_summary_at, status_at
from topology.records.keys import CLUSTER_LABEL


def cluster(name, image, region="eu-west-1", architecture="amd64", version=VERSION, size="m5.large"):
    fleet = Fleet(name)
    fleet.cluster["metadata"]["labels"]["region"] = region
    fleet.control_plane()
    fleet.pool = fleet.deployment(f"{name}-web", replicas=0, machine_kind="AWSMachine")
    fleet.pool["spec"]["replicas"] = 2
    put(fleet.pool, "spec.template.spec.version", version)
    put(fleet.infra(fleet.pool), "spec.template.spec", {"ami": {"id": image}, "instanceType": size})
    fleet.objects.remove(fleet.find("MachineSet", f"{name}-web-a"))
    fleet.machine_set(fleet.pool, f"{name}-web-b", 2)
    for machine in fleet.machines(fleet.pool):
        put(machine, "status.nodeInfo.architecture", architecture)
    return fleet


def previewed(*others, action="change", **params):
    own = cluster("own", "ami-old")
    every = (own, *others)
    fleet = contents.Fleet(
        [],
        [contents.PoolRow("test", status_at(each.records(each.pool), NOW).summary, True) for each in every],
        [
            contents.ClusterRow("test", cluster_summary_at(each.cluster_records(), NOW), True)
            for each in every
        ],
    )
    return Evidence(fleet).added_to(plan_for(own, action, own.pool, **params))


@pytest.mark.parametrize(
    ("differs", "code", "words"),
    [
        ({"region": "us-east-1"}, "image-region", "only in us-east-1, and own-web is in eu-west-1"),
        ({"architecture": "arm64"}, "image-architecture", "only on arm64"),
        (
            {"version": "v1.32.9"},
            "image-kubelet",
            f"only with kubelet v1.32.9, and own-web asks for {VERSION}",
        ),
    ],
)
def test_it_warns_only_while_no_pool_shows_otherwise(differs, code, words):
    odd = cluster("odd", "ami-new", **differs)
    plan = previewed(odd, image="ami-new")
    assert levels(plan) == {code: "warn"} and words in guard(plan, code).message
    assert levels(previewed(odd, cluster("alike", "ami-new"), image="ami-new")) == {}


def test_an_image_that_nothing_runs_gets_a_note():
    plan = previewed(cluster("odd", "ami-other", region="us-east-1"), image="ami-new")
    assert (plan.guards, plan.notes[-1]) == ((), "No pool that you can see runs ami-new yet.")


def test_a_pool_that_has_only_been_given_the_image_is_no_evidence_for_it():
    odd, rolling = cluster("odd", "ami-new", region="us-east-1"), cluster("rolling", "ami-new")
    rolling.pool["spec"]["template"]["spec"]["failureDomain"] = "zone-b"
    assert levels(previewed(odd, rolling, image="ami-new")) == {"image-region": "warn"}


def test_an_instance_type_of_another_architecture_needs_an_image_of_that_architecture():
    arm = cluster("arm", "ami-arm", architecture="arm64", size="m7g.large")
    assert levels(previewed(arm, instance_type="m7g.large")) == {"image-architecture": "warn"}
    assert levels(previewed(arm, instance_type="m7g.large", image="ami-arm")) == {}


def test_an_upgrades_image_is_compared_with_the_new_version():
    newer = cluster("newer", "ami-new", version="v1.33.9")
    assert levels(previewed(newer, action="upgrade", version="v1.33.9", image="ami-new")) == {}
    assert "image-kubelet" in levels(previewed(newer, action="upgrade", version="v1.33.8", image="ami-new"))


def test_a_fleet_that_cannot_be_read_does_not_look_like_one_with_nothing_to_say():
    own = cluster("own", "ami-old")
    plan = Evidence(None).added_to(plan_for(own, "change", own.pool, image="ami-new"))
    assert levels(plan) == {"image-unchecked": "warn"}


@pytest.mark.django_db
def test_a_note_that_names_pools_is_only_for_readers_who_see_them(mirrored):
    mirrored("test").load([Fleet("own").cluster, Fleet("bank").cluster]).store()
    action = Action(management="test", namespace="default", cluster="own", planned_at=timezone.now())
    action.plan = previewed(cluster("bank", "ami-new"), image="ami-new")

    def notes(selector):
        return " ".join(log_queries.plan_for(principal("viewer", selecting(selector)), action).notes)

    assert "ami-new runs in bank-web." in notes(CLUSTER_LABEL)
    own = notes(f"{CLUSTER_LABEL}=own")
    assert "bank" not in own and "immutable" in own
