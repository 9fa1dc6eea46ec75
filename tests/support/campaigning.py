"""Simulated clusters on a real API server, and an operator who runs campaigns over them through the API."""

from datetime import timedelta

import pytest
from django.utils import timezone

from capi_dashboard.demo.keys import AUTOSCALER_MAX, AUTOSCALER_MIN
from capi_dashboard.demo.world import World
from pools.actions.models import Action
from pools.campaigns.models import Campaign, CampaignStep
from pools.worker.actions import advance_action
from pools.worker.campaigns import advance_campaign
from tests.support.people import signed_in
from tests.support.proxy import proxy_before
from tests.support.simulation import ClusterBuilder, new_world, settle, simulate

OLD, NEW = "v1.33.4", "v1.33.9"
WORKERS = [{"selector": "!cluster.x-k8s.io/control-plane,tier=web"}]
LONG_AGO = "2020-01-01T00:00:00Z"
FLUX = {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
BOUNDS = {AUTOSCALER_MIN: "1", AUTOSCALER_MAX: "5"}


def in_hours(hours):
    return (timezone.now() + timedelta(hours=hours)).isoformat()


def build(
    world: World, name, *, version=OLD, provider="docker", topology=False, pool=None, image="", **labels
):
    """A control plane of one machine, and two workers. With `pool`, the options of their MachinePool.

    A topology gives its workers their `image` by the variable workerImage.
    """
    cluster = ClusterBuilder(world, name, provider, version)
    cluster.cluster["metadata"]["labels"] = cluster.cluster["metadata"]["labels"] | labels
    if topology:
        cluster.topology(
            1,
            [{"class": "general", "name": "web", "replicas": 2}],
            **({"workerImage": image} if image else {}),
        )
    else:
        cluster.control_plane(1)
        add = cluster.deployment if pool is None else cluster.machine_pool
        add("web", 2, image=image, **pool or {})
    return cluster


def objects_of(namespace="default", **clusters):
    world = new_world(namespace)
    for name, options in clusters.items():
        build(world, name, **options)
    settle(world)
    return list(world.everything())


def post(client, path, body=None):
    return client.post(f"/api/v1/campaigns{path}", body or {}, "application/json")


def preview(client, change=None, waves=({"selector": ""},), **more):
    reply = post(
        client, "", {"name": "Patch", "change": change or {"versions": [NEW]}, "waves": waves, **more}
    )
    assert reply.status_code == 200, reply.text
    return reply.json()


def checked(client, plan):
    """The preview once a worker has made its checks."""
    while plan["checking"]:
        assert Campaign.objects.filter(pk=plan["id"], due__isnull=False).update(due=timezone.now())
        advance_campaign(plan["id"])
        plan = client.get(f"/api/v1/campaigns/{plan['id']}").json()
    return plan


def confirm(client, plan, **answers):
    right = {"reason": "CVE", "confirm": plan["confirm"], "acknowledge": plan["to_acknowledge"]}
    return post(client, f"/{plan['id']}/confirm", right | answers)


class Estate:
    """The simulated controllers, the mirror and the worker move only when a test tells them to."""

    def __init__(self, server, namespace, proxy, mirror):
        self.server, self.namespace, self.proxy, self.mirror = server, namespace, proxy, mirror
        self.operator = signed_in("operator", name="dana")
        self.id = self.controllers = None
        self.kinds = set()
        mirror.store()

    def make(self, **clusters):
        world = new_world(self.namespace)
        for name, options in clusters.items():
            build(world, name, **options)
        self.controllers = simulate(self.server, world)
        self.kinds = {each["kind"] for each in world.everything()}
        return self.refresh()

    def refresh(self):
        self.mirror.load([each for kind in self.kinds for each in self.server.list(kind, self.namespace)])
        self.mirror.store()
        return self

    def change(self, kind, name, patch):
        self.server.patch(kind, self.namespace, name, patch)
        self.refresh()

    def version_of(self, name):
        return self.server.get("MachineDeployment", self.namespace, name)["spec"]["template"]["spec"][
            "version"
        ]

    def machines(self):
        return {each["metadata"]["name"] for each in self.server.list("Machine", self.namespace)}

    def start(self, *arguments, **options):
        plan = checked(self.operator, preview(self.operator, *arguments, **options))
        reply = confirm(self.operator, plan)
        assert reply.status_code == 200, (reply.text, plan["skipped"])
        self.id = plan["id"]
        return plan

    def control(self, verb, client=None, **body):
        return post(client or self.operator, f"/{self.id}/{verb}", {"reason": "Because"} | body)

    def shown(self):
        return self.operator.get(f"/api/v1/campaigns/{self.id}").json()

    def work_on_actions(self):
        for action in Action.objects.filter(due__isnull=False):
            Action.objects.filter(pk=action.pk).update(due=timezone.now())
            advance_action(str(action.pk))

    def work(self):
        """One pass over each action and then the campaign, as if every claim and pause had run out."""
        self.work_on_actions()
        self.mirror.beat()
        Campaign.objects.filter(due__isnull=False).update(due=timezone.now())
        CampaignStep.objects.update(not_before=None)
        advance_campaign(self.id)
        return self.shown()

    def play(self):
        """Lets the controllers and the worker take turns until the campaign is not running."""
        for _ in range(30):
            self.controllers.settle()
            shown = self.refresh().work()
            if shown["state"] != "running" and shown["code"] != "next":
                return shown
        raise AssertionError(shown)


def states(shown):
    return [step["state"] for step in shown["steps"]]


def only_workers(estate, *names):
    for name in names:
        estate.change("MachineDeployment", f"{name}-web", {"metadata": {"labels": {"tier": "web"}}})


def give_image(estate, cluster, image):
    """As kubectl or Git would, with a template of another name."""
    template = estate.server.get("AWSMachineTemplate", estate.namespace, f"{cluster}-web")
    template["metadata"] = {"name": f"{cluster}-{image}", "namespace": estate.namespace}
    template["spec"]["template"]["spec"]["ami"]["id"] = image
    estate.server.load([template])
    reference = {"infrastructureRef": {"name": f"{cluster}-{image}"}}
    estate.change("MachineDeployment", f"{cluster}-web", {"spec": {"template": {"spec": reference}}})


def in_git(estate, *names, labels=FLUX):
    for name in names:
        estate.change("MachineDeployment", f"{name}-web", {"metadata": {"labels": labels}})


@pytest.fixture
def estate(transactional_db, api_server, namespace, mirrored, tmp_path, monkeypatch):
    monkeypatch.setattr("topology.mirror.writer.HEARTBEAT_SECONDS", 0)
    with proxy_before(api_server, tmp_path) as proxy:
        mirror = mirrored("local", proxy)
        yield Estate(api_server, namespace, proxy, mirror)
