"""Whatever state a pool is in, an allowed removal takes the chosen machines and no others.

The simulated controllers, which share no code with the planner, are the judge.
"""

import copy
import random
from collections import Counter
from datetime import timedelta

import pytest

from capi_dashboard.demo import keys
from capi_dashboard.demo.controllers.manager import run_once
from capi_dashboard.demo.objects import annotate, name, put
from tests.support.planning import apply, names, plan_for
from tests.support.simulation import ClusterBuilder, new_world, settle

pytestmark = pytest.mark.slow

STATES = {"deployment": 350, "azure": 300, "docker": 200, "topology": 100, "control plane": 100}


def settled(kind, size, order):
    world = new_world(seed=size)
    cluster = ClusterBuilder(world, "shop", "azure" if kind == "azure" else "docker")
    if kind == "topology":
        cluster.topology(deployments=[{"name": "web", "class": "general", "replicas": size}])
    else:
        plane = cluster.control_plane(size if kind == "control plane" else 1)
    if kind == "control plane":
        with world.edit(plane) as raw:
            put(raw, "spec.kubeadmConfigSpec.clusterConfiguration.etcd.external", {"endpoints": ["etcd"]})
    elif kind == "deployment":
        cluster.deployment("web", size, order=order)
    elif kind == "azure":
        update = {"maxSurge": 1, "maxUnavailable": size % 2, "deletePolicy": order}
        cluster.machine_pool("web", size, strategy={"type": "RollingUpdate", "rollingUpdate": update})
    elif kind == "docker":
        cluster.machine_pool("web", size)
    settle(world)
    world.now += timedelta(hours=1)
    return world


def pool_in(world):
    return next(
        iter(world.all("MachineDeployment") + world.all("MachinePool") + world.all("KubeadmControlPlane"))
    )


def machines_in(world):
    return [
        each
        for each in world.all("Machine")
        if (world.pool_of(each) or each)["kind"] == pool_in(world)["kind"]
    ]


def disturb(world, chance):
    """Applies a random change to the pool, which the controllers may or may not have seen yet."""
    if not machines_in(world):
        return
    machine, pool = chance.choice(machines_in(world)), pool_in(world)
    event = chance.choice(
        ["mark", "delete", "stick", "die", "die", "grow", "shrink", "upgrade", "quota", "pause"]
    )
    with world.edit(machine) as raw:
        if event == "mark":
            annotate(raw, keys.MARK, "yes")
        elif event == "die":
            annotate(raw, keys.DEAD_NODE, "true")
        elif event == "stick":
            annotate(raw, keys.BLOCKED_DRAIN, "default/pod/budget")
    if event in ("delete", "stick"):
        world.delete(machine)
    with world.edit(pool) as raw:
        if event in ("grow", "quota", "shrink"):
            raw["spec"]["replicas"] = max(raw["spec"]["replicas"] + (-1 if event == "shrink" else 1), 1)
        if event == "quota":
            annotate(raw, keys.OUT_OF_QUOTA, "No cores left")
        elif event == "upgrade":
            put(raw, "spec.version" if "version" in raw["spec"] else "spec.template.spec.version", "v1.33.9")
        elif event == "pause" and raw["kind"] == "MachineDeployment":
            raw["spec"]["paused"] = True
    for _ in range(chance.choice([0, 1, 2, 4])):
        run_once(world)


def lift_faults(world):
    for obj in (pool_in(world), *machines_in(world)):
        with world.edit(obj) as raw:
            for key in (keys.BLOCKED_DRAIN, keys.DEAD_NODE, keys.OUT_OF_QUOTA):
                raw["metadata"].get("annotations", {}).pop(key, None)


@pytest.mark.parametrize("kind", STATES)
def test_an_allowed_removal_takes_the_chosen_machines_and_no_others(kind):
    starts, tally = {}, Counter()
    for seed in range(STATES[kind]):
        chance = random.Random(f"{kind} {seed}")
        shape = chance.choice([3, 5] if kind == "control plane" else [2, 3, 4])
        shape = (
            shape,
            chance.choice(["Oldest", "Newest", "Random"]) if kind in ("deployment", "azure") else None,
        )
        if shape not in starts:
            starts[shape] = settled(kind, *shape)
        world = copy.deepcopy(starts[shape])
        world.random = chance
        for _ in range(chance.choice([0, 1, 1, 1, 2, 3])):
            disturb(world, chance)
        before = machines_in(world)
        if not before:
            continue
        chosen = chance.sample(before, min(chance.choice([1, 1, 1, 2]), len(before)))
        plan = plan_for(world, "remove", *chosen)
        tally[plan.allowed] += 1
        if not plan.allowed:
            continue
        apply(world, *plan.writes)
        if chance.random() < 0.5:
            run_once(world)
        lift_faults(world)
        settle(world)
        left = {name(each) for each in machines_in(world)}
        went = sorted({name(each) for each in before} - left)
        assert went == sorted(map(name, chosen)) == names(plan.removes), f"seed {seed}"
        assert len(left) == plan.capacity.desired_after, f"seed {seed}"
    assert tally.total() >= STATES[kind] * 0.98
    assert min(tally[True], tally[False]) > STATES[kind] // 5, tally
