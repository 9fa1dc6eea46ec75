"""A small cluster on a real API server, and an operator who acts on it through the JSON API."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from capi_dashboard.demo import keys
from pools.actions.models import Action
from pools.worker.actions import advance_action
from tests.support.people import bearer
from tests.support.proxy import proxy_before
from tests.support.simulation import ClusterBuilder, new_world, simulate

LONG_AGO = timedelta(days=30)


class Scene:
    """The simulated controllers and the worker move only when a test tells them to."""

    def __init__(self, server, namespace, proxy):
        self.server, self.namespace, self.proxy = server, namespace, proxy
        self.headers = bearer("operator", name="deploys")
        self.kind = self.name = self.controllers = None

    def deployment(self, replicas=4):
        return self._build("docker", lambda cluster: cluster.deployment("web", replicas))

    def machine_pool(self, replicas=3, provider="docker"):
        return self._build(provider, lambda cluster: cluster.machine_pool("api", replicas))

    def topology(self, **replicas):
        """A deployment for each entry. The scene's pool is the first."""
        world = new_world(self.namespace)
        entries = [{"class": "general", "name": name, "replicas": count} for name, count in replicas.items()]
        ClusterBuilder(world, "shop").topology(1, entries)
        self.controllers = simulate(self.server, world)
        self.kind, self.name = "MachineDeployment", self.generated(entries[0]["name"])
        return self

    def generated(self, entry):
        found = (each["metadata"] for each in self.server.list("MachineDeployment", self.namespace))
        return next(each["name"] for each in found if each["labels"][keys.TOPOLOGY_DEPLOYMENT] == entry)

    def _build(self, provider, add_pool):
        world = new_world(self.namespace)
        cluster = ClusterBuilder(world, "shop", provider)
        cluster.control_plane(1)
        pool = add_pool(cluster)
        self.kind, self.name = pool["kind"], pool["metadata"]["name"]
        self.controllers = simulate(self.server, world)
        return self

    # What is on the server.

    @property
    def pool(self):
        return self.server.get(self.kind, self.namespace, self.name)

    @property
    def replicas(self):
        return self.pool["spec"]["replicas"]

    def machines(self):
        return [each["name"] for each in self._members()]

    def marked(self):
        return [each["name"] for each in self._members() if keys.MARK in each.get("annotations", {})]

    def deleting(self):
        return [each["name"] for each in self._members() if "deletionTimestamp" in each]

    def _members(self):
        found = (each["metadata"] for each in self.server.list("Machine", self.namespace))
        labels = (keys.DEPLOYMENT_NAME, keys.POOL_NAME)
        return [each for each in found if self.name in map(each["labels"].get, labels)]

    def change(self, changes):
        self.server.patch(self.kind, self.namespace, self.name, changes)

    def annotate(self, key, value="", machine=None):
        kind, name = ("Machine", machine) if machine else (self.kind, self.name)
        self.server.patch(kind, self.namespace, name, {"metadata": {"annotations": {key: value}}})

    # What people do.

    def post(self, path, body=None, headers=None):
        client = Client(headers=headers or self.headers)
        return client.post(f"/api/v1/actions{path}", body or {}, "application/json")

    def ask(self, action, *machines, headers=None, pool=None, **params):
        target = (
            {"kind": "machine", "names": machines}
            if machines
            else {"kind": self.kind, "name": pool or self.name}
        )
        target |= {"management": "local", "namespace": self.namespace}
        return self.post("", {"action": action, "target": target, "params": params}, headers)

    def plan(self, *arguments, **options):
        response = self.ask(*arguments, **options)
        assert response.status_code == 200, response.json()
        assert response.json()["allowed"], response.json()["guards"]
        return response.json()

    def confirm(self, plan, headers=None, **answers):
        codes = [guard["code"] for guard in plan["guards"]]
        right = {"reason": "Disk errors", "confirm": plan["confirm"], "acknowledge": codes}
        return self.post(f"/{plan['id']}/confirm", right | answers, headers)

    def do(self, *arguments, **options):
        plan = self.plan(*arguments, **options)
        response = self.confirm(plan, options.get("headers"))
        assert response.status_code == 200, response.json()
        return plan

    def propose(self, action, *machines, headers, via="cluster", **params):
        plan = self.ask(action, *machines, headers=headers, **params).json()
        response = self.post(f"/{plan['id']}/propose", {"reason": "For the sale", "via": via}, headers)
        assert response.status_code == 200, response.json()
        return response.json()

    def approve(self, plan, headers, **answers):
        right = {"confirm": plan["confirm"], "acknowledge": [guard["code"] for guard in plan["guards"]]}
        return self.post(f"/{plan['id']}/approve", right | answers, headers)

    def read(self, plan, headers=None):
        return Client(headers=headers or self.headers).get(f"/api/v1/actions/{plan['id']}").json()

    # What the worker does.

    def logged(self, plan):
        return Action.objects.get(pk=plan["id"])

    def age(self, plan, *fields):
        Action.objects.filter(pk=plan["id"]).update(**dict.fromkeys(fields, timezone.now() - LONG_AGO))

    def work(self, plan):
        """One pass by a worker, as if the action were due or its lease had expired."""
        Action.objects.filter(pk=plan["id"], due__isnull=False).update(due=timezone.now())
        advance_action(plan["id"])
        return self.logged(plan)

    def finish(self, plan):
        for _ in range(20):
            self.controllers.settle()
            if not (action := self.work(plan)).due:
                return action
        raise AssertionError(f"Still {action.state}: {action.outcome}")

    def timeline(self, plan):
        return [entry.code for entry in self.logged(plan).timeline.all()]


@contextlib.contextmanager
def _scene_on(server, namespace, settings, tmp_path):
    with proxy_before(server, tmp_path) as proxy:
        settings.KUBECONFIG, settings.CONTEXTS = str(proxy.kubeconfig), ["local"]
        yield Scene(server, namespace, proxy)


@pytest.fixture
def scene(api_server, namespace, settings, tmp_path, transactional_db):
    with _scene_on(api_server, namespace, settings, tmp_path) as made:
        yield made


@pytest.fixture
def any_scene(any_api_server, namespace, settings, tmp_path, transactional_db):
    """The scene on each API version and each set of CRDs."""
    with _scene_on(any_api_server, namespace, settings, tmp_path) as made:
        yield made


def code(response):
    return response.status_code, response.json()["error"]["code"]


def at_once(*calls):
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(run, calls))


def succeed(scene, *arguments, **options):
    action = scene.finish(scene.do(*arguments, **options))
    assert action.state == "succeeded", action.outcome
