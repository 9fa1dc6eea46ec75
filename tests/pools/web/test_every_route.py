"""Walks every route as every kind of caller. tests/support/routes.py says what each route needs."""

import re
from difflib import ndiff

from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from pools.access.roles import Role
from pools.actions.models import Action
from tests.support.people import signed_in
from tests.support.routes import ANYONE, FLEET_ADMIN, ROUTES, SIGNED_IN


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
    r"|data-(revision|digest)=\S+|(?<=mirror_age_seconds)\S+ \S+|\d+ (second|minute)s?"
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
