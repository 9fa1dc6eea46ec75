"""The kubeconfig file format: parsing, merging several files, and picking out one context.

The `kubernetes` loader is not used: it leaves keys in temporary files, runs plugins with no deadline,
and goes on anonymously when they fail.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from topology.documents import DocumentError, parse_documents, read_documents

MAX_BYTES = 16 * 1024 * 1024


class ConfigError(Exception):
    """The message names the cause and the fix, and never quotes a credential."""


class _Entry(msgspec.Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        # Entries hold credentials, and a repr ends up in tracebacks and logs.
        return f"<{type(self).__name__}>"


class ClusterEntry(_Entry, frozen=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[dict[str, Any], ...] = ()


class ExecVariable(_Entry, frozen=True):
    name: str
    value: str | int | bool = ""


class ExecPlugin(_Entry, frozen=True, rename="camel"):
    command: str
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: tuple[str | int, ...] = ()
    env: tuple[ExecVariable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False


class AuthProvider(_Entry, frozen=True):
    name: str = ""
    config: dict[str, Any] = {}


class UserEntry(_Entry, frozen=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    exec: ExecPlugin | None = None
    auth_provider: AuthProvider | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_groups: tuple[str, ...] = ()
    as_uid: str | int = ""
    as_user_extra: dict[str, tuple[str, ...]] = {}


class _ContextEntry(_Entry, frozen=True):
    cluster: str | int = ""
    user: str | int = ""


E = TypeVar("E", bound=_Entry)


class Kubeconfig:
    """Merged as kubectl merges: the first file to define a name wins."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.current_context = ""
        self._entries: dict[str, dict[str, tuple[Any, Path]]] = {"cluster": {}, "user": {}, "context": {}}

    @classmethod
    def from_files(cls, paths: Sequence[str]) -> "Kubeconfig":
        # As in kubectl, a listed file may be missing as long as one is there.
        present = [Path(path) for path in paths if os.path.exists(path)]
        if not present:
            raise ConfigError(
                f"There is no kubeconfig at {' or '.join(paths)}. "
                "Give the path of your management cluster's with --kubeconfig or KUBECONFIG."
            )
        config = cls(f"The kubeconfig {', '.join(map(str, present))}")
        for path in present:
            origin = f"The kubeconfig {path}"
            config.add(_read(path, origin), path.parent, origin)
        return config

    def add(self, document: Mapping[str, Any], folder: Path, origin: str) -> None:
        self.current_context = self.current_context or str(document.get("current-context") or "")
        for section, entries in self._entries.items():
            items = document.get(f"{section}s") or []
            if not isinstance(items, list) or not all(isinstance(i, dict) and "name" in i for i in items):
                raise ConfigError(
                    f"{origin} is broken: `{section}s` must be a list of entries with a `name`."
                )
            for item in items:
                entries.setdefault(str(item["name"]), (item.get(section) or {}, folder))

    def select(self, context: str) -> tuple[str, ClusterEntry, UserEntry]:
        """A context (the current one, if empty) with its cluster and user, and with absolute paths."""
        names = list(self._entries["context"])
        if not names:
            raise ConfigError(f"{self.origin} has no contexts. Check that it is the right file.")
        context = context or self.current_context or (names[0] if len(names) == 1 else "")
        if context not in names:
            fault = f"has no context {context!r}" if context else "sets no current context"
            raise ConfigError(f"{self.origin} {fault}. Choose with --context, from: {', '.join(names[:30])}.")
        chosen, _ = self._entry("context", context, _ContextEntry)
        cluster, folder = self._entry("cluster", str(chosen.cluster), ClusterEntry)
        cluster = _with_paths(cluster, folder, "certificate_authority")
        if not chosen.user:
            return context, cluster, UserEntry()
        user, folder = self._entry("user", str(chosen.user), UserEntry)
        user = _with_paths(user, folder, "token_file", "client_certificate", "client_key")
        # A bare command is looked up on PATH.
        if user.exec and "/" in user.exec.command:
            user = msgspec.structs.replace(user, exec=_with_paths(user.exec, folder, "command"))
        return context, cluster, user

    def _entry(self, section: str, name: str, shape: type[E]) -> tuple[E, Path]:
        if name not in self._entries[section]:
            raise ConfigError(
                f"{self.origin} refers to the {section} {name!r} but does not define it. "
                f"Add it under `{section}s`, or correct the context."
            )
        raw, folder = self._entries[section][name]
        try:
            return msgspec.convert(_without_nulls(raw), shape, strict=False), folder
        except (msgspec.ValidationError, RecursionError) as error:
            raise ConfigError(f"{self.origin} has a broken {section} {name!r}: {error}.") from None


def parse(content: bytes, origin: str, *, aliases: bool = True) -> dict[str, Any]:
    try:
        return _first(parse_documents(content, origin, strict=False, aliases=aliases), origin)
    except DocumentError as error:
        raise ConfigError(str(error)) from None


def _read(path: Path, origin: str) -> dict[str, Any]:
    try:
        return _first(read_documents(path, origin, MAX_BYTES, strict=False), origin)
    except DocumentError as error:
        raise ConfigError(str(error)) from None


def _first(documents: list[Any], origin: str) -> dict[str, Any]:
    document = documents[0] if documents else {}
    if not isinstance(document, dict):
        raise ConfigError(f"{origin} is not a kubeconfig: it should hold `clusters`, `users` and `contexts`.")
    return document


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}


def _with_paths(entry: E, folder: Path, *fields: str) -> E:
    """Paths are relative to the file that defines the entry."""
    paths = {field: getattr(entry, field) for field in fields}
    absolute = {field: str(folder / os.path.expanduser(path)) for field, path in paths.items() if path}
    return msgspec.structs.replace(entry, **absolute)
