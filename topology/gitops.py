"""Finds where in Git Flux or Argo CD reads its manifests, and whether a commit there would be applied."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from topology.kube.client import Client
from topology.kube.errors import Forbidden, KubeError, NotFound, NotInstalled, scrub
from topology.records.base import GitOps, Ref
from topology.records.fields import Path
from topology.records.managers import read_gitops
from topology.records.raw import Raw, flag, get, items, mapping, number, text, text_map, texts
from topology.records.redact import REDACTED, redact_text

_SOURCES = ("GitRepository", "OCIRepository", "Bucket", "HelmRepository", "HelmChart", "ExternalArtifact")
GROUPS = {
    "Kustomization": "kustomize.toolkit.fluxcd.io",
    "HelmRelease": "helm.toolkit.fluxcd.io",
    **dict.fromkeys(_SOURCES, "source.toolkit.fluxcd.io"),
    "Application": "argoproj.io",
}
"""The API group of each kind that is read."""

_ARGO_NAMESPACE = "argocd"
_PINNED = re.compile(r"[0-9a-f]{7,64}|refs/tags/.+")
# A token often stands alone before the @, where `redact_text` takes it for a user's name.
_URL_USER = re.compile(r"(https?://)[^/\s@]+(?=@)")


Edited = tuple[Ref, Path]
"""A field that a commit changes, with its object."""


class Failure(Struct, frozen=True):
    """Of one of Flux's or Argo CD's objects. Its error can name anything that the object applies."""

    namespace: str
    sentence: str
    error: str


class GitSource(Struct, frozen=True):
    """The place is empty where it cannot be read. All is well only if both sentences are empty."""

    repository: str = ""
    path: str = ""
    revision: str = ""
    trouble: str = ""  # why a commit may not be applied; it quotes no error, so it can be logged and sent
    unchecked: str = ""  # what could not be read, and why
    failures: tuple[Failure, ...] = ()

    def with_errors(self, sees: Callable[[str], bool]) -> "GitSource":
        """For one reader, whose `trouble` quotes the errors of the namespaces that they see."""
        trouble = self.trouble
        for each in self.failures:
            if sees(each.namespace):
                told = f"{each.sentence.removesuffix('.')}: {each.error}"
            else:
                told = f"{each.sentence} Its error is shown to those who see all of {each.namespace}."
            trouble = trouble.replace(each.sentence, told)
        return replace(self, trouble=trouble, failures=())


def read_git_source(client: Client, owner: GitOps, edited: Sequence[Edited] = ()) -> GitSource:
    def fetch(kind: str, namespace: str, name: str) -> Raw:
        return client.get(client.resource(GROUPS[kind], kind), namespace, name)

    return git_source(owner, fetch, edited)


def git_source(
    owner: GitOps, fetch: Callable[[str, str, str], Raw], edited: Sequence[Edited] = ()
) -> GitSource:
    """`fetch` takes a kind, a namespace and a name, and may raise KubeError."""
    reading = _Reading(owner.tool, fetch, edited)
    if owner.kind == "Kustomization":
        place = reading.kustomization(owner.name)
    elif owner.kind == "HelmRelease":
        place = reading.helm_release(owner.name)
    elif owner.kind == "Application":
        place = reading.application(owner.name)
    else:
        return GitSource(unchecked=f"Nothing is known to upgrade the {owner.title} after a commit.")
    repository, path, revision = (_safe(each)[:500] for each in place)
    troubles, unread = " ".join(reading.troubles), " ".join(reading.unchecked)
    return GitSource(repository, path, revision, troubles, unread, tuple(reading.failures))


def unchecked(what: str, error: KubeError) -> str:
    if isinstance(error, NotInstalled):
        why = "its kind is not installed in this management cluster, so it may run in another."
    elif isinstance(error, NotFound):
        why = "it is not there, so it may be in another namespace or cluster."
    elif isinstance(error, Forbidden):
        why = "the dashboard has no permission to get it."
    else:
        why = _quoted(error.message)
    return f"The {what} could not be checked: {why}"


class _Reading:
    """Each public method gives a repository, a path and a revision, and notes what it finds on the way."""

    def __init__(self, tool: str, fetch: Callable[[str, str, str], Raw], edited: Sequence[Edited]) -> None:
        self._tool, self._fetch, self._edited = tool, fetch, edited
        self.troubles: list[str] = []
        self.unchecked: list[str] = []
        self.failures: list[Failure] = []

    def kustomization(self, qualified: str) -> tuple[str, str, str]:
        found = self._flux("Kustomization", *qualified.rpartition("/")[::2])
        for rule in items(found, "spec.ignore"):
            self._note_ignored(found, mapping(rule, "target"), texts(rule, "paths"))
        source = self._source(found, "spec.sourceRef")
        # An image or a bucket is built from a repository that Flux does not know.
        if text(source, "kind") != "GitRepository":
            return "", text(found, "spec.path"), ""
        revision, is_pinned = _flux_revision(mapping(source, "spec.ref"))
        if is_pinned:
            self._note(source, f"follows {_safe(revision)[:200]}, so a commit to a branch changes nothing.")
        return text(source, "spec.url"), text(found, "spec.path"), revision

    def helm_release(self, qualified: str) -> tuple[str, str, str]:
        """Its values are changed where the HelmRelease itself is kept."""
        found = self._flux("HelmRelease", *qualified.rpartition("/")[::2])
        self._source(found, "spec.chartRef", "spec.chart.spec.sourceRef")
        parent = read_gitops(found)
        return self.kustomization(parent.name) if parent and parent.kind == "Kustomization" else ("", "", "")

    def application(self, tracked_as: str) -> tuple[str, str, str]:
        """An Application outside Argo CD's own namespace is tracked as NAMESPACE_NAME."""
        namespace, _, name = tracked_as.rpartition("_")
        found = self._get("Application", namespace or _ARGO_NAMESPACE, name)
        if not found:
            return "", "", ""
        skip = text_map(found, "metadata.annotations").get("argocd.argoproj.io/skip-reconcile", "")
        automated = get(found, "spec.syncPolicy.automated")
        if skip.lower() in ("true", "t", "1"):
            self._note(found, "is suspended by its skip-reconcile annotation.")
        elif automated is None or get(automated, "enabled") is False:
            self._note(found, "does not sync by itself, so someone must sync it after the commit.")
        if error := _argo_error(found):
            self._note(found, "is failing.", error)
        if staging := text(found, "spec.sourceHydrator.hydrateTo.targetBranch"):
            self._note(found, f"hydrates to {staging[:200]}, from which a commit must still be promoted.")
        for rule in items(found, "spec.ignoreDifferences"):
            plain = (each.replace(".", "/") for each in texts(rule, "jqPathExpressions"))
            # Here a rule without a group is for the core group.
            if text(rule, "group"):
                self._note_ignored(found, rule, (*texts(rule, "jsonPointers"), *plain))
        source = _argo_source(found)
        revision = text(source, "targetRevision")
        if _PINNED.fullmatch(revision):
            self._note(found, f"follows {revision[:200]}, so a commit to a branch changes nothing.")
        return text(source, "repoURL"), text(source, "path"), revision

    def _source(self, user: Raw, *paths: str) -> Raw:
        ref = mapping(user, *paths)
        if text(ref, "kind") not in _SOURCES:
            return {}
        namespace = text(ref, "namespace") or text(user, "metadata.namespace")
        return self._flux(text(ref, "kind"), namespace, text(ref, "name"))

    def _flux(self, kind: str, namespace: str, name: str) -> Raw:
        found = self._get(kind, namespace, name)
        ready = next((each for each in items(found, "status.conditions") if each.get("type") == "Ready"), {})
        if flag(found, "spec.suspend"):
            self._note(found, "is suspended.")
        elif ready.get("status") == "False":
            self._note(found, "is failing.", text(ready, "message") or text(ready, "reason"))
        return found

    def _get(self, kind: str, namespace: str, name: str) -> Raw:
        try:
            if not (namespace and name):
                raise NotFound("It has no namespace or no name.")
            return self._fetch(kind, namespace, name)
        except KubeError as error:
            self.unchecked.append(unchecked(f"{self._tool} {kind} {namespace}/{name}", error))
            return {}

    def _note_ignored(self, found: Raw, target: Raw, pointers: Sequence[str]) -> None:
        for ref, path in self._edited:
            pointer = "".join(f"/{step.replace('~', '~0').replace('/', '~1')}" for step in path)
            if _is_target(ref, target) and any(f"{pointer}/".startswith(f"{each}/") for each in pointers):
                what = f"{'.'.join(path)} of {ref.kind} {ref.name}"
                self._note(found, f"is told to ignore {what}, so a commit may not change it.")

    def _note(self, found: Raw, predicate: str, error: str = "") -> None:
        namespace, name = text(found, "metadata.namespace"), text(found, "metadata.name")
        sentence = f"The {self._tool} {text(found, 'kind')} {namespace}/{name} {predicate}"
        # A chart and its HelmRelease may come from one repository.
        if sentence not in self.troubles:
            self.troubles.append(sentence)
            if error:
                self.failures.append(Failure(namespace, sentence, _quoted(error)))


def _is_target(ref: Ref, target: Raw) -> bool:
    """Only names and wildcards are understood. A rule that also selects by labels is passed over."""
    patterns = {
        key: text(target, key).replace(".*", "*") or "*" for key in ("group", "kind", "namespace", "name")
    }
    is_named = all(fnmatchcase(getattr(ref, key), pattern) for key, pattern in patterns.items())
    return is_named and not text(target, "labelSelector", "annotationSelector")


def _flux_revision(ref: Raw) -> tuple[str, bool]:
    """What a GitRepository follows, in Flux's order of precedence, and whether that is not a branch."""
    if commit := text(ref, "commit"):
        return f"commit {commit}", True
    if name := text(ref, "name"):
        return name.removeprefix("refs/heads/"), name.startswith("refs/tags/")
    if versions := text(ref, "semver"):
        return f"the newest tag in {versions}", True
    if tag := text(ref, "tag"):
        return f"tag {tag}", True
    return text(ref, "branch") or "master", False


def _argo_source(application: Raw) -> Raw:
    """A hydrator's input is what people edit. Of several sources, the only one with a path is taken."""
    if dry := mapping(application, "spec.sourceHydrator.drySource"):
        return dry
    if sources := items(application, "spec.sources"):
        with_path = [each for each in sources if text(each, "path")]
        return with_path[0] if len(with_path) == 1 else {}
    return mapping(application, "spec.source")


def _argo_error(application: Raw) -> str:
    status = mapping(application, "status")
    failures = [each for each in items(status, "conditions") if text(each, "type").endswith("Error")]
    if text(status, "sourceHydrator.currentOperation.phase") == "Failed":
        failures.append(mapping(status, "sourceHydrator.currentOperation"))
    sync = mapping(status, "operationState")
    # The last sync stays in the status after what it failed at has been put right.
    has_failed = text(sync, "phase") in ("Failed", "Error") and text(status, "sync.status") != "Synced"
    if has_failed or (text(sync, "phase") == "Running" and number(sync, "retryCount")):
        failures.append(sync)
    return next((text(each, "message") or text(each, "type", "phase") for each in failures), "")


def _quoted(error: str) -> str:
    """A refused apply can quote the whole manifest."""
    said = scrub(_safe(error)) or "it gives no reason"
    return said if said.endswith((".", "…")) else f"{said}."


def _safe(value: str) -> str:
    return redact_text(_URL_USER.sub(rf"\1{REDACTED}", value))
