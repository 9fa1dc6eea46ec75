"""Streams from the real AWS provider, through the writer and the recorder, against what was really so."""

from datetime import datetime, timedelta

import msgspec
import pytest

from pools.history.models import HistoryEntry, MachineLife
from pools.history.rollouts.known import Known
from pools.history.rollouts.models import KnownPool
from tests.support.aws_streams import (
    alarms,
    departures,
    edit,
    latest,
    lines_of,
    reasons,
    refusal,
    renew_token,
    rollouts,
    then,
    workers,
)
from tests.support.objects import put
from tests.support.recordings import AWS_RECORDINGS, PLANTED_SECRETS
from tests.support.replaying import replay
from tests.support.rolling import stamp

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

OK, UNSEEN, BUSY, ILL = "healthy", "unverified", "progressing", "degraded"
# The pool's health at every checkpoint. None: the pool has gone.
HEALTH = {
    "deployment": {"removed": OK, "terminated": ILL, "replaced": OK},
    "no-machines-instance-lost": {"terminated": UNSEEN, "replaced": UNSEEN, "dead": UNSEEN},
    "no-machines-rollout": {"begun": BUSY, "refreshed": UNSEEN, "finished": UNSEEN},
    "no-machines-scale": {"healthy": UNSEEN, "grown-unseen": BUSY, "still-unseen": BUSY, "shrunk": UNSEEN},
    "pool-access-denied": {"denied": ILL, "denied-at-size": ILL},
    "pool-bootstrap-edit": {"edited": BUSY, "rolled": BUSY},
    "pool-dead-node": {"dead": ILL, "recovered": OK},
    "pool-deleted": {"deleting": None, "deleted": None},
    "pool-instance-lost": {"terminated": OK, "replaced": OK, "stopped": ILL, "stopped-replaced": OK},
    "pool-instance-type": {
        "begun": BUSY,
        "half": BUSY,
        "finished": OK,
        "mid-refresh": BUSY,
        "rolled-back": OK,
    },
    "pool-missing-ami": {"no-ami": ILL, "rolled-back": OK},
    "pool-new-ami-published": {"refreshing": BUSY, "refreshed-unseen": BUSY, "finished": OK},
    "pool-replace": {"replaced-unseen": BUSY, "replaced": OK},
    "pool-replace-slow-group": {"still-listed": BUSY, "replaced": OK},
    "pool-rollout": {"finished": OK},
    "pool-root-volume": {"ignored": BUSY},
    "pool-scale": {"grown-unseen": BUSY, "grown": OK, "shrunk-unseen": BUSY, "nodes-gone": OK, "shrunk": OK},
    "pool-update-refused": {"refused": BUSY},  # its Event was not recorded
    "provision": {"healthy": OK},
}
DEAD = {"node-not-ready", "instance-gone"}
ALARMS = {
    "deployment": DEAD,
    "pool-access-denied": {"provider-error"},
    "pool-dead-node": {"node-not-ready"},
    "pool-instance-lost": DEAD,
    "pool-missing-ami": {"provider-error"},
}
DEPARTURES = {
    "deployment": ["scale-down", "deleted"],
    "no-machines-instance-lost": ["instance-lost"],
    "no-machines-rollout": ["rollout"] * 3,
    "no-machines-scale": ["scale-down"] * 2,
    "pool-bootstrap-edit": ["rollout"] * 3,
    "pool-deleted": ["pool-deleted"] * 3,
    "pool-instance-lost": ["instance-lost"] * 2,
    "pool-instance-type": ["rollout"] * 6,
    "pool-new-ami-published": ["rollout"] * 2,
    "pool-replace": ["deleted"],
    "pool-replace-slow-group": ["deleted"],
    "pool-rollout": ["rollout"] * 3,
    "pool-scale": ["scale-down"] * 2,
}
ROLLOUTS = {
    "no-machines-rollout": [("New machine settings", "finished")],
    "pool-bootstrap-edit": [("New machine settings", "waiting")],
    "pool-instance-type": [("m6i.large → m6i.xlarge", "finished"), ("m6i.xlarge → m6i.large", "finished")],
    "pool-missing-ami": [("v1.33.4 → v1.33.9", "rolled-back")],
    "pool-new-ami-published": [("A newly published image", "finished")],
    "pool-rollout": [("Fresh machines, with the same settings", "finished")],
    "pool-root-volume": [("New machine settings", "waiting")],
}


@pytest.mark.parametrize("recording", AWS_RECORDINGS)
def test_every_moment_agrees_with_the_truth(recording):
    name = recording.removeprefix("aws/")
    played = replay(lines_of(name))

    found = {point: workers(pools) for point, pools in played.checkpoints.items() if point != "listed"}
    assert {point: status and status.summary.health for point, status in found.items()} == HEALTH[name]
    assert alarms(played) == ALARMS.get(name, set())
    assert reasons() == DEPARTURES.get(name, [])
    assert HistoryEntry.objects.filter(kind="gone").count() == len(
        {each.provider_id for each in departures()}
    )
    assert [each.name for each in departures() if each.gone_after] == []
    assert rollouts() == ROLLOUTS.get(name, [])
    assert not [secret for secret in PLANTED_SECRETS if secret in repr(played.now)]


@pytest.mark.parametrize("name", sorted(DEPARTURES))
def test_constant_restarts_raise_no_false_alarm_and_count_nothing_twice(name):
    played = replay(lines_of(name), restart_every=timedelta(seconds=31))

    assert alarms(played) <= ALARMS.get(name, set())
    assert len(reasons()) == len(DEPARTURES[name])
    assert set(reasons()) <= {"unknown", *DEPARTURES[name]}


@pytest.mark.parametrize(
    ("name", "change"),
    [("pool-access-denied", "ASGNotFound"), ("pool-bootstrap-edit", "planted-secret-edited")],
)
def test_no_moment_after_the_change_is_green(name, change):
    lines = lines_of(name)
    began = datetime.fromisoformat(next(line["at"] for line in lines if change in str(line)))
    later = [each for each in replay(lines).statuses if each.at > began and each.records.infra_pool]
    assert later and OK not in {each.summary.health for each in later}


def test_a_denied_credential_is_one_fault_from_its_first_report_though_each_retry_moves_the_condition():
    played = replay(lines_of("pool-access-denied"))
    errors = [each.summary.findings[0] for each in played.statuses if each.summary.needs_attention]
    assert len({(each.since, each.cause) for each in errors}) == 1
    assert "AccessDenied" in errors[0].message


def test_a_first_look_tells_old_machines_by_their_own_type():
    lines = lines_of("pool-instance-type", until="mid-refresh")
    at = lines[-1]["at"]
    objects = [line | {"at": at} for line in lines if "object" in line]
    status = workers(replay([*objects, {"at": at, "checkpoint": "listed"}], linger=0).now)

    members = status.members.by_key.values()
    assert {each.instance_type for each in members if each.up_to_date is False} == {"m6i.xlarge"}
    assert (status.summary.health, status.progress.change) == (BUSY, "m6i.xlarge → m6i.large")


@pytest.mark.parametrize("name", ["pool-instance-type", "pool-scale"])
def test_a_spot_pool_that_rolls_or_shrinks_has_nothing_reclaimed(name):
    lines = lines_of(name)
    for raw in (line["object"] for line in lines if line.get("object", {}).get("kind") == "AWSMachinePool"):
        put(raw, "spec.awsLaunchTemplate.marketType", "Spot")
    played = replay(lines)
    assert workers(played.now).summary.spot
    assert "spot-reclaimed" not in {
        finding.code for each in played.statuses for finding in each.summary.findings
    }


def test_a_terminated_instance_that_stays_past_settle_is_a_fault():
    lines = lines_of("pool-instance-type", until="mid-refresh")
    then(lines, 240)
    assert alarms(replay(lines, linger=0)) == set()
    then(lines, 90)
    assert "instance-gone" in alarms(replay(lines, linger=0))


def test_a_kubelet_that_dies_in_a_rollout_alarms_a_minute_later():
    lines = lines_of("pool-instance-type", until="half")
    rest = lines_of("pool-instance-type")[len(lines) :]
    lines.append(next(line for line in rest if "NodeReadyUnknown" in str(line)))
    assert alarms(replay(lines, linger=75)) == {"node-not-ready"}


def test_a_second_machine_for_a_terminated_instance_is_leaving_and_replaces_nobody():
    played = replay(lines_of("pool-replace-slow-group"))
    members = workers(played.checkpoints["still-listed"]).members.by_key
    assert members["swap-w4v4m"].state.label == "Leaving"
    assert [(each.name, each.replaced_by) for each in departures()] == [("swap-7hmsz", "swap-5smt7")]
    assert not MachineLife.objects.filter(name="swap-w4v4m").exists()


def test_a_bootstrap_edit_reaches_new_machines_only_after_a_renewal_and_a_new_launch_template():
    lines = lines_of("pool-bootstrap-edit")
    edit(lines, 30, "AWSMachinePool", "status.launchTemplateVersion", "5")
    renew_token(lines, 30)
    lines.append({"at": lines[-1]["at"], "checkpoint": "renewed"})
    reached = edit(lines, 60, "AWSMachinePool", "status.launchTemplateVersion", "6")
    for kind in ("AWSMachine", "Machine"):
        raw = latest(lines, kind, "type-zktk5")
        raw["metadata"]["creationTimestamp"] = stamp(reached + timedelta(seconds=20))
        then(lines, 20, raw)
    renew_token(lines, 600)
    edit(lines, 60, "AWSMachinePool", "status.launchTemplateVersion", "7")
    played = replay(lines)

    for point in ("edited", "rolled", "renewed"):
        progress = workers(played.checkpoints[point]).progress
        assert (progress.updated, "reached the launch template" in progress.cause) == (0, True)
    status = workers(played.now)
    assert [name for name, new in status.members.up_to_date.items() if new] == ["type-zktk5"]
    assert "launch template" not in status.progress.cause


def test_a_new_root_volume_waits_for_later_machines_and_can_be_undone():
    lines = lines_of("pool-root-volume")
    then(lines, 3600)
    lines.append({"at": lines[-1]["at"], "checkpoint": "hour"})
    edit(lines, 1, "AWSMachinePool", "spec.awsLaunchTemplate.rootVolume.size", 20)
    played = replay(lines)

    progress = workers(played.checkpoints["hour"]).progress
    assert (progress.state, progress.code) == ("waiting", "not-replaced")
    assert "rootVolume.size" in progress.cause and "only later ones get it" in progress.cause
    assert (alarms(played), workers(played.now).summary.health) == (set(), OK)


def test_a_new_image_is_a_rollout_where_the_bootstrap_config_cannot_be_read():
    lines = lines_of("pool-new-ami-published")
    played = replay([line for line in lines if line.get("object", {}).get("kind") != "KubeadmConfig"])
    assert (alarms(played), reasons()) == (set(), ["rollout"] * 2)


@pytest.mark.parametrize("renewal_seen", [True, False])
def test_a_new_launch_template_alone_is_no_rollout_and_hides_no_lost_instance(renewal_seen):
    recorded = lines_of("pool-instance-lost", until="replaced")
    lines = lines_of("pool-instance-lost", until="listed")
    loss = next(number for number, line in enumerate(recorded) if "NodeReadyUnknown" in str(line))
    if renewal_seen:
        renew_token(lines, 2)
    else:
        lines += recorded[len(lines) : loss + 1]
    edit(lines, 0.1 if not renewal_seen else 2, "AWSMachinePool", "status.launchTemplateVersion", "2")
    for line in recorded[loss + (not renewal_seen) :]:
        if line.get("object", {}).get("kind") == "AWSMachinePool":
            put(line["object"], "status.launchTemplateVersion", "2")
        lines.append(line)

    assert (alarms(replay(lines)), reasons(), rollouts()) == (DEAD, ["instance-lost"], [])


def test_a_rollback_midway_replaces_the_machines_that_match_too():
    lines = lines_of("pool-instance-type", until="half")
    edit(lines, 1, "AWSMachinePool", "spec.awsLaunchTemplate.instanceType", "m6i.large")
    status = workers(replay(lines).now)
    assert (status.progress.state, set(status.members.up_to_date.values())) == ("rolling", {False})


@pytest.mark.parametrize(("replicas", "minutes_shown"), [(2, 5), (3, 55)])
def test_a_refused_update_shows_at_once_and_for_longer_while_the_pool_misses_its_size(
    replicas, minutes_shown
):
    lines = lines_of("pool-update-refused")
    at = edit(lines, 1, "MachinePool", "spec.replicas", replicas)
    then(lines, 1, refusal(lines, at))
    for point, minutes in (("at once", 0), ("still", minutes_shown), ("over", 10)):
        then(lines, 60 * minutes)
        lines.append({"at": lines[-1]["at"], "checkpoint": point})
    played = replay(lines)

    shown = {
        point: [each.message for each in workers(pools).summary.findings if each.code == "provider-error"]
        for point, pools in played.checkpoints.items()
    }
    assert "subnet-0bad" in shown["at once"][0]
    assert (shown["still"], shown["over"]) == (shown["at once"], [])


@pytest.mark.parametrize(
    ("name", "ran"),
    [
        ("pool-missing-ami", [True, False, True]),
        ("no-machines-rollout", [True]),  # a refresh changes no setting
        ("pool-instance-type", [True, True, True]),
        ("pool-root-volume", [False, True]),
    ],
)
def test_history_knows_which_settings_ran_a_ready_machine(name, ran):
    replay(lines_of(name))
    recipes = msgspec.json.decode(bytes(KnownPool.objects.get(kind="machinepool").detail), type=Known).recipes
    assert [each.ran for each in (recipes.current, *recipes.past)] == ran
