import random

from pools.fleet.hotspots import hotspots
from pools.status.machine_rows import MachineBuild, MachineHome, MachineRow, MachineStatus
from pools.status.state.machine_state import READY, MachineState

DOWN = MachineState("not-ready", False, "Not ready", problem=True)
UNREACHABLE = MachineState("unknown", None, "Unknown", problem=True)


def fleet(is_down, image=lambda cluster, number: "jammy", state=DOWN):
    """Ten clusters with a pool of 30 across three zones. Each pool has an instance type of its own."""
    return [
        MachineRow(
            *(f"m{number}", "uid", "", "", (), 0),
            MachineHome("local", "default", f"c{cluster}", "machinepool", "workers"),
            MachineBuild("abc"[number % 3], "v1.33.4", image(cluster, number), "", "", f"t{cluster}", False),
            MachineStatus(state if is_down(cluster, number) else READY, True, False, False, None),
            *({}, 0, True),
        )
        for cluster in range(10)
        for number in range(30)
    ]


def found(machines):
    return [(each.facet, each.value, each.troubled, each.total, each.within) for each in hotspots(machines)]


def test_a_failing_zone_is_named_across_clusters_or_within_one_pool():
    assert found(fleet(lambda cluster, number: number in (1, 4))) == [("zone", "b", 20, 100, "")]
    one_pool = fleet(lambda cluster, number: cluster == 2 and number % 3 == 0)
    assert found(one_pool) == [("zone", "a", 10, 10, "pool workers")]


def test_a_bad_image_is_named():
    machines = fleet(lambda c, n: c < 4 and n < 2, image=lambda c, n: "noble" if n < 2 else "jammy")
    assert found(machines) == [("os_image", "noble", 8, 20, "")]


def test_one_broken_pool_two_machines_or_an_unreachable_cluster_blame_nothing():
    assert found(fleet(lambda cluster, number: cluster == 3)) == []
    assert found(fleet(lambda cluster, number: cluster < 2 and number == 0)) == []
    assert found(fleet(lambda cluster, number: number % 3 == 0, state=UNREACHABLE)) == []


def test_faults_at_random_almost_never_look_like_a_pattern():
    chance = random.Random(1)
    fleets = (
        fleet(lambda c, n, rate=rate: chance.random() < rate)
        for rate in (0.01, 0.02, 0.05, 0.2)
        for _ in range(50)
    )
    assert sum(bool(hotspots(each)) for each in fleets) <= 2
