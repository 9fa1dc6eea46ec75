"""Every cell of the table of shared guards, through whole plans."""

import pytest

from tests.support.objects import Fleet, ago, annotate, put, set_condition
from tests.support.planning import add_class, add_topology, levels, plan_for
from topology.records import keys

COLUMNS = ("up", "down", "mark", "remove", "replace", "rollout", "upgrade")


def deployment(replicas=5):
    fleet = Fleet()
    fleet.control_plane()
    return fleet, fleet.deployment(replicas=replicas)


def machine_pool(kind, **options):
    fleet = Fleet()
    fleet.control_plane()
    return fleet, fleet.machine_pool(kind=kind, replicas=5, **options)


def control_plane(replicas):
    fleet = Fleet()
    return fleet, fleet.control_plane(replicas=replicas)


def delete(raw):
    raw["metadata"]["deletionTimestamp"] = ago(seconds=30)


def break_node(machine):
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, type, "False")


def bound(pool, low, high):
    annotate(pool, f"cluster.x-k8s.io{keys.AUTOSCALER_MIN}", str(low))
    annotate(pool, f"cluster.x-k8s.io{keys.AUTOSCALER_MAX}", str(high))


def flux(raw):
    raw["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "fleet"


def pending_upgrade(fleet, pool):
    add_topology(fleet, pool, replicas=5)
    fleet.cluster["spec"]["topology"]["version"] = "v1.34.0"


def topology_in_git(fleet, pool):
    add_topology(fleet, pool, replicas=5)
    add_class(fleet)
    flux(fleet.cluster)


def second_set(fleet, pool):
    put(pool, "spec.template.spec.version", "v1.33.5")
    fleet.machine_set(pool, "web-b", 1, revision=2)


def one_in_each_zone(fleet, pool):
    put(pool, "spec.rollout.strategy.rollingUpdate.maxUnavailable", 1)
    for number, machine in enumerate(fleet.machines(pool)):
        machine["spec"]["failureDomain"] = f"zone-{number}"


def frozen_with_broken_target(fleet, pool):
    annotate(pool, keys.FREEZE)
    break_node(fleet.machines(pool)[0])


def cloud_autoscaled():
    return machine_pool("GCPManagedMachinePool", machine_kind=None)


def case(name, code, cells, arrange=lambda fleet, pool: None, build=deployment):
    """A dash is a cell where the code must be absent, and a dot is one that cannot arise."""
    return [
        pytest.param(build, arrange, column, code, cell, id=f"{name}: {column}")
        for column, cell in zip(COLUMNS, cells.split(), strict=True)
        if cell != "."
    ]


BLOCKS_ALL = "block block block block block block block"
# fmt: off
CELLS = [
    *case("unreadable sibling", "no-fresh-read", BLOCKS_ALL, lambda f, p: f.machines(p)[4].update(spec="?")),
    *case("pool deleting", "pool-deleting", BLOCKS_ALL, lambda f, p: delete(p)),
    *case("cluster deleting", "pool-deleting", BLOCKS_ALL, lambda f, p: delete(f.cluster)),
    *case("target deleting", "target-deleting", "- - block block block - -",
          lambda f, p: delete(f.machines(p)[0])),
    *case("cluster paused", "paused", "block block warn block block block block",
          lambda f, p: put(f.cluster, "spec.paused", True)),
    *case("infrastructure paused", "paused", "block block warn block block block block",
          lambda f, p: annotate(f.infra(p), keys.PAUSED), lambda: machine_pool("DockerMachinePool")),
    *case("control plane paused", "paused", "block block warn block block block block",
          lambda f, p: annotate(p, keys.PAUSED), lambda: control_plane(3)),
    *case("deployment annotated", "paused", "block block warn block - block block",
          lambda f, p: annotate(p, keys.PAUSED)),
    *case("set annotated", "paused", "block block warn block block block block",
          lambda f, p: annotate(f.find("MachineSet", "web-a"), keys.PAUSED)),
    *case("only rollouts paused", "paused", "- - - - - block block",
          lambda f, p: put(p, "spec.paused", True)),
    *case("only the MachinePool paused", "partly-paused", "warn warn warn warn - - warn",
          lambda f, p: annotate(p, keys.PAUSED), lambda: machine_pool("DockerMachinePool")),
    *case("upgrade pending", "upgrade-pending", "warn warn - block - block block", pending_upgrade),
    *case("cloud chooses", "cloud-chooses", "- warn - - - - -",
          build=lambda: machine_pool("AWSMachinePool", machine_kind="AWSMachine")),
    *case("provider ignores", "provider-ignores", "- - block block block block block",
          build=lambda: machine_pool("OCIManagedMachinePool")),
    *case("unknown provider", "unknown-provider", "warn warn block block block block block",
          build=lambda: machine_pool("ExampleMachinePool", machine_kind="ExampleMachine")),
    *case("managed elsewhere", "externally-managed", "block block block block warn warn warn",
          lambda f, p: annotate(p, keys.REPLICAS_MANAGED_BY), lambda: machine_pool("AzureMachinePool")),
    *case("cloud autoscales", "externally-managed", "block block . . . warn warn", build=cloud_autoscaled),
    *case("within bounds", "autoscaler", "warn warn warn warn - - -", lambda f, p: bound(p, 1, 9)),
    *case("outside bounds", "outside-bounds", "block block - block - - -", lambda f, p: bound(p, 5, 5)),
    *case("sibling marked", "sibling-marked", "- warn warn block warn warn warn",
          lambda f, p: annotate(f.machines(p)[4], keys.MARK, "false")),
    *case("sibling deleting", "sibling-deleting", "- warn warn block warn warn warn",
          lambda f, p: delete(f.machines(p)[4])),
    *case("rolling", "rollout-under-way", "warn warn warn block warn block warn", second_set),
    *case("too little left", "low-capacity", "- warn warn warn warn warn warn",
          lambda f, p: put(p, "spec.rollout.strategy.rollingUpdate.maxUnavailable", "50%"),
          lambda: deployment(2)),
    *case("zone emptied", "zone-empty", "- warn warn warn warn warn warn", one_in_each_zone),
    *case("quorum gone", "quorum", "block block warn block block block block",
          lambda f, p: [break_node(each) for each in f.machines(p)[1:]], lambda: control_plane(3)),
    *case("quorum at stake", "quorum", "- block warn block block - -",
          lambda f, p: break_node(f.machines(p)[2]), lambda: control_plane(3)),
    *case("even afterwards", "control-plane-size", "block block warn block - - -",
          build=lambda: control_plane(3)),
    *case("even now", "control-plane-size", "- - - - block block block", build=lambda: control_plane(4)),
    *case("none afterwards", "control-plane-size", ". block warn block - - -",
          build=lambda: control_plane(1)),
    *case("in Git", "gitops", "warn warn - warn - warn warn", lambda f, p: flux(p)),
    *case("topology in Git", "gitops", "warn warn - warn - warn warn", topology_in_git),
    *case("pool frozen", "frozen", "warn block block block block block block",
          lambda f, p: annotate(p, keys.FREEZE)),
    *case("cluster frozen", "frozen", "warn block block block block block block",
          lambda f, p: annotate(f.cluster, keys.FREEZE)),
    *case("frozen, target broken", "frozen", "warn block block block warn block block",
          frozen_with_broken_target),
]
# fmt: on


def plan_in(column, fleet, pool):
    replicas = pool["spec"]["replicas"]
    if column in ("up", "down"):
        return plan_for(fleet, "scale", pool, replicas=replicas + (1 if column == "up" else -1))
    if column in ("rollout", "upgrade"):
        return plan_for(fleet, column, pool, **({"version": "v1.33.9"} if column == "upgrade" else {}))
    return plan_for(fleet, column, fleet.machines(pool)[0])


@pytest.mark.parametrize(("build", "arrange", "column", "code", "cell"), CELLS)
def test_each_situation_blocks_warns_or_allows(build, arrange, column, code, cell):
    fleet, pool = build()
    arrange(fleet, pool)
    plan = plan_in(column, fleet, pool)
    assert levels(plan).get(code, "-") == cell
    assert all(guard.instead for guard in plan.blocks)
    assert bool(plan.writes) == plan.allowed


@pytest.mark.parametrize("column", COLUMNS)
def test_a_healthy_pool_needs_no_acknowledgement(column):
    assert plan_in(column, *deployment()).guards == ()


@pytest.mark.parametrize("column", ["up", "down", "mark", "replace", "upgrade"])
def test_a_pool_in_trouble_can_still_be_acted_on(column):
    fleet, pool = deployment()
    machines = fleet.machines(pool)
    bound(pool, 1, 9)
    flux(pool)
    delete(machines[4])
    annotate(machines[3], keys.MARK)
    break_node(machines[2])
    second_set(fleet, pool)
    assert plan_in(column, fleet, pool).allowed
