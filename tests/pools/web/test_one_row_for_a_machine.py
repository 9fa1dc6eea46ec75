"""A pool's page, Machines, search and the API show the same row for each machine."""

from datetime import UTC, datetime, timedelta

import pytest

from pools.access.principal import Principal
from pools.access.roles import Role, ScopedRole
from pools.fleet.view import FleetView
from tests.support.objects import Fleet, put, set_condition
from tests.support.pages import text_of
from tests.support.people import signed_in
from tests.support.rolling import Scene, stamp
from topology.records import PoolKey

ADMIN = Principal("", "", "local", (ScopedRole(Role.ADMIN),))
POOL = "pools/local/default/machinepool/workers"


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


def api(viewer, path):
    return viewer.get(f"/api/v1/{path}").json()


def test_after_a_new_instance_type_the_machines_agree_with_the_progress(viewer, mirrored):
    scene = Scene("AWSMachinePool", now=datetime.now(UTC), machine_kind="AWSMachine")
    infra, local = scene.fleet.infra(scene.pool), mirrored()
    put(infra, "spec.awsLaunchTemplate.instanceType", "m5.large")
    local.store()
    local.load(scene.fleet.objects, scene.now)
    put(infra, "spec.awsLaunchTemplate.instanceType", "m6i.large")
    infra["metadata"]["generation"] += 1
    local.load(scene.fleet.objects, scene.wait(seconds=10).now)
    local.load(scene.replace().fleet.objects, scene.wait(seconds=10).now)

    rollout = api(viewer, POOL)["rollout"]
    assert (rollout["updated"], rollout["total"]) == (1, 4)
    expected = {"new-1": True, "workers-1": False, "workers-2": False, "workers-3": False}
    for path in (f"{POOL}/machines", "machines"):
        assert {each["name"]: each["up_to_date"] for each in api(viewer, path)["items"]} == expected
    assert text_of(viewer.get(f"/{POOL}")).count("v1.33.4 Outdated") == 3
    assert "Outdated" in text_of(viewer.get("/machines/local/default/workers-1"))
    types = {each["name"]: each["instance_type"] for each in api(viewer, "machines")["items"]}
    assert (types["new-1"], types["workers-1"]) == ("m6i.large", "")


def test_a_new_version_alone_leaves_outdated_machines_their_instance_type(viewer, mirrored):
    scene = Scene("AWSMachinePool", now=datetime.now(UTC), machine_kind="AWSMachine")
    put(scene.fleet.infra(scene.pool), "spec.awsLaunchTemplate.instanceType", "m5.large")
    local = mirrored()
    local.store()
    local.load(scene.fleet.objects, scene.now)
    local.load(scene.upgrade().fleet.objects, scene.wait(seconds=10).now)

    machines = api(viewer, "machines")["items"]
    assert {(each["up_to_date"], each["instance_type"]) for each in machines} == {(False, "m5.large")}


def test_instances_that_only_the_provider_lists_are_counted_found_and_listed(viewer, mirrored):
    fleet = Fleet()
    fleet.machine_pool(kind="AWSManagedMachinePool")["spec"]["providerIDList"] = []
    mirrored().load(fleet.objects)

    assert FleetView(ADMIN).pool_summary("local", PoolKey("default", "machinepool", "workers"))[1].total == 3
    assert api(viewer, "search?q=i-workers")["count"] == 3
    assert api(viewer, "machines")["count"] == 3
    assert "i-workers-2" in text_of(viewer.get(f"/{POOL}"))


@pytest.mark.parametrize(
    ("q", "names"),
    [
        ("v1.33.4", ["workers-0", "workers-2"]),
        ("zone-b", ["workers-2"]),
        (" V1.33.4  zone-b ", ["workers-2"]),
        ("cloud:///workers-1", ["workers-1"]),
        ("v1.33.4 nothing", []),
    ],
)
def test_q_matches_the_same_machines_on_a_pools_page_and_on_machines(viewer, mirrored, q, names):
    fleet = Fleet()
    _, other, zoned = fleet.machines(fleet.machine_pool())
    put(other, "status.nodeInfo.kubeletVersion", "v1.33.9")
    zoned["spec"]["failureDomain"] = "zone-b"
    mirrored().load(fleet.objects)

    for path in (f"/{POOL}", "/machines"):
        exported = viewer.get(path, {"q": q, "format": "csv"}).getvalue().decode()
        assert [name for name in ("workers-0", "workers-1", "workers-2") if f"{name}," in exported] == names
    assert sorted(each["name"] for each in viewer.get("/api/v1/machines", {"q": q}).json()["items"]) == names


def test_a_large_pool_keeps_its_order_as_it_grows_and_shrinks_through_buckets(viewer, mirrored):
    local = mirrored()
    for size in (32, 70, 33, 3):
        fleet = Fleet()
        fleet.machine_pool(replicas=size)
        local.load(fleet.objects)
        for path in (f"{POOL}/machines?limit=100", "machines?limit=100"):
            names = [each["name"] for each in api(viewer, path)["items"]]
            assert names == sorted(f"workers-{number}" for number in range(size))


def test_a_threshold_changes_the_row_and_the_summary_in_one_commit(viewer, mirrored):
    fleet, now = Fleet(), datetime.now(UTC).replace(microsecond=0)
    machine = fleet.machines(fleet.machine_pool())[0]
    machine["metadata"]["deletionTimestamp"] = stamp(now)
    set_condition(machine, "Deleting", "True", "DrainingNode", since=stamp(now))
    local = mirrored().load(fleet.objects, now)

    for seconds, late in ((899, False), (900, True)):
        local.commit(now + timedelta(seconds=seconds))
        assert (api(viewer, POOL)["health"] == "degraded") is late
        assert api(viewer, "machines?attention=true")["count"] == late
