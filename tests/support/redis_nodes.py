"""Redis servers and Sentinels on loopback ports, for failovers."""

import contextlib

from redis import Redis, RedisError

from capi_dashboard.local.process import Process, free_port
from capi_dashboard.local.programs import find_program


class Node:
    def __init__(self, folder, config="", password="", sentinel=False):
        self.port = free_port()
        folder = folder / f"redis-{self.port}"
        folder.mkdir()
        secured = f'requirepass "{password}"\n' if password else ""
        (folder / "conf").write_text(f"bind 127.0.0.1\nport {self.port}\n{secured}{config}\n")
        flags = ["--sentinel"] if sentinel else ["--save", "", "--repl-diskless-sync-delay", "0"]
        command = [find_program("redis-server"), folder / "conf", *flags]
        self.process = Process(command, log=folder / "log", cwd=folder)
        self.redis = Redis("127.0.0.1", self.port, password=password or None, retry=None)
        self.process.wait_until(self._answers)

    def _answers(self):
        with contextlib.suppress(RedisError):
            return self.redis.ping()

    def close(self):
        self.redis.close()
        self.process.stop()
