import pytest

from tests.support.objects import NOW, Fleet
from topology.records import PoolKey, Workload, read, read_node

AWS_ID = "aws:///eu-west-1a/i-0abc123def4567890"
AZURE_ID = (
    "azure:///subscriptions/s/resourceGroups/RG/providers/C/virtualMachineScaleSets/Api/virtualMachines/7"
)
NODE = "ip-10-9-8-7.eu-west-1.compute.internal"


def everything(management, namespace):
    return True


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.deployment("web", 3)
    fleet.machine_pool("api", "AzureMachinePool", replicas=1)
    fleet.machine_pool("eks", "AWSManagedMachinePool", replicas=2)
    machine = fleet.find("Machine", "web-a-1")
    machine["spec"]["providerID"] = AWS_ID
    machine["status"]["nodeRef"]["name"] = NODE
    machine["status"]["addresses"] = [{"type": "InternalIP", "address": a} for a in ("10.9.8.7", "fd00::7")]
    fleet.find("Machine", "web-a-2")["status"]["addresses"][0]["address"] = "10.9.8.77"
    fleet.find("Machine", "api-0")["spec"]["providerID"] = AZURE_ID
    return fleet


@pytest.mark.parametrize(
    "text",
    [
        *("web-a-1", NODE, "10.9.8.7", "fd00::7", AWS_ID, "i-0abc123def4567890", NODE.upper()),
        *("  10.9.8.7\n", '"10.9.8.7",', "\u201cweb-a-1\u201d", "`web-a-1`.", "\u00a0'web-a-1'\u200b"),
        *("10.9.8.7:9100", "[fd00::7]:9100", "https://10.9.8.7:10250/metrics"),
        *(f"node/{NODE}", "machine.cluster.x-k8s.io/web-a-1"),
    ],
)
def test_what_an_alert_gives_is_one_exact_match(reader, writing, fleet, text):
    writing(fleet)
    found = reader.search(text, everything)
    hit = found.hits[0]
    assert (found.exact, hit.exact) == (1, True)
    assert (hit.kind, hit.management, hit.name, hit.cluster) == ("Machine", "east", "web-a-1", "shop")
    assert hit.pool == PoolKey("default", "machinedeployment", "web")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0ABC123", [("web-a-1", "i-0abc123def4567890", False)]),
        ("10.9.8.7", [("web-a-1", "10.9.8.7", True), ("web-a-2", "10.9.8.77", False)]),
        ("10.9.8.", [("web-a-1", "10.9.8.7", False), ("web-a-2", "10.9.8.77", False)]),
        ("api_7", [("api-0", "Api_7", True)]),
        (AZURE_ID.lower(), [("api-0", AZURE_ID, True)]),
        ("shop", [("shop", "shop", True)]),
        ("ap", [("api", "api", False), ("api-0", "api-0", False)]),
        *((text, []) for text in ("", ' "" ', ".*", "web-a-1\tweb", "w" * 100_000)),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_hits_say_what_matched_best_first(reader, writing, fleet, text, expected):
    writing(fleet)
    assert [(hit.name, hit.matched, hit.exact) for hit in reader.search(text, everything).hits] == expected


@pytest.mark.parametrize("text", ["aws:///eu-west-1a/i-eks-1", "i-eks-1", "eks-1"])
def test_instances_of_a_pool_without_machines_are_found(reader, writing, fleet, text):
    writing(fleet)
    found = reader.search(text, everything)
    assert (found.exact, found.hits[0].kind, found.hits[0].pool.name) == (1, "Instance", "eks")


def test_a_workload_clusters_node_is_found_by_its_address(reader, writing, fleet):
    node = {
        "metadata": {"name": "eks-1"},
        "spec": {"providerID": "aws:///eu-west-1a/i-eks-1"},
        "status": {"addresses": [{"type": "InternalIP", "address": "192.168.4.4"}]},
    }
    writer = writing(fleet)
    writer.apply(
        [
            read_node(node, "default", "shop"),
            Workload(meta=Workload.meta_for("default", "shop"), state="live"),
        ]
    )
    writer.commit(NOW)
    for text in ("192.168.4.4", "eks-1"):
        assert [(hit.kind, hit.name) for hit in reader.search(text, everything).hits] == [
            ("Instance", "eks-1")
        ]


def test_an_orphan_is_found_once_until_it_is_deleted(reader, writing, fleet):
    stray = fleet.machine(fleet.cluster, "stray", {})
    writer = writing(fleet)
    (hit,) = reader.search("stray", everything).hits
    assert (hit.kind, hit.pool) == ("Machine", ("default", "machines", "shop"))

    writer.remove(read(stray).ref)
    writer.commit(NOW)
    assert [hit.kind for hit in reader.search("stray", everything).hits] == ["DockerMachine"]
    writer.remove(read(fleet.infra(stray)).ref)
    writer.commit(NOW)
    assert reader.search("stray", everything).count == 0


def test_scope_is_applied_before_the_limit_and_the_counts(reader, writing):
    fleets = [Fleet(namespace=namespace) for namespace in ("a", "z")]
    for fleet in fleets:
        fleet.deployment("web", 5)
    writing(*fleets)
    writing(*fleets, name="west")

    found = reader.search("web", lambda *where: where == ("west", "z"), limit=2)

    assert [(hit.management, hit.namespace, hit.name) for hit in found.hits] == [
        ("west", "z", "web"),
        ("west", "z", "web-a-0"),
    ]
    assert (found.count, found.exact) == (6, 1)
