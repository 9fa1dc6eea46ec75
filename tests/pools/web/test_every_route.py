"""Walks every route as every kind of caller. tests/support/routes.py says what each route needs."""

import re
import uuid
from copy import copy
from difflib import unified_diff

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from pools.access.roles import Role
from pools.actions.models import Action
from pools.web.live import store
from tests.support.people import bearer, selecting, signed_in
from tests.support.routes import ANYONE, FLEET_ADMIN, ROUTES, SIGNED_IN, Route


def patterns(resolver, prefix=""):
    for each in resolver.url_patterns:
        if isinstance(each, URLResolver):
            yield from patterns(each, prefix + str(each.pattern))
        else:
            yield prefix + str(each.pattern)


def example(route):
    path = re.sub(
        r"\{(action|own_plan|campaign|schedule)\}", "00000000-0000-0000-0000-000000000000", route.path
    )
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
    stranger = selecting("team=other", home.scope)
    callers += [
        (role, scope, scope != stranger)
        for role in ("viewer", "operator")
        for scope in (home.by_label, stranger)
    ]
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
            covered = in_scope or (route.whole_management and scope in ("prod/elsewhere", stranger))
            # Within a namespace that is reached, a blank dialog opens for any name, as for a missing pool.
            covered |= scope == stranger and route.path.startswith("/actions/new?")
            if answer not in allowed_answers(route, role, covered, everything=scope is None):
                wrong.append(f"{role} on {scope}: {route.method} {route.path} answered {answer}")
    assert wrong == []


VOLATILE = re.compile(
    r"<time.*?</time>|\d{4}-\d\d-\d\d(T| at | )[\d:.]+|\b\d{10,13}(\.\d+)?\b|\b[a-zA-Z0-9]{64}\b"
    r"|data-(revision|digest)=\S+|(?<=mirror_age_seconds)\S+ \S+|\d+ (second|minute)s?"
)


# What names another team's machines, though it is no part of the path.
LOOKUPS = [
    *(Route(f"{root}/search?q={{pool}}-{end}") for root in ("", "/api/v1") for end in ("0", "gone")),
    *(Route(f"{root}/lookup", body={"text": "{pool}-0 {pool}-gone"}) for root in ("", "/api/v1")),
    *(
        Route(f"{root}?{query}")
        for root in ("/activity", "/api/v1/actions")
        for query in ("q={pool}", "cluster={cluster}")
    ),
    Route("/api/v1/rollouts?cluster={cluster}"),
    Route("/machines/{management}/{namespace}/{pool}-gone"),
    *(Route(f"{root}/actions/{{{id}}}") for root in ("", "/api/v1") for id in ("proposal", "commit")),
    Route("/api/v1/actions/{proposal}/reject", body={"reason": "x" * 2000}),
    Route("/api/v1/actions/{commit}/cancel", body={"reason": "x" * 2000}),
    Route("/api/v1/timeline?management={management}&namespace={namespace}&kind=cluster&name={cluster}"),
    Route(
        "/api/v1/campaigns",
        body={
            "name": "Test",
            "change": {"rollout": True},
            "clusters": ["{management}/{namespace}/{cluster}"],
        },
    ),
]
# Each takes in all that is in scope.
SWEEPS = [
    *(route for route in ROUTES if route.lists and route.method == "POST"),
    *(
        Route(f"{path}?selector=team%3Dhome")
        for path in ("/", "/timeline", "/activity", "/rollouts", "/problems", "/campaigns")
    ),
    Route("/labels?selector=team%3D"),
    Route("/search?q=gone"),
    Route(
        "/api/v1/campaigns",
        body={
            "name": "Test",
            "change": {"rollout": True},
            "waves": [{"selector": "team=hidden"}, {"selector": "team=home"}, {"selector": ""}],
        },
    ),
]
OWN = re.compile(r'home-workers|["/>,]home["/<,]')
ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def reading(tenant, client, route):
    """Less what changes from one second to the next."""
    reply = tenant.call(client, route)
    return VOLATILE.sub("", f"{reply.status_code} {reply.get('Location', '')} {reply.text}")


def readings(tenant, client):
    """Every page, export and API reply."""
    return {route: reading(tenant, client, route) for route in ROUTES if route.method == "GET"}


def differences(before, after):
    return {key: _first_changes(before[key], text) for key, text in after.items() if text != before[key]}


def _first_changes(*texts):
    return [each[:200] for each in unified_diff(*(re.split("[\n,]", text) for text in texts), n=0)][3:9]


def test_nothing_that_a_caller_reads_depends_on_what_is_out_of_scope(add_tenant):
    """This finds a leaked count, version or menu entry as well as a leaked name."""
    home = add_tenant("home")
    scoped, unscoped = signed_in("admin", home.scope), signed_in("admin")
    alone, all_alone = readings(home, scoped), readings(home, unscoped)
    add_tenant("neighbour")
    add_tenant("namesake")
    together, all_together = readings(home, scoped), readings(home, unscoped)

    assert differences(alone, together) == {}
    assert [route.path for route, text in together.items() if "hidden-" in text] == []
    # Proves that the comparison can fail: for a caller who sees everything, every list did change.
    assert [route.path for route in alone if route.lists and all_alone[route] == all_together[route]] == []


def label_readers(home):
    """With a session and with a token, in the shared namespace and in any."""
    anywhere = selecting(home.by_label.selector)
    return {
        "viewer": signed_in("viewer", home.by_label),
        "operator": signed_in("operator", anywhere),
        "viewer's token": Client(headers=bearer("viewer", anywhere)),
        "operator's token": Client(headers=bearer("operator", home.by_label)),
        # Last, since it is shown when the tokens were last used.
        "admin": signed_in("admin", home.by_label),
    }


def test_nothing_that_a_team_reads_depends_on_its_neighbour(add_tenant, pages_do_not_age, monkeypatch):
    monkeypatch.setattr(store, "REDRAW_SECONDS", 0)  # A stored rendering would hide a leak.
    home = add_tenant("home").wait_for_others()
    readers, unlabelled = label_readers(home), signed_in("admin", home.scope)
    alone = {name: readings(home, client) for name, client in readers.items()}
    all_alone = readings(home, unlabelled)
    add_tenant("rival").wait_for_others()
    together = {name: readings(home, client) for name, client in readers.items()}
    all_together = readings(home, unlabelled)

    for name, client in readers.items():
        assert differences(alone[name], together[name]) == {}, name
        texts = [*together[name].items(), *((route, reading(home, client, route)) for route in SWEEPS)]
        assert [route.path for route, text in texts if "hidden-rival" in text] == [], name
    # Proves that the comparison can fail: whatever names the other team to a reader of the namespace
    # names the team's own cluster to it.
    telling = [route for route, text in all_together.items() if "hidden-rival" in text]
    assert len(telling) > 35 and {"/api/v1/changes", "/api/v1/changes.yaml"} <= {
        each.path for each in telling
    }
    for name, texts in together.items():
        # Only an admin opens People and tokens, and only a viewer's token a wall screen.
        opened = (
            route for route in telling if not texts[route].startswith("403") and OWN.search(all_alone[route])
        )
        lacking = {route.path: not OWN.search(texts[route]) for route in opened}
        assert len(lacking) > 30 and list(filter(lacking.get, lacking)) == [], name


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_what_is_another_teams_answers_as_what_does_not_exist(add_tenant, pages_do_not_age, role):
    home, rival = add_tenant("home"), add_tenant("rival").wait_for_others()
    ghost = copy(rival)
    ghost.names = {name: _like(name, value) for name, value in rival.names.items()}
    routes = [each for each in ROUTES if each.is_scoped and each.needs != "admin"] + LOOKUPS

    def answers(tenant, client):
        found = {}
        for number, route in enumerate(routes):
            text = reading(tenant, client, route)
            for name in ("cluster", "rollout", "problem", "life"):
                text = text.replace(tenant.names[name], name)
            found[number, route.path] = ID.sub("", text)
        return found

    for client in (signed_in(role, home.by_label), Client(headers=bearer(role, home.by_label))):
        assert differences(answers(ghost, client), answers(rival, client)) == {}
    # Proves that the comparison can fail.
    insider = signed_in("operator", rival.by_label)
    told_apart = differences(answers(ghost, insider), answers(rival, insider))
    same = [route.path for number, route in enumerate(routes) if (number, route.path) not in told_apart]
    assert [path for path in same if not re.search("^/managements|standard", path)] == []


def _like(name, value):
    """A name or an ID of the same shape, which nothing has."""
    if name in ("cluster", "pool"):
        return value.replace("hidden-rival", "absent-ghost")
    if name == "life":
        return str(int(value) ^ 1)
    if name in ("rollout", "problem"):
        return value[::-1]
    return uuid.uuid4() if ID.fullmatch(str(value)) else value
