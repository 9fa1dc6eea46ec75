"""Upgrades that are held, slow, made in steps or made in place."""

from copy import deepcopy
from datetime import timedelta

import pytest

from tests.support.eks import in_topology
from tests.support.objects import INFRA, NOW, VERSION, Fleet, ago, annotate, put, ref_to, set_condition
from tests.support.planning import add_class, add_topology, guard, levels, plan_for, verdict_on, write_to
from topology.records import keys

NEXT = "v1.34.1"
HOOK = f"{keys.BEFORE_UPGRADE_HOOK}/backup"
VERSIONS = [VERSION, "v1.34.0", "v1.34.3", "v1.35.1", "v1.36.2", "v1.37.0"]


def begun(fleet, target, **params):
    plan = plan_for(fleet, "upgrade", target, **params)
    write_to(fleet, *plan.writes)
    fleet.now = NOW + timedelta(minutes=45)
    return plan


def topology(**class_spec):
    fleet = Fleet()
    fleet.plane = fleet.control_plane()
    add_topology(fleet, fleet.plane)
    add_topology(fleet, fleet.deployment())
    add_class(fleet, **class_spec)
    return fleet


def reach(fleet, version):
    for raw in (fleet.plane, *fleet.machines(fleet.plane)):
        raw["spec"]["version"] = version
        put(raw, "status.version" if raw is fleet.plane else "status.nodeInfo.kubeletVersion", version)


def hosted(kind, group="controlplane.cluster.x-k8s.io", version=VERSION, **spec):
    fleet = Fleet()
    plane = fleet.add(group, kind, "hosted", {"version": version, **spec})
    plane["status"] |= {"ready": True, "externalManagedControlPlane": True, "version": version}
    fleet.cluster["spec"]["controlPlaneRef"] = ref_to(plane)
    return fleet, plane


def test_a_hook_annotation_is_a_warning_and_then_a_wait():
    fleet = topology()
    annotate(fleet.cluster, HOOK)
    plan = begun(fleet, fleet.cluster, version=NEXT)
    assert levels(plan) == {"upgrade-held": "warn"} and HOOK in guard(plan, "upgrade-held").message
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, HOOK in outcome.message) == ("verifying", True)
    fleet.cluster["spec"]["paused"] = True
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"


@pytest.mark.parametrize("reached", [VERSION, "v1.35.1"])
@pytest.mark.parametrize(
    ("reason", "message"),
    [
        (
            "ClusterUpgrading",
            "Cluster is upgrading\n  * Following hooks are blocking upgrade: BeforeX: no quota",
        ),
        ("LifecycleHookBlocking", 'hook "BeforeClusterUpgrade" is blocking: no quota'),
    ],
)
def test_a_hook_that_holds_any_step_is_quoted_and_waited_for(reached, reason, message):
    fleet = topology(kubernetesVersions=VERSIONS)
    plan = begun(fleet, fleet.cluster, version="v1.36.2")
    reach(fleet, reached)
    set_condition(fleet.cluster, "TopologyReconciled", "False", reason, message)
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, outcome.message.count("no quota")) == ("verifying", 1)


def test_an_upgrade_in_steps_lists_them_and_has_started_with_the_first():
    fleet = topology(kubernetesVersions=VERSIONS)
    plan = begun(fleet, fleet.cluster, version="v1.36.2")
    assert "3 times: to v1.34.3, v1.35.1 and v1.36.2." in plan.notes[0]
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    reach(fleet, "v1.34.3")
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ClusterUpgrading", "Workers are pending")
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, "Workers are pending" in outcome.message) == ("failed", True)
    fleet.machines(fleet.plane)[0]["metadata"]["creationTimestamp"] = ago(minutes=-43)
    assert verdict_on(fleet, plan, overdue=True).state == "verifying"


@pytest.mark.parametrize("target", ["control plane", "cluster"])
@pytest.mark.parametrize(
    ("kind", "group", "activity"),
    [
        ("GCPManagedControlPlane", INFRA, "GKEControlPlaneUpdating"),
        ("AWSManagedControlPlane", "controlplane.cluster.x-k8s.io", "EKSControlPlaneUpdating"),
    ],
)
def test_a_hosted_upgrade_is_waited_for_while_its_provider_works(target, kind, group, activity):
    fleet, plane = hosted(kind, group)
    if target == "cluster":
        in_topology(fleet, plane)
    plan = begun(fleet, fleet.cluster if target == "cluster" else plane, version=NEXT)
    plane["spec"]["version"] = NEXT
    set_condition(plane, activity, "True", since=ago(minutes=-1))
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, f"{kind} hosted says" in outcome.message) == ("verifying", True)
    fleet.now = NOW + timedelta(days=2)
    assert verdict_on(fleet, plan, overdue=True).state == "failed"
    set_condition(plane, activity, "False", since=ago(minutes=-9))
    assert verdict_on(fleet, plan, overdue=True).state == "failed"


@pytest.mark.parametrize("target", ["control plane", "cluster", "node pool"])
def test_aks_is_at_work_while_its_condition_is_false_for_that_reason(target):
    fleet, holder = hosted("AzureManagedControlPlane", INFRA, NEXT if target == "node pool" else VERSION)
    subject, type = holder, "ManagedClusterRunning"
    if target == "cluster":
        in_topology(fleet, holder)
        subject = fleet.cluster
    elif target == "node pool":
        subject = fleet.machine_pool(kind="AzureManagedMachinePool")
        holder, type = fleet.infra(subject), "AgentPoolsReady"
    plan = begun(fleet, subject, version=NEXT)
    if target == "cluster":
        holder["spec"]["version"] = NEXT
    set_condition(holder, type, "False", "Creating", "creating or updating", since=ago(minutes=-1))
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, "creating or updating" in outcome.message) == ("verifying", True)
    set_condition(holder, type, "False", "Failed", "No cores left", since=ago(minutes=-9))
    assert verdict_on(fleet, plan, overdue=True).state == "failed"


def test_a_control_plane_that_only_stops_being_ready_has_been_acted_on():
    fleet, plane = hosted("AzureASOManagedControlPlane", INFRA)
    plan = begun(fleet, plane, version=NEXT)
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    plane["status"]["ready"] = False
    assert verdict_on(fleet, plan, overdue=True).state == "failed"


def test_a_node_pool_is_waited_for_while_its_provider_works():
    fleet, _ = hosted("GCPManagedControlPlane", INFRA, NEXT)
    pool = fleet.machine_pool(kind="GCPManagedMachinePool")
    plan = begun(fleet, pool, version=NEXT)
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    set_condition(fleet.infra(pool), "GKEMachinePoolUpdating", "True")
    assert verdict_on(fleet, plan, overdue=True).state == "verifying"


@pytest.mark.parametrize(
    ("gate", "version", "warns"),
    [
        ({}, "4.19.1", True),
        ({"versionGate": "WaitForAcknowledge"}, "4.19.1", True),
        ({"versionGate": "WaitForAcknowledge"}, "4.18.9", False),
        ({"versionGate": "Acknowledge"}, "4.19.1", False),
        ({"versionGate": "AlwaysAcknowledge"}, "4.19.1", False),
    ],
)
def test_a_version_gate_warns_of_a_new_minor_version(gate, version, warns):
    fleet, plane = hosted("ROSAControlPlane", version="4.18.2", **gate)
    plan = plan_for(fleet, "upgrade", plane, version=version)
    assert levels(plan) == ({"upgrade-held": "warn"} if warns else {})
    assert all("spec.versionGate" in each.message for each in plan.guards)


def test_an_upgrade_that_a_gate_holds_quotes_the_provider():
    fleet, plane = hosted("ROSAControlPlane", version="4.18.2")
    plan = begun(fleet, plane, version="4.19.1")
    words = "version gate acknowledgment required"
    set_condition(plane, "ROSAControlPlaneUpgrading", "False", "failed", words, since=ago(minutes=-1))
    outcome = verdict_on(fleet, plan, overdue=True)
    assert (outcome.state, words in outcome.message) == ("failed", True)


@pytest.mark.parametrize("kind", ["deployment", "control plane"])
def test_a_new_template_that_is_applied_in_place_succeeds(kind):
    fleet = Fleet()
    plane = fleet.control_plane()
    pool = fleet.deployment() if kind == "deployment" else plane
    fleet.add(INFRA, "DockerMachineTemplate", "bigger", {"template": {"spec": {}}})
    machines, pool["spec"] = fleet.machines(pool), deepcopy(pool["spec"])
    plan = begun(fleet, pool, version=VERSION, template="bigger")
    assert verdict_on(fleet, plan, overdue=True).state == "no_effect"
    new_set = fleet.machine_set(pool, "web-b", 0, revision=2) if kind == "deployment" else None
    for machine in machines:
        if new_set:
            machine["metadata"]["labels"][keys.SET_LABEL] = "web-b"
            machine["metadata"]["ownerReferences"][0] |= {"name": "web-b", "uid": new_set["metadata"]["uid"]}
        annotate(machine, keys.UPDATING_IN_PLACE)
        set_condition(machine, "UpToDate", "False", since=ago(minutes=-1))
        set_condition(machine, "Updating", "True", since=ago(minutes=-40))
    assert verdict_on(fleet, plan).state == "verifying"
    assert verdict_on(fleet, plan, overdue=True).state != "no_effect"
    for machine in machines:
        assert verdict_on(fleet, plan).state == "verifying"
        del machine["metadata"]["annotations"][keys.UPDATING_IN_PLACE]
        set_condition(machine, "UpToDate", "True", since=ago(minutes=-44))
    assert verdict_on(fleet, plan).state == "succeeded"
