import ast
import re
from pathlib import Path
from random import Random

import msgspec
import pytest

import pools
from pools.status.health.machine_faults import MACHINE_FAULTS
from pools.status.health.rules.no_effect import REQUESTS
from pools.status.health.rules.pauses_and_deletions import PAUSE_WORDS
from pools.status.state.thresholds import Thresholds
from pools.status.summary import ClusterSummary, PoolSummary
from tests.support.health import BUDGET_MESSAGE, delete, start_over, stop_kubelet, summary_at, summary_of
from tests.support.objects import NOW, Fleet, annotate, set_condition
from tests.support.odd import garble
from tests.support.status import cluster_summary_at
from topology.records import keys

pytestmark = pytest.mark.slow

BREAKAGES = [
    lambda fleet, machine: stop_kubelet(machine, hours=2),
    lambda fleet, machine: start_over(fleet, machine, hours=2),
    lambda fleet, machine: start_over(fleet, machine, provisioned=True, hours=2),
    lambda fleet, machine: delete(machine, "DrainingNode", BUDGET_MESSAGE, hours=2),
    lambda fleet, machine: delete(machine, "NeverHeardOf", hours=2),
    lambda fleet, machine: set_condition(machine, "Ready", "False", "Odd"),
    lambda fleet, machine: set_condition(machine, "NodeReady", "Unknown", "ConnectionDown"),
    lambda fleet, machine: set_condition(machine, "InfrastructureReady", "False"),
    lambda fleet, machine: fleet.infra(machine)["status"].update(failureMessage="<b>gone</b> " * 999),
]


def mixed_fleet():
    fleet = Fleet()
    made = [fleet.control_plane(), fleet.deployment(replicas=2), fleet.machine_pool(replicas=2)]
    made += [fleet.machine_pool("spot", "AzureMachinePool", 2, spec={"template": {"spotVMOptions": {}}})]
    fleet.machine_pool("managed", "AWSManagedMachinePool")
    return fleet, made


@pytest.mark.parametrize("seed", range(4))
def test_odd_objects_give_a_small_summary_that_survives_storage(seed):
    random = Random(seed)
    for _ in range(40):
        fleet, _ = mixed_fleet()
        for machine in random.sample([raw for raw in fleet.objects if raw["kind"] == "Machine"], 4):
            random.choice(BREAKAGES)(fleet, machine)
        for raw in random.sample(fleet.objects, 12):
            garble(raw, random, changes=random.randint(1, 6))
        index = fleet.index()
        for key in index.pool_keys():
            summary = summary_at(index.pool(key), NOW)
            stored = msgspec.json.encode(summary)
            assert msgspec.json.decode(stored, type=PoolSummary) == summary
            assert bool(summary.reason) == (summary.health != "healthy")
            assert all(each.message and each.next_step and each.headline for each in summary.findings)
            assert len(msgspec.json.encode(summary.findings)) < 60_000
        for records in filter(None, map(index.cluster, index.cluster_keys())):
            summary = cluster_summary_at(records, NOW)
            assert msgspec.json.decode(msgspec.json.encode(summary), type=ClusterSummary) == summary


@pytest.mark.parametrize("seed", range(4))
def test_a_pool_with_a_machine_long_out_of_service_is_never_green(seed):
    random = Random(seed)
    for _ in range(25):
        fleet, made = mixed_fleet()
        pool = random.choice(made)
        random.choice(BREAKAGES)(fleet, random.choice(fleet.machines(pool)))
        pool["spec"]["replicas"] = random.randint(0, 4)
        garble(pool["status"], random)
        paused = random.random() < 0.2
        if paused:
            annotate(pool, keys.PAUSED)
        summary = summary_of(fleet, pool)
        assert summary.health in ("degraded", "failed", "unknown")
        assert summary.needs_attention


def codes_in_the_source():
    found = {*MACHINE_FAULTS, *(code for code, _, _ in (*PAUSE_WORDS.values(), *REQUESTS.values()))}
    package = Path(pools.__file__).parent / "status"
    for path in [package / "summary.py", *package.glob("health/**/*.py")]:
        for call in ast.walk(ast.parse(path.read_text())):
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Finding":
                found |= {each.value for each in ast.walk(call.args[0]) if isinstance(each, ast.Constant)}
    return found


def test_the_manual_lists_every_code_and_threshold():
    manual = (Path(pools.__file__).parents[1] / "docs/findings.md").read_text()
    assert set(re.findall(r"^\| `([a-z-]+)` \| (?:failed|degraded|unknown|notice)", manual, re.M)) == (
        codes_in_the_source()
    )
    listed = {name: int(seconds) for name, seconds in re.findall(r"^\| `(\w+)` \| (\d+) \|", manual, re.M)}
    assert listed == msgspec.structs.asdict(Thresholds())
