"""The `kubernetes` ApiClient for one API server: TLS, client certificates and proxies."""

import contextlib
import os
import re
import ssl
import tempfile
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from topology.kube.credentials import Credentials, authority
from topology.kube.kubeconfig import ClusterEntry, ConfigError
from topology.proxies import proxy_for, split_login

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

# Each watch holds a connection, and there is one per kind and namespace. They are opened only when needed.
POOL_SIZE = 512
_importing = threading.Lock()


def open_api_client(
    cluster: ClusterEntry, credentials: Credentials, environment_proxies: bool
) -> "ApiClient":
    # Importing it takes half a second, which commands that never reach a cluster need not pay.
    # Its modules import each other in a circle, which breaks if two threads do it at once.
    with _importing:
        from kubernetes.client import ApiClient, ApiException, Configuration  # noqa: F401

    configuration = Configuration(
        host=cluster.server,
        # The default would send a DELETE four times, and follow redirects.
        retries=False,
        verify_ssl=not cluster.insecure_skip_tls_verify,
        tls_server_name=cluster.tls_server_name or None,
        connection_pool_maxsize=POOL_SIZE,
        proxy=cluster.proxy_url or (proxy_for(cluster.server, os.environ) if environment_proxies else ""),
        no_proxy="",
    )
    configuration.keep_alive = True
    try:
        if configuration.proxy:
            configuration.proxy, configuration.proxy_headers = _proxy(configuration.proxy)
        api = ApiClient(configuration)
    except ImportError:
        raise ConfigError("A SOCKS proxy needs one more package: pip install PySocks.") from None
    except ValueError:
        raise ConfigError(
            "The proxy's address is not usable. It should look like http://host:3128."
        ) from None
    if cluster.server.startswith("https:"):
        # Configuration takes a client key only as a file that must then stay on disk.
        api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = _tls_context(cluster, credentials)
    return api


def _proxy(address: str) -> tuple[str, dict[str, str]]:
    """The address as urllib3 wants it, and the header for a login that it holds."""
    if re.match(r"socks\w*://", address, re.IGNORECASE):
        # kubectl lets the proxy resolve names, which PySocks calls socks5h.
        return address.replace("socks5://", "socks5h://", 1), {}
    return split_login(address)


def _tls_context(cluster: ClusterEntry, credentials: Credentials) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Like kubectl, trust exactly the certificate given, even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if cluster.insecure_skip_tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif trusted := authority(cluster):
        try:
            context.load_verify_locations(cadata=trusted.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ConfigError("The kubeconfig's certificate-authority is not a PEM certificate.") from None
    else:
        context.load_default_certs()
    if credentials.certificate:
        try:
            with _as_file(credentials.certificate + b"\n" + credentials.key) as path:
                # Without a password, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(path, password="")
        except ssl.SSLError:
            raise ConfigError(
                "The kubeconfig's client certificate and key are not a matching, unencrypted PEM pair."
            ) from None
    return context


@contextlib.contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` takes keys from files only. On Linux this one never reaches a disk."""
    if hasattr(os, "memfd_create"):
        with open(os.memfd_create("key"), "wb", buffering=0) as memory:
            memory.write(content)
            yield f"/proc/self/fd/{memory.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
