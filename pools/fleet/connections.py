"""The process's shared connections to Redis and to the management clusters, made from the settings."""

import functools

from django.conf import settings
from redis import ConnectionError, Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from pools.fleet.redis_pools import open_pool
from topology.kube.client import Client
from topology.kube.config import load_connections, name_contexts
from topology.kube.errors import Unreachable
from topology.kube.kubeconfig import ConfigError
from topology.mirror.reader import MirrorReader
from topology.providers import Profiles, load_profiles

REDIS_TIMEOUT = 5.0
REDIS_CONNECTIONS = 100


def management_names() -> list[str]:
    """In the order given. Raises ConfigError if not one context can be used."""
    return list(_choices())


def client_for(management: str) -> Client:
    """Raises Unreachable for a context that is broken, and tries it afresh next time."""
    choice = _choices().get(management)
    if choice is None:
        raise Unreachable(f"No management cluster is called {management!r}.")
    try:
        return _client(str(settings.KUBECONFIG or ""), choice)
    except ConfigError as error:
        raise Unreachable(str(error)) from None


def redis_client() -> Redis:
    return _redis(settings.REDIS_URL)


def mirror() -> MirrorReader:
    return _reader(redis_client(), tuple(_choices()))


def profiles() -> Profiles:
    return _profiles(settings.PROFILES)


def _choices() -> dict[str, str]:
    return _named(str(settings.KUBECONFIG or ""), tuple(settings.CONTEXTS))


# Cached, so that `kubectl config use-context` cannot move a running dashboard to another cluster.
_named = functools.cache(name_contexts)
_reader = functools.cache(MirrorReader)
_profiles = functools.cache(load_profiles)


@functools.cache
def _client(kubeconfig: str, choice: str) -> Client:
    return Client(load_connections(kubeconfig, [choice])[0])


@functools.cache
def _redis(url: str) -> Redis:
    if not url:
        raise ConnectionError("REDIS_URL is not set.")
    pool = open_pool(
        url,
        max_connections=REDIS_CONNECTIONS,
        timeout=REDIS_TIMEOUT,
        socket_timeout=REDIS_TIMEOUT,
        socket_connect_timeout=REDIS_TIMEOUT,
        # Retry once, for a pooled connection that a restart or a failover ended.
        # A page must not wait out a longer outage.
        retry=Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
    )
    return Redis(connection_pool=pool)
