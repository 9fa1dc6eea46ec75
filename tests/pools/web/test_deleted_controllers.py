"""A provider's controller that is deleted, and who is told of one that is down. On a real API server."""

import pytest
from django.test import Client

from capi_dashboard.doctor.controllers import controllers as doctor
from pools.fleet.connections import mirror, redis_client
from pools.fleet.seen_controllers import stored_controllers
from tests.support.cluster import running_cluster
from tests.support.controllers import deployment, impatient  # noqa: F401
from tests.support.objects import Fleet, ago
from tests.support.pages import text_of
from tests.support.people import signed_in
from tests.support.planning import levels, plan_on
from tests.support.waiting import wait_for
from topology.controllers.checking import DEPLOYMENTS

pytestmark = [pytest.mark.server, pytest.mark.usefixtures("impatient")]

PAGES = ["/", "/clusters", "/machines", "/problems", "/rollouts", "/wall/content", "/wall/rollouts/content"]


@pytest.fixture
def server():
    with running_cluster() as server:
        server.warm_up()
        yield server


def stop_provider(server, provider):
    """Installs it with no ready Pod, and returns the path of its Deployment."""
    namespace = server.new_namespace()
    server.client.create(DEPLOYMENTS, namespace, deployment(provider, namespace=namespace), field_manager="t")
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/manager"
    condition = {"type": "Available", "status": "False", "lastTransitionTime": ago(hours=1)}
    server.request("PATCH", f"{path}/status", {"status": {"conditions": [condition]}})
    return path


def load(server, *names):
    fleet = Fleet(namespace=server.new_namespace())
    for name in names:
        fleet.last = fleet.deployment(name, **({"machine_kind": "AWSMachine"} if name == "cloud" else {}))
        fleet.last["metadata"]["labels"]["pool"] = name
    server.load(fleet.objects)
    return fleet


def healths(reader: Client):
    return {each["name"]: each["health"] for each in reader.get("/api/v1/pools").json()["items"]}


def controllers(reader: Client):
    found = reader.get("/api/v1/managements").json()["items"][0]["controllers"]
    return {each["provider"]: each["state"] for each in found}


def test_it_stays_down_while_its_kinds_are_in_use(server, mirror_of):
    fleet, viewer = load(server, "web", "cloud"), signed_in("viewer")
    paths = [stop_provider(server, each) for each in ("infrastructure-aws", "infrastructure-gcp")]
    worker = mirror_of(server)
    assert controllers(viewer) == {"infrastructure-aws": "down", "infrastructure-gcp": "down"}

    for path in paths:
        server.request("DELETE", path)
    wait_for(lambda: [bool(each.gone) for each in stored_controllers("local")] == [True])

    def check():
        assert controllers(viewer) == {"infrastructure-aws": "down"}
        assert healths(viewer) == {"cloud": "unknown", "web": "healthy"}
        assert "Its Deployment is gone" in text_of(viewer.get("/managements/local"))

    check()
    worker.stop()
    redis_client().flushdb()
    assert levels(plan_on(server.client, "scale", fleet.last, replicas=4))["controller-down"] == "warn"
    assert [each.fix[:11] for each in doctor("local") if each.level == "fail"] == ["Install the"]
    mirror_of(server)
    check()

    for raw in fleet.objects:
        if raw["metadata"]["name"].startswith("cloud"):
            server.delete(raw["kind"], fleet.namespace, raw["metadata"]["name"])
    wait_for(lambda: stored_controllers("local") == ())
    assert controllers(viewer) == {} and mirror().status("local").controllers_unchecked


def test_only_readers_whose_pools_depend_on_it_are_told(server, mirror_of):
    with_aws, without = load(server, "web", "cloud"), load(server, "other")
    stop_provider(server, "infrastructure-aws")
    mirror_of(server)
    everything = signed_in("viewer")
    owner, neighbour = (signed_in("viewer", f"local/{each.namespace}") for each in (with_aws, without))

    def told(reader, query=""):
        return {"Controller down" in text_of(reader.get(page + query, follow=True)) for page in PAGES}

    assert (told(everything), told(owner), told(neighbour)) == ({True}, {True}, {False})
    assert (controllers(owner), controllers(neighbour)) == ({"infrastructure-aws": "down"}, {})
    assert 'provider="infrastructure-aws"' not in neighbour.get("/metrics").text
    assert "not checked" not in text_of(neighbour.get("/")) + text_of(neighbour.get("/managements/local"))
    assert "Nothing needs attention" in text_of(neighbour.get("/wall/content"))
    assert told(everything, "?selector=pool=cloud") == {True}
    assert told(everything, "?selector=pool=web") == {False}

    def problems(query):
        found = everything.get(f"/api/v1/problems{query}").json()
        return [each["code"] for each in found["items"]], len(found["unrecorded"])

    wait_for(lambda: problems("") == (["controller-down"], 0))
    assert problems("?selector=pool!=web") == (["controller-down"], 0)
    assert problems("?selector=pool!=cloud") == ([], 0)
