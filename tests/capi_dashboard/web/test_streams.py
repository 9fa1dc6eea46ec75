"""Streams from the real `web`: what they carry, to whom, and when they end."""

import asyncio
import contextlib
import json
import socket
import sqlite3

import pytest

from pools.access.principal import ANONYMOUS
from pools.web.live.readers import StreamReader
from pools.web.live.rendering import Rendering
from pools.web.live.stream import TabStream, Update
from pools.web.live.subscriptions import Subscription, parse_region
from tests.support.commands import Caller, output
from tests.support.objects import Fleet, set_condition
from tests.support.streams import PREFIX, StreamClient, html_of, sections_of, stream_query, web_site  # noqa: F401
from tests.support.waiting import wait_for

POOL = "/pools/local/default/machinedeployment/web"


@pytest.fixture(scope="module")
def people(web_site):  # noqa: F811
    names = ["viewer", "narrow", "leaver", "demoted", "disabled", "reset", "poller"]
    grants = [("viewer", "local/research" if name == "narrow" else None) for name in names]
    grants.append(("viewer", None, "team=shop"))
    return dict(zip([*names, "team"], web_site.people(*grants), strict=True))


@pytest.fixture
def site(web_site, people, mirrored):  # noqa: F811
    web_site.shop, web_site.lab = Fleet(), Fleet("lab", "research")
    web_site.shop.deployment("web")
    web_site.lab.deployment("notebooks")
    web_site.commit = lambda: mirrored().load(web_site.shop.objects + web_site.lab.objects)
    web_site.commit()
    return web_site


@pytest.fixture
def follow(site):
    with contextlib.ExitStack() as stack:

        def opened(headers, path="/", revision=None, current=True):
            def attempt():
                tab = stack.enter_context(contextlib.closing(StreamClient(site, headers, path, revision)))
                return tab.response.status == 200 and tab

            tab = wait_for(attempt)
            _, tab.first = tab.news()
            assert (tab.first["revision"] == tab.revision) == current
            return tab

        yield opened


def sql(site, statement):
    """Behind the dashboard's back, so that nothing is announced."""
    with contextlib.closing(sqlite3.connect(site.folder / "data" / "dashboard.sqlite3")) as db, db:
        assert db.execute(statement).rowcount


def test_a_change_is_carried_only_to_those_who_may_see_it(site, people, follow):
    everything, narrow = follow(people["viewer"]), follow(people["narrow"])
    site.shop.deployment("secret")
    site.commit()
    name, news = everything.news()
    assert (name, news["url"]) == ("update", f"{PREFIX}/") and "secret" in html_of(news)
    # Nor does a poll show that anything happened.
    assert site.get("/", people["narrow"]).headers["X-Revision"] == narrow.revision

    site.lab.deployment("training")
    site.commit()
    html = html_of(narrow.news()[1])
    assert "training" in html and "secret" not in html


def test_a_relabelling_reaches_open_streams_with_no_help_from_the_database(site, people, follow):
    labels = site.shop.cluster["metadata"]["labels"]
    fleet = follow(people["team"])
    labels["team"] = "shop"
    site.commit()
    assert POOL in html_of(fleet.news()[1])
    pool = follow(people["team"], POOL)
    site.lab.deployment("training")
    site.commit()
    assert fleet.news(beats=2) is None
    labels["team"] = "lab"
    site.commit()
    assert POOL not in html_of(fleet.news()[1])
    assert "Gone" in html_of(pool.news()[1])


def test_a_stream_is_sent_only_the_sections_that_changed_and_never_an_export(site, people, follow):
    revision = site.get(POOL, people["viewer"]).headers["X-Revision"]
    tab = follow(people["viewer"], f"{POOL}?format=csv", revision, current=False)
    assert "provider_id" not in html_of(tab.first)
    machine = site.shop.machines(site.shop.find("MachineDeployment", "web"))[0]
    machine["metadata"]["labels"]["team"] = "unseen"
    site.commit()
    assert tab.news(beats=2) is None
    set_condition(machine, "NodeReady", "False")
    site.commit()
    news = tab.news()[1]
    assert "Not ready" in html_of(news) and 0 < len(sections_of(news)) < len(news["revision"].split("."))


def test_a_region_beyond_the_scope_says_the_same_whatever_happens_there(site, people, follow):
    borrowed = site.get(POOL, people["viewer"]).headers["X-Revision"]
    narrow = follow(people["narrow"], POOL, borrowed, current=False)
    assert narrow.first == {"url": PREFIX + POOL, "revision": "", "sections": ""}
    site.shop = Fleet()
    site.commit()
    assert narrow.news(beats=2) is None


def test_a_tab_that_comes_back_is_sent_what_it_missed(site, people, follow):
    revision = site.get("/", people["viewer"]).headers["X-Revision"]
    site.shop.deployment("meanwhile")
    site.commit()
    assert "meanwhile" in html_of(follow(people["viewer"], "/", revision, current=False).first)


def test_data_that_goes_stale_is_sent_though_no_commit_says_so(site, people, follow, mirrored):
    tab = follow(people["viewer"], POOL)
    mirrored().fail()
    assert "Out of date" in html_of(tab.news()[1])


def test_timed_polls_are_shared_only_within_the_same_roles_and_end_with_a_sign_out(site, people):
    leaver = people["poller"]
    timed = {"X-Revision": "old", "X-Timed-Poll": "true", "HX-Request": "true"}
    for _ in range(3):
        pages = [site.get("/", each | timed).data for each in (people["viewer"], people["narrow"], leaver)]
        assert [(b"notebooks" in each, b"/default/" in each) for each in pages] == [
            (True, True),
            (True, False),
            (True, True),
        ]
    Caller(site.url + PREFIX, leaver).request("/accounts/logout/", {})

    def refused():
        site.get("/", people["viewer"] | timed)
        return site.get("/", leaver | timed).status == 401

    wait_for(refused)


def test_streams_end_with_their_readers_access(site, people, follow):
    token = {
        "Authorization": "Bearer " + output("token", "screen", "--role", "viewer", **site.settings).strip()
    }
    stays = follow(people["viewer"])
    going = [follow(each) for each in (token, *map(people.get, ["leaver", "demoted", "disabled", "reset"]))]
    Caller(site.url + PREFIX, people["leaver"]).request("/accounts/logout/", {})
    assert site.get("/", people["leaver"]).status == 302
    sql(site, "UPDATE access_token SET revoked_at = '2020-01-01 00:00:00'")
    sql(
        site,
        "DELETE FROM access_grant WHERE user_id = (SELECT id FROM auth_user WHERE username = 'viewer-4')",
    )
    sql(site, "UPDATE auth_user SET is_active = 0 WHERE username = 'viewer-5'")
    sql(site, "UPDATE auth_user SET password = 'another' WHERE username = 'viewer-6'")
    assert [tab.ends() for tab in going] == [True] * 5
    site.shop.deployment("later")
    site.commit()
    assert "later" in html_of(stays.news()[1])


def test_a_repeated_poll_hides_neither_a_change_nor_a_sign_out(site):
    (person,) = site.people(("on-call", None))

    def poll(revision):
        return site.get("/", person | {"X-Revision": revision, "HX-Request": "true"})

    def settled():
        revision = poll("none").headers["X-Revision"]
        return {poll(revision).status for _ in range(3)} == {204} and revision

    revision = wait_for(settled)
    site.shop.deployment("added")
    site.commit()
    wait_for(lambda: b"added" in poll(revision).data)
    revision = wait_for(settled)
    Caller(site.url + PREFIX, person).request("/accounts/logout/", {})
    wait_for(lambda: poll(revision).status == 401)


def test_only_live_regions_can_be_followed(site, people):
    revision = site.get("/", people["viewer"]).headers["X-Revision"]

    def status(*regions):
        return site.get(f"/live?{stream_query(regions)}", people["viewer"]).status

    assert status((2, revision, f"{PREFIX}/activity.csv")) == status((2, revision, "/nowhere")) == 204
    assert status((2, revision, "https://example.com/")) == status(("nonsense",)) == 400
    assert status(*[(2, revision, f"{PREFIX}/")] * 9) == 400
    assert site.get(f"/live?{stream_query([(2, revision, f'{PREFIX}/')])}", {}).status == 302


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nHost: loc",
        b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf",
    ],
)
def test_clients_that_never_finish_a_request_delay_nobody(web_site, sent):  # noqa: F811
    with contextlib.ExitStack() as stack:
        for _ in range(40):
            stack.enter_context(socket.create_connection(("127.0.0.1", web_site.port))).sendall(sent)
        probe = stack.enter_context(socket.create_connection(("127.0.0.1", web_site.port), timeout=10))
        probe.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert probe.recv(15) == b"HTTP/1.1 200 OK"


def test_stopping_ends_the_streams_and_does_not_wait_for_them(site, people, follow):
    tab = follow(people["viewer"])
    site.stop()
    # A stream that was cut off instead would raise IncompleteRead.
    assert tab.response.read().count(b"event: beat") < 4
    site.start()


def test_a_slow_reader_is_kept_only_the_latest_of_each_region():
    async def read_late():
        stream = TabStream(Subscription(StreamReader(ANONYMOUS), [parse_region("2 a.b /", ANONYMOUS)]))
        for number in range(1000):
            stream.tell(Update("/", [Rendering(each, each, {}) for each in ("a", "c", f"d{number}")]))
        return await anext(stream.chunks())

    _, update = asyncio.run(read_late()).split(b"event: update\ndata: ")
    assert html_of(json.loads(update)) == "cd999"
