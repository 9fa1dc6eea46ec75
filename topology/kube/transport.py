"""Sends one request: with fresh credentials, a deadline, no redirect, and a write at most once."""

import contextlib
import ssl
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import msgspec
import urllib3
from urllib3 import exceptions

from topology.kube.config import Connection
from topology.kube.credentials import Credentials, obtain
from topology.kube.errors import KubeError, ReplyLost, TimedOut, Unauthorized, Unreachable, from_status
from topology.kube.kubeconfig import ClusterEntry, ConfigError, UserEntry
from topology.kube.sockets import open_api_client
from topology.proxies import is_loopback

CONNECT_TIMEOUT = 5.0
# Twenty watches that fail together should run a broken credential plugin once, not twenty times.
RETRY_CREDENTIALS_AFTER = 3.0
NETWORK_ERRORS = (exceptions.HTTPError, OSError)
# Far fewer and shorter than kubectl's, because a person may be waiting for a page.
_READ_RETRIES = 2
_LONGEST_RETRY_AFTER = 2


class ApiRequest(msgspec.Struct, frozen=True):
    method: str
    path: str
    timeout: float
    query: Mapping[str, str | int] = {}
    body: Any = None
    headers: Sequence[tuple[str, str]] = ()
    changes_things: bool = False
    stream: bool = False
    retry: bool = True


class _Session(msgspec.Struct):
    credentials: Credentials
    api: Any
    renew_at: float
    expires: float


class Transport:
    def __init__(self, connection: Connection, renew: Callable[[], Connection] | None = None) -> None:
        self.connection = connection
        self._renew = renew or connection.reread
        self._lock = threading.Lock()
        self._session: _Session | None = None
        self._refused = False
        self._failure = ("", 0.0)

    def send(self, request: ApiRequest) -> urllib3.BaseHTTPResponse:
        """A 2xx response, or a KubeError."""
        retries = _READ_RETRIES if _repeatable(request) else 0
        while True:
            response = self._attempt(request)
            if response.status == 401:
                # A 401 means that the request was not processed, so even a write can be resent with new
                # credentials.
                response.close()
                response = self._attempt(request)
            if 200 <= response.status < 300:
                return response
            error = self._refusal(request, response)
            pause = _retry_after(response)
            if not retries or error.webhook or pause is None:
                raise error
            retries -= 1
            time.sleep(pause)

    def close(self) -> None:
        """Drop idle connections. The next request opens new ones."""
        if session := self._session:
            session.api.rest_client.close()

    def unreachable(self, error: BaseException) -> Unreachable:
        silent = isinstance(error, exceptions.ReadTimeoutError | TimeoutError)
        kind = TimedOut if silent else Unreachable
        return kind(f"Cannot reach the API server at {self.connection.server}: {_explain(error)}")

    def _attempt(self, request: ApiRequest) -> urllib3.BaseHTTPResponse:
        return self._deliver(request, again_if_dropped=_repeatable(request))

    def _deliver(self, request: ApiRequest, again_if_dropped: bool) -> urllib3.BaseHTTPResponse:
        session = self._current_session()
        headers = self._headers(request, session.credentials)
        try:
            response = _exchange(session.api, request, headers)
        except NETWORK_ERRORS as error:
            # Idle connections are probably as dead as this one, and each would cost a timeout.
            session.api.rest_client.close()
            if _never_sent(error):
                self._distrust(session, only_files=True)
            elif request.changes_things:
                raise ReplyLost(
                    f"The API server's reply was lost, so the change may have been made: {_explain(error)}"
                ) from None
            elif again_if_dropped and isinstance(error, exceptions.ProtocolError):
                return self._deliver(request, again_if_dropped=False)
            raise self.unreachable(error) from None
        if response.status == 401:
            self._distrust(session)
        return response

    def _headers(self, request: ApiRequest, credentials: Credentials) -> urllib3.HTTPHeaderDict:
        cluster, user = self.connection.cluster, self.connection.user
        headers = urllib3.HTTPHeaderDict()
        # Each group needs a line of its own: joined with commas they would be one group.
        for name, value in request.headers:
            headers.add(name, value)
        if user.as_user and "Impersonate-User" not in headers:
            for name, value in _own_impersonation(user):
                headers.add(name, value)
        headers.setdefault("Accept", "application/json")
        headers["User-Agent"] = "capi-dashboard"
        if request.body is not None:
            headers.setdefault("Content-Type", "application/json")
        if not (request.stream or cluster.disable_compression or is_loopback(cluster.server)):
            headers["Accept-Encoding"] = "gzip"
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        return headers

    def _refusal(self, request: ApiRequest, response: urllib3.BaseHTTPResponse) -> KubeError:
        server, status = self.connection.server, response.status
        body = None
        with contextlib.suppress(msgspec.DecodeError, *NETWORK_ERRORS):
            body = msgspec.json.decode(response.data)
        if status == 401 and _in_clear(self.connection.cluster):
            return Unauthorized(
                f"{server} asks for credentials, which are never sent without TLS. Use its https address.",
                status,
            )
        if status == 401:
            return Unauthorized(
                f"The API server at {server} refused our credentials. They may have expired: "
                "sign in again, or renew the kubeconfig.",
                status,
            )
        if 300 <= status < 400:
            return Unreachable(
                f"{server} answered with a redirect, which we do not follow. Use the API server's address.",
                status,
            )
        error = from_status(status, body, response.headers.get("Retry-After", ""))
        if error.webhook == "admission":
            return error  # Admission comes before storage, so nothing was written.
        # A timeout in etcd or at a gateway says nothing about whether the write landed.
        return ReplyLost(error.message, status) if status >= 500 and request.changes_things else error

    def _current_session(self) -> _Session:
        with self._lock:
            if self._session and not self._refused and time.monotonic() < self._session.renew_at:
                return self._session
            message, until = self._failure
            if time.monotonic() < until:
                raise Unauthorized(message)
            try:
                self._session = self._open()
            except ConfigError as error:
                if self._session and not self._refused and time.monotonic() < self._session.expires:
                    again = min(time.monotonic() + RETRY_CREDENTIALS_AFTER, self._session.expires)
                    self._session.renew_at = again
                    return self._session
                self._refused = True
                self._failure = (str(error), time.monotonic() + RETRY_CREDENTIALS_AFTER)
                raise Unauthorized(str(error)) from None
            self._refused = False
            return self._session

    def _open(self) -> _Session:
        if self._refused:
            self.connection = self._renew()
        connection = self.connection
        credentials = (
            Credentials() if _in_clear(connection.cluster) else obtain(connection.cluster, connection.user)
        )
        # A service account's API server is inside the cluster, where no proxy can reach it.
        api = open_api_client(connection.cluster, credentials, environment_proxies=bool(connection.context))
        self.close()
        now = time.monotonic()
        return _Session(credentials, api, now + credentials.good_for, now + credentials.expires_in)

    def _distrust(self, session: _Session, only_files: bool = False) -> None:
        """Reconnect on the next request. With `only_files`, do so only if the kubeconfig has changed."""
        if only_files:
            try:
                if self.connection.reread() == self.connection:
                    return
            except ConfigError:
                return
        if session is self._session:
            self._refused = True


def _exchange(api: Any, request: ApiRequest, headers: urllib3.HTTPHeaderDict) -> urllib3.BaseHTTPResponse:
    from kubernetes.client import ApiException

    query = [(key, value) for key, value in request.query.items() if value != ""]
    # The headers bypass param_serialize, which keeps only the last of a repeated one.
    method, url, _, body, _ = api.param_serialize(
        request.method, request.path, query_params=query, body=request.body
    )
    timeouts = (min(CONNECT_TIMEOUT, request.timeout), request.timeout)
    try:
        reply = api.call_api(method, url, headers, body, _request_timeout=timeouts)
    except ApiException as error:
        # It wraps TLS errors alone, and flattens them to text.
        raise (error.__context__ or error) from None
    if not request.stream:
        reply.read()
    response: urllib3.BaseHTTPResponse = reply.response
    return response


def impersonation(user: str, groups: Sequence[str]) -> list[tuple[str, str]]:
    return _encoded([("Impersonate-User", user), *(("Impersonate-Group", group) for group in groups)])


def _own_impersonation(user: UserEntry) -> list[tuple[str, str]]:
    """The identity that the kubeconfig itself asks for."""
    details = [("Impersonate-Uid", str(user.as_uid))] if user.as_uid != "" else []
    for key, values in user.as_user_extra.items():
        details += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    return impersonation(user.as_user, user.as_groups) + _encoded(details)


def _encoded(names: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if not all(name.strip() and name.isprintable() for _, name in names):
        raise KubeError(
            "A user or group whose name is empty or holds control characters cannot be impersonated."
        )
    # http.client sends Latin-1, and the server reads UTF-8.
    return [(header, name.encode().decode("latin-1")) for header, name in names]


def _repeatable(request: ApiRequest) -> bool:
    """Watches and writes have retries of their own."""
    return request.retry and not (request.changes_things or request.stream)


def _in_clear(cluster: ClusterEntry) -> bool:
    """Whether requests cross a network without TLS."""
    return cluster.server.startswith("http:") and bool(cluster.proxy_url or not is_loopback(cluster.server))


def _retry_after(response: urllib3.BaseHTTPResponse) -> int | None:
    """The seconds after which a busy server asks to be tried again, if that is soon."""
    asked = response.headers.get("Retry-After", "")
    busy = response.status == 429 or response.status >= 500
    return int(asked) if busy and asked in map(str, range(_LONGEST_RETRY_AFTER + 1)) else None


def _never_sent(error: BaseException) -> bool:
    return isinstance(error, exceptions.ConnectTimeoutError | exceptions.ProxyError) or bool(
        _untrusted(error)
    )


def _untrusted(error: BaseException) -> ssl.SSLCertVerificationError | None:
    return next((cause for cause in error.args if isinstance(cause, ssl.SSLCertVerificationError)), None)


def _explain(error: BaseException) -> str:
    if untrusted := _untrusted(error):
        return (
            f"its certificate is not trusted ({untrusted.verify_message.rstrip('.')}). "
            "Check certificate-authority and tls-server-name in the kubeconfig."
        )
    if isinstance(error, exceptions.ProxyError):
        return "the proxy did not connect us. Check proxy-url in the kubeconfig, HTTPS_PROXY and NO_PROXY."
    if isinstance(error, exceptions.NameResolutionError):
        return "its name does not resolve. Check the address in the kubeconfig, and your DNS or VPN."
    if isinstance(error, exceptions.NewConnectionError):
        reason = getattr(error.__cause__, "strerror", None) or "no connection"
        return f"{reason.lower()}. Check that it is running, and the address in the kubeconfig."
    if isinstance(error, exceptions.TimeoutError | TimeoutError):
        return "it did not answer in time. Check your network or VPN, and the server's load."
    if isinstance(error, exceptions.SSLError):
        return "the TLS connection failed. Check the address and the client certificate in the kubeconfig."
    return "the connection was dropped. Check whether the server or a proxy before it is restarting."
