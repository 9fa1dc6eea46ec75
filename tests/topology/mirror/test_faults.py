"""Each fault strikes a live mirror, and objects change meanwhile.

The old data must stay and be called stale, and in the end the mirror must equal a fresh list.
"""

import itertools

import pytest
from redis import Redis, RedisError

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.redis import private_redis
from tests.support.cluster import client_from
from tests.support.gateway import gateway_to
from tests.support.objects import Fleet
from tests.support.waiting import wait_for
from topology.kube import client
from topology.mirror import controllers, feed, stream
from topology.records import PoolKey

RBAC = "/apis/rbac.authorization.k8s.io/v1"
BEFORE, AFTER = {"web": 3, "workers": 2}, {"web": 2}

pytestmark = pytest.mark.usefixtures("quickly")


@pytest.fixture
def change(api_server, namespace):
    """Loads the fleet as BEFORE. Calling it makes it AFTER."""
    fleet = Fleet(namespace=namespace)
    fleet.deployment("web", 3)
    fleet.machine_pool("workers", replicas=2)
    api_server.load(fleet.objects)

    def apply():
        api_server.delete("Machine", namespace, "web-a-0")
        api_server.delete("MachinePool", namespace, "workers")
        api_server.patch("Machine", namespace, "web-a-1", {"metadata": {"labels": {"changed": "yes"}}})

    return apply


@pytest.fixture
def gateway(api_server, tmp_path):
    with gateway_to(api_server.kubeconfig, tmp_path) as running:
        yield running


@pytest.fixture
def start(api_server, namespace, mirroring, gateway, change):
    return lambda **options: mirroring(api_server, namespace, **{"kubeconfig": gateway.kubeconfig, **options})


@pytest.fixture
def short_watches(monkeypatch):
    monkeypatch.setattr(stream, "WATCH_SECONDS", (2, 3))
    monkeypatch.setattr(client, "WATCH_GRACE", 1)


def live(mirror, machines=BEFORE):
    wait_for(lambda: mirror.machines() == machines)
    mirror.equals_a_fresh_list()
    return mirror


def stale(mirror, saying):
    assert mirror.becomes("stale", saying).last_contact
    assert mirror.machines() == BEFORE


@pytest.mark.parametrize(
    ("fault", "saying", "least_gaps"),
    [
        (500, "injected 500", [0.05, 0.1, 0.2, 0.4]),
        ("drop", "connection was dropped", [0.05, 0.1, 0.2, 0.4]),
        (429, "limiting our requests", [1]),
    ],
)
def test_a_failing_server_is_retried_ever_more_slowly(start, gateway, change, fault, saying, least_gaps):
    mirror = live(start())
    gateway.fail(fault, where="/machine")
    since = len(gateway.requests)

    def attempts():
        return [seen.at for seen in gateway.requests[since:] if "/machines?" in seen.path]

    stale(mirror, saying)
    wait_for(lambda: len(attempts()) > len(least_gaps))
    gaps = [later - earlier for earlier, later in itertools.pairwise(attempts())]
    assert all(gap >= least for gap, least in zip(gaps, least_gaps, strict=False))
    change()
    gateway.heal()
    live(mirror, AFTER)


@pytest.mark.parametrize("fault", [429, "drop"])
def test_once_a_check_of_controllers_has_failed_each_sends_one_request(gateway, fault, monkeypatch):
    monkeypatch.setattr(controllers, "CHECK_EVERY", 0.01)
    gateway.fail(fault)
    kube, sent_before = client_from(gateway.kubeconfig), []

    def at_each_check():
        sent_before.append(len(gateway.requests))
        return kube

    poller = controllers.ControllerPoller(at_each_check, ())
    poller.start()
    wait_for(lambda: len(sent_before) > 3)
    poller.stop()
    first, *later = [after - before for before, after in itertools.pairwise(sent_before[:4])]
    assert first > 1 and later == [1, 1]


def test_an_expired_resource_version_leads_to_a_new_list(start, gateway, change):
    mirror = live(start())
    gateway.fail("expire", where="watch=true")
    mirror.becomes("stale", "too old resource version")
    change()
    # No watch can succeed, so only a list can have brought this.
    wait_for(lambda: mirror.machines() == AFTER)
    gateway.heal()
    live(mirror, AFTER)


def test_a_black_hole_is_noticed(short_watches, start, gateway, change):
    mirror = live(start(timeout=3))
    gateway.fail("silence")
    change()
    stale(mirror, "did not answer in time")
    gateway.heal()
    live(mirror, AFTER)


def test_a_restarted_api_server(api_server, namespace, start, change):
    mirror = live(start(kubeconfig=api_server.kubeconfig))
    api_server.stop()
    try:
        stale(mirror, "connection refused")
        late = Fleet("late", namespace)
        late.deployment("late", 1)
        api_server.load(late.objects)
    finally:
        api_server.start()
    change()
    live(mirror, AFTER | {"late": 1})


def test_rotated_credentials(start, gateway, change):
    mirror = live(start())
    gateway.token = "rotated"
    gateway.cut()
    stale(mirror, "refused our credentials")
    change()
    write_kubeconfig(
        gateway.kubeconfig, {"local": {"cluster": {"server": gateway.url}, "user": {"token": "rotated"}}}
    )
    live(mirror, AFTER)


def test_a_revoked_permission(short_watches, api_server, namespace, start, change, monkeypatch):
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}
    mirror = live(start(kubeconfig=api_server.user(namespace, [everything], namespace)))
    (binding,) = api_server.request("GET", f"{RBAC}/namespaces/{namespace}/rolebindings")["items"]
    role = f"{RBAC}/clusterroles/{binding['roleRef']['name']}"
    kinds = ["clusters", "machinepools", "machinedeployments", "machinesets", "dockermachines"]

    api_server.request("PATCH", role, {"rules": [everything | {"resources": kinds}]})
    stale(mirror, "may not list and watch")
    # After a kind has been forbidden for long, its old records are dropped and it is reported as unseen.
    monkeypatch.setattr(feed, "KEEP_WHEN_FORBIDDEN", 0)
    wait_for(lambda: mirror.unseen().get("Machine") == "forbidden" and mirror.status().state == "live")
    web = mirror.reader.pool("east", PoolKey(namespace, "machinedeployment", "web"), int).records
    assert web.machines == ()
    assert "Machine" in [record.unseen_kind for record in web.unseen]

    change()
    api_server.request("PATCH", role, {"rules": [everything]})
    live(mirror, AFTER)


def test_redis_is_flushed_and_restarted_and_refilled_from_memory(start, gateway, change):
    with private_redis() as server, Redis.from_url(server.url()) as redis:
        mirror = live(start(redis=redis))
        since = len(gateway.requests)

        redis.flushall()
        (seen,) = mirror.reader.summaries(int)
        assert seen.pools or not seen.status.has_data
        live(mirror)

        server.stop()
        change()
        with pytest.raises(RedisError):
            mirror.status()
        server.start()
        live(mirror, AFTER)
        assert not [seen for seen in gateway.requests[since:] if "/machines?limit" in seen.path]
        mirror.stop()


def test_a_half_finished_first_list_is_not_live_and_loses_nothing(start, gateway, change):
    live(start()).stop()
    change()
    gateway.fail(500, where="/machines?")

    successor = start()
    stale(successor, "Reading Machine objects fails")
    newcomer = start(name="west")
    assert newcomer.becomes("unreachable", "Reading Machine objects fails")
    assert newcomer.machines() == {}

    gateway.heal()
    live(successor, AFTER)


def test_a_providers_failing_kind_keeps_its_earlier_records_and_holds_up_nothing(
    start, gateway, change, namespace
):
    live(start()).stop()
    change()
    gateway.fail(500, where="/dockermachines?")

    successor, newcomer = start(), start(name="west")

    wait_for(lambda: successor.machines() == AFTER == newcomer.machines())
    web = successor.reader.pool("east", PoolKey(namespace, "machinedeployment", "web"), int)
    assert (web.status.state, len(web.records.infra_machines)) == ("stale", 2)
    assert (newcomer.status().state, newcomer.unseen()) == ("live", {"DockerMachine": "error"})
    gateway.heal()
    live(successor, AFTER)
