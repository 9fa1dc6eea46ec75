"""Finds the URL and version of a kind, and the fields of its installed schema."""

import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any
from urllib.parse import quote

import msgspec

from topology.kube.errors import Forbidden, Invalid, NotFound, NotInstalled

CLUSTER_API = "cluster.x-k8s.io"
# Newest first. These are both the core API versions that we read and the provider contracts.
CONTRACTS = ("v1beta2", "v1beta1")
CACHE_SECONDS = 300.0
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_GROUP = re.compile(r"([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?")


class Resource(msgspec.Struct, frozen=True):
    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def qualified_name(self) -> str:
        """As kubectl and RBAC messages spell it, such as machines.cluster.x-k8s.io."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str | None = None, name: str | None = None, subresource: str = "") -> str:
        parts = ["namespaces", namespace] if namespace and self.namespaced else []
        parts.append(self.plural)
        if name is not None:
            parts.append(name)
        if subresource:
            parts.append(subresource)
        # An empty name would turn the deletion of one object into that of the whole collection.
        if any(part in ("", ".", "..") or "/" in part for part in parts):
            raise Invalid(f"That is not a possible name or namespace for a {self.kind}.")
        return "/".join([_root(self.group, self.version), *(quote(part, safe="") for part in parts)])


class Discovery:
    """Needs no RBAC permission. CRDs are read only if that is allowed."""

    def __init__(self, fetch: Callable[[str, str], dict[str, Any]]) -> None:
        self._request = fetch
        self._in_flight: dict[tuple[str, str], Future[dict[str, Any]]] = {}
        self._resources: dict[tuple[str, str], tuple[float, Resource]] = {}
        self._schemas: dict[Resource, tuple[float, dict[str, Any]]] = {}

    def resource(self, group: str, kind: str) -> Resource:
        cached = self._resources.get((group, kind))
        if not cached or cached[0] < time.monotonic():
            cached = self._resources[group, kind] = (
                time.monotonic() + CACHE_SECONDS,
                self._find(group, kind),
            )
        return cached[1]

    def kinds(self, group: str) -> set[str]:
        documents = (self._optional(_root(group, version)) for version in self._versions(group))
        entries = (entry for document in documents for entry in document.get("resources") or [])
        return {entry["kind"] for entry in entries if "/" not in entry["name"]}

    def forget(self, group: str, kind: str) -> None:
        if cached := self._resources.pop((group, kind), None):
            self._schemas.pop(cached[1], None)

    def field_type(self, resource: Resource, path: str | Sequence[str]) -> str | None:
        cached = self._schemas.get(resource)
        if not cached or cached[0] < time.monotonic():
            cached = self._schemas[resource] = (time.monotonic() + CACHE_SECONDS, self._schema(resource))
        schema = cached[1]
        for step in path.split(".") if isinstance(path, str) else path:
            schema = schema.get("items", schema)
            child = schema.get("properties", {}).get(step, schema.get("additionalProperties"))
            if not isinstance(child, dict):
                return "" if child or schema.get("x-kubernetes-preserve-unknown-fields") else None
            schema = child
        return str(schema.get("type", ""))

    def _find(self, group: str, kind: str) -> Resource:
        versions = self._versions(group)
        if group == CLUSTER_API:
            versions.sort(key=lambda version: version not in CONTRACTS)
        found = next(filter(None, (self._served(group, version, kind) for version in versions)), None)
        if not found:
            raise NotInstalled(_not_installed(group, kind, group_exists=bool(versions)), 404)
        if group != CLUSTER_API and group.endswith(CLUSTER_API) and len(versions) > 1:
            # The server lists versions in Kubernetes' order, so the first match is the highest.
            promised = self._contract_versions(found)
            for version in versions:
                if version in promised and (resource := self._served(group, version, kind)):
                    return resource
        return found

    def _versions(self, group: str) -> list[str]:
        if not group:
            return ["v1"]
        # The group comes from a reference in somebody's object, and goes into a URL.
        found = self._optional(f"/apis/{group}") if _GROUP.fullmatch(group) else {}
        return [entry["version"] for entry in found.get("versions") or []]

    def _served(self, group: str, version: str, kind: str) -> Resource | None:
        for entry in self._optional(_root(group, version)).get("resources") or []:
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(group, version, kind, entry["name"], entry["namespaced"])
        return None

    def _contract_versions(self, resource: Resource) -> list[str]:
        """The versions of a provider's kind that Cluster API itself would use."""
        labels = self._crd(resource, _METADATA_ONLY).get("metadata", {}).get("labels") or {}
        promised = (labels.get(f"{CLUSTER_API}/{contract}", "") for contract in CONTRACTS)
        return next(filter(None, promised), "").split("_")

    def _schema(self, resource: Resource) -> dict[str, Any]:
        for version in self._crd(resource).get("spec", {}).get("versions", []):
            if version["name"] == resource.version:
                return dict(version["schema"]["openAPIV3Schema"])
        # Anyone may read this, but it describes the whole group and can run to megabytes.
        document = self._fetch(f"/openapi/v3{_root(resource.group, resource.version)}", "application/json")
        identity = {"group": resource.group, "version": resource.version, "kind": resource.kind}
        for schema in document.get("components", {}).get("schemas", {}).values():
            if identity in schema.get("x-kubernetes-group-version-kind", []):
                return dict(schema)
        raise NotFound(f"The API server publishes no schema for {resource.kind}.", 404)

    def _crd(self, resource: Resource, accept: str = "application/json") -> dict[str, Any]:
        path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{resource.qualified_name}"
        try:
            return self._fetch(path, accept)
        except (Forbidden, NotFound):
            return {}

    def _optional(self, path: str) -> dict[str, Any]:
        try:
            return self._fetch(path, "application/json")
        except NotFound:
            return {}

    def _fetch(self, path: str, accept: str) -> dict[str, Any]:
        """Dozens of watches start together and need the same documents, so they share one request."""
        mine: Future[dict[str, Any]] = Future()
        shared = self._in_flight.setdefault((path, accept), mine)
        if shared is mine:
            try:
                mine.set_result(self._request(path, accept))
            except BaseException as error:
                mine.set_exception(error)
            finally:
                del self._in_flight[path, accept]
        return shared.result()


def _root(group: str, version: str) -> str:
    return f"/apis/{group}/{version}" if group else f"/api/{version}"


def _not_installed(group: str, kind: str, group_exists: bool) -> str:
    if group == CLUSTER_API and (kind == "Cluster" or not group_exists):
        return (
            "Cluster API is not installed here: the server has no cluster.x-k8s.io CRDs. "
            "Choose your management cluster with --context, or install Cluster API with `clusterctl init`."
        )
    return f"The CRD for {kind} ({group or 'core'}) is not installed."
