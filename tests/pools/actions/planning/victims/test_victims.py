import itertools
import json
import random
from collections import Counter
from functools import partial

import pytest

from pools.actions.planning.victims import control_plane, machine_pool, machine_set
from pools.actions.planning.victims import pool as victims
from pools.actions.planning.victims.choice import Candidate, Victims, settle
from tests.support.objects import NOW, Fleet, ago, annotate, put, set_condition
from topology.records import keys

CHECKS = ("APIServerPod", "ControllerManagerPod", "SchedulerPod", "EtcdPod", "EtcdMember")


def cases(testdata, name):
    found = [json.loads(line) for line in (testdata / "victims" / f"{name}.jsonl").read_text().splitlines()]
    assert found
    return found


def answers(choice):
    return {
        frozenset(choice.certain | set(drawn)) for drawn in itertools.combinations(choice.among, choice.count)
    }


def expected(case):
    return set(map(frozenset, case["one_of"] if "one_of" in case else [case["goes"]]))


def describe(raw, machine):
    """Gives a raw object what the case says of a machine."""
    raw["metadata"]["creationTimestamp"] = ago(seconds=machine.get("age_seconds", 0))
    if machine.get("marked"):
        annotate(raw, keys.MARK, machine.get("mark_value", "yes"))
    if machine.get("deleting"):
        raw["metadata"]["deletionTimestamp"] = ago(seconds=1)
    if machine.get("updating"):
        annotate(raw, keys.UPDATING_IN_PLACE)
    if "pending_hooks" in machine:
        annotate(raw, keys.PENDING_HOOKS, machine["pending_hooks"])
    if machine.get("no_node"):
        del raw["status"]["nodeRef"]
    for type, status in machine.get("conditions", {}).items():
        set_condition(raw, type, status)
        raw["status"]["conditions"] = [each for each in raw["status"]["conditions"] if each["status"]]


def test_machine_sets_choose_as_upstream_does(testdata):
    for case in cases(testdata, "machineset"):
        fleet = Fleet()
        pool = fleet.deployment(replicas=0)
        for machine in case["machines"]:
            describe(fleet.machine(fleet.find("MachineSet", "web-a"), machine["name"], {}), machine)
        records = fleet.records(pool)
        candidates = victims.set_candidates(records, records.machine_sets[0], NOW)
        choice = machine_set.one_pass(candidates, case.get("remove", 0), case.get("order", ""))
        assert answers(choice) == expected(case), case["name"]


def test_control_planes_choose_as_upstream_does(testdata):
    for case in cases(testdata, "control-plane"):
        fleet = Fleet()
        pool = fleet.control_plane(replicas=0)
        fleet.cluster["status"]["failureDomains"] = [
            *({"name": zone, "controlPlane": True} for zone in case.get("failure_domains", [])),
            *({"name": zone, "controlPlane": False} for zone in case.get("worker_domains", [])),
        ]
        if case.get("external_etcd"):
            put(pool, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["etcd"]})
        for machine in case["machines"]:
            raw = fleet.machine(pool, machine["name"], {})
            raw["spec"]["failureDomain"] = machine.get("failure_domain", "")
            for check in CHECKS:
                set_condition(raw, f"{check}Healthy", "True")
            if machine.get("outdated"):
                set_condition(raw, "UpToDate", "False", "NotUpToDate")
            describe(raw, machine)
        records = fleet.records(pool)
        candidates = victims.control_plane_candidates(records, NOW)
        choice = control_plane.one_pass(candidates, records.cluster.control_plane_zones)
        assert answers(choice) == expected(case), case["name"]


def test_scale_sets_choose_as_upstream_does(testdata):
    for case in cases(testdata, "azure"):
        fleet = Fleet()
        pool = fleet.machine_pool(kind="AzureMachinePool", replicas=0)
        for machine in case["machines"]:
            raw = fleet.machine(pool, machine["name"], {}, "AzureMachinePoolMachine")
            infra = fleet.infra(raw)
            describe(infra, machine)
            infra["status"] |= {
                "provisioningState": machine.get("state", "Succeeded"),
                "ready": not machine.get("not_ready"),
                "latestModelApplied": not machine.get("outdated"),
            }
            if machine.get("draining"):
                raw["metadata"]["deletionTimestamp"] = ago(seconds=1)
        replicas = case.get("replicas", 0)
        choice = machine_pool.marked_at_once(
            victims.scale_set_candidates(fleet.records(pool), NOW),
            replicas,
            case.get("order", ""),
            victims.count_of(case.get("max_unavailable"), replicas),
        )
        assert answers(choice) == expected(case), case["name"]


def every_ending(one_pass, machines):
    """Follows every draw of every pass."""
    endings, seen, open_ends = set(), set(), [frozenset()]
    while open_ends:
        gone = open_ends.pop()
        for chosen in answers(one_pass([each for each in machines if each.name not in gone])):
            if not chosen:
                endings.add(gone)
            elif gone | chosen not in seen:
                seen.add(gone | chosen)
                open_ends.append(gone | chosen)
    return endings


@pytest.mark.parametrize("rule", ["marked-at-once", "outdated-first"])
def test_settling_agrees_with_following_every_draw(rule):
    chance = random.Random(5)
    for _ in range(1500):
        machines = [
            Candidate(
                name,
                age=chance.choice([1, 2, 3]),
                marked=chance.random() < 0.1,
                outdated=chance.random() < 0.3,
                ready=chance.random() < 0.8,
            )
            for name in "abcdef"[: chance.randint(1, 6)]
        ]
        replicas = chance.randint(1, len(machines))
        one_pass = partial(machine_pool.outdated_first, replicas=replicas)
        if rule == "marked-at-once":
            order, budget = chance.choice(["Oldest", "Newest", ""]), chance.randint(0, 2)
            one_pass = partial(
                machine_pool.marked_at_once, replicas=replicas, order=order, max_unavailable=budget
            )
        endings = every_ending(one_pass, machines)
        certain = frozenset.intersection(*endings)
        assert settle(one_pass, machines) == Victims(certain, frozenset().union(*endings) - certain), machines


def test_a_control_plane_that_shrinks_by_two_leaves_one_machine_in_each_zone():
    zones = {"a": "x", "b": "x", "c": "y", "d": "y", "e": "z"}
    machines = [Candidate(name, age=100 - ord(name), zone=zone) for name, zone in zones.items()]
    assert control_plane.settle(machines, 3, "xyz") == Victims(frozenset("ac"))
    assert control_plane.settle(machines, 1, "xyz") == Victims(frozenset("ac"), frozenset("bde"))


def test_a_large_pool_settles_in_a_few_passes():
    passes = Counter()

    def one_pass(machines):
        passes["run"] += 1
        return machine_pool.marked_at_once(machines, 500, "", 0)

    machines = [Candidate(f"m-{number}", outdated=number < 100) for number in range(1000)]
    found = settle(one_pass, machines)
    assert (len(found.certain), len(found.possible)) == (100, 900)
    assert passes["run"] <= 8
