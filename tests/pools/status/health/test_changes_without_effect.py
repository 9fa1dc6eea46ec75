from datetime import timedelta

import pytest

from pools.status.first_seen import FirstSeen
from pools.status.pool_status import pool_status
from pools.status.state.target import NO_MEMORY
from tests.support.health import codes, delete, finding, summary_of, written
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from tests.support.planning import add_topology, health_check
from tests.support.related import bootstrap_config
from topology.records import keys
from topology.records.related_reading import read_bootstrap_config

TOKEN = {"f:joinConfiguration": {"f:discovery": {"f:bootstrapToken": {"f:token": {}}}}}
COMMANDS = {"f:preKubeadmCommands": {}}


@pytest.fixture
def fleet():
    return Fleet()


@pytest.mark.parametrize(
    ("place", "key"),
    [
        ("annotations", "machineset.clusters.k8s.io/delete-me"),
        ("annotations", "cluster.k8s.io/delete-machine"),
        ("annotations", "cluster.x-k8s.io/delete-machnie"),
        ("annotations", "cluster.x-k8s.io/deleteMachine"),
        ("annotations", "delete-machine"),
        ("labels", keys.MARK),
    ],
)
def test_what_only_looks_like_a_mark_is_named_without_its_value(fleet, place, key):
    pool = fleet.deployment()
    fleet.machines(pool)[1]["metadata"].setdefault(place, {})[key] = "hush"
    summary = summary_of(fleet, pool)
    (only,) = summary.findings
    assert (summary.health, only.code, only.subject.name) == ("healthy", "false-mark", "web-a-1")
    assert f"{place[:-1]} {key}" in only.message and keys.MARK in only.next_step
    assert "hush" not in repr(summary)


def test_other_annotations_and_an_old_key_beside_the_real_mark_are_left_alone(fleet):
    pool = fleet.deployment()
    first, second, _ = fleet.machines(pool)
    for key in (keys.REMEDIATE, f"{keys.PRE_DRAIN_HOOK}/delete-volumes", "helm.sh/hook-delete-policy"):
        annotate(first, key)
    for key in (keys.MARK, "cluster.k8s.io/delete-machine"):
        annotate(second, key)
    assert codes(summary_of(fleet, pool)) == ["machine-marked"]


def edited_pool(fleet, fields=COMMANDS, machine_kind="AWSMachine"):
    pool = fleet.machine_pool(kind="AWSMachinePool", machine_kind=machine_kind)
    config = bootstrap_config(fleet, pool)
    written(config, fields, hours=1)
    return pool, config


def test_machines_older_than_an_edit_of_the_bootstrap_config_are_outdated(fleet):
    pool, config = edited_pool(fleet)
    fleet.machines(pool)[0]["metadata"]["creationTimestamp"] = ago(minutes=30)
    summary = summary_of(fleet, pool, read_bootstrap_config(config))
    assert (summary.progress.state, summary.progress.updated, summary.progress.total) == ("waiting", 1, 3)
    assert "only later ones get it" in finding(summary, "rollout-needs-you").message
    assert not summary.needs_attention


def test_a_pool_without_machines_says_so_for_a_week(fleet):
    pool, config = edited_pool(fleet, machine_kind=None)
    record = read_bootstrap_config(config)
    assert "older configuration" in finding(summary_of(fleet, pool, record), "bootstrap-edited").message
    assert codes(summary_of(fleet, pool, record, days=8)) == []


def test_a_renewed_join_token_is_no_edit(fleet):
    pool, config = edited_pool(fleet, TOKEN)
    before = read_bootstrap_config(config)
    put(config, "spec.joinConfiguration.discovery.bootstrapToken.token", "ghijkl.0123456789ghijkl")
    config["metadata"] |= {"generation": 2, "resourceVersion": "2"}
    assert read_bootstrap_config(config) == before
    summary = summary_of(fleet, pool, before)
    assert (summary.progress.updated, summary.findings) == (3, ())


def test_a_manager_that_also_owns_labels_proves_no_edit(fleet):
    _, config = edited_pool(fleet)
    config["metadata"]["managedFields"][0]["fieldsV1"]["f:metadata"] = {"f:labels": {"f:helm.sh/chart": {}}}
    assert read_bootstrap_config(config).edited is None


def marked_scale_set(fleet, **age):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    annotate(fleet.machines(pool)[0], keys.MARK, ago(**age))
    return pool


def test_a_mark_that_should_delete_at_once_and_has_not(fleet):
    pool = marked_scale_set(fleet, minutes=1)
    assert codes(summary_of(fleet, pool)) == ["machine-marked"]
    summary = summary_of(fleet, pool, minutes=5)
    (only,) = summary.findings
    assert (summary.health, only.code) == ("degraded", "mark-without-effect")
    assert "of workers-0 has had no effect since" in only.message
    assert only.since == NOW - timedelta(minutes=1)


def test_an_undated_mark_waits_from_our_first_sight_of_it(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    annotate(fleet.machines(pool)[0], keys.MARK, "yes")
    first = pool_status(fleet.records(pool), NOW, NO_MEMORY)
    later = pool_status(first.records, NOW + timedelta(minutes=5), NO_MEMORY, None, first.first_seen)
    assert (codes(first.summary), codes(later.summary)) == (["machine-marked"], ["mark-without-effect"])


def test_a_mark_on_the_providers_own_machine_is_timed_too(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    annotate(fleet.infra(fleet.machines(pool)[0]), keys.MARK, ago(hours=3))
    assert finding(summary_of(fleet, pool), "mark-without-effect").since == NOW - timedelta(hours=3)


@pytest.mark.parametrize("kind", ["deployment", "machine_pool", "control_plane"])
def test_a_mark_that_only_sets_the_order_stays_calm(fleet, kind):
    pool = getattr(fleet, kind)()
    annotate(fleet.machines(pool)[0], keys.MARK, ago(days=3))
    summary = summary_of(fleet, pool)
    assert (summary.health, codes(summary)) == ("healthy", ["forgotten-mark"])


def test_a_mark_that_waits_for_a_pause_is_no_alarm_then_or_just_after(fleet):
    pool = marked_scale_set(fleet, hours=2)
    put(fleet.cluster, "spec.paused", True)
    paused = pool_status(fleet.records(pool), NOW, NO_MEMORY)
    assert paused.summary.health == "paused"
    assert "Cluster shop is paused" in finding(paused.summary, "mark-without-effect").message
    put(fleet.cluster, "spec.paused", False)
    seen = FirstSeen(paused.first_seen.starts, watching=True)
    assert pool_status(fleet.records(pool), NOW, NO_MEMORY, None, seen).summary.health == "healthy"


def flagged_and(type, reason, message=""):
    def arrange(fleet, machine):
        health_check(fleet)
        set_condition(machine, "HealthCheckSucceeded", "False", "HasRemediateAnnotation")
        set_condition(machine, type, "False", reason, message)

    return arrange


@pytest.mark.parametrize(
    ("arrange", "why"),
    [
        (lambda fleet, machine: None, "No MachineHealthCheck selects"),
        (lambda fleet, machine: health_check(fleet), "No health check has flagged"),
        (lambda fleet, machine: annotate(machine, keys.SKIP_REMEDIATION), "overrides it"),
        (flagged_and("OwnerRemediated", "CannotBeRemediated", "it would lose quorum"), "would lose quorum"),
        (flagged_and("ExternallyRemediated", "RemediationTemplateNotFound"), "template not found"),
    ],
)
def test_a_request_for_remediation_that_nothing_acts_on(fleet, arrange, why):
    machine = fleet.machines(pool := fleet.deployment())[0]
    annotate(machine, keys.REMEDIATE, ago(minutes=1))
    arrange(fleet, machine)
    assert "remediation-without-effect" not in codes(summary_of(fleet, pool))
    found = finding(summary_of(fleet, pool, hours=1), "remediation-without-effect")
    assert (found.level, found.since, why in found.message) == ("degraded", NOW - timedelta(minutes=1), True)


def test_remediation_that_is_handed_over_or_waits_its_turn_is_no_alarm(fleet):
    first, second, third = fleet.machines(pool := fleet.deployment())
    for machine in (first, second, third):
        annotate(machine, keys.REMEDIATE, ago(hours=1))
    delete(first, minutes=1)
    flagged_and("ExternallyRemediated", "WaitingForRemediation")(fleet, second)
    found = finding(summary_of(fleet, pool), "remediation-without-effect")
    assert (found.level, found.subject.name, found.machines) == ("notice", "web-a-2", 1)


@pytest.mark.parametrize("kind", ["deployment", "control_plane"])
@pytest.mark.parametrize("path", ["spec.rollout.after", "spec.rolloutAfter", "entry"])
def test_a_rollout_that_is_due_and_has_not_started(fleet, kind, path):
    pool = getattr(fleet, kind)()
    if path == "entry":
        add_topology(fleet, pool, rollout={"after": ago(minutes=1)})
    else:
        put(pool, path, ago(minutes=1))
    assert codes(summary_of(fleet, pool, minutes=10)) == []
    found = finding(summary_of(fleet, pool, minutes=15), "rollout-not-started")
    assert (found.level, found.since) == ("degraded", NOW - timedelta(minutes=1))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda fleet, pool: put(pool, "spec.paused", True),
        lambda fleet, pool: written(pool, {"f:rollout": {"f:after": {}}}, seconds=5),
        lambda fleet, pool: put(
            fleet.find("MachineSet", "web-a"), "metadata.creationTimestamp", ago(minutes=9)
        ),
    ],
    ids=["paused", "just written", "started"],
)
def test_a_due_rollout_that_is_not_late(fleet, arrange):
    put(pool := fleet.deployment(), "spec.rollout.after", ago(minutes=20))
    arrange(fleet, pool)
    assert "rollout-not-started" not in codes(summary_of(fleet, pool))


@pytest.mark.parametrize("kind", ["deployment", "machine_pool", "control_plane"])
def test_a_size_that_the_topology_never_passes_on_alarms(fleet, kind):
    pool = getattr(fleet, kind)()
    add_topology(fleet, pool, replicas=5)
    written(fleet.cluster, {"f:topology": {"f:workers": {}}}, minutes=1)
    assert summary_of(fleet, pool).findings == ()
    found = finding(summary_of(fleet, pool, minutes=15), "resize-without-effect")
    assert (found.level, found.subject.kind) == ("degraded", "Cluster")
    assert "sets 5 replicas" in found.message


@pytest.mark.parametrize(("path", "value"), [("spec.paused", True), ("spec.topology.version", "v1.34.1")])
def test_a_size_may_wait_for_a_pause_or_an_upgrade(fleet, path, value):
    pool = fleet.deployment()
    add_topology(fleet, pool, replicas=5)
    written(fleet.cluster, {"f:topology": {"f:workers": {}}}, days=1)
    put(fleet.cluster, path, value)
    assert "resize-without-effect" not in codes(summary_of(fleet, pool))
