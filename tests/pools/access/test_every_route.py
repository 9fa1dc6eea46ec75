"""Walks every route as every kind of caller. tests/support/routes.py says what each route needs."""

import json
import re
from datetime import UTC, datetime
from difflib import ndiff

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from pools.access.models import Token
from pools.access.roles import Role
from pools.actions.models import Action
from pools.campaigns.models import Campaign
from pools.history.problems.models import Occurrence
from pools.history.rollouts.models import Rollout
from pools.notifications.models import Delivery
from tests.support.objects import CORE, Fleet, put, set_condition
from tests.support.people import account, bearer, signed_in
from tests.support.problems import kubelet_says
from tests.support.routes import ANYONE, FLEET_ADMIN, ROUTES, SIGNED_IN, scale
from tests.support.timeline import Worker
from tests.support.waiting import wait_for
from topology.records import Unseen


class Tenant:
    """A cluster with a dead Node, a rollout, an action, a plan, a notification, a grant and a token."""

    def __init__(self, mirror, server, namespace, name, replicas, version, class_namespace, now):
        self.scope, pool = f"{mirror.name}/{namespace}", f"{name}-workers"
        self.names = {"management": mirror.name, "namespace": namespace, "cluster": name, "pool": pool}
        self.words = f"the disk is {name.replace('-', ' ')}"
        fleet = Fleet(name, namespace)
        raw = fleet.machine_pool(pool, replicas=replicas)
        set_condition(fleet.machines(raw)[0], "NodeReady", "False")
        server.load(fleet.objects)
        self._act(name)

        # Only in the mirror: a class may be shared with clusters of other namespaces.
        fleet.add(CORE, "ClusterClass", "standard")["metadata"].pop("labels")
        put(fleet.cluster, "spec.topology.classRef", {"name": "standard", "namespace": class_namespace})
        meta = Unseen.meta_for("example.com", name, namespace)
        blind = Unseen(meta=meta, group="example.com", unseen_kind=name, reason="forbidden", message=name)
        mirror.put(*fleet.objects, blind, now=now)
        wait_for(lambda: self._upgrade(mirror, raw, version))
        Delivery.objects.create(key=name, management=mirror.name, namespace=namespace, event=name, due=None)
        self.names["problem"] = self._problem(mirror.name, fleet, now)
        self._campaign(name)
        self.renew_access()

    def _campaign(self, name):
        """A paused one, on a pool that Flux applies."""
        where = {key: self.names[key] for key in ("management", "namespace", "cluster")}
        intent = json.dumps({"name": name, "change": {"rollout": True}, "waves": [{"selector": ""}]})
        campaign = Campaign.objects.create(
            name=name, encoded_intent=intent, state="paused", author_id="token:0"
        )
        pool, flux = self.names["pool"], {"tool": "Flux", "kind": "Kustomization", "name": name}
        campaign.steps.create(
            number=1, wave=1, kind="machinepool", name=pool, verb="rollout", gitops=flux, **where
        )
        self.names["campaign"] = campaign.id

    def _problem(self, management, fleet, now):
        """With a cause of its own, since a shared one has one ID for all who have a part in it."""
        kubelet_says(fleet.machines(fleet.find("MachinePool", self.names["pool"]))[0], now, self.words)
        worker = Worker(management, now, database=False).see(fleet.objects, 0)
        worker.problems.writer.work()
        return Occurrence.objects.get(place__cluster=self.names["cluster"]).problem

    def _upgrade(self, mirror, pool, version):
        put(pool, "spec.template.spec.version", version)
        mirror.put(pool).tracker.flush()
        rollout = Rollout.objects.filter(name=self.names["pool"]).first()
        self.names["rollout"] = rollout and rollout.id
        return rollout

    def _act(self, name):
        script = Client(headers=bearer("operator", self.scope, name=f"{name}-script"))
        self.names["token"] = Token.objects.get(name=f"{name}-script").pk

        def post(path, body):
            reply = script.post(f"/api/v1/actions{path}", self.fill(body), "application/json")
            assert reply.status_code == 200, reply.text
            return reply.json()

        plan = post("", scale(8))
        post(
            f"/{plan['id']}/confirm",
            {"reason": name, "acknowledge": [each["code"] for each in plan["guards"]]},
        )
        pause = post("", {"action": "pause", "target": scale(8)["target"]})
        self.names |= {"action": plan["id"], "own_plan": pause["id"]}

    def renew_access(self):
        """Admins use these up."""
        user = account("viewer", self.scope)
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
def add_tenant(mirrored, api_server, namespace, transactional_db):
    """Each other tenant shares either the home tenant's management cluster, or its namespace's name."""
    mirrors = {name: mirrored(name, api_server, history=True) for name in ("prod", "hidden-staging")}
    places = {
        "home": (mirrors["prod"], api_server, namespace, "home", 3, "v1.34.1"),
        "neighbour": (mirrors["prod"], api_server, api_server.new_namespace(), "hidden-bank", 5, "v1.35.7"),
        "namesake": (mirrors["hidden-staging"], api_server, namespace, "hidden-twin", 6, "v1.36.9"),
    }
    # The mirror's clock stands still, so that no finding appears between two readings.
    now = datetime.now(UTC)
    return lambda which: Tenant(*places[which], class_namespace=namespace, now=now)


def patterns(resolver, prefix=""):
    for each in resolver.url_patterns:
        if isinstance(each, URLResolver):
            yield from patterns(each, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern)


def example(route):
    path = re.sub(r"\{(action|own_plan|campaign)\}", "00000000-0000-0000-0000-000000000000", route.path)
    return re.sub(r"\{\w+\}", "1", path).partition("?")[0]


def test_every_route_is_listed():
    assert set(patterns(get_resolver())) - {resolve(example(route)).route for route in ROUTES} == set()


def test_no_route_takes_a_write_that_is_not_listed(db):
    admin = signed_in("admin")
    writable = {resolve(example(route)).route for route in ROUTES if route.method == "POST"}
    answers = {
        (method, example(route)): admin.generic(method, example(route)).status_code
        for route in ROUTES
        for method in ("POST", "PUT", "PATCH", "DELETE")[: 4 if route.is_api else 1]
        if method != "POST" or resolve(example(route)).route not in writable
        # Django Ninja's own pages, and allauth's, ignore the method and change nothing.
        if route.needs != ANYONE and route.path not in ("/api/v1/", "/api/v1/docs", "/api/v1/openapi.json")
    }
    assert {call: status for call, status in answers.items() if status != 405} == {}


def allowed_answers(route, role, in_scope, everything):
    if route.needs == ANYONE:
        # Someone who is signed in is sent on from the sign-in page.
        return {route.answer, 302} if role != "anonymous" else {route.answer}
    if role == "anonymous":
        return {401} if route.is_api or route.path == "/metrics" else {"sign in"}
    if route.needs == SIGNED_IN:
        return {route.answer}
    if role is None:
        return {403}
    if route.needs == FLEET_ADMIN:
        return {route.answer} if everything and role == "admin" else {403}
    if route.is_scoped and not in_scope and (route.needs != "admin" or role == "admin"):
        return {404}
    return {route.answer} if Role.parse(role) >= Role.parse(route.needs) else {403}


def test_each_caller_gets_only_what_their_role_and_scope_allow(add_tenant, namespace):
    home = add_tenant("home")
    scopes = {home.scope: True, "prod/elsewhere": False, f"hidden-staging/{namespace}": False}
    callers = [
        ("anonymous", None, False),
        (None, None, False),
        ("admin", None, True),
        ("viewer", "prod", True),
    ]
    callers += [(role.label, scope, in_scope) for role in Role for scope, in_scope in scopes.items()]
    wrong = []
    for role, scope, in_scope in callers:
        client = Client() if role == "anonymous" else signed_in(role, scope)
        home.renew_access()
        if role != "anonymous":
            # Otherwise every confirm would be refused for not being the author's.
            Action.objects.filter(pk=home.names["own_plan"]).update(author_id=f"user:{client.user.pk}")
        for route in ROUTES:
            reply = home.call(client, route)
            answer = "sign in" if "/accounts/login/?next=" in reply.get("Location", "") else reply.status_code
            covered = in_scope or (route.whole_management and scope == "prod/elsewhere")
            if answer not in allowed_answers(route, role, covered, everything=scope is None):
                wrong.append(f"{role} on {scope}: {route.method} {route.path} answered {answer}")
    assert wrong == []


VOLATILE = re.compile(
    r"<time.*?</time>|\d{4}-\d\d-\d\d(T| at | )[\d:.]+|\b\d{10,13}(\.\d+)?\b|\b[a-zA-Z0-9]{64}\b"
    r"|data-revision=\S+|(?<=mirror_age_seconds)\S+ \S+|\d+ (second|minute)s?"
)


def readings(tenant, client):
    """Every page, export and API reply, less what changes from one second to the next."""
    replies = {route: tenant.call(client, route) for route in ROUTES if route.method == "GET"}
    return {route: VOLATILE.sub("", f"{reply.status_code} {reply.text}") for route, reply in replies.items()}


def test_nothing_that_a_caller_reads_depends_on_what_is_out_of_scope(add_tenant):
    """This finds a leaked count, version or menu entry as well as a leaked name."""
    home = add_tenant("home")
    scoped, unscoped = signed_in("admin", home.scope), signed_in("admin")
    alone, all_alone = readings(home, scoped), readings(home, unscoped)
    add_tenant("neighbour")
    add_tenant("namesake")
    together, all_together = readings(home, scoped), readings(home, unscoped)

    leaks = {
        route.path: [line for line in ndiff(alone[route].splitlines(), text.splitlines()) if line[0] in "+-"]
        for route, text in together.items()
        if text != alone[route]
    }
    assert leaks == {}
    assert [route.path for route, text in together.items() if "hidden-" in text] == []
    # Proves that the comparison can fail: for a caller who sees everything, every list did change.
    assert [route.path for route in alone if route.lists and all_alone[route] == all_together[route]] == []
