"""States of an AWS pool that the recordings do not hold."""

import pytest
from msgspec.structs import replace

from pools.status.state.edits import NO_EDITS
from pools.status.state.target import target_of
from tests.support.health import codes, finding, scale, stop_kubelet, summary_of
from tests.support.objects import Fleet, ago, annotate, set_condition
from tests.support.planning import plan_for, verdict_on, write_to
from tests.support.related import bootstrap_config, warning_event
from tests.support.rolling import Scene
from topology.records import Workload, read_node
from topology.records.related_reading import read_bootstrap_config, read_warning


@pytest.fixture
def fleet():
    return Fleet()


def group(fleet, machine_kind="AWSMachine", **spec):
    launch = {"awsLaunchTemplate": {"instanceType": "m5.large"}}
    pool = fleet.machine_pool(kind="AWSMachinePool", machine_kind=machine_kind, spec=launch | spec)
    for machine in fleet.machines(pool):
        fleet.infra(machine)["spec"]["instanceType"] = "m5.large"
    return pool


def end(fleet, machine, state="terminated"):
    stop_kubelet(machine, seconds=90)
    fleet.infra(machine)["status"]["instanceState"] = state
    set_condition(fleet.infra(machine), "Ready", "False", "InstanceTerminated", since=ago(seconds=80))


@pytest.mark.parametrize(
    ("state", "spec", "alarms"),
    [
        ("terminated", {}, False),
        ("shutting-down", {}, False),
        ("stopped", {}, True),
        ("terminated", {"refreshPreferences": {"disable": True}}, True),
        ("terminated", {"mixedInstancesPolicy": {"overrides": [{"instanceType": "c7g.large"}]}}, True),
    ],
)
def test_only_an_end_that_a_refresh_explains_is_excused(fleet, state, spec, alarms):
    pool = group(fleet, **spec)
    if "mixedInstancesPolicy" not in spec:
        fleet.infra(pool)["spec"]["awsLaunchTemplate"]["instanceType"] = "m5.xlarge"
    end(fleet, fleet.machines(pool)[0], state)
    assert summary_of(fleet, pool).needs_attention is alarms


def test_other_types_in_a_mixed_policy_outdate_machines_and_replace_none(fleet):
    pool = group(fleet, mixedInstancesPolicy={"overrides": [{"instanceType": "c7g.large"}]})
    progress = summary_of(fleet, pool).progress
    assert (progress.state, progress.code, progress.updated) == ("waiting", "not-replaced", 0)


@pytest.mark.parametrize(("ended", "alarms"), [(1, False), (2, True)])
def test_a_scale_down_excuses_no_more_instances_than_it_needs(fleet, ended, alarms):
    pool = group(fleet)
    scale(pool, 2, minutes=2)
    for machine in fleet.machines(pool)[:ended]:
        end(fleet, machine)
    assert summary_of(fleet, pool).needs_attention is alarms


def test_a_silent_node_of_a_shrinking_pool_without_machines_is_leaving_for_settle(fleet):
    pool = group(fleet, machine_kind=None)
    scale(pool, 2, minutes=2)
    nodes = [
        {
            "metadata": {"name": f"node-{number}", "creationTimestamp": ago(days=9)},
            "spec": {"providerID": each},
        }
        for number, each in enumerate(pool["spec"]["providerIDList"])
    ]
    for number, node in enumerate(nodes):
        set_condition(node, "Ready", "True" if number else "Unknown", since=ago(seconds=90))
    seen = [Workload(meta=Workload.meta_for("default", "shop"), state="live")]
    seen += [read_node(node, "default", "shop") for node in nodes]

    assert summary_of(fleet, pool, *seen).reason == "1 leaving"
    assert "node-not-ready" in codes(summary_of(fleet, pool, *seen, minutes=4))


def test_instances_that_the_provider_has_not_listed_are_unknown_and_not_missing(fleet):
    pool = group(fleet, machine_kind=None, maxSize=9)
    plan = plan_for(fleet, "scale", pool, replicas=4)
    write_to(fleet, *plan.writes)
    scale(pool, 4, minutes=20)

    summary, outcome = summary_of(fleet, pool), verdict_on(fleet, plan, overdue=True)
    assert (summary.health, summary.needs_attention) == ("unknown", True)
    assert "may be running already" in finding(summary, "too-few").message
    assert (outcome.state, "may be running already" in outcome.message) == ("failed", True)


def test_an_unknown_condition_that_reports_no_failure_is_no_error(fleet):
    pool = group(fleet)
    set_condition(fleet.infra(pool), "ASGReady", "Unknown", "NotYetReported", "Condition not yet reported")
    assert summary_of(fleet, pool).health == "healthy"


def test_a_fingerprint_that_an_earlier_release_stored_is_no_edit(fleet):
    target = target_of(fleet.records(group(fleet)))
    assert target.same_machines(replace(target, template="0123456789ab"))
    assert not target.same_machines(replace(target, template=f"{target.template[:5]}0123456789ab"))


def test_a_terminated_instance_of_a_pool_that_the_cloud_sizes_is_leaving(fleet):
    pool = group(fleet)
    annotate(pool, "cluster.x-k8s.io/replicas-managed-by", "external-autoscaler")
    end(fleet, fleet.machines(pool)[0])
    assert summary_of(fleet, pool).reason == "1 leaving"
    assert "instance-gone" in codes(summary_of(fleet, pool, minutes=4))


def test_an_error_whose_every_retry_is_a_new_event_is_shown_between_them(fleet):
    pool = group(fleet)
    events = [
        warning_event(fleet.infra(pool), f"RequestID: {age}", ago(minutes=age))
        | {"reason": "FailedUpdate", "firstTimestamp": ago(minutes=age)}
        for age in (19, 9)
    ]
    older, newer = map(read_warning, events)
    assert codes(summary_of(fleet, pool, newer)) == []
    assert codes(summary_of(fleet, pool, older.merged_with(newer))) == ["provider-error"]


def test_a_root_volume_that_an_earlier_release_took_for_a_rollout_now_waits():
    launch = {"instanceType": "m5.large", "rootVolume": {"size": 20}}
    scene = Scene("AWSMachinePool", machine_kind="AWSMachine", spec={"awsLaunchTemplate": launch})
    scene.look()
    launch["rootVolume"] = {"size": 80}
    scene.look(minutes=1)
    known = scene.detector.known
    known.origin, known.edits = replace(known.target, template="0123456789ab"), NO_EDITS
    known.old_ids = frozenset(known.ids)

    assert scene.look(minutes=1).code == "not-replaced"


@pytest.mark.parametrize(("api_version", "code"), [("v1beta2", "not-replaced"), ("v1beta3", "")])
def test_a_bootstrap_edit_that_nothing_dates_is_found_from_the_stored_settings(api_version, code):
    scene = Scene("AWSMachinePool", machine_kind="AWSMachine")
    config = bootstrap_config(scene.fleet, scene.pool)
    scene.extra = [read_bootstrap_config(config)]
    scene.look()
    config["apiVersion"] = f"bootstrap.cluster.x-k8s.io/{api_version}"
    config["spec"]["preKubeadmCommands"] = ["true"]
    scene.extra = [read_bootstrap_config(config)]

    assert (scene.extra[0].edited, scene.look(hours=1).code) == (None, code)
