"""Actions on a MachineSet with no MachineDeployment, and on Machines that no known pool owns."""

import pytest

from pools.actions.planning.buttons import bulk_offers, offers
from pools.actions.planning.outcomes import verify
from tests.support.health import delete
from tests.support.objects import NOW, Fleet, annotate
from tests.support.planning import changes, levels, make_write, names, next_write_on, plan_for, plan_on
from tests.support.standalone import etcd_cluster, lone_machines, lone_set
from topology.providers import BUILT_IN
from topology.records import keys


def offered(records, machine=None):
    return {each.action: each.blocked for each in offers(records, NOW, machine and records.machine(machine))}


def test_a_set_offers_all_but_a_rollout_and_an_upgrade():
    fleet = Fleet()
    key = lone_set(fleet)
    records = fleet.index().pool(key)
    assert offered(records) == {"scale": None, "set-bounds": None, "pause": None, "freeze": None}
    assert [offered(records, "lone-0")[each] for each in ("replace", "remove", "mark")] == [None] * 3
    for action, params in (("rollout", {}), ("upgrade", {"version": "v1.34.1"})):
        plan = plan_for(fleet, action, fleet.find("MachineSet", "lone"), **params)
        assert (levels(plan), plan.writes) == ({"unsupported": "block"}, ())


def test_a_sets_scale_down_names_its_victim():
    fleet = Fleet()
    lone_set(fleet)
    annotate(fleet.find("Machine", "lone-1"), keys.MARK)
    plan = plan_for(fleet, "scale", fleet.find("MachineSet", "lone"), replicas=2)
    assert (names(plan.removes), changes(plan)) == (["lone-1"], {("MachineSet", "spec.replicas"): 2})


@pytest.mark.parametrize("label", [keys.CONTROL_PLANE_ROLE_LABEL, keys.ETCD_LABEL])
@pytest.mark.parametrize("action", ["replace", "remove"])
def test_taking_an_etcd_member_from_a_set_warns_of_the_quorum(action, label):
    fleet = Fleet()
    lone_set(fleet, {label: ""})
    assert "quorum" in levels(plan_for(fleet, action, fleet.find("Machine", "lone-0")))


@pytest.mark.parametrize("make", [lone_machines, etcd_cluster])
def test_machines_that_nothing_is_known_to_replace_offer_no_deletion(make):
    fleet = Fleet()
    key = make(fleet)
    records = fleet.index().pool(key)
    assert (offered(records), offered(records, "lone-0"), bulk_offers(records, NOW)) == ({}, {}, ())
    delete(fleet.find("Machine", "lone-0"), "DrainingNode", hours=1)
    assert list(offered(fleet.index().pool(key), "lone-0")) == ["skip-drain"]


def test_on_a_server_one_machine_is_removed_from_a_set(api_server, namespace):
    fleet = Fleet(namespace=namespace)
    lone_set(fleet)
    api_server.load(fleet.objects)
    client, plan = api_server.client, plan_on(api_server.client, "remove", fleet.find("Machine", "lone-1"))
    assert plan.allowed and names(plan.removes) == ["lone-1"]
    for index in range(len(plan.writes)):
        make_write(client, next_write_on(client, plan, index))
    assert api_server.get("MachineSet", namespace, "lone")["spec"]["replicas"] == 2
    assert keys.MARK in api_server.get("Machine", namespace, "lone-1")["metadata"]["annotations"]
    assert verify(client, plan, profiles=BUILT_IN, overdue=False).state != "succeeded"
    api_server.delete("Machine", namespace, "lone-1")
    assert verify(client, plan, profiles=BUILT_IN, overdue=False).state == "succeeded"


@pytest.mark.parametrize("make", [lone_machines, etcd_cluster])
def test_on_a_server_nothing_deletes_or_scales_the_others(api_server, namespace, make):
    fleet = Fleet(namespace=namespace)
    key = make(fleet)
    api_server.load(fleet.objects)
    machine, pool = fleet.find("Machine", "lone-0"), {"kind": key.kind, "metadata": key._asdict()}
    plans = [
        plan_on(api_server.client, action, machine) for action in ("replace", "remove", "mark", "remediate")
    ]
    plans.append(plan_on(api_server.client, "scale", pool, replicas=1))
    assert [(levels(each), each.writes) for each in plans] == [({"no-pool": "block"}, ())] * 5
