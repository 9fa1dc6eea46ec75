"""What the simulated controllers do with a new image, instance type, variable or class, and with bounds."""

from datetime import timedelta

import pytest

from capi_dashboard.demo import classes, cloud, keys
from capi_dashboard.demo.conditions import condition
from capi_dashboard.demo.controllers.instance_group import members
from capi_dashboard.demo.controllers.topology import PLANE_TEMPLATE, WORKER_TEMPLATES
from capi_dashboard.demo.objects import annotations, get, name, new, put
from tests.support.simulation import Shop, settle

TEMPLATE = WORKER_TEMPLATES["infrastructure"]
IMAGE_FIELDS = {
    "aws": "spec.awsLaunchTemplate.ami.id",
    "azure": "spec.template.image.computeGallery.version",
    "eks": "spec.amiVersion",
    "docker": "spec.template.customImage",
}


def infra(shop, pool):
    return shop.world.follow(get(shop.now(pool), PLANE_TEMPLATE) or get(shop.now(pool), TEMPLATE))


def running(shop, pool, field="image"):
    if pool["kind"] == "MachinePool":
        found = [member.instance for member in members(shop.world, infra(shop, pool))]
    else:
        found = [cloud.instance_of(shop.world, machine) for machine in shop.machines(pool)]
    return sorted(getattr(each, field) for each in found if each)


@pytest.mark.parametrize("role", ["control plane", "worker"])
def test_a_new_template_replaces_the_machines_of_the_pool_that_names_it(role):
    shop = Shop("aws")
    web = shop.deployment("web", 3)
    pool, field, other = (
        (web, TEMPLATE, shop.plane) if role == "worker" else (shop.plane, PLANE_TEMPLATE, web)
    )
    untouched = shop.names(other)
    spec = {"template": {"spec": {"instanceType": "c7i.large", "ami": {"id": "ami-new"}}}}
    shop.world.create(new("AWSMachineTemplate", "copy", spec))

    shop.set(pool, f"{field}.name", "copy")

    assert running(shop, pool) == ["ami-new"] * 3
    assert running(shop, pool, "instance_type") == ["c7i.large"] * 3
    assert shop.names(other) == untouched


@pytest.mark.parametrize("provider", IMAGE_FIELDS)
def test_a_quota_stops_a_pools_new_image_until_it_goes_back_or_gets_room(provider):
    shop, field = Shop(provider), IMAGE_FIELDS[provider]
    pool = shop.machine_pool("web", 3, image="old")
    shop.annotate(pool, keys.QUOTA_FOR, "new")
    shop.annotate(pool, keys.OUT_OF_QUOTA, "No vCPUs left")

    shop.set(infra(shop, pool), field, "new")
    assert running(shop, pool) == ["old"] * (2 if provider == "aws" else 3)  # A refresh ends one first.
    shop.set(infra(shop, pool), field, "old")
    assert running(shop, pool) == ["old"] * 3
    shop.annotate(pool, keys.OUT_OF_QUOTA, None)
    shop.set(infra(shop, pool), field, "new")
    assert running(shop, pool) == ["new"] * 3


@pytest.mark.parametrize(
    ("provider", "field", "replaced"),
    [
        ("aws", "spec.awsLaunchTemplate.instanceType", 3),
        ("azure", "spec.template.vmSize", 1),
        ("eks", "spec.instanceType", 0),
    ],
)
def test_what_a_new_instance_type_replaces_is_up_to_the_provider(provider, field, replaced):
    shop = Shop(provider)
    pool = shop.machine_pool("web", 3, size="small")

    shop.set(infra(shop, pool), field, "large")

    assert running(shop, pool, "instance_type") == ["large"] * replaced + ["small"] * (3 - replaced)


def test_an_eks_release_brings_its_kubelet():
    shop = Shop("eks")
    pool = shop.machine_pool("web", 2, image="1.33.5-20251002")

    shop.set(infra(shop, pool), "spec.amiVersion", "1.33.8-20260120")

    assert running(shop, pool, "kubelet") == ["v1.33.8-eks-113cf36"] * 2


class TestTopology:
    @pytest.fixture
    def shop(self):
        shop = Shop()
        entries = [{"class": "general", "name": each} for each in ("web", "jobs")]
        shop.topology(1, entries, [{"class": "pool", "name": "burst"}], workerImage="old")
        settle(shop.world)
        shop.web, shop.jobs = shop.world.all("MachineDeployment")
        (shop.burst,) = shop.world.all("MachinePool")
        return shop

    def set_entry(self, shop, path, value):
        with shop.world.edit(shop.now(shop.cluster)) as cluster:
            put(cluster["spec"]["topology"]["workers"]["machineDeployments"][0], path, value)

    def images(self, shop):
        return [running(shop, pool)[0] for pool in (shop.web, shop.jobs, shop.burst, shop.plane)]

    def test_an_override_wins_over_the_clusters_variable_until_it_is_dropped(self, shop):
        self.set_entry(shop, "variables.overrides", [{"name": "workerImage", "value": "own"}])
        assert self.images(shop) == ["own", "old", "old", ""]
        shop.set(shop.cluster, "spec.topology.variables", [{"name": "workerImage", "value": "new"}])
        assert self.images(shop) == ["own", "new", "new", ""]
        self.set_entry(shop, "variables", None)
        assert self.images(shop) == ["new", "new", "new", ""]

    def test_an_old_template_goes_with_its_last_machine_set(self, shop):
        old, templates = infra(shop, shop.web), len(shop.world.all("DockerMachineTemplate"))
        shop.annotate(shop.web, keys.OUT_OF_QUOTA, "No vCPUs left")
        self.set_entry(shop, "variables.overrides", [{"name": "workerImage", "value": "own"}])

        assert name(infra(shop, shop.web)) != name(old)
        assert shop.now(old)
        cluster = shop.now(shop.cluster)
        reconciled = condition(cluster, "TopologyReconciled")
        assert (reconciled["status"], reconciled["observedGeneration"]) == (
            "True",
            get(cluster, "metadata.generation"),
        )
        shop.annotate(shop.web, keys.OUT_OF_QUOTA, None)
        assert not shop.now(old)
        assert len(shop.world.all("DockerMachineTemplate")) == templates

    def test_a_secret_variable_replaces_machines_through_their_bootstrap_template(self, shop):
        before = shop.names(shop.web)
        self.set_entry(shop, "variables.overrides", [{"name": classes.PASSWORD, "value": "hunter2"}])

        template = shop.world.follow(get(shop.now(shop.web), WORKER_TEMPLATES["bootstrap"]))
        assert get(template, "spec.template.spec.files")[0]["content"] == "hunter2"
        assert not shop.names(shop.web) & before

    def test_a_move_to_another_class_fails_until_it_exists_and_then_replaces_machines(self, shop):
        before = shop.names(shop.web) | shop.names(shop.plane)
        shop.set(shop.cluster, "spec.topology.classRef.name", "audited")
        assert condition(shop.now(shop.cluster), "TopologyReconciled")["reason"] == "ReconcileFailed"
        assert shop.names(shop.web) | shop.names(shop.plane) == before

        classes.create(shop.world, "audited")

        assert not (shop.names(shop.web) | shop.names(shop.plane)) & before
        assert get(infra(shop, shop.burst), "spec.template.extraMounts")
        assert self.images(shop) == ["old", "old", "old", ""]

    def test_a_paused_topology_says_so(self, shop):
        shop.set(shop.cluster, "spec.paused", True)

        assert condition(shop.now(shop.cluster), "TopologyReconciled")["reason"] == "Paused"

    def test_bounds_reach_the_pool_from_its_entry_or_class_and_go_again(self, shop):
        def bounds():
            return [
                annotations(shop.now(shop.web)).get(key) for key in (keys.AUTOSCALER_MIN, keys.AUTOSCALER_MAX)
            ]

        shop.annotate(shop.web, "example.com/owner", "me")
        self.set_entry(shop, "metadata.annotations", {keys.AUTOSCALER_MIN: "1", keys.AUTOSCALER_MAX: "9"})
        with shop.world.edit(shop.world.find("ClusterClass", "standard")) as blueprint:
            general = blueprint["spec"]["workers"]["machineDeployments"][0]
            put(general, "metadata.annotations", {keys.AUTOSCALER_MAX: "4"})
        assert bounds() == ["1", "9"]
        self.set_entry(shop, "metadata", None)
        assert bounds() == [None, "4"]
        assert annotations(shop.now(shop.web))["example.com/owner"] == "me"


class TestBounds:
    def test_the_autoscaler_follows_demand_and_not_the_bounds_themselves(self):
        shop = Shop()
        pool = shop.deployment("web", 2)
        steps = [
            (keys.AUTOSCALER_MAX, 5, 2),
            (keys.AUTOSCALER_MIN, 3, 2),
            (keys.DEMAND, 7, 5),
            (keys.AUTOSCALER_MAX, 9, 7),
            (keys.AUTOSCALER_MAX, 5, 7),
            (keys.DEMAND, 1, 3),
        ]
        for key, value, size in steps:
            shop.annotate(pool, key, str(value))
            assert len(shop.machines(pool)) == size, (key, value)

    @pytest.mark.parametrize(("provider", "bounds"), [("aws", "spec"), ("eks", "spec.scaling")])
    def test_a_cloud_refuses_a_size_above_its_maximum(self, provider, bounds):
        shop = Shop(provider)
        pool = shop.machine_pool("web", 2)
        shop.set(infra(shop, pool), f"{bounds}.maxSize", 3)
        with shop.world.edit(pool) as edited:
            edited["spec"]["replicas"] = 4
        settle(shop.world, shop.world.now + timedelta(minutes=1))  # The AWS provider never stops retrying.

        assert len(get(shop.world.follow(get(pool, TEMPLATE)), "spec.providerIDList")) == 2
        with shop.world.edit(shop.world.follow(get(pool, TEMPLATE))) as edited:
            put(edited, f"{bounds}.maxSize", 4)
        assert len(running(shop, pool)) == 4

    def test_an_auto_scaling_group_that_others_size_grows_to_a_new_minimum(self):
        shop = Shop("aws")
        pool = shop.machine_pool("web", 2)
        shop.annotate(pool, keys.MANAGED_BY)

        shop.set(infra(shop, pool), "spec.minSize", 4)

        assert (len(running(shop, pool)), get(shop.now(pool), "spec.replicas")) == (4, 4)
