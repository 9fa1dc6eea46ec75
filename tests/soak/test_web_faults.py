"""The real `serve` while its parts restart, freeze or wait on a hung API server. `-s` prints the times."""

import contextlib
import os
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest
from playwright.sync_api import expect

from tests.support.browser import strict_page
from tests.support.cluster import running_cluster
from tests.support.commands import Caller
from tests.support.objects import Fleet, set_condition
from tests.support.serving import frozen, processes, serving
from tests.support.streams import StreamClient, html_of
from tests.support.waiting import wait_for

NOTE_STREAMS = """window.vouchedAt = 0;
window.EventSource = class extends EventSource {
  constructor(url) {
    super(url);
    this.addEventListener("beat", () => (vouchedAt = Date.now()), { once: true });
  }
};"""


@pytest.fixture
def site(api_server, namespace, tmp_path):
    with serving(tmp_path, {"local": api_server}, NAMESPACES=namespace) as running:
        yield running


def add_pools(server, namespace, *names):
    """Each in a cluster of its own name."""
    for name in names:
        fleet = Fleet(name, namespace)
        fleet.deployment(name)
        server.load(fleet.objects)


def follow(stack, site, headers, path="/"):
    def attempt():
        tab = stack.enter_context(contextlib.closing(StreamClient(site, headers, path)))
        return tab.response.status == 200 and tab

    tab = wait_for(attempt)
    assert tab.news()
    return tab


def sent(tab, text):
    """Everything that the tab is sent, up to the update that holds the text."""
    seen = ""
    while text not in seen:
        seen += html_of(tab.news(beats=4)[1])
    return seen


def timed(call, *arguments):
    began = time.monotonic()
    return call(*arguments), time.monotonic() - began


def preview(site, management, namespace, name):
    target = {"management": management, "namespace": namespace, "kind": "machinedeployment", "name": name}
    return site.operator.request("/api/v1/actions", {"action": "pause", "target": target})


def confirm(site, plan):
    codes = [guard["code"] for guard in plan["guards"]]
    answers = {"reason": "Soak", "confirm": plan["confirm"], "acknowledge": codes}
    return site.operator.request(f"/api/v1/actions/{plan['id']}/confirm", answers)


@pytest.mark.parametrize("part", ["redis", "web"])
def test_tabs_come_back_after_a_restart_and_miss_no_change(site, api_server, namespace, browser, part):
    add_pools(api_server, namespace, "before")
    pairs = [each.split("=") for each in site.operator.headers["Cookie"].split("; ")]
    with contextlib.ExitStack() as stack:
        tabs = [stack.enter_context(strict_page(browser)) for _ in range(10)]
        for tab in tabs:
            tab.context.add_cookies([{"name": name, "value": text, "url": site.url} for name, text in pairs])
            tab.add_init_script(NOTE_STREAMS)
            tab.goto(site.url)
            tab.wait_for_function("() => vouchedAt")
        crowd = [follow(stack, site, each) for each in site.people(*[("viewer", None)] * 4) * 75]

        killed_at = time.time()
        # With `serve` frozen, the outage lasts until every tab's first wait has run out.
        with frozen(site.process.pid):
            os.killpg(site.child(part), signal.SIGKILL)
            add_pools(api_server, namespace, "meanwhile")
            for tab in tabs:
                expect(tab.get_by_text("The dashboard is not answering")).to_be_visible()
            wait_for(lambda: time.time() > killed_at + 12)
        site.wait_until_live()
        for tab in tabs:
            expect(tab.locator("#pools")).to_contain_text("meanwhile")
            expect(tab.locator("body.offline")).to_have_count(0)
            tab.wait_for_function("(since) => vouchedAt > since", arg=killed_at * 1000)
        times = sorted(round(tab.evaluate("() => vouchedAt") / 1000 - killed_at, 1) for tab in tabs)
        print(f"\nStreams came back after {times} s")

        revision = crowd[0].revision
        crowd = [StreamClient(site, each.headers, "/", revision) for each in crowd]
        for each in crowd:
            stack.callback(each.close)
            sent(each, "meanwhile")
        add_pools(api_server, namespace, "afterwards")
        for each in crowd:
            sent(each, "afterwards")
        for tab in tabs:
            expect(tab.locator("#pools")).to_contain_text("afterwards")
            tab.errors.clear()


def test_renderings_shared_by_two_processes_never_cross_scopes(api_server, tmp_path):
    spaces = [api_server.new_namespace() for _ in range(2)]
    with (
        serving(tmp_path, {"local": api_server}, NAMESPACES=",".join(spaces)) as site,
        contextlib.ExitStack() as stack,
        ThreadPoolExecutor(16) as threads,
    ):
        people = site.people(*(("viewer", f"local/{each}") for each in spaces), ("viewer", None))
        paths = ("/", "/clusters", "/machines")
        tabs = []
        for other in site.web_processes():
            # A frozen process accepts nothing, so each tab of this round goes to the second.
            with frozen(other):
                tabs += [(n, follow(stack, site, people[n], path)) for n in range(3) for path in paths]
        assert len(tabs) == 18

        def poll(number):
            headers = people[number % 3] | {"X-Revision": "none"}
            return number % 3, site.get(paths[number // 3 % 3], headers).data.decode()

        polled = threads.map(poll, range(900))
        for number in range(8):
            add_pools(api_server, spaces[0], f"apple{number}")
            add_pools(api_server, spaces[1], f"berry{number}")
        pushed = [(n, sent(tab, ("apple0", "berry0", "berry0")[n])) for n, tab in tabs]
        seen = {(n, word) for n, html in (*polled, *pushed) for word in ("apple", "berry") if word in html}
        assert seen == {(0, "apple"), (1, "berry"), (2, "apple"), (2, "berry")}


def test_a_write_to_sql_in_another_process_reaches_a_stream(site, api_server, namespace):
    fleet = Fleet("shop", namespace)
    machine = fleet.machines(fleet.deployment("web"))[0]
    for type in ("Ready", "NodeReady", "NodeHealthy"):
        set_condition(machine, type, "False", "Kubelet")
    api_server.load(fleet.objects)
    add_pools(api_server, namespace, "calm")
    problem = wait_for(lambda: site.operator.api("problems")["items"])[0]
    viewer, (first, second) = site.operator.headers, site.web_processes()

    with contextlib.ExitStack() as stack:
        with frozen(second):
            fleet_tab, problems_tab = follow(stack, site, viewer), follow(stack, site, viewer, "/problems")
        while fleet_tab.news(beats=2) or problems_tab.news(beats=2):
            pass
        with frozen(first):
            site.operator.api(f"problems/{problem['id']}/acknowledge", {"note": "Mending the kubelet"})
        _, took = timed(sent, fleet_tab, "Mending the kubelet")
        print(f"\nAn acknowledgement took {took:.2f} s")
        assert "Mending the kubelet" in html_of(problems_tab.news(beats=4)[1])

        def hears_the_worker(start, field, text):
            with frozen(site.child("worker")):
                path = start()
                tab = follow(stack, site, viewer, f"/{path}")
            wait_for(lambda: text in site.operator.api(path)[field])
            began, latest = time.monotonic(), site.get(f"/{path}", viewer).headers["X-Revision"]
            while tab.news(beats=4)[1]["revision"] != latest:
                pass
            print(f"{path.split('/')[0]}: {text} took {time.monotonic() - began:.2f} s more than the API")

        def start_campaign():
            waves = [{"selector": "", "approval": True}]
            plan = site.operator.api(
                "campaigns", {"name": "Soak", "change": {"rollout": True}, "waves": waves}
            )
            answers = {"reason": "Soak", "confirm": plan["confirm"], "acknowledge": plan["to_acknowledge"]}
            site.operator.api(f"campaigns/{plan['id']}/confirm", answers)
            return f"campaigns/{plan['id']}"

        def start_action():
            return f"actions/{confirm(site, preview(site, 'local', namespace, 'calm').json()).json()['id']}"

        # A campaign is `waiting` from the start, for a worker. Only its cause shows that one has come.
        hears_the_worker(start_campaign, "cause", "approval")
        hears_the_worker(start_action, "state", "succeeded")


@pytest.mark.parametrize("asked", ["previews", "confirms"])
def test_a_hung_management_cluster_delays_nothing_else(api_server, namespace, tmp_path, asked):
    names = [f"pool{number}" for number in range(31)]
    with running_cluster() as hung:
        hung.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        add_pools(hung, namespace, *names)
        add_pools(api_server, namespace, "sound")
        servers = {"local": api_server, "hung": hung}
        with (
            serving(tmp_path, servers, NAMESPACES=namespace, WEB_PROCESSES=1) as site,
            ThreadPoolExecutor(31) as threads,
        ):
            # While it answers, a burst queues and none is refused.
            plans = [
                each.json() for each in threads.map(lambda n: preview(site, "hung", namespace, n), names)
            ]
            assert all(plan.get("allowed") for plan in plans), plans
            calls = {
                "previews": [(preview, site, "hung", namespace, name) for name in names],
                "confirms": [(confirm, site, plan) for plan in plans],
            }
            with frozen(hung.server.process.pid):
                sent_off, slowest = [threads.submit(timed, *call) for call in calls[asked]], Counter()
                deadline = time.monotonic() + 10
                while sum(each.done() for each in sent_off) < 27 and time.monotonic() < deadline:
                    for path in ("/healthz", "/"):
                        status, took = timed(site.operator.status, path)
                        assert status == 200
                        slowest[path] = max(slowest[path], round(took, 3))
                refused = [each.result() for each in sent_off if each.done()]
                print(f"\n{len(refused)} refused within {max(took for _, took in refused):.2f} s; {slowest}")
                assert len(refused) == 27
                assert all(b"hung has not answered 4 earlier" in reply.data for reply, _ in refused)

                plan = preview(site, "local", namespace, "sound").json()
                assert confirm(site, plan).status == 200
                wait_for(lambda: site.operator.api(f"actions/{plan['id']}")["state"] == "succeeded")
                assert sum(each.done() for each in sent_off) == 27


def test_actions_on_a_hung_management_cluster_leave_the_worker_to_others(api_server, namespace, tmp_path):
    names = [f"pool{number}" for number in range(31)]
    with running_cluster() as hung:
        hung.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        add_pools(hung, namespace, *names)
        add_pools(api_server, namespace, "sound")
        with serving(tmp_path, {"local": api_server, "hung": hung}, NAMESPACES=namespace) as site:
            # With the worker frozen, all 31 still wait for it to verify them.
            with contextlib.ExitStack() as thaw_worker, contextlib.ExitStack() as thaw_server:
                thaw_worker.enter_context(frozen(site.child("worker")))
                plans = [preview(site, "hung", namespace, name).json() for name in names]
                assert {confirm(site, plan).json()["state"] for plan in plans} == {"verifying"}
                thaw_server.enter_context(frozen(hung.server.process.pid))
                thaw_worker.close()
                plan = preview(site, "local", namespace, "sound").json()
                assert confirm(site, plan).status == 200
                path = f"actions/{plan['id']}"
                # Sooner than one request to the hung server times out.
                _, took = timed(wait_for, lambda: site.operator.api(path)["state"] == "succeeded", 14)
                print(f"\nVerified after {took:.1f} s")
            wait_for(lambda: site.operator.api("actions?state=succeeded")["count"] == 32, 120)


def test_polls_that_wait_on_a_frozen_redis_leave_threads_for_the_rest(site):
    revision = site.get("/", site.operator.headers).headers["X-Revision"]
    polling = Caller(site.url, site.operator.headers | {"X-Revision": revision})
    with ThreadPoolExecutor(60) as threads, frozen(site.child("redis")):
        polls = [threads.submit(polling.status, f"/?page={number}") for number in range(60)]
        wait_for(lambda: any(each.done() for each in polls))
        status, took = timed(site.operator.status, "/healthz")
        print(f"\n/healthz took {took:.3f} s")
        assert status == 200 and sum(each.done() for each in polls) < 30
        assert {each.result() for each in polls} == {503}


def test_serve_replaces_each_frozen_child(site, api_server, namespace):
    process = site.web_processes()[0]
    with frozen(process):
        _, took = timed(wait_for, lambda: process not in processes(), 120)
        print(f"\nOne web process was ended after {took:.0f} s")
    wait_for(lambda: len(site.web_processes()) == 2)

    began, victims = time.monotonic(), {name: site.child(name) for name in ("worker", "redis", "web")}
    with contextlib.ExitStack() as stack:
        web_processes = site.web_processes()
        for pid in victims.values():
            stack.enter_context(frozen(pid, os.killpg))
        for name, pid in victims.items():
            wait_for(lambda: site.child(name) not in (None, pid), 240)  # noqa: B023
            print(f"{name} was replaced after {time.monotonic() - began:.0f} s")
        site.wait_until_live()
        assert not set(web_processes) & set(processes())
    add_pools(api_server, namespace, "afterwards")
    wait_for(lambda: b"afterwards" in site.operator.request("/").data)


def test_clients_that_never_finish_their_headers_are_cut_off_and_a_stream_is_not(site):
    whole = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with contextlib.ExitStack() as stack:
        tab, clients = follow(stack, site, site.operator.headers), []
        for number in range(40):
            clients.append(stack.enter_context(socket.create_connection(("127.0.0.1", site.port), 45)))
            if number % 3 == 2:
                clients[-1].sendall(whole)
                with HTTPResponse(clients[-1]) as answer:
                    answer.begin()
                    assert answer.read()
            clients[-1].sendall(whole[:-2] if number % 3 else b"")
        status, took = timed(site.operator.status, "/healthz")
        ends, lasted = timed(lambda: {each.recv(1) for each in clients})
        print(f"\n/healthz took {took:.3f} s, and they were cut off after {lasted:.0f} s")
        assert (status, ends) == (200, {b""})
        beats = (age for name, age in tab.events() if name == "beat")
        assert any(age > 33_000 for age in beats)
