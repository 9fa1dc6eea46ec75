"""What a summary says that a pool is made of."""

from pools.status.state.target import RolloutMemory, target_of
from tests.support.health import cluster_summary_of, put_in_topology, summary_of
from tests.support.objects import NOW, Fleet, annotate, put
from tests.support.status import status_at

AUTOSCALER = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-{}-size"


def test_the_autoscalers_bounds_count_before_the_cloud_groups():
    fleet = Fleet()
    spec = {"minSize": 1, "maxSize": 9, "availabilityZones": ["a", "b"]}
    pool = fleet.machine_pool(kind="AWSMachinePool", spec=spec)
    summary = summary_of(fleet, pool)
    assert (summary.min, summary.max, summary.zones) == (1, 9, ("a", "b"))
    annotate(pool, AUTOSCALER.format("min"), "2")
    annotate(pool, AUTOSCALER.format("max"), "5")
    summary = summary_of(fleet, pool)
    assert (summary.min, summary.max) == (2, 5)


def test_a_deployment_has_its_failure_domain_and_no_bounds():
    fleet = Fleet()
    pool = fleet.deployment()
    put(pool, "spec.template.spec.failureDomain", "zone-b")
    summary = summary_of(fleet, pool)
    assert (summary.min, summary.max, summary.zones) == (None, None, ("zone-b",))


def test_machines_that_run_another_image_or_type_are_counted():
    fleet = Fleet()
    pool = fleet.deployment(machine_kind="AWSMachine")
    put(fleet.infra(pool), "spec.template.spec", {"ami": {"id": "ami-new"}, "instanceType": "m6i.large"})
    builds = [("ami-old", "m5.large"), ("ami-old", "m6i.large"), ("ami-new", "m6i.large")]
    for machine, (image, size) in zip(fleet.machines(pool), builds, strict=True):
        fleet.infra(machine)["spec"] |= {"ami": {"id": image}, "instanceType": size}
    summary = summary_of(fleet, pool)
    assert (summary.image, summary.other_images) == ("ami-new", {"ami-old": 2})
    assert summary.other_instance_types == {"m5.large": 1}


def test_outdated_instances_run_the_image_from_before_their_rollout():
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"awsLaunchTemplate": {"ami": {"id": "ami-old"}}})
    before = fleet.records(pool)
    put(fleet.infra(pool), "spec.awsLaunchTemplate.ami.id", "ami-new")
    memory = RolloutMemory(target_of(before), NOW, frozenset(before.provider_ids[:2]), goal=3)
    assert status_at(fleet.records(pool), NOW, memory).summary.other_images == {"ami-old": 2}


def test_only_listed_variables_are_kept(settings):
    settings.CLUSTER_VARIABLES = ["image", "disk"]
    fleet = Fleet()
    pool = fleet.deployment()
    put_in_topology(fleet, pool, variables={"overrides": [{"name": "image", "value": "new"}]})
    values = {"image": "old", "disk": 80, "password": "hunter2"}
    put(fleet.cluster, "spec.topology.variables", [{"name": k, "value": v} for k, v in values.items()])
    assert summary_of(fleet, pool).variables == {"image": "new", "disk": 80}
    assert cluster_summary_of(fleet).variables == {"image": "old", "disk": 80}


def test_a_pool_that_asks_for_no_zone_has_those_of_its_machines():
    fleet = Fleet()
    assert status_at(fleet.records(fleet.control_plane()), NOW).summary.zones == (
        "zone-a",
        "zone-b",
        "zone-c",
    )
