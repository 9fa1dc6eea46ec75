"""Calls a dashboard's API with a bearer token."""

import http.client
import json
import os
import re
import ssl
import urllib.error
import urllib.request
from typing import Any, Self
from urllib.parse import urlencode, urljoin, urlsplit

from capi_dashboard.config import environment
from capi_dashboard.config.options import PREFIX, Option
from capi_dashboard.terminal.exits import ExitCode, TerminalError
from topology.proxies import proxy_for, split_login

Json = dict[str, Any]

_URL, _TOKEN = f"{PREFIX}URL", f"{PREFIX}TOKEN"
_PAGE = 1000
_ATTEMPTS = 3
_GAPS = ("not_live", "partial", "ignored", "scope_warnings")


class OutageError(TerminalError):
    """The same request may work later."""


class MissingError(TerminalError):
    """The dashboard answered 404."""


def api_root(pasted: str) -> str:
    """The same, with or without a trailing slash, a query, or /api/v1 and what follows it."""
    try:
        parts = urlsplit(pasted)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", parts.path + "/"):
        raise TerminalError(f"{_URL} must be an address such as https://capi.example.com.", ExitCode.USAGE)
    if "@" in parts.netloc:
        raise TerminalError(f"{_URL} must not hold a user name or password. Use {_TOKEN}.", ExitCode.USAGE)
    prefix = re.sub(r"/api(/v1(/.*)?)?$", "", parts.path.rstrip("/")).rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{prefix}/api/v1"


class _SameOriginOnly(urllib.request.HTTPRedirectHandler):
    """urllib would send the token wherever a redirect points, and turn a POST into a GET."""

    def redirect_request(
        self, req: urllib.request.Request, fp: Any, code: int, msg: str, headers: Any, newurl: str
    ) -> urllib.request.Request | None:
        if req.get_method() == "GET" and urlsplit(newurl)[:2] == urlsplit(req.full_url)[:2]:
            return super().redirect_request(req, fp, code, msg, headers, newurl)
        return None


class _Proxy(urllib.request.ProxyHandler):
    """In place of urllib's own, which reads NO_PROXY by other rules."""

    def http_open(self, req: urllib.request.Request) -> Any:
        if req.has_proxy() or not (proxy := proxy_for(req.full_url, os.environ)):
            return None
        address, headers = split_login(proxy)
        for name, value in headers.items():
            req.add_unredirected_header(name, value)
        scheme, parts = req.type, urlsplit(address)
        req.set_proxy(parts.netloc, parts.scheme)
        # A proxy with another scheme than the dashboard's needs that scheme's handler.
        return None if req.type == scheme else self.parent.open(req, timeout=req.timeout)

    https_open = http_open


class DashboardClient:
    def __init__(self, url: str, token: str) -> None:
        self._root = api_root(url)
        self.address = self._root.removesuffix("/api/v1")
        self.timeout = 60.0
        self._token = re.sub(r"(?i)^bearer +", "", token)
        if not re.fullmatch(r"[!-~]+", self._token):
            raise TerminalError(f"{_TOKEN} holds something other than one token.", ExitCode.USAGE)
        self._opener = urllib.request.build_opener(_Proxy({}), _SameOriginOnly)

    @classmethod
    def from_environment(cls) -> Self:
        url = _setting("URL", "the dashboard's address, such as http://127.0.0.1:8000")
        return cls(
            url, _setting("TOKEN", "a token from the People and tokens page, or from `capi-dashboard token`")
        )

    def get(self, path: str, **query: object) -> Json:
        given = urlencode({name: value for name, value in query.items() if value != ""}, errors="replace")
        return self._send(f"{path}?{given}" if given else path, None)

    def post(self, path: str, body: Json) -> Json:
        """Sent once, and never repeated."""
        try:
            content = json.dumps(body, default=str, allow_nan=False).encode()
        except (TypeError, ValueError):
            raise TerminalError(
                "A key or number cannot be sent as JSON. Put it in quotes.", ExitCode.USAGE
            ) from None
        return self._send(path, content)

    def every(self, path: str, **query: object) -> Json:
        """All pages of a list, as one. `count` differs from the number of items if it kept changing."""
        for _ in range(_ATTEMPTS):
            found = self._pages(path, query)
            if found["count"] == len(found["items"]):
                break
        return found

    def without_token(self, text: str) -> str:
        """A proxy's error may quote the request."""
        return text.replace(self._token, "[token]")

    def _pages(self, path: str, query: Json) -> Json:
        whole: Json = {}
        # An item that moves while we read may come twice.
        items: dict[object, Json] = {}
        offset = 0
        while True:
            page = self.get(path, **query, limit=_PAGE, offset=offset)
            if "items" not in page:
                raise self._not_the_api()
            items |= {_identity(item): item for item in page["items"]}
            gaps = {name: sorted({*whole.get(name, ()), *page[name]}) for name in _GAPS if name in page}
            whole |= page | gaps
            offset += len(page["items"])
            if not page["items"] or offset >= page["count"]:
                return whole | {"items": list(items.values())}

    def _send(self, path: str, body: bytes | None) -> Json:
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json"}
        headers |= {"User-Agent": "capi-dashboard", "Content-Type": "application/json"}
        request = urllib.request.Request(f"{self._root}/{path}", body, headers)
        try:
            try:
                with self._opener.open(request, timeout=self.timeout) as response:
                    reply = _decode(response.read())
            except urllib.error.HTTPError as error:
                raise self._refusal(error) from None
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ssl.SSLCertVerificationError):
                advice = "For a private authority, set SSL_CERT_FILE."
                raise TerminalError(
                    f"Cannot trust {self.address}: {cause.verify_message}. {advice}"
                ) from None
            raise OutageError(f"Cannot reach {self.address}: {cause}.") from None
        if not reply:
            raise self._not_the_api()
        return reply

    def _refusal(self, error: urllib.error.HTTPError) -> TerminalError:
        if 300 <= error.code < 400:
            target = urljoin(error.url, error.headers.get("Location", "")).partition("?")[0]
            return TerminalError(
                f"{self.address} redirects to {target}, and the token was not sent there. "
                f"If that is the dashboard, set {_URL} to it."
            )
        detail = _decode(error.read()).get("error")
        message = detail.get("message") if isinstance(detail, dict) else None
        if error.code >= 500 or error.code in (408, 429):
            return OutageError(message or f"{self.address} answered {error.code} {error.reason}.")
        if not message:
            return self._not_the_api(f" It answered {error.code} {error.reason}.")
        if error.code == 401:
            return TerminalError(f"{message} Check {_TOKEN}.")
        if error.code == 404:
            return MissingError(message)
        codes = {409: ExitCode.FAILED, 413: ExitCode.USAGE, 422: ExitCode.USAGE}
        return TerminalError(message, codes.get(error.code, ExitCode.NO_ANSWER))

    def _not_the_api(self, detail: str = "") -> TerminalError:
        return TerminalError(
            f"{self._root} is not the dashboard's API.{detail} Check that {_URL} is the address of its first "
            "page, and that no proxy asks for a sign-in of its own."
        )


def _setting(name: str, what: str) -> str:
    try:
        value: str = environment.read(Option(name, str, "", what))
    except environment.SettingsError as error:
        raise TerminalError(str(error), ExitCode.USAGE) from None
    # Some tools keep the quotes of an environment file.
    if not (value := value.strip("'\"")):
        raise TerminalError(f"Set {PREFIX}{name} to {what}.", ExitCode.USAGE)
    return value


def _decode(content: bytes) -> Json:
    try:
        found = json.loads(content)
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _identity(item: Json) -> object:
    fields = ("id", "uid", "management", "namespace", "pool_kind", "pool", "kind", "name")
    return tuple(str(item.get(field)) for field in fields)
