"""Text to values. Each parser raises ValueError with the end of the sentence "NAME ..."."""

import contextlib
import ipaddress
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from pools.access.roles import BRACED_SELECTOR, parse_group_role
from pools.access.selector import is_label_key
from pools.fleet.selector import SelectorError, parse_selector
from pools.notifications.events import events_named

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
WORKLOAD = re.compile(r"[^/=]+/[^/=]+/[^/=]+=.+")


def boolean(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError("must be true or false")


def integer(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", text) or not low <= int(text) <= high:
            raise ValueError(f"must be a whole number from {low} to {high}")
        return int(text)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"must be one of: {', '.join(choices)}")
        return text.lower()

    return parse


def words(text: str) -> list[str]:
    return [word.strip() for word in re.split(r"[,\n]", text) if word.strip()]


def events(text: str) -> list[str]:
    if not (names := events_named(words(text))):
        raise ValueError("must name an event")
    return sorted(names)


def path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def existing_file(text: str) -> Path:
    if not path(text).is_file():
        raise ValueError("must name a file that exists")
    return path(text)


def url(*schemes: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        try:
            parts = urlsplit(text)
            _ = parts.port
        except ValueError:
            raise ValueError("must be a URL with a valid host and port") from None
        if parts.scheme not in schemes:
            raise ValueError(f"must start with {' or '.join(f'{scheme}://' for scheme in schemes)}")
        if parts.scheme.startswith(("http", "redis")) and not parts.hostname:
            raise ValueError("must name a host")
        return text

    return parse


def redis_url(text: str) -> str:
    # Imported late, so that the terminal commands start without the Redis library.
    from pools.fleet.redis_pools import SENTINEL_SCHEMES, sentinel_address

    if text.startswith("sentinel://"):
        raise ValueError("must name Sentinel as redis+sentinel://host:26379,host:26379/NAME")
    if text.startswith(SENTINEL_SCHEMES):
        sentinel_address(text)
        return text
    return url("redis", "rediss", "unix")(text)


def hosts(text: str) -> list[str]:
    """Host names as Django matches them: with no scheme, port or path."""
    return [_host(word) for entry in words(text) for word in entry.split()]


def _host(word: str) -> str:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(word))
    with contextlib.suppress(ValueError):
        parts = urlsplit(word if "://" in word else f"//{word}")
        _ = parts.port
        # Django spells "any subdomain" with a leading dot.
        host = re.sub(r"^\*\.", ".", parts.hostname or "").removesuffix(".")
        if re.fullmatch(r"\*|[a-z0-9_.:-]+", host):
            return host
    raise ValueError("must list host names, such as ops.example.com, separated by commas")


def public_url(text: str) -> str:
    parts = urlsplit(url("https", "http")(text))
    if parts.query or parts.fragment or parts.username or not re.fullmatch(r"(/[\w.~-]+)*/?", parts.path):
        raise ValueError("must be a host and a plain path, such as https://ops.example.com/capi")
    return text.rstrip("/")


def secret_key(text: str) -> str:
    if len(text) < 50:
        raise ValueError("must be at least 50 characters long; `openssl rand -hex 32` makes one")
    return text


def namespaces(text: str) -> list[str]:
    if not all(DNS_LABEL.fullmatch(word) for word in words(text)):
        raise ValueError("must list namespace names (lower case, digits and hyphens), separated by commas")
    return words(text)


def selector(text: str) -> str:
    try:
        return parse_selector(text).text
    except SelectorError as error:
        raise ValueError(f"must be a label selector: {error.cause.rstrip('.')}") from None


def label_keys(text: str) -> list[str]:
    keys = list(dict.fromkeys(words(text)))
    if not all(map(is_label_key, keys)):
        raise ValueError("must list the names of labels, such as team,example.com/tier, separated by commas")
    if len({metric_label(key) for key in keys}) < len(keys):
        raise ValueError(
            "must not list two labels that differ only in punctuation, which metrics cannot keep"
        )
    return keys


def variable_names(text: str) -> list[str]:
    names = list(dict.fromkeys(words(text)))
    if not all(re.fullmatch(r"[\w-]{1,256}", name) for name in names):
        raise ValueError(
            "must list whole names of variables, such as imageId,workerType, separated by commas"
        )
    return names


def metric_label(key: str) -> str:
    """A Kubernetes label's name in Prometheus."""
    return "label_" + re.sub(r"\W", "_", key)


def workloads(text: str) -> list[str]:
    if not all(WORKLOAD.fullmatch(word) for word in words(text)):
        raise ValueError("must list entries of the form MANAGEMENT/NAMESPACE/CLUSTER=CONTEXT")
    return words(text)


def thresholds(text: str) -> dict[str, int]:
    from pools.status.state.thresholds import Thresholds

    known = Thresholds.__struct_fields__
    seconds = {}
    for entry in words(text):
        name, _, value = (part.strip() for part in entry.partition("="))
        if name not in known or not re.fullmatch(r"[0-9]{1,9}", value):
            raise ValueError(f"must list NAME=SECONDS, where NAME is one of: {', '.join(known)}")
        seconds[name] = int(value)
    return seconds


def group_roles(text: str) -> list[str]:
    # Each selector is set aside, so that its commas and equals signs do not count.
    selectors = (each[0] for each in BRACED_SELECTOR.finditer(text))
    entries = []
    for line in filter(None, map(str.strip, re.split(r"[;\n]", BRACED_SELECTOR.sub("\0", text)))):
        # An LDAP name holds commas too, but then its last part has two equals signs.
        is_list = all(word.count("=") == 1 for word in words(line))
        entries += words(line) if is_list else [line]
    entries = [re.sub("\0", lambda _: next(selectors), entry) for entry in entries]
    for entry in entries:
        try:
            parse_group_role(entry)
        except ValueError as error:
            raise ValueError(f"has a bad entry: {str(error).rstrip('.')}") from None
    return entries
