"""A state that no object dates waits its threshold from when a worker first saw it, and has that time."""

from datetime import timedelta

import pytest

from pools.history import store
from pools.history.models import HistoryEntry
from tests.support.health import start_over, unseen, written
from tests.support.objects import CORE, NOW, Fleet, put, set_condition
from tests.support.problems import faults
from tests.support.rolling import stamp
from tests.support.status import status_at
from tests.support.timeline import Worker
from topology.records import Workload


class Watcher(Worker):
    def __init__(self, **options):
        super().__init__(**options)
        self.summaries, self.always_alarmed = {}, True
        self.writer.listeners.append(self._note)

    def _note(self, commit):
        changes = (commit.pools | commit.clusters).items()
        self.summaries |= {key: each.after and each.after.summary for key, each in changes}
        self.always_alarmed &= bool(self.alarms)

    @property
    def alarms(self):
        findings = (each for summary in filter(None, self.summaries.values()) for each in summary.findings)
        return {each.code: each.since for each in findings if each.alarming}


def problem_entries():
    entries = HistoryEntry.objects.filter(kind__startswith="problem-").order_by("id")
    return list(entries.values_list("kind", "at"))


def new_fleet():
    fleet = Fleet()
    fleet.control_plane()
    fleet.deployment("web", 2)
    fleet.machine_pool("aws", "AWSMachinePool", 2, machine_kind="AWSMachine")
    fleet.machine_pool("eks", "AWSManagedMachinePool", 2)
    return fleet


def without(kind, name):
    return lambda fleet: fleet.objects.remove(fleet.find(kind, name))


def edit(kind, name, path, value):
    return lambda fleet: put(fleet.find(kind, name), path, value)


def lose_a_pools_machine(fleet):
    without("Machine", "aws-0")(fleet)
    for path in ("spec.replicas", "status.readyReplicas"):
        edit("MachinePool", "aws", path, 1)(fleet)


def scale_under_an_old_condition(fleet):
    pool = fleet.find("MachineDeployment", "web")
    pool["spec"]["replicas"] = 3
    pool["status"]["replicas"] = 2
    set_condition(pool, "ScalingUp", "True")


def fail_an_old_check(fleet):
    set_condition(fleet.find("KubeadmControlPlane", "control"), "EtcdClusterHealthy", "False")


def lose_two_infra_machines(fleet):
    for number in range(2):
        without("DockerMachine", f"web-a-{number}")(fleet)


def lose_two_pools(fleet):
    without("MachineDeployment", "web")(fleet)
    without("MachinePool", "aws")(fleet)


def end_an_instance(fleet):
    infra = fleet.find("AWSMachine", "aws-0")
    infra["status"]["instanceState"] = "terminated"
    written(infra, days=9)


STATES = [
    ("orphan", 300, lose_two_pools),
    ("orphan", 300, lose_a_pools_machine),
    ("missing-reference", 300, lose_two_infra_machines),
    ("missing-reference", 300, without("AWSManagedMachinePool", "eks")),
    ("missing-reference", 300, without("Cluster", "shop")),
    ("not-reconciled", 300, edit("MachineDeployment", "web", "metadata.generation", 2)),
    ("too-few", 900, edit("MachinePool", "eks", "spec.replicas", 3)),
    ("too-few", 900, scale_under_an_old_condition),
    ("counts-disagree", 900, edit("MachineDeployment", "web", "spec.replicas", 1)),
    (
        "provider-ids-differ",
        300,
        edit("AWSManagedMachinePool", "eks", "spec.providerIDList", ["aws:///a/i-1"]),
    ),
    ("control-plane-not-ready", 300, fail_an_old_check),
    ("instance-gone", 300, end_an_instance),
]
each_state = pytest.mark.parametrize(("code", "threshold", "begin"), STATES)


def watched(begin):
    """A worker that has just seen the state begin."""
    fleet = new_fleet()
    worker = Watcher().see(fleet.objects)
    begin(fleet)
    return fleet, worker.see(fleet.objects)


@each_state
def test_it_waits_its_threshold_and_then_has_the_time_that_it_was_first_seen(db, code, threshold, begin):
    _, worker = watched(begin)
    began = worker.now

    assert worker.wait(threshold - 10).alarms == {}
    assert worker.wait(10).alarms == {code: began}
    assert set(problem_entries()) == {("problem-opened", began)}


@each_state
def test_a_worker_that_takes_over_keeps_its_alarm_and_its_time(db, code, threshold, begin):
    fleet, worker = watched(begin)
    alarms, entries = worker.wait(threshold).alarms, problem_entries()
    for raw in fleet.objects:
        written(raw, seconds=(NOW - worker.now).total_seconds())

    successor = Watcher(now=worker.now).see(fleet.objects, 20).wait(30)

    assert successor.always_alarmed
    assert (successor.alarms, problem_entries()) == (alarms, entries)


@each_state
def test_a_worker_that_takes_over_as_it_begins_waits_too(db, code, threshold, begin):
    fleet, worker = watched(begin)

    successor = Watcher(now=worker.now).see(fleet.objects, 20)
    began = successor.now

    assert successor.alarms == {}
    assert successor.wait(threshold).alarms == {code: began}


@pytest.mark.parametrize("earlier_worker", [False, True])
@each_state
def test_one_that_began_unwatched_alarms_at_once(db, code, threshold, begin, earlier_worker):
    fleet = new_fleet()
    if earlier_worker:
        Watcher().see(fleet.objects)
    begin(fleet)

    worker = Watcher().see(fleet.objects, 7200)

    reported = NOW - timedelta(days=9) if begin in (scale_under_an_old_condition, fail_an_old_check) else None
    assert worker.alarms == {code: reported}
    assert set(problem_entries()) == {("problem-opened", reported or worker.now)}


def test_a_judgement_with_no_memory_finds_an_old_state_and_gives_it_no_time():
    fleet = new_fleet()
    lose_a_pools_machine(fleet)

    findings = status_at(fleet.records(fleet.find("MachinePool", "aws")), NOW).summary.findings

    assert [(each.code, each.level, each.since) for each in findings] == [("orphan", "degraded", None)]


def test_a_state_that_ends_and_returns_waits_again(db):
    fleet, worker = watched(edit("MachineDeployment", "web", "metadata.generation", 2))
    pool = fleet.find("MachineDeployment", "web")
    pool["metadata"]["generation"] = 1
    worker.wait(200).see(fleet.objects)
    pool["metadata"]["generation"] = 2

    assert worker.see(fleet.objects).wait(200).alarms == {}


def test_a_new_instance_starts_a_new_wait_and_another_write_does_not(db):
    fleet, worker = watched(edit("MachinePool", "eks", "spec.replicas", 4))
    pool = fleet.find("MachinePool", "eks")
    pool["status"]["nodeRefs"].append({"kind": "Node", "name": "eks-new"})
    put(pool, "status.deprecated.v1beta1.readyReplicas", 3)
    joined = worker.wait(800).see(fleet.objects).now
    assert worker.wait(800).alarms == {}

    written(pool, {"f:replicas": {}}, seconds=(NOW - worker.now).total_seconds())

    assert worker.see(fleet.objects).wait(100).alarms == {"too-few": joined}


def test_a_later_orphan_is_another_fault_with_its_own_time(db):
    fleet, worker = watched(lose_a_pools_machine)
    first = worker.now
    without("Machine", "aws-1")(fleet)
    second = worker.wait(400).see(fleet.objects).now

    worker.wait(300)

    assert sorted((each.sighting.finding.subject.name, each.opened_at) for each in faults()) == [
        ("aws-0", first),
        ("aws-1", second),
    ]


@pytest.mark.parametrize("restart", [False, True])
def test_a_new_pool_does_not_inherit_the_times_of_an_earlier_one_of_its_name(db, restart):
    fleet, worker = watched(edit("MachinePool", "eks", "spec.replicas", 3))
    assert worker.wait(900).alarms
    edit("MachinePool", "eks", "metadata.uid", "another")(fleet)

    assert (Watcher(now=worker.now) if restart else worker).see(fleet.objects, 20).alarms == {}


def test_a_condition_left_over_from_size_zero_does_not_make_a_new_machine_late(db):
    fleet = Fleet()
    pool = fleet.deployment("web", 0)
    set_condition(pool, "Available", "False")
    worker = Watcher().see(fleet.objects)
    pool["spec"]["replicas"] = 1
    start_over(fleet, fleet.machine(fleet.find("MachineSet", "web-a"), "web-a-0", {}), seconds=0)

    assert worker.see(fleet.objects).alarms == {}


def test_time_with_stale_data_is_no_part_of_the_wait(db):
    fleet = new_fleet()
    worker = Watcher().see(fleet.objects)
    without("MachineDeployment", "web")(fleet)
    worker.see(fleet.objects, 200, problem="A watch fails.")

    began = worker.see(fleet.objects).now

    assert worker.wait(290).alarms == {}
    assert worker.wait(10).alarms == {"orphan": began}


def test_an_alarm_is_back_as_soon_as_its_objects_can_be_read_again(db):
    fleet, worker = watched(without("MachineDeployment", "web"))
    alarms = worker.wait(300).alarms
    worker.see([*fleet.objects, unseen(CORE, "MachineDeployment")]).wait(20)

    assert worker.see(fleet.objects).alarms == alarms


def test_a_shortage_keeps_its_time_while_the_cluster_is_unreachable(db):
    fleet, worker = watched(scale_under_an_old_condition)
    alarms = worker.wait(900).alarms
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False")
    worker.see(fleet.objects).wait(20)
    set_condition(fleet.cluster, "RemoteConnectionProbe", "True")

    assert worker.see(fleet.objects).alarms == alarms


def test_an_old_shortage_that_only_nodes_show_alarms_as_soon_as_they_are_read(db):
    fleet, meta = new_fleet(), Workload.meta_for("default", "shop")
    worker = Watcher().see([*fleet.objects, Workload(meta=meta, state="syncing")])

    assert "too-few" in worker.see([*fleet.objects, Workload(meta=meta, state="live")]).alarms


def short_pool():
    fleet = Fleet()
    pool = fleet.deployment("web", 2)
    worker = Watcher().see(fleet.objects)
    pool["spec"]["replicas"] = 5
    set_condition(pool, "ScalingUp", "True", since=stamp(worker.now))
    return fleet, pool, worker.see(fleet.objects)


def test_asking_for_more_machines_neither_delays_nor_ends_a_shortage(db):
    fleet, pool, worker = short_pool()
    for _ in range(3):
        worker.wait(500)
        pool["spec"]["replicas"] += 1
        worker.see(fleet.objects)
    assert "too-few" in worker.alarms and [kind for kind, _ in problem_entries()] == ["problem-opened"]


def test_a_takeover_does_not_restart_a_wait_that_a_condition_dates(db):
    fleet, _, worker = short_pool()
    assert "too-few" in Watcher(now=worker.wait(880).now).see(fleet.objects).wait(30).alarms


@pytest.mark.parametrize("from_the_spool", [False, True])
def test_a_takeover_while_the_database_is_down_keeps_an_open_fault(db, from_the_spool):
    fleet = Fleet()
    pool = fleet.deployment("web", 2)
    worker = Watcher().see(fleet.objects)
    pool["metadata"]["generation"] = 2
    alarms = worker.see(fleet.objects).wait(400).alarms
    worker = Watcher(now=worker.now, database=False)
    if from_the_spool:
        worker.recorder._carry_on_from(store.load("local"))
    worker.see(fleet.objects).wait(30).database = True
    assert worker.wait(60).always_alarmed and worker.alarms.keys() == alarms.keys() == {"not-reconciled"}
    assert [kind for kind, _ in problem_entries()] == ["problem-opened"]
