"""No page shows more than is known: an old Node as current, a doubtful count as none, a minor as a patch."""

import csv
from datetime import UTC, datetime

import pytest

from tests.support.objects import Fleet, ago, set_condition
from tests.support.pages import text_of
from tests.support.people import bearer
from topology.records import Workload, read_node

pytestmark = pytest.mark.django_db
NODE_PAGE = "/objects/local/default/node/node-0?in=machinepool/workers"


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def local(mirrored):
    return mirrored()


def load(local, fleet, *records):
    local.load([*fleet.objects, *records], now=datetime.now(UTC))


def workload(state):
    return Workload(meta=Workload.meta_for("default", "shop"), state=state)


def node_of(pool, **conditions):
    node = {"metadata": {"name": "node-0", "creationTimestamp": ago(days=9)}, "status": {}}
    node["spec"] = {"providerID": pool["spec"]["providerIDList"][0]}
    for type, status in ({"Ready": "True"} | conditions).items():
        set_condition(node, type, status)
    return read_node(node, "default", "shop")


@pytest.mark.parametrize("state", ["unreachable", "syncing"])
def test_a_node_that_cannot_be_read_is_shown_as_last_seen(viewer, local, fleet, state):
    load(local, fleet, node_of(fleet.machine_pool(kind="AWSManagedMachinePool")), workload("live"))
    live = text_of(viewer.get(NODE_PAGE))
    assert "Ready: yes" in live and "last seen" not in live.lower()

    local.put(workload(state))
    text = text_of(viewer.get(NODE_PAGE))
    assert "Ready: yes" not in text and "Ready: last seen yes" in text
    assert "Last seen: ready" in text and "cannot read this cluster's Nodes" in text


def test_a_node_is_last_seen_while_the_mirror_is_stale(viewer, local, fleet):
    load(local, fleet, node_of(fleet.machine_pool(kind="AWSManagedMachinePool")), workload("live"))
    local.fail()
    assert "Ready: last seen yes" in text_of(viewer.get(NODE_PAGE))


def test_a_node_last_seen_under_pressure_is_not_listed_as_ready(client, local, fleet):
    pool = fleet.machine_pool(kind="AWSManagedMachinePool", replicas=1)
    load(local, fleet, node_of(pool, MemoryPressure="True"), workload("unreachable"))
    (row,) = client.get("/api/v1/machines", headers=bearer("viewer")).json()["items"]
    assert (row["ready"], row["state"]) == (None, "unknown")


@pytest.mark.parametrize("halt", ["none", "probe", "pause"])
def test_a_machines_conditions_are_last_seen_when_nothing_refreshes_them(viewer, local, fleet, halt):
    fleet.deployment()
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False" if halt == "probe" else "True")
    fleet.cluster["spec"]["paused"] = halt == "pause"
    load(local, fleet)
    name = next(each["metadata"]["name"] for each in fleet.objects if each["kind"] == "Machine")
    text = text_of(viewer.get(f"/machines/local/default/{name}"))
    assert ("Node ready: yes" in text, "Node ready: last seen yes" in text) == (
        halt == "none",
        halt != "none",
    )


def cluster_counts(viewer):
    (cluster,) = viewer.get("/api/v1/clusters").json()["items"]
    (exported,) = csv.DictReader(
        viewer.get("/clusters?format=csv").getvalue().decode("utf-8-sig").splitlines()
    )
    assert exported["ready"] == str(cluster["ready"] or "")
    return cluster["ready"], cluster["confirmed"], cluster["ready_verified"]


def test_totals_count_an_unverified_pool_as_its_own_row_does(client, viewer, local, fleet):
    fleet.machine_pool(kind="AWSManagedMachinePool")
    load(local, fleet)
    assert cluster_counts(viewer) == (3, 0, False)
    for page in ("/clusters", "/"):
        assert "3 of 3 3 unverified" in text_of(viewer.get(page)), page
    lines = client.get("/metrics", headers=bearer("viewer")).text.splitlines()
    assert [each[-3:] for each in lines if each.startswith("capi_dashboard_pool_ready_")] == ["3.0", "0.0"]


@pytest.mark.parametrize("cause", ["unreachable", "stale"])
def test_totals_with_no_current_count_are_unknown_and_not_zero(viewer, local, fleet, cause):
    fleet.deployment()
    set_condition(fleet.cluster, "RemoteConnectionProbe", "False" if cause == "unreachable" else "True")
    load(local, fleet)
    if cause == "stale":
        local.fail()
    assert cluster_counts(viewer) == (None, 0, False)
    for page in ("/clusters", "/"):
        assert "? of 3 3 cannot be checked" in text_of(viewer.get(page)), page


def test_a_service_that_names_no_patch_is_neither_done_nor_behind(viewer, local, fleet):
    plane = fleet.add("controlplane.cluster.x-k8s.io", "AWSManagedControlPlane", "eks", {"version": "v1.34"})
    plane["status"] |= {"ready": True, "version": "1.34"}
    load(local, fleet)
    for target, status in (("v1.34.9", "unknown"), ("v1.34", "on")):
        (line,) = viewer.get("/api/v1/upgrade-report", {"version": target}).json()["items"]
        assert line["status"] == status
    assert "Patch not reported" in text_of(viewer.get("/rollouts/upgrade?version=v1.34.9"))
