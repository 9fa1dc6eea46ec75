"""Sequences that the AWS provider's recordings do not hold, such as a fault in the middle of routine work."""

import pytest

from pools.history.problems.repeats import recall
from tests.support.aws_streams import Group, alarms, reasons, refusal, rollouts, then, workers

pytestmark = [pytest.mark.slow, pytest.mark.django_db]

TYPE, VOLUME = "awsLaunchTemplate.instanceType", "awsLaunchTemplate.rootVolume.size"


@pytest.fixture
def group():
    return Group()


def at(played, checkpoint):
    return workers(played.checkpoints[checkpoint])


def outdated(status):
    return {name for name, new in status.members.up_to_date.items() if new is False}


@pytest.mark.parametrize("size", [3, 6])
def test_losing_every_instance_in_a_refresh_is_a_failure_until_one_is_back(group, size):
    group.scale(size)
    for _ in range(size - 3):
        group.add()
    group.wait(60).set(TYPE, "m6i.xlarge").new_version()
    for name in group.names:
        group.end(name)
    group.mark("ended")
    for name in [*group.names]:
        group.drop(name)
    group.mark("gone")
    group.wait(300).mark("later")
    group.add("m6i.xlarge")
    played = group.play()

    # A refresh of three can look like this for a minute or two, while the provider's list is stale.
    at_first = "failed" if size > 3 else "progressing"
    assert [at(played, each).summary.health for each in ("ended", "gone", "later")] == [
        at_first,
        at_first,
        "failed",
    ]
    assert workers(played.now).summary.health == "progressing"


def test_a_refresh_that_stops_is_stalled_and_excuses_no_later_loss(group):
    group.set("additionalTags", {"team": "a"}).new_version().swap(group.names[0])
    group.wait(1900).mark("stalled")
    group.swap(group.names[0])
    played = group.play()

    assert at(played, "stalled").progress.state == "stalled"
    assert {"rollout-stalled", "instance-gone"} <= alarms(played)
    assert reasons() == ["rollout", "unknown"]


def test_instances_that_are_listed_by_the_pass_that_starts_a_refresh_are_old(group):
    group.scale(5).wait(60).set("additionalTags", {"team": "a"}).new_version()
    group.add()
    group.add()
    for name in [*group.names]:
        group.wait(30).swap(name)
    assert (alarms(group.play()), reasons()) == (set(), ["rollout"] * 5)


def test_an_instance_that_is_listed_by_the_pass_that_takes_up_an_edit_lacks_it(group):
    group.edit_file("new").scale(5).wait(60).renew().wait(60).new_version().add()
    later = group.wait(180).add()
    assert outdated(workers(group.play().now)) == set(group.names) - {later}


def test_undoing_an_edit_outdates_only_the_machines_that_started_with_it(group):
    group.edit_file("bad").wait(60).renew().wait(60).new_version().wait(60)
    group.edit_file("planted-secret-file").wait(20).mark("undone")
    started_with_it = group.scale(4).wait(100).add()
    played = group.wait(60).renew().wait(60).new_version().wait(60).play()

    assert [each.reached for each in at(played, "undone").members.edits] == [None]
    assert outdated(workers(played.now)) == {started_with_it}
    assert [state for _, state in rollouts()] == ["rolled-back", "waiting"]


def test_an_edit_of_an_empty_pool_is_not_forgotten(group):
    group.scale(0)
    for name in [*group.names]:
        group.end(name).drop(name)
    first = group.wait(60).set(VOLUME, 100).wait(20).scale(1).wait(170).add()
    assert outdated(workers(group.play().now)) == {first}


def test_an_instance_that_is_lost_while_an_edit_waits_is_lost_and_starts_nothing(group):
    group.set(VOLUME, 100).wait(60).renew().wait(30).new_version().wait(600).swap(group.names[0])
    played = group.play()
    assert ("instance-gone" in alarms(played), reasons()) == (True, ["instance-lost"])
    assert "rolling" not in {each.progress.state for each in played.statuses}


def test_a_renewal_that_cannot_be_seen_does_not_turn_a_later_loss_into_a_rollout(group):
    group.renew().wait(30).new_version().wait(100).swap(group.names[0])
    played = group.play(without="KubeadmConfig")
    assert ("instance-gone" in alarms(played), reasons(), rollouts()) == (True, ["instance-lost"], [])


@pytest.mark.parametrize("renewed", [False, True])
def test_a_new_image_is_a_rollout_if_it_starts_late_or_comes_with_a_renewal(group, renewed):
    old = [*group.names]
    if renewed:
        group.renew().new_version().drop(old.pop()).add(image="ami-new")
    else:
        group.new_version().wait(400)
    for name in old:
        group.swap(name, image="ami-new")
    assert (alarms(group.play()), reasons()) == (set(), ["rollout"] * 3)
    assert rollouts() == [("A newly published image", "finished")]


def test_an_error_that_has_cleared_does_not_return_with_a_scale(group):
    then(group.lines, 1, refusal(group.lines, then(group.lines, 0)))
    played = group.wait(1500).scale(4).play()
    assert (alarms(played), workers(played.now).summary.health) == ({"provider-error"}, "progressing")


def test_instances_that_go_before_they_join_are_remembered_as_a_pattern(group):
    group.scale(4)
    failed = []
    for _ in range(3):
        failed.append(group.wait(60).add(joins=False))
        group.wait(240).drop(failed[-1])
    (memory,) = recall("local", workers(group.play().now).at)
    assert [each.name for each in memory.lost] == failed


def test_a_refusal_is_named_by_its_cause_and_clears_a_minute_after_the_provider_gets_through(group):
    event = refusal(group.scale(4).lines, then(group.lines, 1))
    event["message"] = (
        f"Failed to update ASG: operation error, RequestID: {'0' * 36}, api error Invalid: No subnet"
    )
    then(group.lines, 0, event)
    group.mark("refused")
    group.wait(10).add()
    played = group.wait(40).play()
    assert (at(played, "refused").summary.reason, workers(played.now).summary.health) == (
        "No subnet",
        "healthy",
    )


def test_a_scale_down_explains_its_instance_though_the_pool_is_scaled_up_again_at_once(group):
    group.scale(2).wait(20).scale(3).wait(20).swap(group.names[0])
    assert (alarms(group.play()), reasons()) == (set(), ["unknown"])
    group.wait(300).end(group.names[0])
    assert "instance-gone" in alarms(group.play())


def test_an_old_instance_that_goes_while_its_pool_both_rolls_and_shrinks_has_no_known_reason(group):
    group.set(TYPE, "m6i.xlarge").new_version().wait(60).scale(2).wait(120)
    group.end(group.names[0]).drop(group.names[0])
    assert (alarms(group.play()), reasons()) == (set(), ["unknown"])
