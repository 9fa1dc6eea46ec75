"""Real `worker` processes on a Redis of their own, for faults that strike a process."""

import contextlib
import json
import os
import signal
import sqlite3
from pathlib import Path

from redis import Redis, RedisError

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.redis import private_redis
from pools.status.summary import PoolSummary
from tests.support.commands import started
from tests.support.mirroring import differences
from tests.support.waiting import wait_for
from topology.mirror.reader import MirrorReader


def live_since(reader, moment):
    """Whether every management cluster is live, by a commit after `moment`.

    A dead worker's data is live until its heartbeat is old, which can be after its lease has been taken.
    """
    return all(each.state == "live" and each.last_contact > moment for each in reader.statuses())


class Workers:
    def __init__(self, folder, kubeconfigs, namespace, cleanup):
        self.redis_server = cleanup.enter_context(private_redis())
        self.redis = cleanup.enter_context(Redis.from_url(self.redis_server.url()))
        self.reader = MirrorReader(self.redis, list(kubeconfigs))
        self.kubeconfig = folder / "workers-kubeconfig"
        self.use(kubeconfigs)
        self._folder, self._namespace, self._cleanup = folder, namespace, cleanup

    def use(self, kubeconfigs):
        """Write one context per management cluster, from the first of each file."""
        configs = {name: json.loads(Path(path).read_text()) for name, path in kubeconfigs.items()}
        write_kubeconfig(self.kubeconfig, {n: c["clusters"][0] | c["users"][0] for n, c in configs.items()})

    def start(self, name, **settings):
        worker = started(
            "worker",
            log=self._folder / f"{name}.log",
            DATA_DIR=self._folder / "data",
            REDIS_URL=self.redis_server.url(),
            KUBECONFIG=self.kubeconfig,
            CONTEXTS=",".join(self.reader.managements),
            NAMESPACES=self._namespace,
            **settings,
        )
        return self._cleanup.enter_context(worker)

    def freeze(self, worker):
        """Outside any transaction, or it would keep the other workers from their shared SQLite file."""
        database = sqlite3.connect(self._folder / "data" / "dashboard.sqlite3", timeout=60)
        with contextlib.closing(database):
            database.execute("BEGIN IMMEDIATE")
            os.kill(worker.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, worker.pid, os.WSTOPPED)

    def state(self, management):
        try:
            return self.reader.status(management).state
        except RedisError:
            return "no Redis"

    def pools(self, management):
        found = {each.status.name: each.pools for each in self.reader.summaries(PoolSummary)}
        return sorted(key.name for key in found[management])

    def match(self, management, server, timeout=60):
        """Wait until the management cluster is live and equal to a fresh list."""
        wait_for(lambda: self.state(management) == "live", timeout)
        wait_for(lambda: not differences(self.redis, management, server.client, [self._namespace]), timeout)


@contextlib.contextmanager
def workers_for(folder, kubeconfigs, namespace):
    with contextlib.ExitStack() as cleanup:
        yield Workers(folder, kubeconfigs, namespace, cleanup)
