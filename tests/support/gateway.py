"""A loopback gateway before a test's API server, for faults of the network and of an overloaded server."""

import contextlib
import json
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3

from capi_dashboard.local.apiserver import write_kubeconfig
from topology.kube.config import load_connections
from topology.kube.credentials import obtain
from topology.kube.sockets import open_api_client


class Seen(NamedTuple):
    at: float
    method: str
    path: str


class Gateway(ThreadingHTTPServer):
    """Set `fault` to a function of the path that gives None, an HTTP status, or one of these:

    "drop" closes the connection unanswered; "lose reply" does so after the server has acted; "silence" holds
    the connection open and says nothing, as a black hole does, on open watches too; "expire" has the server
    refuse a watch as too old. Set `token` to answer 401 to any other.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, upstream_kubeconfig, kubeconfig):
        super().__init__(("127.0.0.1", 0), _Handler)
        connection = load_connections(upstream_kubeconfig)[0]
        credentials = obtain(connection.cluster, connection.user)
        self.upstream = connection.server
        self.pool = open_api_client(connection.cluster, credentials, False).rest_client.pool_manager
        self.authorization = credentials.authorization
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kubeconfig = write_kubeconfig(
            kubeconfig, {"local": {"cluster": {"server": self.url}, "user": {}}}
        )
        self.fault = lambda path: None
        self.token = None
        self.requests = []
        self.open = set()

    def fail(self, fault, where=""):
        """Apply one fault to every path that holds `where`, and cut the watches that are open there."""
        self.fault = lambda path: fault if where in path else None
        if fault != "silence":
            self.cut(where)

    def heal(self):
        self.fault = lambda path: None

    def cut(self, where=""):
        for handler in list(self.open):
            if where in handler.path:
                with contextlib.suppress(OSError):
                    handler.connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """Connections are cut on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Seen(time.monotonic(), self.command, self.path))
        self.server.open.add(self)
        try:
            match fault := self.server.fault(self.path):
                case "drop":
                    self.close_connection = True
                case "silence":
                    self._stay_silent()
                case "expire":
                    self.path = re.sub(r"resourceVersion=\d+", "resourceVersion=1", self.path)
                    self._forward(body, reply=True)
                case _ if (
                    self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}"
                ):
                    self._refuse(401)
                case int():
                    self._refuse(fault)
                case _:
                    self._forward(body, reply=fault != "lose reply")
        finally:
            self.server.open.discard(self)

    do_GET = do_POST = do_PATCH = do_DELETE = relay

    def _forward(self, body, reply):
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        if self.server.authorization:
            headers["Authorization"] = self.server.authorization
        url = self.server.upstream + self.path
        response = self.server.pool.urlopen(
            self.command, url, body=body or None, headers=headers, preload_content=False
        )
        with contextlib.closing(response), contextlib.suppress(urllib3.exceptions.HTTPError):
            self.close_connection = True
            if not reply:
                return
            self.send_response(response.status)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            while True:
                chunk = response.read1(65536)
                if self.server.fault(self.path) == "silence":
                    return self._stay_silent()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                if not chunk:
                    self.close_connection = False
                    return

    def _refuse(self, status):
        body = json.dumps({"kind": "Status", "code": status, "message": f"injected {status}"}).encode()
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _stay_silent(self):
        """Blocks until the client gives up, since dropped packets are not delivered after the fault ends."""
        self.close_connection = True
        self.connection.recv(1)

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def gateway_to(upstream_kubeconfig, folder):
    with Gateway(upstream_kubeconfig, folder / "gateway-kubeconfig") as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.shutdown()
            gateway.cut()
