"""What holds for every live page: sharing changes nothing, and each change that it shows is announced."""

import random
import re

import redis

from pools.access.principal import principal_of_user
from pools.web.live import store
from pools.web.live.rendering import revision_of
from pools.web.live.sections import Audience
from pools.web.live.subscriptions import parse_region
from tests.support.people import grant, signed_in
from tests.support.routes import ROUTES, scale
from tests.support.tenants import add_tenant  # noqa: F401
from tests.support.waiting import wait_for
from topology.mirror.topics import CHANGES

ROLES = ["viewer", "on-call", "operator", "admin"]
TIMES = re.compile(r'data-digest="\w+"|\d\d:\d\d:\d\d(\.\d+)?|\d+ (second|minute)s?')


def live_paths(tenant):
    paths = [tenant.fill(each.path) for each in ROUTES if each.method == "GET" and "show=" not in each.path]
    anyone = principal_of_user(signed_in("viewer").user)
    paths.remove("/lookup")  # It is live only once a list has been pasted.
    return [path for path in paths if "format=" not in path and parse_region(f"2 none {path}", anyone)]


def drawn(path, client):
    region = parse_region(f"2 none {path}", principal_of_user(client.user))
    return region.page.draw(region.visit(), region.route, opening=False)


def sections(client, path, **headers):
    response = client.get(path, headers={"X-Revision": "other", "X-Keeps-Sections": "true", **headers})
    return (
        re.split("[\n,]", TIMES.sub("", response.text))
        if response.status_code == 200
        else response.status_code
    )


def test_a_stream_sees_each_page_as_a_poll_does_and_no_other_tenant_moves_it(add_tenant, monkeypatch):  # noqa: F811
    monkeypatch.setattr(store, "REDRAW_SECONDS", 10**9)
    home = add_tenant("home")
    client = signed_in("operator", home.scope)
    # The upgrade report follows the clock.
    paths = [path for path in live_paths(home) if path != "/rollouts/upgrade"]
    polled = {path: client.get(path, headers={"X-Revision": "none"})["X-Revision"] for path in paths}
    assert {"/", "/activity", "/timeline", "/problems", "/rollouts"} <= polled.keys()
    add_tenant("neighbour")
    add_tenant("namesake")
    assert {path: revision_of(drawn(path, client).renderings) for path in paths} == polled


def test_a_stored_section_equals_a_fresh_one_for_that_reader(add_tenant, monkeypatch):  # noqa: F811
    monkeypatch.setattr(store, "REDRAW_SECONDS", 10**9)
    chance, tenants = random.Random(0), [add_tenant(each) for each in ("home", "neighbour", "namesake")]
    scopes = [None, "prod", "hidden-staging", *(each.scope for each in tenants)]
    readers = [signed_in(chance.choice(ROLES), chance.choice(scopes)) for _ in range(6)]
    paths = sorted({path for each in tenants[:2] for path in live_paths(each)}, key=len)
    everywhere, shown = signed_in("operator"), 0

    def fresh(reader, path):
        with monkeypatch.context() as alone:
            alone.setattr(store, "store", store.SectionStore())
            alone.setattr(Audience, "of", lambda self, principal: principal)
            return sections(reader, path)

    def agrees(reader, path):
        """False if there was no page to compare."""
        before, stored = fresh(reader, path), sections(reader, path)
        timed = sections(reader, path, **{"X-Timed-Poll": "true"})
        # History is saved on another thread, so a page can change between two readings.
        if before != fresh(reader, path):
            return False
        assert stored == timed == before, path
        return isinstance(stored, list)

    for path in [*paths, "/wall/content", "/wall/rollouts/content"]:
        for reader in [everywhere, *chance.choices(readers, k=3)]:
            if reader is not everywhere and chance.random() < 0.5:
                if chance.random() < 0.5:
                    reader.user.grants.all().delete()
                grant(reader.user, chance.choice(ROLES), chance.choice(scopes))
            if chance.random() < 0.15:
                chance.choice(tenants).flip_a_node()
            shown += agrees(reader, path)
            # The same scopes with other roles, which is where a section could be shared too widely.
            for each in reader.user.grants.all():
                role = chance.choice(ROLES[1:]) if each.role == "viewer" else "viewer"
                each.delete()
                grant(reader.user, role, "/".join(filter(None, [each.management, each.namespace])) or None)
            shown += agrees(reader, path)
    assert shown > 2 * len(paths)


def _act(tenant, client):
    plan = client.post("/api/v1/actions", tenant.fill(scale(9)), "application/json").json()
    answers = {"reason": "More", "acknowledge": [each["code"] for each in plan["guards"]]}
    client.post(f"/api/v1/actions/{plan['id']}/confirm", answers, "application/json")


WRITES = {
    "a Node": lambda tenant, client: tenant.flip_a_node(),
    "an acknowledgement": lambda tenant, client: client.post(
        tenant.fill("/problems/{problem}/acknowledge"), {"note": "Looking"}
    ),
    "an action": _act,
    "a campaign": lambda tenant, client: client.post(
        tenant.fill("/campaigns/{campaign}"), {"control": "cancel", "reason": "Enough"}
    ),
}


def test_each_write_announces_a_topic_of_every_page_that_shows_it(add_tenant, redis_url, monkeypatch):  # noqa: F811
    home = add_tenant("home")
    client, paths = signed_in("operator", home.scope), live_paths(home)
    monkeypatch.setattr(store, "REDRAW_SECONDS", 0)

    def announced(channel, heard, topics):
        while message := channel.get_message():
            heard.update(message["data"].decode().split() if message["type"] == "message" else ())
        return heard & topics

    for name, write in WRITES.items():
        before = {path: (sections(client, path), drawn(path, client).topics) for path in paths}
        with redis.from_url(redis_url) as connection, connection.pubsub() as channel:
            channel.subscribe(CHANGES)
            wait_for(channel.get_message)
            write(home, client)
            changed, heard = [path for path in paths if sections(client, path) != before[path][0]], set()
            assert changed, name
            for path in changed:
                wait_for(lambda: announced(channel, heard, before[path][1]))  # noqa: B023
