"""Finds where in Git a Flux Kustomization or an Argo CD Application reads its manifests."""

from typing import NamedTuple

from topology.kube.client import Client
from topology.kube.errors import KubeError
from topology.records.base import GitOps
from topology.records.raw import Raw, items, mapping, text
from topology.records.redact import redact_text

KUSTOMIZATION = ("kustomize.toolkit.fluxcd.io", "Kustomization")
GIT_REPOSITORY = ("source.toolkit.fluxcd.io", "GitRepository")
APPLICATION = ("argoproj.io", "Application")
_ARGO_NAMESPACE = "argocd"


class GitSource(NamedTuple):
    """Each is empty where it cannot be read."""

    repository: str = ""
    path: str = ""
    revision: str = ""


def read_git_source(client: Client, owner: GitOps) -> GitSource:
    if owner.kind == KUSTOMIZATION[1]:
        found = _of_flux(client, *owner.name.rpartition("/")[::2])
    elif owner.kind == APPLICATION[1]:
        found = _of_argo(client, owner.name)
    else:
        return GitSource()
    # A repository's URL may hold a password.
    return GitSource(*(redact_text(each[:500]) for each in found))


def _of_flux(client: Client, namespace: str, name: str) -> GitSource:
    spec = mapping(_get(client, KUSTOMIZATION, namespace, name), "spec")
    repository: Raw = {}
    if text(spec, "sourceRef.kind") == GIT_REPOSITORY[1]:
        home = text(spec, "sourceRef.namespace") or namespace
        repository = _get(client, GIT_REPOSITORY, home, text(spec, "sourceRef.name"))
    revision = text(repository, "spec.ref.tag") or text(repository, "spec.ref.branch")
    return GitSource(text(repository, "spec.url"), text(spec, "path"), revision)


def _of_argo(client: Client, tracked_as: str) -> GitSource:
    """An Application outside Argo CD's own namespace is tracked as NAMESPACE_NAME."""
    namespace, _, name = tracked_as.rpartition("_")
    application = _get(client, APPLICATION, namespace or _ARGO_NAMESPACE, name)
    sources = [each for each in items(application, "spec.sources") if text(each, "path")]
    source = sources[0] if len(sources) == 1 else mapping(application, "spec.source")
    return GitSource(text(source, "repoURL"), text(source, "path"), text(source, "targetRevision"))


def _get(client: Client, kind: tuple[str, str], namespace: str, name: str) -> Raw:
    try:
        return client.get(client.resource(*kind), namespace, name) if namespace and name else {}
    except KubeError:
        return {}
