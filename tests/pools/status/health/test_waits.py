"""Every wait says what it waits for, and alarms once nothing has moved."""

from datetime import timedelta

import pytest

from pools.fleet.problems import sightings_of
from pools.status.clock import Clock
from pools.status.first_seen import FIRST_LOOK, FirstSeen
from pools.status.pool_status import pool_status
from pools.status.state.target import NO_MEMORY
from pools.status.summary import summarise_cluster
from tests.support.control_planes import cluster_with
from tests.support.health import cluster_summary_of, codes, finding, put_in_topology, scale, summary_of
from tests.support.objects import CORE, INFRA, NOW, VERSION, Fleet, ago, annotate, put, ref_to, set_condition
from topology.records import keys

NEXT = "v1.34.1"
UPGRADING = f"Cluster is upgrading to {NEXT}\n  * "
PENDING = f"MachineDeployment web pending upgrade to version {NEXT}"
ANNOTATION = "before-upgrade.hook.cluster.cluster.x-k8s.io/backup"
HOOKS = [
    (
        "ClusterUpgrading",
        f"{UPGRADING}Following hooks are blocking upgrade: BeforeClusterUpgrade\n  * {PENDING}",
    ),
    ("LifecycleHookBlocking", 'hook "BeforeClusterUpgrade" is blocking: addons are not ready'),
    ("LifecycleHookBlocking", 'hook "AfterControlPlaneUpgrade" is blocking'),
    ("ClusterUpgrading", f"{UPGRADING}Following hooks are blocking upgrade: BeforeWorkersUpgrade: attempt 7"),
]
PREFLIGHT = (
    "Scaling up from 3 to 4 replicas is blocked because:\n"
    '* KubeadmControlPlane default/control is upgrading ("ControlPlaneIsStable" preflight check failed)'
)


class Watcher:
    """Judges one pool, or the cluster, again and again, as the worker does."""

    def __init__(self, fleet, pool=None):
        self.fleet, self.pool, self.seen = fleet, pool, FIRST_LOOK

    def at(self, **later):
        now = NOW + timedelta(**later)
        if self.pool:
            status = pool_status(self.fleet.records(self.pool), now, NO_MEMORY, None, self.seen)
            summary, starts = status.summary, status.first_seen.starts
        else:
            clock = Clock(now, self.seen)
            summary, starts = summarise_cluster(self.fleet.cluster_records(), clock)[0], clock.starts
        self.seen = FirstSeen(starts, watching=True)
        return summary


def upgrading(reason, message, entry=None, **age):
    fleet = Fleet()
    pool = fleet.deployment()
    put_in_topology(fleet, pool, **entry or {})
    fleet.add(CORE, "ClusterClass", "base")
    fleet.cluster["spec"]["topology"]["version"] = NEXT
    set_condition(fleet.cluster, "TopologyReconciled", "False", reason, message, ago(**age))
    return fleet, pool


def behind(strategy, **age):
    """The pool web waits for the pool store."""
    message = f"{UPGRADING}MachineDeployment store upgrading to version {NEXT}\n  * {PENDING}"
    fleet, pool = upgrading("ClusterUpgrading", message, **age)
    ahead = fleet.deployment("store")
    put(ahead, "spec.rollout.strategy.type", strategy)
    return fleet, pool, ahead


@pytest.mark.parametrize(("reason", "message"), HOOKS)
def test_a_hook_is_named_and_alarms_in_time(reason, message):
    fleet, pool = upgrading(reason, message, minutes=5)
    early = summary_of(fleet, pool)
    assert (early.health, early.reason) == ("progressing", "Upgrade waits for a hook")
    assert "It waits for the hook " in early.progress.cause
    assert codes(cluster_summary_of(fleet)) == ["topology-pending"]
    for late in (summary_of(fleet, pool, minutes=25), cluster_summary_of(fleet, minutes=25)):
        (stalled,) = late.findings
        assert (stalled.code, stalled.level, stalled.subject.kind) == (
            "topology-stalled",
            "degraded",
            "Cluster",
        )
        assert stalled.since == NOW - timedelta(minutes=5)
        assert "runtime extension" in stalled.next_step


def test_a_hook_is_one_problem_for_the_cluster_and_its_pools():
    fleet, pool = upgrading(*HOOKS[0], days=2)
    status = pool_status(fleet.records(pool), NOW, NO_MEMORY)
    (of_pool,) = sightings_of("main", status.summary, status.faults)
    (of_cluster,) = sightings_of("main", *summarise_cluster(fleet.cluster_records(), Clock(NOW)))
    assert of_pool.cause == of_cluster.cause


def test_a_hook_annotation_is_named_in_the_advice():
    message = f'hook "BeforeClusterUpgrade" is blocking: annotation [{ANNOTATION}] is set'
    fleet, pool = upgrading("LifecycleHookBlocking", message, days=2)
    assert f"who set {ANNOTATION} on" in finding(summary_of(fleet, pool), "topology-stalled").next_step


def test_a_hook_that_holds_a_new_cluster_alarms():
    fleet = Fleet()
    fleet.cluster["status"] = {}
    message = "Following hooks are blocking Cluster topology creation: BeforeClusterCreate"
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ClusterCreating", message, ago(hours=1))
    assert "creation is held up" in finding(cluster_summary_of(fleet), "topology-stalled").message


def test_a_hook_late_in_a_long_upgrade_starts_its_own_clock():
    fleet, pool = upgrading("ClusterUpgrading", f"{UPGRADING}KubeadmControlPlane upgrading", hours=5)
    watchers = Watcher(fleet, pool), Watcher(fleet)
    assert not any(each.at().needs_attention for each in watchers)
    set_condition(fleet.cluster, "TopologyReconciled", "False", *HOOKS[3], ago(hours=5))
    assert not any(each.at(minutes=minutes).needs_attention for minutes in (1, 30) for each in watchers)
    message = HOOKS[3][1].replace("attempt 7", "attempt 8")
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ClusterUpgrading", message, ago(hours=5))
    assert all(each.at(minutes=31).needs_attention for each in watchers)


def test_a_paused_cluster_does_not_alarm_for_its_hook():
    fleet, pool = upgrading(*HOOKS[0], days=2)
    fleet.cluster["spec"]["paused"] = True
    assert summary_of(fleet, pool).health == "paused"
    assert not cluster_summary_of(fleet).needs_attention


def test_a_deferred_pool_never_alarms():
    message = f"MachineDeployment(s) web rollout and upgrade to version {NEXT} deferred."
    entry = {"metadata": {"annotations": {keys.DEFER_UPGRADE: ""}}}
    fleet, pool = upgrading("MachineDeploymentsUpgradeDeferred", message, entry, days=9)
    assert summary_of(fleet, pool).reason == "Upgrade deferred"
    (pending,) = cluster_summary_of(fleet).findings
    assert pending.level == "notice"
    assert "defer-upgrade" in pending.next_step


def test_a_long_upgrade_alarms_only_once_it_stops():
    fleet, pool, ahead = behind("RollingUpdate", hours=9)
    cluster = Watcher(fleet)
    for hour in range(4):
        ahead["status"]["upToDateReplicas"] = hour
        assert not cluster.at(hours=hour).needs_attention
    assert "It waits for MachineDeployment store" in finding(cluster.at(hours=5), "topology-stalled").message
    waiting = summary_of(fleet, pool, hours=5)
    assert (waiting.health, waiting.progress.cause) == (
        "progressing",
        "It is waiting for its turn, after store.",
    )


def test_a_pool_that_replaces_only_on_delete_may_not_hold_the_others_for_ever():
    fleet, _, ahead = behind("OnDelete", hours=1)
    assert "Replace the outdated" in finding(cluster_summary_of(fleet), "topology-stalled").next_step
    ahead["spec"]["paused"] = True
    assert codes(cluster_summary_of(fleet)) == ["topology-pending"]


def test_an_upgrade_that_no_pool_takes_up_alarms():
    fleet, _ = upgrading("ClusterUpgrading", UPGRADING + PENDING, hours=1)
    assert "No pool is being upgraded" in finding(cluster_summary_of(fleet), "topology-stalled").message


def test_a_brief_error_in_a_long_upgrade_is_no_alarm():
    fleet, _, _ = behind("RollingUpdate", hours=9)
    cluster = Watcher(fleet)
    cluster.at()
    set_condition(fleet.cluster, "TopologyReconciled", "False", "ReconcileFailed", "conflict", ago(hours=9))
    assert not cluster.at(minutes=1).needs_attention
    assert cluster.at(minutes=6).needs_attention


@pytest.mark.parametrize(
    ("kind", "type"),
    [
        ("AWSManagedControlPlane", "EKSControlPlaneUpdating"),
        ("GCPManagedControlPlane", "GKEControlPlaneUpdating"),
        ("ROSAControlPlane", "ROSAControlPlaneUpgrading"),
        ("AzureManagedControlPlane", "SomethingNewUpgrading"),
    ],
)
def test_a_hosted_control_plane_may_work_for_two_hours(kind, type):
    fleet, plane = cluster_with(kind)
    set_condition(plane, type, "True", since=ago(hours=1))
    early = summary_of(fleet, plane)
    assert (early.health, codes(early)) == ("progressing", ["waiting"])
    assert early.reason.endswith(("updating", "upgrading"))
    assert codes(summary_of(fleet, plane, hours=1)) == ["wait-stalled"]
    annotate(plane, keys.PAUSED)
    assert summary_of(fleet, plane, hours=1).health == "paused"


@pytest.mark.parametrize(
    ("kind", "type"),
    [("GCPManagedMachinePool", "GKEMachinePoolUpdating"), ("ROSAMachinePool", "RosaMachinePoolUpgrading")],
)
def test_a_managed_pool_may_work_for_as_long_as_instances_change(kind, type):
    fleet = Fleet()
    pool = fleet.machine_pool(kind=kind)
    infra, watcher = fleet.infra(pool), Watcher(fleet, pool)
    set_condition(infra, type, "True", message="Upgrading to 4.19", since=ago(minutes=1))
    for hour in range(4):
        for raw in (pool, infra):
            raw["spec"]["providerIDList"][0] = f"cloud:///new-{hour}"
        assert watcher.at(hours=hour).reason == "Upgrading to 4.19"
    assert finding(watcher.at(hours=5), "wait-stalled").subject.kind == kind
    set_condition(infra, type, "False")
    assert watcher.at(hours=6).findings == ()


@pytest.mark.parametrize("dated", [True, False])
def test_a_scale_set_that_stays_updating_alarms(dated):
    fleet = Fleet()
    pool = fleet.machine_pool(kind="AzureMachinePool")
    infra, watcher = fleet.infra(pool), Watcher(fleet, pool)
    assert watcher.at().health == "healthy"
    infra["status"]["provisioningState"] = "Updating"
    if dated:
        set_condition(infra, "ScaleSetModelUpdated", "False", "ScaleSetModelOutOfDate", since=ago(minutes=0))
    assert watcher.at().health == watcher.at(minutes=29).health == "progressing"
    assert "“Updating" in finding(watcher.at(minutes=30), "wait-stalled").message


def test_work_that_no_machine_shows_has_a_clock():
    fleet = Fleet()
    pool = fleet.deployment()
    set_condition(pool, "RollingOut", "True", message="Rolling out 3 replicas", since=ago(minutes=1))
    assert summary_of(fleet, pool).health == "progressing"
    assert "Rolling out 3 replicas" in finding(summary_of(fleet, pool, hours=1), "wait-stalled").message


@pytest.mark.parametrize(
    ("type", "status", "reason"),
    [("ScalingUp", "True", ""), ("MachinesCreated", "False", "PreflightCheckFailed")],
)
def test_a_preflight_check_alarms_unless_the_control_plane_is_moving(type, status, reason):
    fleet = Fleet()
    plane, pool = fleet.control_plane(), fleet.deployment()
    plane["spec"]["version"] = NEXT
    scale(pool, 4, hours=1)
    set_condition(fleet.find("MachineSet", "web-a"), type, status, reason, PREFLIGHT, ago(hours=1))
    set_condition(plane, "ScalingUp", "True", since=ago(minutes=5))
    moving = summary_of(fleet, pool)
    assert (moving.health, codes(moving)) == ("progressing", ["waiting"])
    pool["status"]["replicas"] = 3
    (late,) = summary_of(fleet, pool, minutes=25).findings
    assert (late.code, late.level) == ("too-few", "degraded")
    assert "preflight check failed" in late.message
    assert "quota" not in late.next_step


def test_a_blocked_scale_down_gives_its_cause():
    fleet = Fleet()
    plane = fleet.control_plane(replicas=5)
    scale(plane, 3, hours=1)
    message = "Scaling down from 5 to 3 replicas is blocked because:\n* waiting for etcd to be healthy"
    set_condition(plane, "ScalingDown", "True", message=message, since=ago(hours=1))
    (late,) = summary_of(fleet, plane).findings
    assert "waiting for etcd" in late.message
    assert "cloud" not in late.next_step


def test_a_shortage_that_the_pool_never_admits_alarms():
    fleet = Fleet()
    pool = fleet.deployment()
    fleet.objects.remove(fleet.machines(pool)[0])
    watcher = Watcher(fleet, pool)
    assert finding(watcher.at(), "too-few").level == "notice"
    assert finding(watcher.at(minutes=5), "too-few").level == "degraded"


@pytest.mark.parametrize("ready", ["True", "False"])
def test_an_update_in_place_has_a_clock(ready):
    fleet = Fleet()
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    set_condition(machine, "Updating", "True", "InPlaceUpdating", "waiting for the agent", ago(minutes=1))
    set_condition(machine, "Ready", ready, since=ago(minutes=1))
    assert summary_of(fleet, pool).health == "progressing"
    late = summary_of(fleet, pool, minutes=14)
    assert (late.health, late.reason) == ("degraded", "1 machine updating in place: waiting for the agent")


def test_a_pool_does_not_wait_for_a_control_plane_that_is_ahead_of_its_spec():
    fleet, plane = cluster_with("AWSManagedControlPlane")
    plane["status"]["version"] = NEXT
    pool = fleet.deployment()
    fleet.machine_set(pool, "web-b", 0, revision=2)
    for raw in (pool, fleet.find("MachineSet", "web-b")):
        raw["spec"]["template"]["spec"]["version"] = VERSION.replace(".4", ".5")
    assert summary_of(fleet, pool).progress.state == "rolling"


def test_a_condition_whose_time_moves_with_its_message_still_alarms():
    fleet, pool = upgrading(*HOOKS[1], minutes=0)
    scale_set = fleet.machine_pool(kind="AzureMachinePool")
    watchers = Watcher(fleet, pool), Watcher(fleet, scale_set)
    for minutes in (0, 20, 40):
        since = ago(minutes=-minutes)
        set_condition(fleet.cluster, "TopologyReconciled", "False", *HOOKS[1], since)
        set_condition(fleet.infra(scale_set), "Ready", "False", "Updating", f"poll {minutes}", since)
        assert [each.at(minutes=minutes).needs_attention for each in watchers] == [minutes == 40] * 2


def test_infrastructure_that_stops_being_ready_has_a_clock():
    fleet = Fleet()
    infra = fleet.add(INFRA, "AzureCluster", "shop")
    fleet.cluster["spec"]["infrastructureRef"] = ref_to(infra)
    set_condition(infra, "Ready", "False", "Updating", "the load balancer is updating", ago(hours=1))
    assert cluster_summary_of(fleet).findings == ()
    assert "is updating" in finding(cluster_summary_of(fleet, hours=1), "cluster-infrastructure").message


def behind_its_control_plane():
    """Every machine of the control plane is upgraded, and its status names the version before."""
    fleet = Fleet()
    plane, pool = fleet.control_plane(), fleet.deployment()
    plane["status"]["version"] = "v1.33.1"
    put(pool, "spec.template.spec.bootstrap.dataSecretName", "new")
    fleet.machine_set(pool, "web-b", 0, revision=2)["metadata"]["creationTimestamp"] = ago(minutes=0)
    return fleet, plane, pool


def test_a_rollout_does_not_wait_for_ever_on_a_stale_version():
    fleet, plane, pool = behind_its_control_plane()
    assert summary_of(fleet, pool, hours=1).reason == "Rollout waits for the control plane"
    stalled = finding(summary_of(fleet, pool, hours=2), "wait-stalled")
    assert (stalled.level, stalled.subject.name) == ("degraded", "control")
    assert f"asks for {VERSION} and still reports v1.33.1" in stalled.message
    annotate(plane, keys.PAUSED)
    assert not summary_of(fleet, pool, days=2).needs_attention


def test_a_rollout_waits_for_as_long_as_the_control_plane_moves():
    fleet, plane, pool = behind_its_control_plane()
    watcher = Watcher(fleet, pool)
    for hour in range(4):
        plane["status"]["upToDateReplicas"] = hour
        assert not watcher.at(hours=hour).needs_attention
    assert codes(watcher.at(hours=5)) == ["wait-stalled"]


@pytest.mark.parametrize(
    ("kind", "health"), [("DockerMachinePool", "healthy"), ("AWSMachinePool", "unverified")]
)
def test_a_stale_counter_does_not_keep_a_pool_progressing(kind, health):
    fleet = Fleet()
    pool = fleet.machine_pool(kind=kind)
    pool["status"]["readyReplicas"] = 4
    scale(pool, 3, minutes=1)
    assert summary_of(fleet, pool).health == "progressing"
    late = summary_of(fleet, pool, minutes=15)
    assert (late.health, finding(late, "count-stale").level) == (health, "notice")


def test_a_paused_machine_does_not_hide_a_scale_down_that_never_happens():
    fleet = Fleet()
    pool = fleet.deployment()
    annotate(fleet.machines(pool)[0], keys.PAUSED)
    scale(pool, 2, hours=1)
    assert finding(summary_of(fleet, pool), "counts-disagree").level == "degraded"


@pytest.mark.parametrize("code", ["on-delete", "scheduled", "deferred"])
def test_a_rollout_that_only_waits_does_not_hide_a_scale_down_that_never_happens(code):
    fleet = Fleet()
    pool = fleet.deployment()
    if code == "on-delete":
        put(pool, "spec.rollout.strategy.type", "OnDelete")
        put(pool, "spec.template.spec.version", NEXT)
        fleet.machine_set(pool, "web-b", 0, revision=2)
    elif code == "scheduled":
        put(pool, "spec.rollout.after", ago(days=-30))
    else:
        put_in_topology(fleet, pool, metadata={"annotations": {keys.DEFER_UPGRADE: ""}})
        put(fleet.cluster, "spec.topology.version", NEXT)
    scale(pool, 2, minutes=1)
    early = summary_of(fleet, pool)
    assert (early.health, early.progress.code) == ("progressing", code)
    assert finding(summary_of(fleet, pool, minutes=15), "counts-disagree").level == "degraded"
