import pytest

from tests.support.health import BUDGET_MESSAGE, codes, delete, finding, start_over, stop_kubelet, summary_of
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.status import members_at
from topology.records import keys

QUOTA = "quota exceeded: 64 of 64 vCPUs are in use"


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture(params=["machine_pool", "deployment", "control_plane"])
def pool(request, fleet):
    return getattr(fleet, request.param)()


@pytest.fixture
def machine(fleet, pool):
    return fleet.machines(pool)[0]


def test_a_settled_pool_is_healthy_and_has_no_findings(fleet, pool):
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.reason, summary.findings) == ("healthy", "", ())
    assert (summary.ready, summary.total, summary.ready_verified) == (3, 3, True)
    assert summary.versions == {"v1.33.4": 3}


def test_a_dead_node_degrades_the_pool_whatever_its_counters_say(fleet, pool, machine):
    stop_kubelet(machine, seconds=1)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, summary.reason) == ("degraded", 2, "1 machine not ready")
    assert summary.findings[0].message.startswith("The kubelet has stopped reporting. Machine ")
    assert summary.findings[0].subject.name == machine["metadata"]["name"]


def test_a_summary_is_equal_while_only_time_passes(fleet, pool, machine):
    stop_kubelet(machine, hours=1)
    assert summary_of(fleet, pool) == summary_of(fleet, pool, days=3)


def test_the_providers_error_rises_to_the_top(fleet, pool, machine):
    start_over(fleet, machine, seconds=5)
    set_condition(fleet.infra(machine), "Ready", "False", "InstanceProvisionFailed", QUOTA)
    stop_kubelet(fleet.machines(pool)[1], minutes=1)
    put(pool, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": []})
    summary = summary_of(fleet, pool)
    assert codes(summary) == ["provisioning-failed", "node-not-ready"]
    assert QUOTA in summary.reason
    assert summary.findings[0].subject.kind == "DockerMachine"


@pytest.mark.parametrize(
    ("provisioned", "code"), [(False, "machine-not-provisioning"), (True, "machine-not-joining")]
)
def test_a_new_machine_is_a_problem_only_when_its_time_is_up(fleet, pool, machine, provisioned, code):
    start_over(fleet, machine, provisioned, minutes=14)
    early, late = summary_of(fleet, pool), summary_of(fleet, pool, minutes=1)
    assert (early.health, early.findings) == ("progressing", ())
    assert (late.health, codes(late)) == ("degraded", [code])


def test_thresholds_are_settings(fleet, pool, machine, settings):
    start_over(fleet, machine, minutes=2)
    settings.THRESHOLDS = {"provisioning": 60}
    assert summary_of(fleet, pool).health == "degraded"


def test_a_node_that_waits_for_its_network_is_starting_until_it_is_late(fleet, pool, machine):
    machine["metadata"]["creationTimestamp"] = ago(minutes=3)
    message = "container runtime network not ready: cni plugin not initialized"
    set_condition(machine, "NodeReady", "False", "NodeNotReady", message, since=ago(seconds=20))
    assert summary_of(fleet, pool).health == "progressing"
    assert "cni plugin" in finding(summary_of(fleet, pool, minutes=15), "node-not-ready").message


def test_a_new_machine_whose_kubelet_dies_is_not_excused(fleet, pool, machine):
    machine["metadata"]["creationTimestamp"] = ago(minutes=3)
    stop_kubelet(machine, seconds=5)
    assert summary_of(fleet, pool).health == "degraded"


def test_a_terminal_failure_is_shown_in_the_providers_words(fleet, pool, machine):
    fleet.infra(machine)["status"]["failureMessage"] = "the image does not exist"
    assert "the image does not exist" in finding(summary_of(fleet, pool), "machine-failed").message


def test_a_bootstrap_error_names_the_bootstrap_config(fleet, pool, machine):
    start_over(fleet, machine, seconds=5)
    put(machine, "spec.bootstrap.configRef", {"apiGroup": "b.example", "kind": "KubeadmConfig", "name": "x"})
    set_condition(machine, "BootstrapConfigReady", "False", "DataSecretGenerationFailed", "no Secret ca")
    assert finding(summary_of(fleet, pool), "bootstrap-failed").subject.kind == "KubeadmConfig"


def test_a_stopped_instance_is_the_cause_of_its_dead_node(fleet, pool, machine):
    stop_kubelet(machine, minutes=9)
    fleet.infra(machine)["status"]["instanceState"] = "stopped"
    assert "as stopped" in finding(summary_of(fleet, pool), "instance-gone").message


def test_a_removed_node_is_a_finding(fleet, pool, machine):
    set_condition(machine, "NodeReady", "False", "NodeDeleted", since=ago(minutes=9))
    assert codes(summary_of(fleet, pool)) == ["node-gone"]


def test_pressure_is_named_in_plain_words(fleet, pool, machine):
    set_condition(machine, "NodeHealthy", "False", "NodeNotHealthy", "* Node.DiskPressure: disk is full")
    assert "short of disk space" in finding(summary_of(fleet, pool), "node-pressure").message


def test_a_failing_readiness_gate_is_named(fleet, pool, machine):
    set_condition(machine, "Ready", "False", "NotReady")
    set_condition(machine, "GpuDriverLoaded", "False", "Missing", "no driver")
    assert "Gpu driver loaded" in finding(summary_of(fleet, pool), "machine-not-ready").message


def test_a_machine_whose_node_is_not_reported_is_unknown(fleet, pool, machine):
    set_condition(machine, "NodeReady", "Unknown", "ConnectionDown")
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("unknown", ["node-unknown"])


def test_a_machine_without_conditions_is_not_ready(fleet, pool, machine):
    machine["status"]["conditions"] = []
    assert summary_of(fleet, pool).health == "unknown"


def test_a_pool_with_no_ready_machine_has_failed(fleet, pool):
    for machine in fleet.machines(pool):
        stop_kubelet(machine, minutes=2)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.findings[0].code) == ("failed", "none-ready")


def test_a_machine_that_recovered_is_ready_despite_its_stale_flags(fleet, pool, machine):
    set_condition(machine, "HealthCheckSucceeded", "True")
    set_condition(machine, "OwnerRemediated", "False", "WaitingForRemediation")
    put(machine, "status.deprecated.v1beta1.conditions", [{"type": "Ready", "status": "False"}])
    assert summary_of(fleet, pool).health == "healthy"


def test_many_machines_with_one_cause_are_one_small_finding(fleet):
    pool = fleet.deployment(replicas=60)
    for number, machine in enumerate(fleet.machines(pool)[:50]):
        start_over(fleet, machine, minutes=1)
        message = f"quota exceeded (request ab-{number})"
        set_condition(fleet.infra(machine), "Ready", "False", "InstanceProvisionFailed", message)
    (only,) = summary_of(fleet, pool).findings
    assert "50 machines (web-a-0, web-a-1 and 48 more) cannot be created" in only.message
    assert (len(only.details), only.details[-1]) == (13, "And 38 more.")


def test_different_causes_stay_apart_up_to_a_limit(fleet):
    pool = fleet.deployment(replicas=6)
    for machine, cause in zip(
        fleet.machines(pool), ["quota", "image", "subnet", "key", "zone"], strict=False
    ):
        fleet.infra(machine)["status"]["failureMessage"] = f"bad {cause}"
    first, second, rest = summary_of(fleet, pool).findings
    assert "bad quota" in first.message
    assert "bad image" in second.message
    assert "bad zone" in rest.details[-1]


def test_a_reclaimed_spot_instance_is_normal_until_it_lingers(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool", spec={"template": {"spotVMOptions": {}}})
    stop_kubelet(fleet.machines(pool)[0], minutes=1)
    early, late = summary_of(fleet, pool), summary_of(fleet, pool, minutes=5)
    assert (early.health, codes(early)) == ("progressing", ["spot-reclaimed"])
    assert (late.health, codes(late)) == ("degraded", ["node-not-ready"])


def test_an_instance_that_the_cloud_scaled_away_is_leaving(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", machine_kind="AWSMachine")
    stop_kubelet(fleet.machines(pool)[2], seconds=30)
    pool["spec"]["replicas"] = 2
    for raw in (pool, fleet.infra(pool)):
        raw["spec"]["providerIDList"].pop()
    assert summary_of(fleet, pool).health == "progressing"
    assert summary_of(fleet, pool, minutes=5).health == "degraded"


def test_a_drain_stuck_for_weeks_shows_though_the_pool_is_at_full_strength(fleet):
    pool = fleet.deployment(replicas=3)
    pool["spec"]["replicas"] = pool["status"]["readyReplicas"] = 2
    machine = fleet.machines(pool)[0]
    delete(machine, "DrainingNode", BUDGET_MESSAGE, days=15)
    put(machine, "status.deletion.nodeDrainStartTime", ago(days=14))
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, summary.desired) == ("degraded", 2, 2)
    drain = finding(summary, "drain-blocked")
    assert drain.message.startswith(
        "The disruption budget orders protects Pods shop/orders-0 and shop/orders-1."
    )
    assert (NOW - drain.since).days == 14
    assert any("shop/slow-0" in line for line in drain.details)


def test_a_fresh_drain_behind_a_budget_is_only_a_notice(fleet, pool, machine):
    delete(machine, "DrainingNode", BUDGET_MESSAGE, seconds=30)
    summary = summary_of(fleet, pool)
    assert (summary.health, finding(summary, "drain-blocked").level) == ("progressing", "notice")


@pytest.mark.parametrize(
    ("reason", "message", "code", "words"),
    [
        ("WaitingForPreDrainHook", "", "hook-waiting", "pre-drain hook backup (set by velero)"),
        ("DrainingNode", "* Pod a/b: deletionTimestamp set", "drain-blocked", "still runs Pod a/b"),
        ("WaitingForVolumeDetach", "* PersistentVolumeClaims: a/data", "volumes-attached", "a/data"),
        ("WaitingForPreTerminateHook", "", "hook-waiting", "pre-terminate hook audit"),
        ("WaitingForInfrastructureDeletion", "", "instance-not-terminating", "has not ended the instance"),
        ("WaitingForBootstrapDeletion", "", "deletion-stuck", "bootstrap config has not gone"),
        ("DeletingNode", "", "deletion-stuck", "has not removed the Node"),
        ("InternalError", "see the log", "deletion-stuck", "see the log"),
        ("DeletionCompleted", "", "finalizer-waiting", "machine.cluster.x-k8s.io"),
    ],
)
def test_each_step_of_a_deletion_is_named_once_it_is_late(fleet, reason, message, code, words):
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    annotate(machine, f"{keys.PRE_DRAIN_HOOK}/backup", "velero")
    annotate(machine, f"{keys.PRE_TERMINATE_HOOK}/audit")
    delete(machine, reason, message, minutes=1)
    assert summary_of(fleet, pool).findings == ()
    late = summary_of(fleet, pool, minutes=15)
    assert late.health == "degraded"
    assert words in finding(late, code).message


def test_a_machine_deleted_under_a_paused_cluster_is_not_ready_and_not_stuck(fleet, pool, machine):
    fleet.cluster["spec"]["paused"] = True
    delete(machine, days=2)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready, summary.ready_verified) == ("paused", 2, False)
    assert "deletion-paused" in codes(summary)


def test_an_update_in_place_is_normal_work(fleet, pool, machine):
    annotate(machine, keys.UPDATING_IN_PLACE)
    set_condition(machine, "Updating", "True", since=ago(minutes=1))
    set_condition(machine, "Ready", "False", since=ago(minutes=1))
    records = fleet.records(pool)
    state = members_at(records, NOW)[0].state
    assert (state.label, state.problem) == ("Updating in place", False)
