import pytest

from tests.support.health import codes, finding, summary_of, written
from tests.support.objects import Fleet, ago, annotate, put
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
