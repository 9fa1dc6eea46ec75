"""Stopped controllers and dead webhooks, from a real API server to pages, metrics and plans."""

import pytest

from capi_dashboard.demo import crds
from capi_dashboard.demo.kinds import INFRASTRUCTURE, Kind
from capi_dashboard.doctor.controllers import controllers as doctor
from pools.actions.planning.outcomes import verify
from pools.fleet.connections import mirror, redis_client
from tests.support import planning
from tests.support.cluster import running_cluster
from tests.support.controllers import (
    SECRET,
    dead_admission_webhook,
    dead_webhook,
    impatient,  # noqa: F401
    running_controller,
)
from tests.support.mirroring import everything_in
from tests.support.objects import Fleet
from tests.support.pages import links_of, text_of
from tests.support.people import signed_in
from tests.support.planning import guard, levels
from tests.support.waiting import wait_for
from topology.controllers import liveness
from topology.mirror import freshness, stream
from topology.providers import BUILT_IN

pytestmark = pytest.mark.usefixtures("impatient")

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
READ_FLEET = {
    "apiGroups": [f"{part}cluster.x-k8s.io" for part in ("", "addons.", "controlplane.", "infrastructure.")],
    "resources": ["*"],
    "verbs": ["get", "list", "watch"],
}


@pytest.fixture
def viewer(transactional_db):
    return signed_in("viewer")


@pytest.fixture
def shop(api_server, namespace):
    fleet = Fleet(namespace=namespace)
    fleet.web = fleet.deployment("web")
    api_server.load(fleet.objects)
    return fleet


def plan(server, action, target, **params):
    return planning.plan_on(server.client, action, target, **params)


def management(viewer):
    return viewer.get("/api/v1/managements").json()["items"][0]


def states(viewer):
    return [each["state"] for each in management(viewer)["controllers"]]


def healths(viewer):
    return {each["name"]: each["health"] for each in viewer.get("/api/v1/pools").json()["items"]}


def test_a_controller_that_hangs_is_seen_everywhere_and_so_is_its_return(
    api_server, namespace, shop, mirror_of, viewer, monkeypatch
):
    # The patience is short only while the leader hangs, so that a slow renewal is not taken for that.
    short = liveness.START_SECONDS
    monkeypatch.setattr(liveness, "START_SECONDS", 600)
    with running_controller(api_server, namespace) as leader:
        worker = mirror_of(api_server, namespace).catch_up()
        assert (states(viewer), healths(viewer)) == (["running"], {"web": "healthy"})
        assert [(each.level, "v1.14.0" in each.message) for each in doctor("local")] == [("ok", True)]
        wait_for(lambda: all(each.reason == "not installed" for each in mirror().status("local").unseen))
        before, enough = mirror().status("local"), leader.renewals + 5
        wait_for(lambda: leader.renewals > enough)
        after = mirror().status("local")
        assert (after.revision, after.controllers) == (before.revision, before.controllers)

        replacing = plan(api_server, "replace", shop.machines(shop.web)[0])
        leader.hung, liveness.START_SECONDS = True, short
        wait_for(lambda: healths(viewer) == {"web": "unknown"})
        wait_for(
            lambda: (
                "(manager) is down"
                in verify(api_server.client, replacing, profiles=BUILT_IN, overdue=False).message
            )
        )
        fleet = viewer.get("/")
        assert text_of(fleet).count("Controller down") == 1 and fleet.text.count('id="alarm-') == 1
        assert "Its Pod is ready, but does not renew" in text_of(viewer.get("/managements/local"))
        pool = viewer.get(f"/pools/local/{namespace}/machinedeployment/web")
        assert "/managements/local#controllers" in links_of(pool, within="findings")
        assert 'state="down",version="v1.14.0"} 1.0' in viewer.get("/metrics").text
        assert [each.level for each in doctor("local")] == ["fail"]
        assert levels(plan(api_server, "replace", shop.machines(shop.web)[0]))["controller-down"] == "block"
        assert "controller-down" not in levels(plan(api_server, "pause", shop.web))
        assert SECRET not in everything_in(redis_client())
        outsider = signed_in("viewer", "local/elsewhere")
        assert states(outsider) == [] and "Controller down" not in text_of(outsider.get("/"))

        worker.stop()
        assert states(viewer) == ["down"]
        mirror_of(api_server, namespace)
        assert healths(viewer) == {"web": "unknown"}

        leader.hung, liveness.START_SECONDS = False, 600
        wait_for(lambda: healths(viewer) == {"web": "healthy"})
        assert "Controller down" not in text_of(viewer.get("/"))
        assert "controller-down" not in levels(plan(api_server, "scale", shop.web, replicas=4))


def test_a_provider_that_is_down_affects_only_its_own_kinds(api_server, namespace, shop, mirror_of, viewer):
    cloud = shop.deployment("cloud", machine_kind="AWSMachine")
    api_server.load(shop.objects)
    with running_controller(api_server, namespace, "infrastructure-aws") as leader:
        leader.hung = True
        wait_for(
            lambda: levels(plan(api_server, "scale", cloud, replicas=4)).get("controller-down") == "warn"
        )
        assert "controller-down" not in levels(plan(api_server, "scale", shop.web, replicas=4))
        mirror_of(api_server, namespace)
        assert healths(viewer) == {"cloud": "unknown", "web": "healthy"}
        graph = text_of(viewer.get(f"/pools/local/{namespace}/machinedeployment/cloud"))
        assert "AWSMachine · Unknown" in graph and "AWSMachine · Ready" not in graph


def test_without_the_permission_pools_keep_their_health_and_the_page_says_so(
    api_server, namespace, shop, mirror_of, viewer
):
    with running_controller(api_server, namespace) as leader:
        leader.hung = True
        mirror_of(api_server, namespace, kubeconfig=api_server.user(namespace, [READ_FLEET]))
        wait_for(lambda: healths(viewer) == {"web": "healthy"})
        page = text_of(viewer.get("/managements/local"))
        assert "Controllers are not checked" in page and "may not list Deployments" in page
        assert states(viewer) == []
        (advice,) = doctor("local")
        assert advice.level == "warn" and "resources: [leases]" in advice.fix


def test_a_dead_admission_webhook_is_named_and_blocks_only_what_needs_it(api_server, shop):
    with dead_admission_webhook(api_server, shop.web):
        refusal = guard(plan(api_server, "scale", shop.web, replicas=4), "webhook-failing")
        assert plan(api_server, "pause", shop.cluster).allowed
    assert refusal.level == "block"
    assert "validation.example.com" in refusal.message and "connection refused" in refusal.message
    assert "again" not in refusal.instead


@pytest.mark.server
def test_a_dead_conversion_webhook_affects_only_the_pools_that_need_its_kind(mirror_of, viewer, monkeypatch):
    monkeypatch.setattr(freshness, "BLIP", 0.2)
    monkeypatch.setattr(freshness, "GIVE_UP_WAITING", 0.5)
    monkeypatch.setattr(stream, "LONGEST_DELAY", 1.0)
    with running_cluster() as server, dead_webhook(server) as webhook:
        definition = crds.definition(Kind("ExampleMachine", INFRASTRUCTURE, "v1beta1"), "v1beta2")
        (version,) = definition["spec"]["versions"]
        definition["spec"]["versions"].append(
            version | {"name": "v1alpha1", "served": False, "storage": False}
        )
        server.install(definition, Kind("ExampleMachineTemplate", INFRASTRUCTURE, "v1beta2"))
        fleet = Fleet(namespace=server.new_namespace())
        other, example = fleet.deployment("other"), fleet.deployment("example", machine_kind="ExampleMachine")
        # Stored in an old version, so that reading them needs a conversion.
        for raw in fleet.objects:
            if raw["kind"] == "ExampleMachine":
                raw["apiVersion"] = f"{INFRASTRUCTURE}/v1alpha1"
        server.load(fleet.objects)
        worker = mirror_of(server, fleet.namespace)
        wait_for(lambda: healths(viewer) == {"example": "healthy", "other": "healthy"})

        def convert(strategy, config):
            conversion = {"strategy": strategy, "webhook": config}
            server.request(
                "PATCH", f"{CRDS}/{definition['metadata']['name']}", {"spec": {"conversion": conversion}}
            )

        def is_isolated():
            return healths(viewer) == {"example": "unknown", "other": "healthy"}

        convert("Webhook", {"clientConfig": webhook, "conversionReviewVersions": ["v1"]})
        wait_for(is_isolated)
        page = text_of(viewer.get(f"/pools/local/{fleet.namespace}/machinedeployment/example"))
        assert "The conversion webhook for ExampleMachine objects fails" in page
        assert "connection refused" in page and "permissions to grant" not in page
        assert management(viewer)["state"] == "live"
        assert levels(plan(server, "scale", example, replicas=4))["webhook-failing"] == "block"
        assert plan(server, "scale", other, replicas=4).allowed

        worker.stop()
        mirror_of(server, fleet.namespace)
        assert is_isolated()
        convert("None", None)
        wait_for(lambda: healths(viewer) == {"example": "healthy", "other": "healthy"})
