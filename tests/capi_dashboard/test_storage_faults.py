"""A Redis or a database that answers but takes no write, and a primary that is replaced."""

import socket
from contextlib import ExitStack, closing

import pytest
from celery import Celery
from redis import ConnectionError

from capi_dashboard import celery
from capi_dashboard.commands import startup
from capi_dashboard.doctor import site
from capi_dashboard.local.process import free_port
from capi_dashboard.web import probes
from pools.fleet.connections import redis_client
from tests.support.database_faults import failing_database
from tests.support.people import signed_in
from tests.support.redis_nodes import Node

pytestmark = pytest.mark.server


@pytest.fixture
def node(tmp_path):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Node(tmp_path)))


@pytest.fixture
def primary(node, settings):
    primary = node()
    settings.REDIS_URL = f"redis://127.0.0.1:{primary.port}/0"
    return primary


def demote(node):
    node.redis.replicaof("127.0.0.1", free_port())


@pytest.fixture
def move_address(monkeypatch):
    """Stands in for DNS: new connections to one server reach another."""
    resolve = socket.getaddrinfo

    def move(old, new):
        def moved(host, port, *rest):
            return resolve(host, new.port if port == old.port else port, *rest)

        monkeypatch.setattr(socket, "getaddrinfo", moved)

    return move


@pytest.mark.parametrize(
    "write",
    [
        lambda redis: redis.set("key", 1),
        lambda redis: redis.eval("return redis.call('SET', KEYS[1], 1)", 1, "key"),
        lambda redis: redis.pipeline().set("key", 1).execute(),
    ],
    ids=["command", "script", "transaction"],
)
def test_a_write_follows_a_failover_that_leaves_connections_open(primary, node, move_address, write):
    successor = node()
    redis_client().ping()
    demote(primary)
    move_address(primary, successor)
    write(redis_client())
    assert successor.redis.get("key") == b"1"


def test_celery_follows_such_a_failover_too(primary, node, move_address):
    successor = node()
    with Celery(set_as_current=False) as app:
        app.conf.update(celery._configuration())
        app.send_task("before")
        demote(primary)
        move_address(primary, successor)
        with pytest.raises(Exception, match="replica"):
            app.send_task("lost")
        app.send_task("after")
    assert successor.redis.llen(f"{celery.keys.BROKER}default") == 1


def test_a_replica_is_not_ready(primary):
    assert probes.redis_fault() is None
    demote(primary)
    assert "read-only replica" in probes.redis_fault()
    with pytest.raises(ConnectionError, match="replica"):
        redis_client().set("key", 1)


@pytest.mark.django_db
def test_a_full_redis_is_named_and_the_worker_is_not_blamed(primary, api_server, settings):
    settings.KUBECONFIG = api_server.kubeconfig
    primary.redis.config_set("maxmemory", 1)
    assert "Redis is full" in signed_in("viewer").get("/").text
    assert [(result.level, result.message[:13]) for result in site.redis()] == [("fail", "Redis is full")]
    assert probes.redis_fault() is None


@pytest.mark.django_db(transaction=True)
def test_a_read_only_database_is_named():
    client = signed_in("viewer")
    assert [result.level for result in site.database()] == ["ok"]
    with failing_database():
        page = client.post("/accounts/logout/")
        (result,) = site.database()
    assert page.status_code == 503
    assert "database is read-only" in page.text and "cannot reach" not in page.text
    assert result.level == "fail" and "database is read-only" in result.message


@pytest.mark.parametrize(("ipv6", "family"), [(True, socket.AF_INET6), (False, socket.AF_INET)])
def test_the_images_address_takes_whichever_families_the_machine_has(monkeypatch, ipv6, family):
    # Tests listen only on loopback, so this one looks at what would be asked for.
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: ipv6)
    monkeypatch.setattr(socket, "create_server", lambda address, **options: (address, options))
    assert startup.listen("::", 8000) == (("", 8000), {"family": family, "dualstack_ipv6": ipv6})
