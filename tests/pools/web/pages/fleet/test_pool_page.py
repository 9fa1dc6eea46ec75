import csv
import re

import pytest

from tests.support.objects import Fleet, annotate
from tests.support.pages import links_of, text_of
from topology.records import keys

WORKERS = "/pools/local/default/machinepool/workers"
CLUSTER, MACHINE = "/clusters/local/default/shop", "/machines/local/default/workers-2"


def machine_names(response):
    return [
        link.rpartition("/")[2] for link in links_of(response, "machines") if link.startswith("/machines/")
    ]


def test_it_counts_the_machines_itself_and_lists_the_broken_one_first(viewer, local):
    response = viewer.get(WORKERS)
    assert "Ready 3 of 4" in text_of(response)
    assert "Standard_D4s_v5" in text_of(response)
    assert machine_names(response) == ["workers-2", "workers-0", "workers-1", "workers-3"]


def test_it_says_who_controls_replicas(viewer, shop, mirrored):
    annotate(shop.find("MachinePool", "workers"), f"cluster.x-k8s.io{keys.AUTOSCALER_MAX}", "9")
    mirrored().load(shop.objects)
    assert "autoscaler" in text_of(viewer.get(WORKERS)).split("Who controls replicas")[1][:100]


def test_a_pool_without_machines_lists_what_is_known_and_says_why_that_is_all(viewer, local):
    text = text_of(viewer.get("/pools/local/default/machinepool/eks"))
    assert "eks Unverified" in text
    assert "aws:///eu-west-1a/i-eks-0" in text
    assert "has no Machines" in text
    assert "--workload local/default/shop=CONTEXT" in text


def test_every_vertex_of_the_graphs_opens(viewer, local):
    pages = [WORKERS, "/pools/local/default/machinepool/eks", "/clusters/local/default/shop"]
    links = {link for page in pages for link in links_of(viewer.get(page), "graph") if link.startswith("/")}
    kinds = {link.split("/")[4] for link in links if link.startswith("/objects/")}
    assert {"azuremachinepool", "azuremachinepoolmachine", "machineset", "node"} <= kinds
    assert {link: viewer.get(link).status_code for link in links} == dict.fromkeys(links, 200)


def test_the_graph_filters_to_problems(viewer, local):
    links = links_of(viewer.get("/clusters/local/default/shop?graph=problems"), "graph")
    assert {link for link in links if link.startswith(("/pools", "/machines"))} == {
        WORKERS,
        "/machines/local/default/workers-2",
    }


def test_a_pool_of_a_thousand_shows_a_page_of_them_worst_first(viewer, mirrored):
    fleet = Fleet()
    fleet.machine_pool(replicas=1000)
    annotate(fleet.find("Machine", "workers-500"), keys.MARK)
    mirrored().load(fleet.objects)
    response = viewer.get(WORKERS)
    assert (machine_names(response)[0], len(machine_names(response))) == ("workers-500", 25)
    assert "Select all 1,000 that match" in text_of(response)
    assert len(response.content) < 100_000
    assert len(machine_names(viewer.get(f"{WORKERS}?state=all&page=2"))) == 25
    assert machine_names(viewer.get(f"{WORKERS}?q=WORKERS-777")) == ["workers-777"]


def test_the_export_keeps_the_filter(viewer, local):
    rows = csv.DictReader(viewer.get(f"{WORKERS}?format=csv&state=ready").content.decode().splitlines())
    assert [row["name"] for row in rows] == ["workers-0", "workers-1", "workers-3"]


def test_a_pool_that_does_not_exist_is_not_found(viewer, local):
    assert viewer.get("/pools/local/default/machinedeployment/workers").status_code == 404
    assert viewer.get("/pools/elsewhere/default/machinepool/workers").status_code == 404


def test_a_machines_page_identifies_it(viewer, shop, local):
    text = text_of(viewer.get("/machines/local/default/workers-2"))
    address = shop.find("Machine", "workers-2")["status"]["addresses"][0]["address"]
    for fact in (
        address,
        "cloud:///workers-2",
        "v1.33.4",
        "AzureMachinePoolMachine",
        "kubelet has stopped reporting",
    ):
        assert fact in text


def test_an_open_page_sees_its_machine_go(viewer, shop, local):
    path = "/machines/local/default/workers-2"
    polling = {"X-Revision": viewer.get(path)["X-Revision"]}
    local.remove(shop.find("Machine", "workers-2"))
    assert "no longer exists" in text_of(viewer.get(path, headers=polling))
    assert viewer.get(path).status_code == 404


@pytest.mark.parametrize(("size", "rows"), [(19, 19), (40, 25)])
def test_a_healthy_pool_lists_its_machines(viewer, mirrored, size, rows):
    fleet = Fleet()
    fleet.machine_pool("workers", replicas=size)
    mirrored().load(fleet.objects)
    assert sum(link.startswith("/machines/") for link in links_of(viewer.get(WORKERS), "machines")) == rows


def test_an_infra_machine_links_to_its_machine_and_a_breadcrumb_to_its_namespace(viewer, local, shop):
    infra = shop.find("Machine", "workers-2")["spec"]["infrastructureRef"]
    page = f"/objects/local/default/{infra['kind'].lower()}/{infra['name']}"
    assert MACHINE in links_of(viewer.get(page))
    for path in (page, WORKERS, CLUSTER, MACHINE):
        assert "/?management=local&namespace=default" in links_of(viewer.get(path, {"q": "w"}))


@pytest.mark.parametrize(("kind", "name", "others"), [("MachinePool", "workers", 0), ("Cluster", "shop", 1)])
def test_a_freeze_shows_where_machines_are_chosen(viewer, mirrored, shop, kind, name, others):
    annotate(shop.find(kind, name), keys.FREEZE, "<b>Sale")
    mirrored().load(shop.objects)

    def badges(reply):
        return len(re.findall(r'title="[^"]*“&lt;b&gt;Sale”[^"]*">Frozen<', reply.text))

    assert badges(viewer.get("/machines?pool=workers")) == 4
    assert badges(viewer.get("/machines?q=web-a-0")) == others
    assert badges(viewer.get("/search?q=orkers-1")) == 1
    assert badges(viewer.post("/lookup", {"text": "workers-1 web-a-0"})) == 1 + others
