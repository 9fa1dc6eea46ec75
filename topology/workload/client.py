"""A client for an API server that we must not change, and cannot trust."""

import io
import time
from collections.abc import Callable

import msgspec
import urllib3

from topology.kube.client import Client
from topology.kube.config import Connection
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden, KubeError, Unauthorized, Unreachable
from topology.kube.transport import NETWORK_ERRORS, ApiRequest, Transport

NODES = Resource("", "v1", "Node", "nodes", namespaced=False)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", namespaced=False)
PODS = Resource("", "v1", "Pod", "pods")
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
DAEMON_SETS = Resource("apps", "v1", "DaemonSet", "daemonsets")
BUDGETS = Resource("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets")

# A page of 500 real Nodes, with their image lists, is about 8 MB.
MAX_REPLY_BYTES = 32 * 1024 * 1024


class WorkloadUnreadable(KubeError):
    """We rejected this credential or reply. The message never quotes the server."""


class WorkloadClient(Client):
    """`renew` gives a new connection after a 401. Without it, the kubeconfig's files are read again."""

    def __init__(self, connection: Connection, *, renew: Callable[[], Connection] | None = None) -> None:
        super().__init__(connection)
        self._transport = _ReadOnlyTransport(connection, renew)

    def metrics(self) -> str:
        """The API server's own, in Prometheus' text format."""
        request = ApiRequest("GET", "/metrics", self._timeout, headers=[("Accept", "text/plain")])
        return self._transport.send(request).data.decode()


class _ReadOnlyTransport(Transport):
    """Every request passes through here, so no caller can write, even with an admin's credential."""

    def _attempt(self, request: ApiRequest) -> urllib3.BaseHTTPResponse:
        if request.method != "GET":
            raise WorkloadUnreadable("Workload clusters are only ever read.")
        deadline = time.monotonic() + request.timeout
        headers = request.headers if request.stream else [*request.headers, ("Accept-Encoding", "gzip")]
        response = super()._attempt(msgspec.structs.replace(request, stream=True, headers=headers))
        if request.stream and response.status == 200:
            return response
        body = io.BytesIO(self._read(response, deadline))
        return urllib3.HTTPResponse(body, response.headers, response.status, decode_content=False)

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        """Limits size and time: one worker serves every cluster, so no reply may exhaust or stall it."""
        body = bytearray()
        try:
            while chunk := response.read1(256 * 1024, decode_content=True):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise WorkloadUnreadable(
                        f"Its API server sent a reply of over {MAX_REPLY_BYTES >> 20} MB."
                    )
                if time.monotonic() > deadline:
                    raise TimeoutError
        except NETWORK_ERRORS as error:
            raise self.unreachable(error) from None
        finally:
            response.close()
        return bytes(body)


def explain(error: Exception, wanted: str) -> str:
    """Why `wanted`, such as "list Nodes", failed.

    Omits the server's message, which may quote the credential.
    """
    if isinstance(error, WorkloadUnreadable | Unreachable | Unauthorized):
        return error.message
    if isinstance(error, Forbidden):
        return f"Our credential may not {wanted} there. Bind the role in deploy/workload-reader.yaml to it."
    if isinstance(error, KubeError) and error.status:
        return f"Its API server answered HTTP {error.status} when asked to {wanted}."
    return f"Its API server's answer was malformed when asked to {wanted}."
