"""No preview promises a machine that a MachineSet's preflight checks would hold back."""

import pytest

from tests.support.objects import CORE, Fleet, annotate, put, ref_to
from tests.support.planning import add_class, add_topology, guard, health_check, levels, plan_for, plan_on
from topology.records import keys

OLD, NEW = "v1.33.4", "v1.33.9"
NEEDS_A_MACHINE = {"replace", "remediate", "scale", "rollout"}


class Shop:
    def __init__(self, namespace="default"):
        self.fleet = Fleet(namespace=namespace)
        self.plane, self.pool = self.fleet.control_plane(), self.fleet.deployment(replicas=5)
        self.set = self.fleet.find("MachineSet", "web-a")
        self.template = self.fleet.add(f"bootstrap.{CORE}", "KubeadmConfigTemplate", "web", {"template": {}})
        for each in (self.pool, self.set):
            put(each, "spec.template.spec.bootstrap.configRef", ref_to(self.template))
        self.machine = self.fleet.machines(self.pool)[0]
        self.control_plane_at(OLD)

    def control_plane_at(self, wanted, running=None):
        self.plane["spec"]["version"], self.plane["status"]["version"] = wanted, running or wanted

    def in_topology(self, version, **entry):
        add_topology(self.fleet, self.plane)
        add_topology(self.fleet, self.pool, **entry)
        add_class(self.fleet)
        self.fleet.cluster["spec"]["topology"]["version"] = version

    def plans(self):
        health_check(self.fleet)
        return {
            "replace": plan_for(self.fleet, "replace", self.machine),
            "remediate": plan_for(self.fleet, "remediate", self.machine),
            "mark": plan_for(self.fleet, "mark", self.machine),
            "scale": plan_for(self.fleet, "scale", self.pool, replicas=6),
            "shrink": plan_for(self.fleet, "scale", self.pool, replicas=4),
            "rollout": plan_for(self.fleet, "rollout", self.pool),
        }

    def warned(self):
        return {name for name, plan in self.plans().items() if levels(plan).get("no-replacement") == "warn"}


def upgrading(shop):
    shop.control_plane_at(NEW, OLD)


def partly_upgraded(shop):
    shop.control_plane_at(NEW)
    shop.plane["status"]["versions"] = [{"version": OLD, "replicas": 1}, {"version": NEW, "replicas": 2}]


def new_build(shop):
    shop.control_plane_at(f"{OLD}+rke2r2", f"{OLD}+rke2r1")


def being_created(shop):
    shop.plane["status"] = {}


def awaiting_topology(shop):
    shop.in_topology(NEW)


def deferred(shop):
    shop.control_plane_at(NEW)
    shop.in_topology(NEW, metadata={"annotations": {keys.DEFER_UPGRADE: ""}})


def a_minor_behind(shop):
    shop.control_plane_at("v1.34.1")


def far_behind(shop):
    shop.control_plane_at("v1.37.0")
    for each in (shop.pool, shop.set):
        put(each, "spec.template.spec.bootstrap.configRef.kind", "TalosConfigTemplate")


@pytest.mark.parametrize(
    ("arrange", "check", "cause"),
    [
        (upgrading, "ControlPlaneIsStable", f"is being upgraded to {NEW}"),
        (partly_upgraded, "ControlPlaneIsStable", f"is being upgraded to {NEW}"),
        (new_build, "ControlPlaneIsStable", "+rke2r2"),
        (being_created, "ControlPlaneIsStable", "still being created"),
        (awaiting_topology, "ControlPlaneIsStable", f"waiting for its upgrade to {NEW}"),
        (deferred, "ControlPlaneVersionSkew", "must be equal"),
        (a_minor_behind, "KubeadmVersionSkew", "only the same minor"),
        (far_behind, "KubernetesVersionSkew", "does not support that skew"),
    ],
)
def test_each_check_warns_until_it_is_skipped_by_name(arrange, check, cause):
    arrange(shop := Shop())
    assert shop.warned() == NEEDS_A_MACHINE
    plans = shop.plans()
    assert cause in guard(plans["replace"], "no-replacement").message
    assert plans["replace"].sentence.endswith("web may get no new machine for now.")
    assert plans["scale"].sentence.endswith("It gains no machine for now.")
    other = "KubeadmVersionSkew" if check == "ControlPlaneIsStable" else "ControlPlaneIsStable"
    for value, warned in [(other, NEEDS_A_MACHINE), (f"{other}, {check}", set()), ("All", set())]:
        annotate(shop.pool, keys.SKIP_PREFLIGHT, value)
        assert shop.warned() == warned


@pytest.mark.parametrize(
    ("annotated", "warned"),
    [
        ({"set": "All"}, {"rollout"}),
        ({"template": "All"}, set()),
        ({"pool": "", "template": "All"}, set()),
        ({"pool": "KubeadmVersionSkew", "set": "All", "template": "All"}, NEEDS_A_MACHINE),
        ({"set": "KubeadmVersionSkew", "template": "All"}, NEEDS_A_MACHINE - {"rollout"}),
        ({"plane": "All", "machine": "All"}, NEEDS_A_MACHINE),
    ],
)
def test_the_annotation_counts_only_where_cluster_api_reads_it(annotated, warned):
    upgrading(shop := Shop())
    for name, value in annotated.items():
        annotate(getattr(shop, name), keys.SKIP_PREFLIGHT, value)
    assert shop.warned() == warned


def test_a_patch_behind_matters_only_in_a_topology():
    shop = Shop()
    shop.control_plane_at(NEW)
    assert shop.warned() == set()


def test_machines_come_at_each_step_of_a_chained_upgrade():
    shop = Shop()
    shop.in_topology("v1.35.0")
    annotate(shop.fleet.cluster, keys.UPGRADE_STEP, OLD)
    assert shop.warned() == set()


def test_a_scale_that_waits_for_the_pools_upgrade_is_not_said_to_fail():
    shop = Shop()
    shop.control_plane_at(NEW)
    shop.in_topology(NEW, replicas=5)
    assert levels(shop.plans()["scale"]).keys() & {"upgrade-pending", "no-replacement"} == {"upgrade-pending"}


def test_a_machine_pool_and_a_control_plane_have_no_preflight_checks():
    upgrading(shop := Shop())
    instance = shop.fleet.machines(shop.fleet.machine_pool(kind="AzureMachinePool"))[0]
    member = shop.fleet.machines(shop.plane)[0]
    for action, target in [("mark", instance), ("replace", instance), ("replace", member)]:
        assert "no-replacement" not in levels(plan_for(shop.fleet, action, target))


@pytest.mark.server
def test_a_fresh_plan_reads_the_bootstrap_templates_annotation(db, api_server, namespace):
    upgrading(shop := Shop(namespace))
    api_server.load(shop.fleet.objects)
    assert "no-replacement" in levels(plan_on(api_server.client, "replace", shop.machine))
    skip = {"metadata": {"annotations": {keys.SKIP_PREFLIGHT: "ControlPlaneIsStable"}}}
    api_server.patch("KubeadmConfigTemplate", namespace, "web", skip)
    assert "no-replacement" not in levels(plan_on(api_server.client, "replace", shop.machine))


@pytest.mark.parametrize(
    ("wanted", "running", "version", "cause"),
    [
        ("v1.35.2", "v1.35.2", "v1.34.1", "only the same minor"),
        (NEW, OLD, NEW, ""),
        ("v1.35.2", "v1.35.2", "v1.35.2", ""),
    ],
)
def test_an_upgrade_is_checked_at_its_new_version(wanted, running, version, cause):
    shop = Shop()
    shop.control_plane_at(wanted, running)
    plan = plan_for(shop.fleet, "upgrade", shop.pool, version=version)
    assert levels(plan) == ({"no-replacement": "warn"} if cause else {})
    assert all(cause in each.message for each in plan.guards)


@pytest.mark.server
def test_an_upgrade_behind_its_control_planes_does_not_pass_the_check(db, api_server, namespace):
    upgrading(shop := Shop(namespace))
    api_server.load(shop.fleet.objects)
    plan = plan_on(api_server.client, "upgrade", shop.pool, version=NEW)
    check = next(each for each in plan.checks if each.name == "new-machines")
    assert (check.result, "being upgraded" in check.detail) == ("not-checked", True)
