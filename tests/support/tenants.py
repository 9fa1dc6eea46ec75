"""Tenants that each have one of everything, to show that no route tells one of another."""

import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.test import Client

from pools.access.models import Token
from pools.campaigns.models import Campaign, Schedule
from pools.history.models import MachineLife
from pools.history.problems.models import Fault
from pools.history.rollouts.models import Rollout
from pools.notifications.models import Delivery
from tests.support.objects import CORE, Fleet, ago, put, set_condition
from tests.support.people import account, bearer, selecting
from tests.support.problems import kubelet_says
from tests.support.routes import scale
from topology.records import Unseen

_FLUX = {"kustomize.toolkit.fluxcd.io/name": "fleet", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}


class Tenant:
    """A cluster with a dead Node, a machine that is gone, a rollout, an action, a campaign and a token.

    Its Cluster has the label team=NAME. All else has team=home, as any team could label its own pools.
    """

    def __init__(self, mirror, server, namespace, name, replicas, version, class_namespace, now):
        self.scope, pool = f"{mirror.name}/{namespace}", f"{name}-workers"
        self.by_label = selecting(f"team={name}", self.scope)
        # It shares the home tenant's namespace, and so its class and what cannot be read there.
        self._is_guest = name == "hidden-rival"
        self.names = {"management": mirror.name, "namespace": namespace, "cluster": name, "pool": pool}
        self.words = f"the disk is {name.replace('-', ' ')}"
        fleet = Fleet(name, namespace)
        raw = fleet.machine_pool(pool, replicas=replicas)
        set_condition(fleet.machines(raw)[0], "NodeReady", "False")
        for each in fleet.objects:
            each["metadata"]["labels"]["team"] = name if each is fleet.cluster else "home"
        self._server = server
        server.load(fleet.objects)
        self._act(name)

        # Only in the mirror: a class may be shared with clusters of other namespaces.
        if not self._is_guest:
            fleet.add(CORE, "ClusterClass", "standard")["metadata"].pop("labels")
        put(fleet.cluster, "spec.topology.classRef", {"name": "standard", "namespace": class_namespace})
        meta = Unseen.meta_for("example.com", name, namespace)
        blind = Unseen(meta=meta, group="example.com", unseen_kind=name, reason="forbidden", message=name)
        # A cause of its own, since a shared problem has one ID for all who have a part in it.
        # It is hours old, so that its age reads the same from one minute to the next.
        kubelet_says(fleet.machines(raw)[0], now - timedelta(hours=3), self.words)
        gone = fleet.machine(raw, f"{pool}-gone", fleet.machines(raw)[0]["metadata"]["labels"])
        mirror.put(*fleet.objects, *[blind] * (not self._is_guest), now=now).store()
        mirror.remove(gone, fleet.infra(gone)).store()
        self.names["life"] = str(MachineLife.objects.get(name=f"{pool}-gone").id)
        self.mirror, self._machine, self._is_ready = mirror, fleet.machines(raw)[1], True
        put(raw, "spec.template.spec.version", version)
        mirror.put(raw).store()
        self.names["rollout"] = Rollout.objects.get(name=pool).id
        where = {"management": mirror.name, "namespace": namespace, "cluster": name}
        Delivery.objects.create(key=name, event=name, due=None, **where)
        self.names["problem"] = Fault.objects.filter(place__cluster=name).first().problem
        self._campaign(name, where)
        self.renew_access()

    def _campaign(self, name, where):
        """A paused one, on a pool that Flux applies."""
        intent = json.dumps({"name": name, "change": {"rollout": True}, "waves": [{"selector": ""}]})
        campaign = Campaign.objects.create(
            name=name, encoded_intent=intent, state="paused", author_id="token:0"
        )
        pool, flux = self.names["pool"], {"tool": "Flux", "kind": "Kustomization", "name": name}
        campaign.steps.create(
            number=1, wave=1, kind="machinepool", name=pool, verb="rollout", gitops=flux, **where
        )
        self.names["campaign"] = campaign.id
        repeats = json.loads(intent) | {"repeat": {"schedule": "0 2 * * mon", "time_zone": "UTC"}}
        schedule = Schedule.objects.create(
            name=name,
            encoded_intent=json.dumps(repeats),
            owner_id="token:0",
            clusters=[list(where.values())],
            next_at="2100-01-04T02:00Z",
        )
        left_out = where | {"name": pool, "code": "over-cap", "message": name}
        schedule.runs.create(
            at=schedule.created_at, outcome="started", campaign=campaign, encoded_omissions=[left_out]
        )
        self.names["schedule"] = schedule.id

    def _act(self, name):
        self._script = Client(headers=bearer("operator", self.scope, name=f"{name}-script"))
        self.names["token"] = Token.objects.get(name=f"{name}-script").pk
        plan = self._post("", scale(8))
        self._post(
            f"/{plan['id']}/confirm",
            {"reason": name, "acknowledge": [each["code"] for each in plan["guards"]]},
        )
        pause = self._post("", {"action": "pause", "target": scale(8)["target"]})
        self.names |= {"action": plan["id"], "own_plan": pause["id"]}

    def _post(self, path, body):
        reply = self._script.post(f"/api/v1/actions{path}", self.fill(body), "application/json")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def wait_for_others(self):
        """Adds a proposal, and an action that awaits its commit."""
        pool = self._server.get("MachinePool", self.names["namespace"], self.names["pool"])
        manifest = {key: pool[key] for key in ("apiVersion", "kind")}
        manifest["metadata"] = {"name": self.names["pool"], "labels": _FLUX}
        manifest["spec"] = {"replicas": pool["spec"]["replicas"] + 1}
        path = self._server.path("MachinePool", self.names["namespace"], self.names["pool"])
        query = "?fieldManager=kustomize-controller&force=true"
        self._server.request("PATCH", path + query, manifest, "application/apply-patch+yaml")
        name = self.names["cluster"]
        proposal, commit = (self._post("", scale(replicas)) for replicas in (11, 12))
        self._post(f"/{proposal['id']}/propose", {"reason": name})
        answers = {"reason": name, "acknowledge": [each["code"] for each in commit["guards"]]}
        assert self._post(f"/{commit['id']}/confirm", answers | {"via": "git"})["state"] == "awaiting_commit"
        self.names |= {"proposal": proposal["id"], "commit": commit["id"]}
        return self

    def flip_a_node(self):
        """History lacks it until `record`."""
        self._is_ready = not self._is_ready
        set_condition(self._machine, "NodeReady", str(self._is_ready), since=ago(hours=3))
        self.mirror.put(self._machine, now=datetime.now(UTC))

    def stall_the_rollout(self):
        """History lacks it until `record`."""
        self.mirror.commit(datetime.now(UTC) + timedelta(hours=3))

    def record(self):
        self.mirror.store()

    def renew_access(self):
        """Admins use these up."""
        user = account("viewer", self.by_label)
        self.names |= {"account": user.pk, "grant": user.grants.get().pk}

    def fill(self, template):
        text = re.sub(r"\{(\w+)\}", lambda found: str(self.names[found[1]]), json.dumps(template))
        return json.loads(text)

    def call(self, client, route):
        path = self.fill(route.path)
        if route.body is None:
            return client.get(path)
        return client.post(path, self.fill(route.body), *["application/json"] * route.is_api)


@pytest.fixture
def pages_do_not_age(monkeypatch):
    now = datetime.now(UTC) + timedelta(minutes=10)
    for module in ("pools.fleet.view", "pools.web.formatting"):
        monkeypatch.setattr(f"{module}.datetime", SimpleNamespace(now=lambda zone: now))


@pytest.fixture
def add_tenant(mirrored, api_server, namespace, transactional_db):
    """Each other tenant shares the home tenant's management cluster, its namespace's name, or both."""
    # History is saved in the test's thread, so that no page changes between two readings.
    mirrors = {name: mirrored(name, api_server) for name in ("prod", "hidden-staging")}
    for each in mirrors.values():
        each.beat()
    places = {
        "home": (mirrors["prod"], api_server, namespace, "home", 3, "v1.34.1"),
        "neighbour": (mirrors["prod"], api_server, api_server.new_namespace(), "hidden-bank", 5, "v1.35.7"),
        "namesake": (mirrors["hidden-staging"], api_server, namespace, "hidden-twin", 6, "v1.36.9"),
        "rival": (mirrors["prod"], api_server, namespace, "hidden-rival", 7, "v1.37.2"),
    }
    # The mirror's clock moves only when a Node flips, so that no finding appears between two readings.
    now = datetime.now(UTC)
    return lambda which: Tenant(*places[which], class_namespace=namespace, now=now)
