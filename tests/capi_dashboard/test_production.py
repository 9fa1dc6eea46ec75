"""Two web processes and two workers on PostgreSQL, under the chart's ServiceAccount, behind a proxy."""

import contextlib
import json
import re
import secrets
from types import SimpleNamespace
from urllib.parse import urlencode

import psycopg
import pytest
import urllib3
from redis import Redis

from capi_dashboard.local.process import free_port
from capi_dashboard.local.redis import private_redis
from tests.support.chart import service_account
from tests.support.commands import Caller, output, started
from tests.support.mirroring import differences
from tests.support.postgres import private_postgres
from tests.support.simulation import ClusterBuilder, new_world, settle, simulate
from tests.support.waiting import wait_for

ORIGIN = "https://ops.example.com"
PROXIED = {"Host": "ops.example.com", "X-Forwarded-Proto": "https"}


@pytest.fixture(scope="module")
def site(api_server, tmp_path_factory):
    folder, namespace = tmp_path_factory.mktemp("production"), api_server.new_namespace()
    world = new_world(namespace)
    cluster = ClusterBuilder(world, "shop", "docker")
    cluster.control_plane(1)
    cluster.machine_pool("pool", 2)
    cluster.deployment("web", 2)
    settle(world)
    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(private_postgres())
        shared = {
            "DATABASE_URL": postgres.url,
            "REDIS_URL": stack.enter_context(private_redis()).url(),
            "SECRET_KEY": secrets.token_hex(32),
            "PUBLIC_URL": f"{ORIGIN}/capi",
            "KUBECONFIG": service_account(api_server, namespaces=[namespace]),
            "NAMESPACES": namespace,
            "WEB_PROCESSES": 1,
            # Nothing listens there, so notifications stay in the outbox.
            "WEBHOOK_URL": f"http://127.0.0.1:{free_port()}/",
        }
        controllers = simulate(api_server, world)
        processes, urls = {}, {}
        # All at once on an empty database, and each with a data folder of its own, as Pods are.
        for name in ("web-1", "web-2", "worker-1", "worker-2"):
            command, port = name.partition("-")[0], free_port()
            flags = ("--port" if command == "web" else "--probe-port", port, "--data-dir", folder / name)
            processes[name] = stack.enter_context(
                started(command, *flags, log=folder / f"{name}.log", **shared)
            )
            urls[name] = f"http://127.0.0.1:{port}"
        for name, process in processes.items():
            process.wait_until(lambda name=name: Caller(urls[name]).status("/readyz") == 200)
        shared["DATA_DIR"] = folder / "shell"
        token = output("token", "script", "--role", "operator", **shared).strip()
        headers = PROXIED | {"Authorization": f"Bearer {token}"}
        # One proxy passes the prefix on, and the other strips it.
        first, second = Caller(f"{urls['web-1']}/capi", headers), Caller(urls["web-2"], headers)
        wait_for(lambda: first.states() == second.states() == {"local": "live"})
        yield SimpleNamespace(
            folder=folder,
            namespace=namespace,
            controllers=controllers,
            postgres=postgres,
            shared=shared,
            processes=processes,
            urls=urls,
            token=token,
            first=first,
            second=second,
        )


def act(site, action, kind, name, **params):
    """Plans through one web process and confirms through the other."""
    target = {"management": "local", "namespace": site.namespace, "kind": kind, "name": name}
    plan = site.first.api("actions", {"action": action, "target": target, "params": params})
    assert plan["allowed"], plan["guards"]
    warnings = [guard["code"] for guard in plan["guards"] if guard["level"] == "warn"]
    site.second.api(
        f"actions/{plan['id']}/confirm", {"reason": "test", "confirm": name, "acknowledge": warnings}
    )
    return plan["id"]


def await_success(site, action):
    def state():
        site.controllers.settle()
        found = site.first.api(f"actions/{action}")
        return found if found["state"] not in ("executing", "verifying") else None

    ended = wait_for(state, timeout=120)
    assert ended["state"] == "succeeded", ended


def announced_link(site):
    with psycopg.connect(site.postgres.url) as database:
        return database.execute("SELECT min(body::json->>'url') FROM webhooks_delivery").fetchone()[0]


def test_scale_mark_and_rollout(site, api_server):
    def machines(pool):
        found = api_server.list("Machine", site.namespace)
        return {
            each["metadata"]["name"]: each for each in found if pool in each["metadata"]["labels"].values()
        }

    await_success(site, act(site, "scale", "machinepool", "shop-pool", replicas=3))
    assert len(machines("shop-pool")) == 3
    wait_for(lambda: site.second.api(f"pools/local/{site.namespace}/machinepool/shop-pool")["ready"] == 3)

    chosen = min(machines("shop-pool"))
    await_success(site, act(site, "mark", "machine", chosen))
    assert "cluster.x-k8s.io/delete-machine" in machines("shop-pool")[chosen]["metadata"]["annotations"]

    old = set(machines("shop-web"))
    rollout = act(site, "rollout", "machinedeployment", "shop-web")
    assert wait_for(lambda: announced_link(site)).startswith(f"{ORIGIN}/capi/rollouts/")
    await_success(site, rollout)
    assert len(machines("shop-web")) == 2 and not old & set(machines("shop-web"))
    assert len(api_server.list("Event", site.namespace)) >= 3


def test_a_session_from_one_web_process_works_on_the_other_under_the_prefix(site):
    link = output("login-link", **site.shared).strip()
    assert link.startswith(f"{ORIGIN}/capi/")
    path = link.removeprefix(ORIGIN)
    form = Caller(site.urls["web-1"], PROXIED).request(path)
    fields = {
        "csrfmiddlewaretoken": re.search(r'name="csrfmiddlewaretoken" value="(\w+)', form.data.decode())[1]
    }
    headers = PROXIED | {"Origin": ORIGIN, "Cookie": form.headers["Set-Cookie"].partition(";")[0]}
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    reply = urllib3.request(
        "POST", site.urls["web-1"] + path, body=urlencode(fields), headers=headers, retries=False
    )
    assert (reply.status, reply.headers["Location"].startswith("/capi/")) == (302, True)
    (session,) = (
        cookie for cookie in reply.headers.getlist("Set-Cookie") if cookie.startswith("capi_session")
    )
    assert {"Secure", "HttpOnly", "Path=/capi"} <= set(session.split("; "))

    person = Caller(site.urls["web-2"], PROXIED | {"Cookie": session.partition(";")[0]})
    pool = f"/pools/local/{site.namespace}/machinepool/shop-pool"
    for page in ("/", pool, "/rollouts", "/activity", "/access", "/api/v1/docs"):
        response = person.request(page)
        assert response.status == 200, page
        assert "max-age" in response.headers["Strict-Transport-Security"]
        addresses = set(re.findall(r'="(/[^"]*)"', response.data.decode()))
        assert addresses and all(address.startswith("/capi/") for address in addresses), addresses
        assert all(person.status(address) == 200 for address in addresses if "/static/" in address)


def test_text_that_postgresql_cannot_hold_is_refused(site):
    assert site.first.status("/machines/local/shop/a%00b") == 400


def test_plain_http_is_sent_to_the_public_address(site):
    for web, path in (("web-1", "/capi/activity"), ("web-2", "/activity")):
        assert Caller(site.urls[web]).request(path).headers["Location"] == f"{ORIGIN}/capi/activity"
    scraper = Caller(site.urls["web-1"], {"Authorization": f"Bearer {site.token}"})
    assert b"capi_dashboard_pool_health{" in scraper.request("/metrics").data


def test_without_the_database_nothing_is_written_or_lost_and_all_recovers(site, api_server):
    def replicas():
        return api_server.get("MachineDeployment", site.namespace, "shop-web")["spec"]["replicas"]

    target = {
        "management": "local",
        "namespace": site.namespace,
        "kind": "machinedeployment",
        "name": "shop-web",
    }
    under_way = act(site, "scale", "machinepool", "shop-pool", replicas=4)
    plan = site.first.api("actions", {"action": "scale", "target": target, "params": {"replicas": 5}})
    logged = site.first.api("actions")["count"]

    site.postgres.stop()
    try:
        assert site.first.status("/") == site.first.status("/readyz") == 503
        assert site.first.status("/healthz") == Caller(site.urls["worker-1"]).status("/healthz") == 200
        refused = site.second.request(f"/api/v1/actions/{plan['id']}/confirm", {"reason": "test"})
        assert (refused.status, refused.json()["error"]["code"]) == (503, "unavailable")
        assert replicas() == 2
        site.controllers.settle()
        redis = Redis.from_url(site.shared["REDIS_URL"])
        # The mirror does not wait on SQL.
        wait_for(lambda: not differences(redis, "local", api_server.client, [site.namespace]))
    finally:
        site.postgres.start()

    wait_for(lambda: site.first.states() == site.second.states() == {"local": "live"})
    await_success(site, under_way)
    assert site.first.api("actions")["count"] == logged
    assert replicas() == 2


def test_one_worker_carries_on_alone(site):
    site.processes["worker-1"].stop(grace=30)
    await_success(site, act(site, "scale", "machinepool", "shop-pool", replicas=5))
    wait_for(lambda: site.first.api(f"pools/local/{site.namespace}/machinepool/shop-pool")["ready"] == 5)


def test_every_log_line_is_json_and_holds_no_secret(site):
    text = "".join(log.read_text() for log in site.folder.glob("*.log"))
    events = [json.loads(line) for line in text.splitlines()]
    assert events and all({"time", "level", "logger", "message"} <= set(event) for event in events)
    assert not any(
        secret in text for secret in (site.token, site.postgres.password, site.shared["SECRET_KEY"])
    )
