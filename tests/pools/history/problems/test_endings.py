"""A fault is said to have ended only in the way that it was seen to."""

from datetime import timedelta

import pytest

from tests.support.health import unseen
from tests.support.objects import INFRA, NOW, Fleet, put, set_condition
from tests.support.problems import faults
from tests.support.rolling import stamp
from tests.support.standalone import etcd_cluster
from tests.support.teams import Teams
from tests.support.timeline import Worker, kill_node, start_deleting
from topology.records import Workload

pytestmark = pytest.mark.django_db


def endings():
    return [(each.sighting.finding.code, each.ending) for each in faults()]


def test_a_stopped_instance_has_not_recovered_when_its_kind_cannot_be_read():
    fleet, hidden = Fleet(), unseen(INFRA, "AWSMachine")
    fleet.infra(fleet.machines(fleet.deployment("web", 3, "AWSMachine"))[0])["status"]["instanceState"] = (
        "stopped"
    )
    worker = Worker().see(fleet.objects)
    worker.see([*(each for each in fleet.objects if each["kind"] != "AWSMachine"), hidden], unseen=(hidden,))
    assert endings()[0] == ("instance-gone", "")


def test_a_blocked_drain_is_paused_with_its_cluster():
    teams, began = Teams("a"), NOW - timedelta(hours=1)
    machine = teams.pools["a"][0]
    start_deleting(machine, began)
    put(machine, "status.deletion.nodeDrainStartTime", stamp(began))
    set_condition(
        machine,
        "Deleting",
        "True",
        "DrainingNode",
        "It would violate a disruption budget",
        since=stamp(began),
    )
    teams.go().fleets["a"].cluster["spec"]["paused"] = True
    assert teams.go() and endings() == [("drain-blocked", "paused")]


def test_a_dead_machine_of_a_machine_pool_is_not_removed_when_its_node_is():
    fleet = Fleet()
    machine = fleet.machines(fleet.machine_pool("web", "AzureMachinePool", 3))[0]
    kill_node(machine, NOW)
    worker = Worker().see(fleet.objects).wait(60)
    set_condition(machine, "NodeReady", "False", "NodeDeleted", since=stamp(worker.now))
    worker.see(fleet.objects).wait(400)
    assert endings() == [("node-gone", "")] and faults()[0].reopenings == 0


def test_a_providers_error_ends_though_the_nodes_could_never_be_read():
    fleet = Fleet()
    infra = fleet.infra(fleet.machine_pool("eks", "AWSManagedMachinePool", 2))
    objects = [*fleet.objects, Workload(meta=Workload.meta_for("default", "shop"), state="unreachable")]
    set_condition(infra, "Ready", "False", "ReconciliationFailed", "AccessDenied", since=stamp(NOW))
    worker = Worker().see(objects)
    set_condition(infra, "Ready", "True")
    worker.see(objects)
    assert endings() == [("provider-error", "recovered")]


def test_a_node_that_was_removed_while_no_worker_ran_has_not_recovered():
    teams = Teams("a").kill("a")
    teams.worker = Worker(now=teams.now + timedelta(minutes=20))
    set_condition(teams.pools["a"][0], "NodeReady", "False", "NodeDeleted", since=stamp(teams.now))
    assert teams.go() and endings() == [("node-not-ready", "changed"), ("node-gone", "")]


@pytest.mark.parametrize(("gone", "code"), [(2, "quorum-lost"), (1, "too-few"), (0, "etcd-unhealthy")])
def test_an_external_etcd_has_not_recovered_when_its_owner_cannot_be_read(gone, code):
    fleet = Fleet()
    etcd_cluster(fleet)
    owner, lost = fleet.find("EtcdadmCluster", "etcd"), {f"lone-{number}" for number in range(gone)}
    if not gone:
        owner["status"] |= {"ready": False, "replicas": 2}
    left = [each for each in fleet.objects if each["metadata"]["name"] not in lost]
    worker = Worker().see(left).wait(3600)
    worker.see([each for each in left if each is not owner])
    assert (code, "") in endings() and not any(ending for _, ending in endings())
    owner["status"] |= {"ready": True, "replicas": 3}
    worker.see(fleet.objects)
    assert {ending for _, ending in endings()} == {"recovered"}
