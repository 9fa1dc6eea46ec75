"""Turns a Redis URL into connections that follow a failover, through Sentinel or behind one address."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from redis import BlockingConnectionPool, ConnectionError, ConnectionPool, ResponseError
from redis.connection import Connection, SSLConnection
from redis.sentinel import Sentinel, SentinelConnectionPool

from pools.fleet.redis_owner import check_on_connect
from topology.mirror.refusals import is_replica

SENTINEL_SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
_SENTINEL_PORT = 26379
# Short, because the Sentinels are asked in turn and the first may be the one that failed.
_SENTINEL_TIMEOUT = 1.0
_LOGIN_OPTIONS = ("sentinel_username", "sentinel_password")
_TLS_OPTIONS = ("ssl_cert_reqs", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile")


class SentinelAddress(NamedTuple):
    sentinels: list[tuple[str, int]]
    service: str
    database: int
    login: dict[str, str]
    tls: dict[str, Any]
    sentinel_options: dict[str, Any]


def sentinel_address(url: str) -> SentinelAddress:
    """Raises ValueError with the end of the sentence "REDIS_URL ...", which never quotes the URL."""
    shape = "must look like redis+sentinel://:PASSWORD@host:26379,host:26379/NAME/0"
    found = re.fullmatch(r"(rediss?)\+sentinel://(?:([^/]*)@)?([^/@]+)/([^/?]+)(?:/(\d*))?(?:\?(.*))?", url)
    if not found:
        raise ValueError(shape)
    scheme, account, hosts, service, database, query = found.groups("")
    try:
        places = [urlsplit(f"//{host.strip()}") for host in re.split("[,;]", hosts)]
        sentinels = [(place.hostname or "", place.port or _SENTINEL_PORT) for place in places]
    except ValueError:
        raise ValueError(shape) from None
    if not all(host for host, _ in sentinels):
        raise ValueError(shape)
    options = dict(parse_qsl(query))
    known = _LOGIN_OPTIONS + (_TLS_OPTIONS if scheme == "rediss" else ())
    if options.keys() - set(known):
        raise ValueError(f"takes only these options with {scheme}+sentinel: {', '.join(known)}")
    own = {name.removeprefix("sentinel_"): options.pop(name) for name in _LOGIN_OPTIONS if name in options}
    own_tls = {"ssl": True, "ssl_cert_reqs": "required", **options} if scheme == "rediss" else {}
    username, _, password = map(unquote, account.partition(":"))
    return SentinelAddress(
        sentinels,
        unquote(service),
        int(database or 0),
        {name: value for name, value in (("username", username), ("password", password)) if value},
        {name: value for name, value in own_tls.items() if name != "ssl"},
        {"socket_timeout": _SENTINEL_TIMEOUT, "socket_connect_timeout": _SENTINEL_TIMEOUT, **own, **own_tls},
    )


class FollowingConnection(Connection):
    """A demoted primary may keep its connections open. Only a new one reaches its successor."""

    def read_response(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().read_response(*args, **kwargs)
        except ResponseError as error:
            if not is_replica(error):
                raise
            self.disconnect()  # type: ignore[no-untyped-call]
            raise ConnectionError(f"Redis has become a replica: {error}") from error


class FollowingTlsConnection(FollowingConnection, SSLConnection):
    pass


class _WaitingSentinelPool(SentinelConnectionPool, BlockingConnectionPool):
    """Waits for a free connection, where Sentinel's own pool would fail."""


def open_pool(url: str, **options: Any) -> ConnectionPool:
    """Every connection but Celery's is made here."""
    options["redis_connect_func"] = check_on_connect
    if url.startswith(SENTINEL_SCHEMES):
        address = sentinel_address(url)
        sentinel = Sentinel(address.sentinels, sentinel_kwargs=address.sentinel_options)
        options |= {"db": address.database, "ssl": bool(address.tls), **address.login, **address.tls}
        return _WaitingSentinelPool(address.service, sentinel, **options)  # type: ignore[no-untyped-call]
    pool = BlockingConnectionPool.from_url(url, **options)
    following = {Connection: FollowingConnection, SSLConnection: FollowingTlsConnection}
    pool.connection_class = following.get(pool.connection_class, pool.connection_class)
    return pool


class CachePool:
    """What Django's cache takes as its `pool_class`."""

    from_url = staticmethod(open_pool)
