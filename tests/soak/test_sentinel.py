"""A real web server and worker through two failovers by real Sentinels."""

from contextlib import ExitStack, closing

import pytest

from capi_dashboard.local.process import free_port
from tests.support.commands import Caller, output, started
from tests.support.redis_nodes import Node
from tests.support.waiting import wait_for
from topology.mirror import keys

pytestmark = pytest.mark.server
PASSWORD = "p@ss/word"


def test_the_mirror_and_celery_follow_the_primary(api_server, namespace, tmp_path):
    with ExitStack() as stack:

        def node(config, **options):
            return stack.enter_context(closing(Node(tmp_path, config, **options)))

        login = f'masterauth "{PASSWORD}"\n'
        first = node(login, password=PASSWORD)
        replicas = [node(f"{login}replicaof 127.0.0.1 {first.port}", password=PASSWORD) for _ in range(2)]
        wait_for(lambda: all(r.redis.info()["master_link_status"] == "up" for r in replicas))
        watch = (
            f'sentinel monitor fleet 127.0.0.1 {first.port} 1\nsentinel auth-pass fleet "{PASSWORD}"\n'
            "sentinel down-after-milliseconds fleet 2000\nsentinel failover-timeout fleet 5000"
        )
        sentinel = node(watch, password="guard", sentinel=True)
        port = free_port()
        settings = {
            # Nothing listens at the first address, as when a Sentinel is down.
            "REDIS_URL": f"redis+sentinel://:p%40ss%2Fword@127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
            "/fleet/0?sentinel_password=guard",
            "DATA_DIR": tmp_path / "data",
            "KUBECONFIG": api_server.kubeconfig,
            "NAMESPACES": namespace,
        }
        token = output("token", "script", "--role", "viewer", **settings).strip()
        stack.enter_context(started("worker", log=tmp_path / "worker.log", **settings))
        stack.enter_context(started("web", "--port", port, log=tmp_path / "web.log", **settings))
        caller = Caller(f"http://127.0.0.1:{port}", {"Authorization": f"Bearer {token}"})
        wait_for(lambda: caller.states() == {"local": "live"}, 90)

        def successor_of(old):
            def promoted():
                _, now = sentinel.redis.execute_command("SENTINEL GET-MASTER-ADDR-BY-NAME", "fleet")
                return next((r for r in replicas if r.port == int(now) and r is not old), None)

            return wait_for(promoted, 60)

        def assert_all_moved_to(new):
            # Emptied, so that nothing replicated from the old primary can pass for new work.
            wait_for(lambda: any(client["cmd"] == "brpop" for client in new.redis.client_list()), 60)
            new.redis.flushall()
            new.redis.config_resetstat()
            wait_for(lambda: new.redis.hexists(keys.Keys("local").meta, "revision"), 60)
            wait_for(lambda: "cmdstat_lpush" in new.redis.info("commandstats"), 60)
            wait_for(lambda: not new.redis.llen(f"{keys.BROKER}default"), 60)
            wait_for(lambda: caller.states() == {"local": "live"} and caller.status("/readyz") == 200, 60)

        first.process.stop(grace=0)
        second = successor_of(first)
        assert_all_moved_to(second)

        # A planned failover, in which the old primary stays up.
        (third,) = (replica for replica in replicas if replica is not second)
        wait_for(lambda: third.redis.info()["master_link_status"] == "up", 60)
        sentinel.redis.execute_command("SENTINEL FAILOVER", "fleet")
        assert_all_moved_to(successor_of(second))
        assert PASSWORD not in (tmp_path / "worker.log").read_text()
