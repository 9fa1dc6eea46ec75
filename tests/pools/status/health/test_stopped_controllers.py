import pytest

from pools.actions.execution.pool_rollout.next_step import decide
from tests.support.controllers import controller
from tests.support.health import codes, finding, stop_kubelet, summary_of
from tests.support.objects import INFRA, NOW, Fleet, ago, put, set_condition
from tests.support.status import members_at
from topology.graph.index import Index
from topology.records import Unseen, Workload, read_node

CORE = controller()


def nodes_of(fleet, pool, dead=0, state="live"):
    found = [Workload(meta=Workload.meta_for("default", "shop"), state=state)]
    for number, machine in enumerate(fleet.machines(pool)):
        metadata = {"name": f"node-{number}", "creationTimestamp": ago(days=9)}
        node = {"metadata": metadata, "spec": {"providerID": machine["spec"]["providerID"]}}
        set_condition(node, "Ready", "Unknown" if number < dead else "True", since=ago(minutes=20))
        found.append(read_node(node, "default", "shop"))
    return found


@pytest.mark.parametrize("kind", ["deployment", "machine_pool", "control_plane"])
def test_with_cluster_api_down_ready_machines_prove_nothing(kind):
    fleet = Fleet()
    pool = getattr(fleet, kind)()
    summary = summary_of(fleet, pool, CORE)
    assert (summary.health, summary.ready, summary.ready_verified) == ("unknown", None, False)
    assert codes(summary) == ["controller-down"]
    assert finding(summary, "controller-down").subject == CORE.ref
    assert {member.ready for member in members_at(fleet.records(pool, CORE), NOW)} == {None}


@pytest.mark.parametrize("state", ["running", "unknown"])
def test_a_controller_that_is_not_known_to_be_down_changes_nothing(state):
    fleet = Fleet()
    pool = fleet.deployment()
    assert summary_of(fleet, pool, controller(state=state)) == summary_of(fleet, pool)


def test_a_known_fault_stays_on_top():
    fleet = Fleet()
    pool = fleet.deployment()
    stop_kubelet(fleet.machines(pool)[0], minutes=20)
    summary = summary_of(fleet, pool, CORE)
    assert (summary.health, codes(summary)[0]) == ("unknown", "node-not-ready")


@pytest.mark.parametrize(
    ("kind", "health"),
    [("deployment", "healthy"), ("machine_pool", "healthy"), ("control_plane", "unverified")],
)
def test_nodes_vouch_for_a_pool(kind, health):
    fleet = Fleet()
    pool = getattr(fleet, kind)()
    summary = summary_of(fleet, pool, CORE, *nodes_of(fleet, pool))
    assert (summary.health, summary.ready, summary.needs_attention) == (health, 3, False)
    assert codes(summary) == ["controller-down"]


def test_dead_and_missing_nodes_alarm_although_their_machines_say_ready():
    fleet = Fleet()
    pool = fleet.deployment()
    records = fleet.records(pool, CORE, *nodes_of(fleet, pool, dead=1)[:-1])
    summary = summary_of(fleet, pool, *(each for each in records.records() if each.kind != "Machine"))
    assert (summary.health, summary.ready) == ("degraded", 1)
    assert {"node-not-ready", "node-gone"} <= set(codes(summary))
    assert Index(records.records()).pool(records.key) == records


def test_a_dead_node_is_remembered_when_its_cluster_is_lost_too():
    fleet = Fleet()
    pool = fleet.deployment()
    summary = summary_of(fleet, pool, CORE, *nodes_of(fleet, pool, dead=1, state="unreachable"))
    assert (summary.health, codes(summary)[0]) == ("unknown", "node-not-ready")


def test_a_provider_affects_only_its_own_pools_and_hides_no_dead_node():
    fleet, aws = Fleet(), controller("infrastructure-aws")
    docker, on_aws = fleet.deployment(), fleet.deployment("cloud", machine_kind="AWSMachine")
    assert [summary_of(fleet, pool, aws).health for pool in (docker, on_aws)] == ["healthy", "unknown"]
    stop_kubelet(fleet.machines(on_aws)[0], minutes=20)
    assert summary_of(fleet, on_aws, aws).health == "degraded"


def test_a_failing_webhook_is_named_on_the_pools_that_need_its_kind():
    fleet = Fleet()
    docker, on_aws = fleet.deployment(), fleet.deployment("cloud", machine_kind="AWSMachine")
    failing = Unseen(
        meta=Unseen.meta_for(INFRA, "AWSMachine"),
        group=INFRA,
        unseen_kind="AWSMachine",
        reason="error",
        message="The conversion webhook for AWSMachine objects fails: x509: unknown authority",
        webhook=True,
    )
    assert summary_of(fleet, docker, failing).health == "healthy"
    summary = summary_of(fleet, on_aws, failing)
    assert summary.health == "unknown"
    assert "x509: unknown authority" in finding(summary, "webhook-failing").message


def test_a_rollout_is_unknown_and_a_pool_rollout_deletes_nothing():
    fleet, docker = Fleet(), controller("infrastructure-docker")
    pool = fleet.machine_pool()
    outdated = [machine.uid for machine in fleet.records(pool).machines]
    assert decide(fleet.records(pool), outdated, 1, NOW).next == "delete"
    held = decide(fleet.records(pool, docker), outdated, 1, NOW)
    assert (held.next, "infrastructure-docker controller" in held.message) == ("hold", True)

    put(pool, "spec.template.spec.version", "v1.34.1")
    progress = summary_of(fleet, pool, docker).progress
    assert (progress.state, progress.code) == ("unknown", "controller-down")


def test_a_pause_promises_no_work_from_a_controller_that_is_down():
    fleet = Fleet()
    pool = fleet.machine_pool()
    put(pool, "metadata.annotations", {"cluster.x-k8s.io/paused": ""})
    assert "still follows" in finding(summary_of(fleet, pool), "pool-paused").message
    assert "still follows" not in finding(summary_of(fleet, pool, CORE), "pool-paused").message
