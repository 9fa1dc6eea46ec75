"""The dashboard under measurement: its real processes, and browsers' requests to it."""

import contextlib
import gzip
import http.client
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import redis

from capi_dashboard.local.process import free_port
from capi_dashboard.local.redis import private_redis
from tests.support import commands

ROOT = Path(__file__).parents[2]
# The web server closes a connection that has been idle for 15.
IDLE_SECONDS = 10


class Answer(NamedTuple):
    status: int
    revision: str | None
    body: bytes
    seconds: float

    def json(self):
        return json.loads(self.body)


class Browser:
    """One signed-in person on one kept connection. A time runs from sending to the last byte unzipped."""

    def __init__(self, port, headers):
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        self.headers = headers
        self._headers = headers | {"Accept-Encoding": "gzip", "Content-Type": "application/json"}
        self._last_used = 0.0

    def send(self, path, body=None, headers=()):
        if time.monotonic() - self._last_used > IDLE_SECONDS:
            self.close()
        started = time.perf_counter()
        try:
            method, headers = "POST" if body else "GET", self._headers | dict(headers)
            self._connection.request(method, path, body and json.dumps(body).encode(), headers)
            response = self._connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException):
            self.close()
            raise
        if response.headers["Content-Encoding"] == "gzip":
            content = gzip.decompress(content)
        self._last_used = time.monotonic()
        return Answer(response.status, response.headers["X-Revision"], content, time.perf_counter() - started)

    def get(self, path, holding=""):
        """A quick error page, or one without the data, must not count as a quick page."""
        answer = self.send(path)
        assert answer.status == 200, f"{path} answered {answer.status}: {answer.body[:300]}"
        assert holding.encode() in answer.body, f"{path} does not hold {holding!r}"
        return answer

    def close(self):
        self._connection.close()


class Site:
    def __init__(self, folder, redis_url, settings):
        self.folder, self.port = folder, free_port()
        self.redis = redis.from_url(redis_url)
        self.settings = {"DATA_DIR": folder / "data", "REDIS_URL": redis_url, "PORT": self.port, **settings}

    def sign_in(self, grants):
        """A Browser for each (role, scope), with an account and a session of its own."""
        program = [sys.executable, "-m", "tests.benchmarks.people"]
        people = commands.output(json.dumps(grants), program=program, cwd=ROOT, **self.settings)
        return [Browser(self.port, headers) for headers in json.loads(people)]

    def started(self, command):
        return commands.started(command, log=self.folder / f"{command}.log", **self.settings)

    def redis_bytes(self):
        return self.redis.info("memory")["used_memory"]


@contextlib.contextmanager
def new_site(**settings):
    with tempfile.TemporaryDirectory(prefix="capi-bench-") as folder, private_redis() as server:
        yield Site(Path(folder), server.url(), settings)


def is_live(browser):
    try:
        answer = browser.send("/api/v1/managements")
    except OSError:
        return False
    return answer.status == 200 and {each["state"] for each in answer.json()["items"]} == {"live"}


def children(pid, command):
    """The processes under `pid` that run one of our commands, without the shell that watches `pid`."""
    found, wanted = [], f"{re.escape(sys.executable)}\0.*manage\\.py\0{command}\0"
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parent = int(_stat(file.parent.name)[1])
            if parent == pid and re.fullmatch(wanted, (file.parent / "cmdline").read_text()):
                found.append(int(file.parent.name))
    return found


def resident_bytes(pid, field="VmRSS"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def cpu_seconds(pid):
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
