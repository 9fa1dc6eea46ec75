"""The real `web` under a path prefix, with no worker, and tabs that read its streams without a browser."""

import base64
import contextlib
import gzip
import http.client
import json
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import redis

from capi_dashboard.local.process import free_port
from tests.support.commands import Caller, output, started

PREFIX = "/capi"
PATIENT = [sys.executable, "-P", str(Path(__file__).with_name("patient.py"))]


class WebSite:
    """Feed it with the `mirrored` fixture. `proxy_port` is where people would reach it."""

    prefix = PREFIX

    def __init__(self, folder, redis_url):
        self.folder, self.port, self.proxy_port = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        entry = {"name": "local", "cluster": {"server": "https://127.0.0.1:1"}}
        context = {"name": "local", "context": {"cluster": "local"}}
        (folder / "kubeconfig").write_text(json.dumps({"clusters": [entry], "contexts": [context]}))
        self.settings = {
            "DATA_DIR": folder / "data",
            "REDIS_URL": redis_url,
            "KUBECONFIG": folder / "kubeconfig",
            "CONTEXTS": "local",
            "PORT": self.port,
            "PUBLIC_URL": f"http://127.0.0.1:{self.proxy_port}{PREFIX}",
            "WEB_PROCESSES": 1,
        }
        self._stack = contextlib.ExitStack()
        self.process = None

    def people(self, *grants):
        """The headers of a signed-in account for each (role, scope)."""
        settings = "DJANGO_SETTINGS_MODULE=capi_dashboard.settings"
        program = ["env", settings, sys.executable, "-m", "tests.benchmarks.people"]
        root = Path(__file__).parents[2]
        return json.loads(output(json.dumps(grants), program=program, cwd=root, **self.settings))

    def start(self):
        web = started("web", log=self.folder / "web.log", program=PATIENT, **self.settings)
        self.process = self._stack.enter_context(web)
        self.process.wait_until(lambda: Caller(self.url).status("/readyz") == 200)

    def stop(self):
        self._stack.close()

    def get(self, path, headers):
        return Caller(self.url + PREFIX, headers).request(path)


@pytest.fixture(scope="module")
def web_site(redis_server, tmp_path_factory):
    with redis.from_url(redis_server.url()) as client:
        client.flushall()  # An earlier test's installation may have claimed it.
    site = WebSite(tmp_path_factory.mktemp("web"), redis_server.url())
    site.start()
    yield site
    site.stop()
    assert "Traceback" not in (site.folder / "web.log").read_text()


def stream_query(regions):
    """`regions` are (seconds between polls, revision, address)."""
    return urlencode([("region", " ".join(map(str, each))) for each in regions])


def sections_of(news):
    return json.loads(gzip.decompress(base64.b64decode(news["sections"]))) if news["sections"] else {}


def html_of(news):
    return "".join(sections_of(news).values())


class StreamClient:
    def __init__(self, site, headers, path, revision=None):
        self.headers = headers
        self.revision = revision or site.get(path, headers).headers["X-Revision"]
        self._connection = http.client.HTTPConnection("127.0.0.1", site.port, timeout=30)
        query = stream_query([(2, self.revision, site.prefix + path)])
        self._connection.request("GET", f"{site.prefix}/live?{query}", headers=headers)
        self.response = self._connection.getresponse()
        self._opened = time.monotonic()

    def events(self):
        """(name, data), until the stream ends."""
        while name := self.response.readline():
            data, _ = self.response.readline(), self.response.readline()
            yield name.removeprefix(b"event: ").strip().decode(), json.loads(data.removeprefix(b"data: "))

    def news(self, beats=10):
        """The next event that is not a beat. None if the stream ends, or that many beats come first.

        A beat says when it was sent, so those that have been waiting unread do not count.
        """
        now = (time.monotonic() - self._opened) * 1000
        for name, data in self.events():
            if name != "beat":
                return name, data
            if data >= now and not (beats := beats - 1):
                break
        return None

    def ends(self, beats=4):
        return self.news(beats) is None and self.response.isclosed()

    def close(self):
        self._connection.close()
