import pytest

from pools.access.roles import Role
from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import changes, guard, health_check, levels, names, plan_for, start_deleting
from topology.records import keys

BUDGET = "* Pod default/pay-0: cannot evict pod. The disruption budget payments needs 1 healthy pods"


@pytest.fixture
def fleet():
    return Fleet()


def test_a_mark_on_a_deployment_deletes_nothing(fleet):
    plan = plan_for(fleet, "mark", fleet.machines(fleet.deployment())[1])
    assert "Nothing is deleted now" in plan.sentence
    assert (plan.removes, plan.destructive, plan.role) == ((), False, Role.ON_CALL)


def test_a_mark_on_a_scale_set_deletes_at_once_and_for_good(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    machine = fleet.machines(pool)[1]
    plan = plan_for(fleet, "mark", machine)
    assert "unmarking will not stop it" in guard(plan, "deletes-at-once").message
    assert (names(plan.removes), plan.destructive, plan.writes[0].reversible) == (["workers-1"], True, False)
    annotate(pool, keys.REPLICAS_MANAGED_BY)
    assert levels(plan_for(fleet, "mark", machine)) == {"externally-managed": "block"}


@pytest.mark.parametrize("action", ["mark", "remove"])
def test_an_auto_scaling_group_offers_replace_instead(fleet, action):
    machine = fleet.machines(fleet.machine_pool(kind="AWSMachinePool", machine_kind="AWSMachine"))[0]
    (block,) = plan_for(fleet, action, machine).blocks
    assert (block.code, block.offer) == ("provider-ignores", "replace")
    assert "Nothing drains" in block.message
    assert plan_for(fleet, "replace", machine).allowed


def test_replace_is_blocked_where_the_instance_would_survive(fleet):
    (block,) = plan_for(fleet, "replace", fleet.machines(fleet.machine_pool(kind="OCIMachinePool"))[0]).blocks
    assert "oci compute instance terminate --instance-id workers-0" in block.snippet


def test_unmark_removes_the_mark_unless_that_would_do_nothing(fleet):
    pool = fleet.machine_pool(kind="AzureMachinePool")
    machine = fleet.machines(pool)[0]
    assert levels(plan_for(fleet, "unmark", machine)) == {"no-change": "block"}
    annotate(machine, keys.MARK)
    assert changes(plan_for(fleet, "unmark", machine)) == {
        ("Machine", f"metadata.annotations.{keys.MARK}"): None
    }
    assert levels(plan_for(fleet, "mark", machine))["no-change"] == "block"
    put(pool, "spec.template.metadata.annotations", {keys.MARK: ""})
    assert levels(plan_for(fleet, "unmark", machine)) == {"would-be-undone": "block"}
    annotate(fleet.infra(machine), keys.MARK)
    assert levels(plan_for(fleet, "unmark", machine)) == {"provider-ignores": "block"}


def test_remove_marks_each_machine_and_then_lowers_replicas_once(fleet):
    plan = plan_for(fleet, "remove", *fleet.machines(fleet.deployment(replicas=6))[3:5])
    summaries = ["Mark web-a-3", "Mark web-a-4", "Lower replicas from 6 to 4"]
    assert [write.summary for write in plan.writes] == summaries
    assert (names(plan.removes), plan.may_remove, plan.target_name) == (["web-a-3", "web-a-4"], (), "web")


def test_remove_is_blocked_while_two_sets_have_replicas(fleet):
    pool = fleet.deployment()
    fleet.machine_set(pool, "web-b", 1, revision=2)
    blocked = guard(plan_for(fleet, "remove", fleet.machines(pool)[0]), "rollout-under-way")
    assert (blocked.level, blocked.offer) == ("block", "replace")
    assert "web-a and web-b" in blocked.message


@pytest.mark.parametrize("change", [start_deleting, lambda machine: annotate(machine, keys.MARK)])
def test_remove_names_the_sibling_that_is_in_the_way(fleet, change):
    machines = fleet.machines(fleet.deployment())
    change(machines[2])
    block = plan_for(fleet, "remove", machines[0]).blocks[0]
    assert "web-a-2" in block.message
    assert block.offer == "replace"


@pytest.mark.parametrize(
    ("replicas", "problem"), [(4, "not sure to take web-a-1"), (2, "could take web-a-0")]
)
def test_remove_is_blocked_while_the_pool_is_not_its_size(fleet, replicas, problem):
    pool = fleet.deployment()
    pool["spec"]["replicas"] = replicas
    assert "has not reached" in plan_for(fleet, "remove", fleet.machines(pool)[1]).blocks[0].message
    fleet.find("MachineSet", "web-a")["spec"]["replicas"] = replicas
    assert problem in guard(plan_for(fleet, "remove", fleet.machines(pool)[1]), "wrong-victim").message


@pytest.mark.parametrize("already_going", [False, True])
def test_a_failed_instance_of_a_scale_set_is_mentioned_and_blocks_nothing(fleet, already_going):
    machines = fleet.machines(fleet.machine_pool(kind="AzureMachinePool", replicas=5))
    fleet.infra(machines[4])["status"] |= {"provisioningState": "Failed", "ready": False}
    if already_going:
        start_deleting(machines[4])
    plan = plan_for(fleet, "remove", machines[0])
    assert names(plan.removes) == ["workers-0"]
    assert "workers-4" in plan.notes[0]


def test_a_broken_control_plane_machine_can_be_replaced_but_not_the_only_one(fleet):
    broken = fleet.machines(fleet.control_plane())[0]
    set_condition(broken, "NodeReady", "False")
    assert plan_for(fleet, "replace", broken).allowed
    alone = Fleet()
    assert (
        levels(plan_for(alone, "replace", *alone.machines(alone.control_plane(replicas=1))))["quorum"]
        == "block"
    )


def test_two_of_three_control_plane_machines_cannot_be_replaced_together(fleet):
    assert levels(plan_for(fleet, "replace", *fleet.machines(fleet.control_plane())[:2]))["quorum"] == "block"


def test_skipping_a_drain_names_the_pods_and_budgets_overridden(fleet):
    machine = fleet.machines(fleet.deployment())[0]
    start_deleting(machine, message=BUDGET)
    plan = plan_for(fleet, "skip-drain", machine)
    assert "payments protects Pod default/pay-0" in guard(plan, "overrides-protection").message
    assert changes(plan) == {("Machine", f"metadata.annotations.{keys.SKIP_DRAIN}"): "true"}
    annotate(machine, keys.SKIP_DRAIN)
    assert levels(plan_for(fleet, "skip-drain", machine)) == {"no-change": "block"}


def test_the_volume_wait_can_be_skipped_even_while_the_pool_is_deleted(fleet):
    pool = fleet.deployment()
    machine = fleet.machines(pool)[0]
    pool["metadata"]["deletionTimestamp"] = ago(hours=1)
    start_deleting(machine, "WaitingForVolumeDetach")
    assert list(changes(plan_for(fleet, "skip-drain", machine))) == [
        ("Machine", f"metadata.annotations.{keys.SKIP_VOLUME_WAIT}")
    ]


@pytest.mark.parametrize("stage", [None, "WaitingForPreDrainHook", "WaitingForInfrastructureDeletion"])
def test_nothing_else_is_ever_skipped(fleet, stage):
    machine = fleet.machines(fleet.deployment())[0]
    if stage:
        start_deleting(machine, stage)
    assert levels(plan_for(fleet, "skip-drain", machine)) == {"not-draining": "block"}


def test_remediation_needs_a_health_check_that_selects_the_machine(fleet):
    machine = fleet.machines(fleet.deployment())[0]
    assert levels(plan_for(fleet, "remediate", machine)) == {"no-health-check": "block"}
    health_check(fleet)
    plan = plan_for(fleet, "remediate", machine)
    assert list(changes(plan)) == [("Machine", f"metadata.annotations.{keys.REMEDIATE}")]
    assert names(plan.removes) == ["web-a-0"]


@pytest.mark.parametrize("why", ["machine pool", "opted out", "old revision", "limit"])
def test_remediation_is_blocked_where_nothing_would_act(fleet, why):
    pool = fleet.machine_pool() if why == "machine pool" else fleet.deployment()
    machine = fleet.machines(pool)[0]
    health_check(fleet, remediationsAllowed=int(why != "limit"))
    if why == "opted out":
        annotate(machine, keys.SKIP_REMEDIATION)
    if why == "old revision":
        fleet.machine_set(pool, "web-b", 1, revision=2)
    assert levels(plan_for(fleet, "remediate", machine))["not-remediated"] == "block"
