"""Cluster API's `<cluster>-kubeconfig` Secret. Whoever can write one is not trusted."""

import base64

from topology.kube import kubeconfig
from topology.kube.client import Client
from topology.kube.config import Connection, connection_from_dict
from topology.kube.discovery import Resource
from topology.kube.errors import Forbidden, KubeError, NotFound
from topology.kube.kubeconfig import ConfigError

SECRETS = Resource("", "v1", "Secret", "secrets")
# Real ones are about 6 kB.
MAX_BYTES = 64 * 1024


def fetch_connection(management: Client, namespace: str, cluster: str) -> Connection:
    """Raises ConfigError. The Secret is fetched by name, so we need no right to list Secrets."""
    name = f"{cluster}-kubeconfig"
    origin = f"the Secret {namespace}/{name}"
    try:
        secret = management.get(SECRETS, namespace, name)
    except NotFound:
        raise ConfigError(f"There is no Secret {namespace}/{name} yet.") from None
    except Forbidden:
        raise ConfigError(f"We may not read {origin}. Grant `get` on it, or use --workload.") from None
    except KubeError as error:
        raise ConfigError(f"We cannot read {origin}. {error.message}") from None
    value = (secret.get("data") or {}).get("value")
    if not value:
        raise ConfigError(f"There is no key `value` in {origin}.")
    return vet(base64.b64decode(value), origin)


def vet(content: bytes, origin: str) -> Connection:
    """Accept only an https server with inline certificates or a token."""
    subject = f"The kubeconfig of {origin}"
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{subject} is over {MAX_BYTES >> 10} kB.")
    connection = connection_from_dict(origin, kubeconfig.parse(content, subject, aliases=False))
    user = connection.user
    if user.username or user.as_user or not (user.token or user.client_certificate_data):
        raise ConfigError(f"{subject} must sign in with just an inline client certificate or token.")
    return connection
