"""When faults coincide, the second must not hide the first."""

import pytest
from msgspec.structs import replace

from pools.status.progress.progress import RolloutState
from pools.status.state.target import RolloutMemory
from tests.support.control_planes import SHAPES, add_member, break_etcd, cluster_with
from tests.support.controllers import controller
from tests.support.health import codes, finding, start_over, summary_at, summary_of
from tests.support.objects import NOW, Fleet, ago, annotate, set_condition
from tests.support.status import members_at, progress
from topology.records import Workload, keys, read_node

TALOS = "TalosControlPlane"


def with_nodes(fleet, pool, *statuses, live=True):
    """The pool's records, with a Node for each machine whose status is not None."""
    nodes = []
    for machine, status in zip(fleet.records(pool).machines, statuses, strict=True):
        if status:
            raw = {"metadata": {"name": machine.node}, "spec": {"providerID": machine.provider_id}}
            set_condition(raw, "Ready", status, since=ago(minutes=20))
            nodes.append(read_node(raw, fleet.namespace, fleet.name))
    meta = Workload.meta_for(fleet.namespace, fleet.name)
    return fleet.records(pool, Workload(meta=meta, state="live" if live else "unreachable"), *nodes)


def pause(fleet, pool, what):
    if what == "cluster":
        fleet.cluster["spec"]["paused"] = True
    else:
        annotate(fleet.machines(pool)[0], keys.PAUSED)


@pytest.mark.parametrize("what", ["cluster", "machine"])
def test_losing_a_workload_cluster_during_a_pause_is_no_recovery(what):
    fleet = Fleet()
    pool = fleet.deployment()
    pause(fleet, pool, what)
    for live in (True, False):
        summary = summary_at(with_nodes(fleet, pool, "Unknown", "True", "True", live=live), NOW)
        assert (summary.health, summary.ready) == ("degraded", 2)
    assert finding(summary, "node-not-ready").message.startswith("Last seen")


@pytest.mark.parametrize("what", ["cluster", "machine"])
def test_a_node_that_is_deleted_during_a_pause_is_missed(what):
    fleet = Fleet()
    pool = fleet.deployment()
    pause(fleet, pool, what)
    records = with_nodes(fleet, pool, None, "True", "True")
    assert summary_at(records, NOW).health == "degraded"
    assert members_at(records, NOW)[0].state.label == "Node gone"


def test_a_new_machine_does_not_hide_an_older_etcd_fault():
    fleet, plane = cluster_with(TALOS)
    start_over(fleet, add_member(fleet, plane, "control-3", SHAPES[TALOS]), minutes=8)
    break_etcd(plane, minutes=7)
    assert summary_of(fleet, plane).health == "progressing"
    break_etcd(plane, hours=5)
    summary = summary_of(fleet, plane)
    assert (summary.health, summary.reason) == ("degraded", "etcd is not healthy")


def test_a_rollout_is_not_over_while_etcd_is_unhealthy():
    fleet, plane = cluster_with(TALOS)
    assert progress(fleet.records(plane), NOW, RolloutMemory(goal=3)).state is RolloutState.IDLE
    break_etcd(plane, minutes=1)
    found = progress(fleet.records(plane), NOW, RolloutMemory(goal=3))
    assert found.state is RolloutState.WAITING
    assert "expected to have 3 members" in found.cause
    assert progress(fleet.records(plane), NOW).state is RolloutState.IDLE


def test_a_node_that_recovered_out_of_our_sight_is_no_fault_during_a_later_pause():
    fleet = Fleet()
    pool = fleet.deployment()
    pause(fleet, pool, "cluster")
    set_condition(fleet.machines(pool)[0], "NodeReady", "True", since=ago(minutes=10))
    assert summary_at(with_nodes(fleet, pool, "Unknown", "True", "True", live=False), NOW).health == "paused"


def test_machines_that_never_have_nodes_do_not_lose_them_when_a_controller_stops():
    fleet = Fleet()
    owner = fleet.add("etcdcluster.cluster.x-k8s.io", "EtcdadmCluster", "etcd")
    fleet.objects.remove(owner)
    del fleet.machine(owner, "etcd-0", {})["status"]["nodeRef"]
    records = replace(with_nodes(fleet, owner, None), stopped_controllers=(controller(),))
    summary = summary_at(records, NOW)
    assert (summary.health, codes(summary)) == ("unknown", ["controller-down", "size-unknown"])


@pytest.mark.parametrize("what", ["cluster", "machine"])
def test_a_pause_alone_raises_no_alarm_where_nodes_are_visible(what):
    fleet = Fleet()
    pool = fleet.deployment()
    pause(fleet, pool, what)
    assert summary_at(with_nodes(fleet, pool, "True", "True", "True"), NOW).health == "paused"
