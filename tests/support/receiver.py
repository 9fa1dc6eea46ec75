"""A receiver of notifications on loopback. It also answers as a proxy would, and forwards nothing."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import yaml


class Received(NamedTuple):
    path: str
    headers: object
    body: dict


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append(Received(self.path, self.headers, body))
        status, headers = self.server.answers.pop(0) if self.server.answers else (200, {})
        if status is not None:  # None closes the connection without a reply
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(self.server.reply)

    def do_CONNECT(self):
        self.server.received.append(Received(self.path, self.headers, {}))
        self.send_error(502)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.answers, self.reply = [], [], b""
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"

    def at(self, path):
        return [each.body for each in self.received if each.path == path]


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def routes_file(folder, *routes):
    """A new file each time, since a process reads each only once."""
    path = folder / f"routes-{len(list(folder.glob('routes-*')))}.yaml"
    path.write_text(yaml.safe_dump({"routes": list(routes)}))
    return path
