"""Which API servers to talk to, and what to call them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from topology.kube.kubeconfig import ClusterEntry, ConfigError, Kubeconfig, UserEntry

IN_CLUSTER = "in-cluster"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Names go into URLs and Redis keys.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class Connection(msgspec.Struct, frozen=True):
    name: str
    cluster: ClusterEntry
    user: UserEntry
    context: str = ""
    files: tuple[str, ...] = ()

    @property
    def server(self) -> str:
        return self.cluster.server

    def reread(self) -> "Connection":
        """The same context as its files have it now, since credentials get rotated there."""
        if not self.files:
            return self
        return _connect(Kubeconfig.from_files(self.files), self.name, self.context, self.files)


def load_connections(
    kubeconfig: str | os.PathLike[str] | None = None, contexts: Sequence[str] = ()
) -> list[Connection]:
    """One connection per "CONTEXT" or "NAME=CONTEXT"; with none, the current context.

    `kubeconfig` is a path, or several joined as in KUBECONFIG. Without it we try KUBECONFIG,
    ~/.kube/config and the Pod's service account. In a Pod, the context "in-cluster" is that account.
    """
    named = os.fspath(kubeconfig or "") or os.environ.get("KUBECONFIG", "")
    paths = [path.strip() for path in (named or "~/.kube/config").split(os.pathsep)]
    files = tuple(os.path.abspath(os.path.expanduser(path)) for path in paths if path)
    in_pod = bool(os.environ.get("KUBERNETES_SERVICE_HOST"))
    if in_pod and not contexts and not named and not os.path.exists(files[0]):
        return [_in_cluster(IN_CLUSTER)]

    config = None
    connections: dict[str, Connection] = {}
    for choice in contexts or [""]:
        name, context = _split(choice)
        if in_pod and context == IN_CLUSTER:
            connection = _in_cluster(name or IN_CLUSTER)
        else:
            config = config or Kubeconfig.from_files(files)
            connection = _connect(config, name, context, files)
        if connections.setdefault(connection.name, connection) != connection:
            raise _name_taken(connection.name)
    return list(connections.values())


def name_contexts(
    kubeconfig: str | os.PathLike[str] | None = None, contexts: Sequence[str] = ()
) -> dict[str, str]:
    """Each management cluster's name, with a "NAME=CONTEXT" that `load_connections` will take for it.

    One broken context does not stop the others, so it is an error here only if all are.
    """
    choices: dict[str, str] = {}
    errors = []
    for choice in contexts or [""]:
        name, context = _split(choice)
        try:
            (connection,) = load_connections(kubeconfig, [choice] if choice else [])
            name, context = connection.name, connection.context or IN_CLUSTER
        except ConfigError as error:
            errors.append(error)
            if not (name := name or slug(context)):
                raise
        if choices.setdefault(name, f"{name}={context}") != f"{name}={context}":
            raise _name_taken(name)
    if len(errors) == (len(contexts) or 1):
        raise errors[0]
    return choices


def connection_from_dict(name: str, kubeconfig: Mapping[str, Any]) -> Connection:
    """A connection from a kubeconfig held in memory, whose author we do not trust.

    It cannot make us run a program, read a file, use a proxy or send credentials in clear.
    """
    origin = f"The kubeconfig of {name}"
    config = Kubeconfig(origin)
    config.add(kubeconfig, Path("/"), origin)
    connection = _connect(config, name, "", files=())
    cluster, user = connection.cluster, connection.user
    refused = {
        "an exec plugin": user.exec,
        "an auth provider": user.auth_provider,
        "a file path": (
            cluster.certificate_authority or user.token_file or user.client_certificate or user.client_key
        ),
        "a proxy": cluster.proxy_url,
        "a server that is not https": urlsplit(cluster.server).scheme != "https",
    }
    for what, present in refused.items():
        if present:
            raise ConfigError(
                f"{origin} uses {what}. Only an https server with inline certificates or a token is accepted."
            )
    return connection


def slug(context: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", context.lower()).strip("-_")


def _name_taken(name: str) -> ConfigError:
    return ConfigError(
        f"Two management clusters would both be called {name!r}. Name them with --context NAME=CONTEXT."
    )


def _split(choice: str) -> tuple[str, str]:
    name, equals, context = (part.strip() for part in choice.partition("="))
    if not equals:
        return "", name
    if not _NAME.fullmatch(name) or not context:
        raise ConfigError(
            f"--context {choice!r} should be CONTEXT or NAME=CONTEXT, "
            "where NAME is made of letters, digits, dots, dashes and underscores."
        )
    return name, context


def _connect(config: Kubeconfig, name: str, context: str, files: tuple[str, ...]) -> Connection:
    context, cluster, user = config.select(context)
    name = name or slug(context)
    if not name:
        raise ConfigError(f"The context {context!r} needs a name for URLs. Use --context NAME={context}.")
    server = _server_url(cluster.server.strip())
    if not server:
        raise ConfigError(
            f"{config.origin} gives the context {context!r} no usable `server`. "
            "It should look like https://host:6443."
        )
    return Connection(name, msgspec.structs.replace(cluster, server=server), user, context, files)


def _server_url(text: str) -> str | None:
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return None
    # The address appears in messages, so a password in it is dropped.
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}" if usable else None


def _in_cluster(name: str) -> Connection:
    token = SERVICE_ACCOUNT / "token"
    if not token.exists():
        raise ConfigError(
            f"There is no kubeconfig, and no service account token at {token}. "
            "Set automountServiceAccountToken on the Pod, or give --kubeconfig."
        )
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    address = f"[{host}]" if ":" in host else host
    cluster = ClusterEntry(
        server=f"https://{address}:{os.environ.get('KUBERNETES_SERVICE_PORT', '443')}",
        certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"),
    )
    return Connection(name, cluster, UserEntry(token_file=str(token)))
