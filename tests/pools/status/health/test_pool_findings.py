import pytest

from tests.support.health import (
    codes,
    delete,
    finding,
    put_in_topology,
    scale,
    start_over,
    stop_kubelet,
    summary_of,
    unseen,
    written,
)
from tests.support.objects import CORE, INFRA, NOW, Fleet, ago, annotate, put, set_condition
from topology.records import keys


@pytest.fixture
def fleet():
    return Fleet()


def drop_machines(fleet, pool, keep_infra=False):
    for machine in fleet.machines(pool):
        if not keep_infra:
            fleet.objects.remove(fleet.infra(machine))
        fleet.objects.remove(machine)


def test_a_pool_without_machines_is_never_healthy(fleet):
    summary = summary_of(fleet, fleet.machine_pool(kind="AWSManagedMachinePool"))
    assert (summary.health, summary.ready, summary.ready_verified) == ("unverified", 3, False)
    assert not summary.needs_attention


def test_a_pool_at_zero_is_healthy(fleet):
    assert summary_of(fleet, fleet.deployment(replicas=0)).health == "healthy"


def test_a_pool_with_a_hashed_name_has_its_machines(fleet):
    pool = fleet.machine_pool("long-" * 14 + "name")
    for machine in fleet.machines(pool):
        machine["metadata"]["ownerReferences"] = []
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.ready) == ("healthy", 3)


@pytest.mark.parametrize("kind", ["DockerMachinePool", "AWSManagedMachinePool"])
def test_a_scale_up_that_the_provider_never_acts_on_becomes_a_finding(fleet, kind):
    pool = fleet.machine_pool(kind=kind)
    scale(pool, 5, minutes=1)
    set_condition(fleet.infra(pool), "Ready", "False", "Updating", "waiting for capacity")
    early, late = summary_of(fleet, pool), summary_of(fleet, pool, minutes=15)
    assert (early.health, early.reason) == ("progressing", "Waiting for 2 more machines")
    assert (late.health, late.reason) == ("degraded", "2 missing")
    assert "waiting for capacity" in finding(late, "too-few").message


def test_a_machine_that_went_this_second_raises_no_alarm(fleet):
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    fleet.objects.remove(fleet.infra(machine))
    fleet.objects.remove(machine)
    assert summary_of(fleet, pool).health == "progressing"


def test_a_preflight_check_that_blocks_scaling_is_the_cause(fleet):
    pool = fleet.deployment()
    scale(pool, 4, hours=1)
    set_condition(pool, "ScalingUp", "True", message="Scaling up is blocked because:\n* version skew")
    assert "version skew" in finding(summary_of(fleet, pool), "too-few").message


def test_more_ready_than_wanted_shows_each_count_with_its_source(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    scale(pool, 2, minutes=1)
    assert summary_of(fleet, pool).health == "progressing"
    late = summary_of(fleet, pool, minutes=15)
    assert late.health == "degraded"
    assert {
        "Wanted by MachinePool workers: 2",
        "Reported by AzureMachinePool workers: 3",
        "Machines ready: 3",
    } <= set(finding(late, "counts-disagree").details)


def test_provider_ids_that_differ_are_listed(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    fleet.infra(pool)["spec"]["providerIDList"][0] = "cloud:///stranger"
    written(fleet.infra(pool), seconds=1)
    assert summary_of(fleet, pool).findings == ()
    assert summary_of(fleet, pool, minutes=1).health == "progressing"
    late = summary_of(fleet, pool, minutes=5)
    assert late.health == "degraded"
    assert finding(late, "provider-ids-differ").details[:2] == (
        "Only on MachinePool: cloud:///workers-0",
        "Only on AzureMachinePool: cloud:///stranger",
    )


def test_provider_ids_in_another_order_or_case_do_not_differ(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    pool["spec"]["providerIDList"] = [each.upper() for each in reversed(pool["spec"]["providerIDList"])]
    assert summary_of(fleet, pool).findings == ()


def test_a_finalizer_that_holds_a_pool_and_its_cluster_is_shown_as_a_chain(fleet):
    pool = fleet.machine_pool()
    drop_machines(fleet, pool)
    fleet.objects.remove(fleet.infra(pool))
    delete(pool, finalizer="machinepool.cluster.x-k8s.io", days=3)
    delete(fleet.cluster, finalizer="cluster.cluster.x-k8s.io", days=3)
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.needs_attention) == ("deleting", True)
    (stuck,) = summary.findings
    assert (stuck.code, (NOW - stuck.since).days) == ("pool-deletion-stuck", 3)
    assert "infrastructure are gone" in stuck.message
    assert stuck.details == (
        "Cluster shop waits for MachinePool workers.",
        "MachinePool workers is held by the finalizer machinepool.cluster.x-k8s.io.",
    )


def test_a_deletion_under_way_needs_no_attention(fleet):
    pool = fleet.machine_pool()
    delete(pool, minutes=2)
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary), summary.needs_attention) == ("deleting", ["pool-deleting"], False)


def test_an_orphan_that_blocks_a_deletion_comes_first(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool", replicas=1)
    drop_machines(fleet, pool, keep_infra=True)
    delete(pool, hours=2)
    summary = summary_of(fleet, pool)
    assert codes(summary) == ["orphan", "pool-deletion-stuck"]
    assert summary.findings[0].message == (
        "AzureMachinePoolMachine workers-0 has no Machine. That holds up the pool's deletion."
    )


def test_an_infra_machine_may_come_before_its_machine(fleet):
    pool = fleet.machine_pool(replicas=1)
    drop_machines(fleet, pool, keep_infra=True)
    fleet.find("DockerMachine", "workers-0")["metadata"]["creationTimestamp"] = ago(seconds=2)
    assert "orphan" not in codes(summary_of(fleet, pool))
    assert "orphan" in codes(summary_of(fleet, pool, minutes=5))


MISSING = {
    "DockerMachinePool": (INFRA, "workers"),
    "DockerMachine": (INFRA, "workers-0"),
    "Cluster": (CORE, "shop"),
}


@pytest.mark.parametrize("kind", MISSING)
def test_a_dangling_reference_names_what_is_missing(fleet, kind):
    pool = fleet.machine_pool()
    fleet.objects.remove(fleet.find(kind, MISSING[kind][1]))
    summary = summary_of(fleet, pool)
    assert (summary.health, finding(summary, "missing-reference").subject.kind) == ("degraded", kind)


@pytest.mark.parametrize("reason", ["syncing", "forbidden", "not installed", "error"])
@pytest.mark.parametrize("kind", MISSING)
def test_a_kind_that_cannot_be_seen_is_unknown_and_not_dangling(fleet, kind, reason):
    pool = fleet.machine_pool()
    fleet.objects.remove(fleet.find(kind, MISSING[kind][1]))
    summary = summary_of(fleet, pool, unseen(MISSING[kind][0], kind, reason))
    assert (summary.health, codes(summary)) == ("unknown", ["kind-not-visible"])


def test_machines_that_cannot_be_seen_are_neither_missing_nor_orphaning(fleet):
    pool = fleet.machine_pool()
    drop_machines(fleet, pool, keep_infra=True)
    summary = summary_of(fleet, pool, unseen(CORE, "Machine"))
    assert (summary.health, summary.ready, codes(summary)) == ("unknown", None, ["kind-not-visible"])


@pytest.mark.parametrize(("kind", "name"), [("Machine", "workers-0"), ("DockerMachinePool", "workers")])
def test_an_unreadable_object_is_unknown_and_not_dangling(fleet, kind, name):
    pool = fleet.machine_pool()
    fleet.find(kind, name)["status"] = "garbage"
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("unknown", ["unreadable-object"])


def test_health_checks_that_cannot_be_listed_do_not_hide_health(fleet):
    summary = summary_of(fleet, fleet.deployment(), unseen(CORE, "MachineHealthCheck"))
    assert (summary.health, codes(summary)) == ("healthy", ["kind-not-visible"])


def test_a_missing_template_matters_once_a_machine_is_needed(fleet):
    pool = fleet.deployment()
    fleet.objects.remove(fleet.infra(pool))
    assert finding(summary_of(fleet, pool), "missing-reference").level == "notice"
    scale(pool, 4, seconds=1)
    assert summary_of(fleet, pool).health == "degraded"


def test_a_terminal_failure_of_the_infrastructure_fails_the_pool(fleet):
    pool = fleet.machine_pool()
    fleet.infra(pool)["status"]["failureMessage"] = "subnet not found"
    summary = summary_of(fleet, pool)
    assert (summary.health, summary.reason, codes(summary)) == ("failed", "Subnet not found", ["pool-failed"])


def test_an_error_on_a_managed_pool_degrades_it(fleet):
    pool = fleet.machine_pool(kind="AWSManagedMachinePool")
    set_condition(fleet.infra(pool), "EKSNodegroupReady", "False", "ReconciliationFailed", "access denied")
    assert "access denied" in finding(summary_of(fleet, pool), "provider-error").message


def test_a_long_error_keeps_its_cause_and_gets_a_short_reason(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    message = "failed to reconcile the scale set: " * 30 + "this would exceed the approved cores quota"
    set_condition(fleet.infra(pool), "Ready", "False", "ScaleSetProvisionFailed", message)
    summary = summary_of(fleet, pool)
    assert summary.reason == "Quota exceeded"
    assert "exceed the approved cores quota" in summary.findings[0].message


def test_a_list_of_past_errors_counts_only_while_the_pool_is_not_ready(fleet):
    pool = fleet.machine_pool(kind="OCIManagedMachinePool")
    fleet.infra(pool)["status"]["failureMessages"] = ["out of host capacity"]
    assert summary_of(fleet, pool).health == "healthy"
    fleet.infra(pool)["status"]["ready"] = False
    assert summary_of(fleet, pool).reason == "Out of host capacity"


def test_a_pools_bootstrap_error_is_shown(fleet):
    pool = fleet.machine_pool()
    set_condition(pool, "BootstrapReady", "False", "DataSecretGenerationFailed", "no Secret ca")
    assert "no Secret ca" in finding(summary_of(fleet, pool), "bootstrap-failed").message


def test_a_controller_that_has_not_seen_the_latest_generation(fleet):
    pool = fleet.deployment()
    pool["metadata"]["generation"] = 2
    written(pool, seconds=1)
    assert summary_of(fleet, pool).findings == ()
    assert codes(summary_of(fleet, pool, minutes=5)) == ["not-reconciled"]
    annotate(pool, keys.PAUSED)
    assert codes(summary_of(fleet, pool, minutes=5)) == ["pool-paused"]


@pytest.mark.parametrize(
    ("control", "level"),
    [
        ("v1.32.9", "degraded"),
        ("v1.33.0", None),
        ("v1.35.1", None),
        ("v1.36.0", "notice"),
        ("v1.37.0", "degraded"),
    ],
)
def test_version_skew_compares_minor_versions(fleet, control, level):
    control_plane = fleet.control_plane()
    control_plane["spec"]["version"] = control_plane["status"]["version"] = control
    found = [each.level for each in summary_of(fleet, fleet.machine_pool()).findings]
    assert found == ([level] if level else [])


def test_a_topology_and_an_autoscaler_that_both_write_replicas_conflict(fleet):
    pool = fleet.machine_pool()
    annotate(pool, CORE + keys.AUTOSCALER_MIN, "1")
    annotate(pool, CORE + keys.AUTOSCALER_MAX, "9")
    put_in_topology(fleet, pool)
    assert summary_of(fleet, pool).findings == ()
    put_in_topology(fleet, pool, replicas=3)
    message = finding(summary_of(fleet, pool), "replicas-conflict").message
    assert "topology fixes this pool at 3, while the cluster autoscaler sizes it between 1 and 9" in message


def test_replicas_outside_the_providers_bounds(fleet):
    pool = fleet.machine_pool(kind="AWSMachinePool", spec={"minSize": 1, "maxSize": 2})
    assert "above the provider's maximum of 2" in finding(summary_of(fleet, pool), "outside-bounds").message


def test_a_forgotten_mark_is_a_finding_that_does_not_degrade(fleet):
    pool = fleet.deployment()
    annotate(fleet.machines(pool)[1], keys.MARK, ago(minutes=1))
    assert codes(summary_of(fleet, pool)) == ["machine-marked"]
    summary = summary_of(fleet, pool, days=4)
    mark = finding(summary, "forgotten-mark")
    assert (summary.health, mark.subject.name, (NOW - mark.since).seconds) == ("healthy", "web-a-1", 60)
    assert "goes first at the next scale-down" in mark.message


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("AzureMachinePool", "at once"),
        ("DockerMachinePool", "after any outdated"),
        ("OCIMachinePool", "ignores"),
    ],
)
def test_a_mark_is_explained_for_the_provider(fleet, kind, words):
    pool = fleet.machine_pool(kind=kind)
    annotate(fleet.machines(pool)[0], keys.MARK, "false")
    assert words in finding(summary_of(fleet, pool), "machine-marked").message


def test_a_template_that_marks_every_machine(fleet):
    pool = fleet.deployment()
    put(pool, "spec.template.metadata.annotations", {keys.MARK: "yes"})
    assert codes(summary_of(fleet, pool)) == ["template-marked"]


def test_a_failed_probe_makes_pools_unknown(fleet):
    pools = [fleet.deployment(), fleet.machine_pool(kind="AWSManagedMachinePool"), fleet.control_plane()]
    stop_kubelet(fleet.machines(pools[0])[0], minutes=5)
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", "ProbeFailed", since=ago(minutes=1))
    for pool in pools:
        summary = summary_of(fleet, pool)
        assert (summary.health, summary.ready, codes(summary)) == ("unknown", None, ["cluster-unreachable"])


def test_a_cluster_that_is_coming_up_is_not_unreachable_until_it_is_late(fleet):
    pool = fleet.deployment()
    for machine in fleet.machines(pool):
        start_over(fleet, machine, minutes=20)
    fleet.cluster["status"] = {}
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False", "ProbeFailed", since=ago(minutes=20))
    assert summary_of(fleet, pool).reason == "Cluster is starting"
    assert "cluster is still starting" in summary_of(fleet, pool, minutes=25).findings[0].message
