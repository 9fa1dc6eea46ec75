"""Turns a kubeconfig's user into a header and a client certificate, running its plugin if it has one."""

import base64
import contextlib
import os
import signal
import subprocess
import time
from datetime import datetime
from pathlib import Path

import msgspec

from topology.kube.errors import hide_credentials, shorten
from topology.kube.kubeconfig import ClusterEntry, ConfigError, ExecPlugin, UserEntry

PLUGIN_TIMEOUT = 30.0
# The kubelet rotates a service account's token file long before it expires.
REREAD_FILES_AFTER = 60.0
RENEW_BEFORE_EXPIRY = 60.0


class Credentials(msgspec.Struct, frozen=True):
    authorization: str = ""
    certificate: bytes = b""
    key: bytes = b""
    good_for: float = float("inf")
    # Renewal starts after `good_for`. If it fails, these still serve until they expire.
    expires_in: float = float("inf")

    def __repr__(self) -> str:
        return "<Credentials>"


class _PluginStatus(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _PluginOutput(msgspec.Struct):
    status: _PluginStatus


def obtain(cluster: ClusterEntry, user: UserEntry) -> Credentials:
    """Raises ConfigError rather than let a request go out anonymously."""
    certificate = material("client-certificate", user.client_certificate_data, user.client_certificate)
    key = material("client-key", user.client_key_data, user.client_key)
    token = material("tokenFile", "", user.token_file).decode("utf-8-sig", "replace") or user.token
    if user.token_file and not token.strip():
        raise ConfigError(f"The tokenFile {user.token_file} is empty. Write a token to it.")
    good_for = REREAD_FILES_AFTER if user.token_file or user.client_certificate else float("inf")
    expires_in = float("inf")

    if user.exec and not token and not certificate:
        status = _run_plugin(user.exec, cluster)
        token = status.token or ""
        certificate = (status.client_certificate_data or "").encode()
        key = (status.client_key_data or "").encode()
        if status.expiration_timestamp:
            expires_in = status.expiration_timestamp.timestamp() - time.time()
            good_for = max(expires_in - RENEW_BEFORE_EXPIRY, expires_in / 2, 1.0)
    elif user.auth_provider and not token:
        token = str(user.auth_provider.config.get("id-token") or "")
        if not token:
            raise ConfigError(
                f"The kubeconfig's auth-provider {user.auth_provider.name!r} is not supported. "
                "Switch to its exec plugin, such as kubelogin or gke-gcloud-auth-plugin."
            )
    if bool(certificate) != bool(key):
        raise ConfigError("The kubeconfig's user needs both a client certificate and its key, and has one.")
    return Credentials(_authorization(token.strip(), user), certificate, key, good_for, expires_in)


def material(field: str, inline: str, path: str) -> bytes:
    """A certificate, key or token that the kubeconfig gives inline or as a file."""
    if inline:
        try:
            return base64.b64decode("".join(inline.split()), validate=True)
        except ValueError:
            raise ConfigError(f"The kubeconfig's {field}-data is not base64. Export it again.") from None
    try:
        return Path(path).read_bytes() if path else b""
    except OSError as error:
        raise ConfigError(
            f"The kubeconfig's {field} {path} cannot be read: {error.strerror}. "
            "Paths are relative to the kubeconfig's folder."
        ) from None


def _authorization(token: str, user: UserEntry) -> str:
    # http.client would refuse such a header with an error that quotes it.
    if not (token.isascii() and token.isprintable()):
        raise ConfigError("The token holds a line break or other stray character. Copy it again.")
    if token:
        return f"Bearer {token}"
    if user.username:
        return "Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
    return ""


def _run_plugin(plugin: ExecPlugin, cluster: ClusterEntry) -> _PluginStatus:
    who = f"The credential plugin {plugin.command!r}"
    try:
        process = subprocess.Popen(
            [plugin.command, *map(str, plugin.args)],
            env=_plugin_environment(plugin, cluster),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A group of its own, so that a hung plugin's children end with it.
            start_new_session=True,
        )
    except OSError as error:
        hint = " ".join(plugin.install_hint.split()) or "Install it, or put it on PATH."
        raise ConfigError(f"{who} cannot be run: {error.strerror}. {hint}") from None
    with process:
        try:
            output, complaint = process.communicate(timeout=PLUGIN_TIMEOUT)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise ConfigError(
                f"{who} gave no answer in {PLUGIN_TIMEOUT:g} seconds. "
                "It may be waiting for you to sign in: run kubectl once in a terminal."
            ) from None
    if process.returncode:
        said = shorten(hide_credentials(" ".join(complaint.decode(errors="replace").split()))).rstrip(".")
        raise ConfigError(
            f"{who} failed with exit code {process.returncode}: {said or 'it gave no reason'}. "
            "Sign in to its provider again."
        )
    with contextlib.suppress(msgspec.DecodeError):
        status = msgspec.json.decode(output, type=_PluginOutput).status
        if status.token or status.client_certificate_data:
            return status
    raise ConfigError(f"{who} printed no ExecCredential with a token or certificate. Try it with kubectl.")


def _plugin_environment(plugin: ExecPlugin, cluster: ClusterEntry) -> dict[str, str]:
    spec: dict[str, object] = {"interactive": False}
    if plugin.provide_cluster_info:
        extensions = {entry.get("name"): entry.get("extension") for entry in cluster.extensions}
        spec["cluster"] = {
            "server": cluster.server,
            "tls-server-name": cluster.tls_server_name,
            "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
            "certificate-authority-data": authority(cluster),
            "proxy-url": cluster.proxy_url,
            "config": extensions.get("client.authentication.k8s.io/exec"),
        }
    info = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    own = {v.name: str(v.value).lower() if isinstance(v.value, bool) else str(v.value) for v in plugin.env}
    return {**os.environ, **own, "KUBERNETES_EXEC_INFO": msgspec.json.encode(info).decode()}


def authority(cluster: ClusterEntry) -> bytes:
    return material(
        "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority
    )
