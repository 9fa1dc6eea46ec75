import pytest

from tests.support.objects import annotate
from tests.support.people import bearer
from topology.records import keys

WORKERS = "pools/local/default/machinepool/workers"


@pytest.fixture
def get(client, db):
    headers = bearer("viewer")
    return lambda path: client.get(f"/api/v1/{path}", headers=headers)


def pick(item, *names):
    return tuple(item[name] for name in names)


def test_managements_say_how_fresh_they_are(get, local, mirrored):
    mirrored("second").fail("Connection refused.")
    items = get("managements").json()["items"]
    assert [pick(each, "name", "state", "message") for each in items] == [
        ("local", "live", ""),
        ("second", "unreachable", "Connection refused."),
    ]
    assert get("pools").json()["not_live"] == ["second"]


def test_a_pool_has_its_health_findings_and_rollout(get, local):
    pool = get(WORKERS).json()
    assert pick(pool, "management", "namespace", "kind", "name", "cluster") == (
        "local",
        "default",
        "machinepool",
        "workers",
        "shop",
    )
    assert pick(pool, "desired", "ready", "health") == (4, 3, "degraded")
    assert pick(pool["rollout"], "state", "updated", "total") == ("idle", 4, 4)
    assert pool["findings"][0]["code"] == "node-not-ready"
    assert pool["findings"][0]["subject"] == {"kind": "Machine", "namespace": "default", "name": "workers-2"}
    assert get("pools").json()["items"][0] == pool


def test_lists_take_limit_and_offset(get, local):
    answer = get("pools?sort=name&limit=2&offset=1").json()
    assert ([each["name"] for each in answer["items"]], answer["count"]) == (["eks", "web"], 4)


@pytest.mark.parametrize(
    "path",
    [
        "pools?limit=1001",
        "pools?offset=-1",
        "pools?sort=colour",
        "pools?health=degarded",
        "search",
        "search?q=+",
    ],
)
def test_bad_parameters_are_refused_by_name(get, local, path):
    answer = get(path)
    assert answer.status_code == 422
    assert answer.json()["error"]["message"].startswith(path.partition("?")[2].partition("=")[0] or "q")


def test_machines_say_what_is_ready_marked_and_outdated(get, shop, mirrored):
    annotate(shop.find("Machine", "workers-0"), keys.MARK, "false")
    del shop.find("AzureMachinePoolMachine", "workers-1")["status"]["latestModelApplied"]
    mirrored().load(shop.objects)
    items = get(f"{WORKERS}/machines").json()["items"]
    assert pick(items[0], "name", "node", "provider_id") == ("workers-0", "workers-0", "cloud:///workers-0")
    assert [pick(each, "ready", "marked", "up_to_date") for each in items[:3]] == [
        (True, True, True),
        (True, False, False),
        (False, False, True),
    ]


def test_stale_data_is_unknown(get, local):
    local.fail()
    assert {each["health"] for each in get("pools").json()["items"]} == {"unknown"}
    assert {each["ready"] for each in get(f"{WORKERS}/machines").json()["items"]} == {None}


def test_machines_of_a_paused_cluster_are_not_vouched_for(get, shop, mirrored):
    shop.cluster["spec"]["paused"] = True
    mirrored().load(shop.objects)
    assert [each["ready"] for each in get(f"{WORKERS}/machines").json()["items"]] == [None, None, False, None]


def test_the_graph_is_ungrouped(get, local):
    graph = get(f"{WORKERS}/graph").json()
    nodes = {node["id"]: pick(node, "kind", "name") for node in graph["nodes"]}
    edges = {(nodes[edge["source"]], nodes[edge["target"]]) for edge in graph["edges"]}
    assert (("MachinePool", "workers"), ("AzureMachinePool", "workers")) in edges
    for name in ("workers-0", "workers-1", "workers-2", "workers-3"):
        assert (("MachinePool", "workers"), ("Machine", name)) in edges
        assert (("Machine", name), ("AzureMachinePoolMachine", name)) in edges


def test_search_finds_a_machine_by_its_address(get, shop, local):
    address = shop.find("Machine", "web-a-1")["status"]["addresses"][0]["address"]
    hit = get(f"search?q={address}").json()["items"][0]
    assert pick(hit, "kind", "management", "namespace", "name", "exact") == (
        "machine",
        "local",
        "default",
        "web-a-1",
        True,
    )
