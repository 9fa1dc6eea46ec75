import itertools
import random
import re

import pytest

from tests.support.objects import Fleet
from topology.graph.fold import MOST_EXCEPTIONS, VertexStatus, fold, only_problems
from topology.graph.layout import BOX_HEIGHT, lay_out
from topology.graph.tree import Column, cluster_tree, edges, pool_tree
from topology.names import shorten


def statuses(broken=()):
    return lambda vertex: (
        VertexStatus("warn", "Broken", problem=True)
        if vertex.ref.name in broken
        else VertexStatus("ok", "Fine", quiet=True)
    )


def pool_of(replicas):
    fleet = Fleet()
    return pool_tree(fleet.records(fleet.machine_pool(replicas=replicas)))


def machines(root):
    return [each.folds or each.ref.name for each in root.walk() if each.column is Column.MACHINE]


def test_edges_run_from_owner_to_owned():
    assert {(owner.ref.kind, owned.ref.kind) for owner, owned in edges(pool_of(2))} == {
        ("Cluster", "MachinePool"),
        ("MachinePool", "DockerMachinePool"),
        ("MachinePool", "Machine"),
        ("Machine", "DockerMachine"),
        ("DockerMachinePool", "DockerMachine"),
        ("DockerMachine", "Node"),
    }


def test_healthy_siblings_are_grouped_and_exceptions_come_first_on_their_own():
    assert machines(fold(pool_of(48), statuses({"workers-7"}), [], most_quiet=6)) == ["workers-7", 47]


def test_a_few_siblings_do_not_fold():
    assert machines(fold(pool_of(2), statuses(), [], most_quiet=6)) == ["workers-0", "workers-1"]


def test_many_similar_exceptions_are_grouped_too():
    folded = machines(fold(pool_of(100), statuses({f"workers-{n}" for n in range(100)}), [], most_quiet=6))
    assert folded[MOST_EXCEPTIONS:] == [100 - MOST_EXCEPTIONS]


def test_a_group_opens_by_its_name():
    tree = pool_of(20)
    group = next(each.group for each in fold(tree, statuses(), [], most_quiet=6).walk() if each.folds)
    assert len(machines(fold(tree, statuses(), [group], most_quiet=6))) == 20


def test_the_problem_filter_keeps_the_whole_chain():
    kept = only_problems(pool_of(9), statuses({"workers-3"}))
    assert [each.ref.kind for each in kept.walk()] == [
        "Cluster",
        "MachinePool",
        "Machine",
        "DockerMachine",
        "Node",
    ]


def test_long_names_lose_their_middle():
    assert shorten("payments-production-ledger-7c9f8-x2k4q", 20) == "payment…-7c9f8-x2k4q"


def corners(path):
    x = y = 0
    for command, text in re.findall(r"([MHVhq])([-\d ]+)", path):
        *_, last = numbers = [int(each) for each in text.split()]
        moves = {"M": (numbers[0], last), "H": (last, y), "V": (x, last), "h": (x + last, y)}
        x, y = (x + numbers[2], y + last) if command == "q" else moves[command]
        yield x, y


@pytest.mark.parametrize("seed", range(20))
def test_no_box_overlaps_another_and_no_edge_crosses_a_box(seed):
    chance, fleet = random.Random(seed), Fleet()
    fleet.control_plane()
    for number in range(chance.randint(1, 4)):
        fleet.deployment(f"web-{number}", chance.randint(0, 4))
        fleet.machine_pool(
            f"pool-{number}", chance.choice(["AzureMachinePool", "AWSMachinePool"]), chance.randint(0, 9)
        )
    fleet.objects = [raw for raw in fleet.objects if raw is fleet.cluster or chance.random() < 0.9]
    index = fleet.index()
    tree = cluster_tree(fleet.cluster_records(), map(index.pool, index.pool_keys()))
    broken = {each.ref.name for each in tree.walk() if chance.random() < 0.2}
    drawing = lay_out(fold(tree, statuses(broken), [], most_quiet=2), lambda _: chance.randint(80, 240))

    def boxes_in(left, top, right, bottom):
        return [
            box
            for box in drawing.boxes
            if left < box.x + box.width and box.x < right and top < box.y + BOX_HEIGHT and box.y < bottom
        ]

    for box in drawing.boxes:
        assert boxes_in(box.x, box.y, box.x + box.width, box.y + BOX_HEIGHT) == [box]
        assert box.x + box.width <= drawing.width and box.y + BOX_HEIGHT <= drawing.height
    for edge in drawing.edges:
        points = list(corners(edge.path))
        for (x1, y1), (x2, y2) in itertools.pairwise(points):
            assert boxes_in(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)) == []
