"""Which proxy the environment names for an outgoing connection. The rules are kubectl's, not Python's."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes, urlsplit

_HOST_AND_PORT = re.compile(r"\[(.+)\](?::(\d+))?|([^:]*):(\d+)")


def proxy_for(server: str, environ: Mapping[str, str]) -> str:
    """Empty for a direct connection. ALL_PROXY is not read."""
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    exempt = _variable(environ, "no_proxy").lower().split(",")
    if is_loopback(server) or any(_covers(entry.strip(), host, port) for entry in exempt):
        return ""
    return _variable(environ, f"{url.scheme}_proxy")


def split_login(proxy: str) -> tuple[str, dict[str, str]]:
    """The proxy's URL without its login, and the header that carries the login."""
    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    login = base64.b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()
    headers = {"Proxy-Authorization": f"Basic {login}"} if url.username else {}
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}", headers


def is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _variable(environ: Mapping[str, str], name: str) -> str:
    return (environ.get(name.upper()) or environ.get(name, "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if split := _HOST_AND_PORT.fullmatch(entry):
        entry, wanted = split[1] or split[3], split[2] or split[4]
        if wanted and int(wanted) != port:
            return False
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        # With a leading dot, an entry covers only subdomains.
        if entry.startswith((".", "*.")):
            return host.endswith(entry.removeprefix("*"))
        return bool(entry) and (host == entry or host.endswith(f".{entry}"))
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
