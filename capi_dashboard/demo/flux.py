"""A simulated Flux, for which saving a file in the demo's checkout is a commit."""

import hashlib
import logging
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import yaml

from capi_dashboard.demo import crds, keys, loading
from capi_dashboard.demo.objects import Object, get, labels, name, stamp
from capi_dashboard.local.apiserver import ApiServer
from topology.kube.client import Client
from topology.kube.discovery import Resource
from topology.kube.errors import KubeError

log = logging.getLogger(__name__)

FIELD_MANAGER = "kustomize-controller"
KUSTOMIZATIONS = Resource(keys.FLUX, "v1", "Kustomization", "kustomizations")
REPOSITORIES = Resource("source.toolkit.fluxcd.io", "v1", "GitRepository", "gitrepositories")
SECONDS_BETWEEN_LOOKS = 1


def install(server: ApiServer, folders: list[str]) -> None:
    """Flux's kinds, one repository, and a Kustomization for each folder of the checkout."""
    loading.install(server, map(_definition, (KUSTOMIZATIONS, REPOSITORIES)))
    server.request("POST", "/api/v1/namespaces", {"metadata": {"name": keys.FLUX_HOME}})

    def create(resource: Resource, object_name: str, spec: Object) -> None:
        body = {
            "apiVersion": f"{resource.group}/v1",
            "kind": resource.kind,
            "metadata": {"name": object_name},
        }
        server.request("POST", resource.path(keys.FLUX_HOME), body | {"spec": {"interval": "1m", **spec}})

    create(
        REPOSITORIES, "fleet", {"url": "https://git.example.com/simulated/fleet", "ref": {"branch": "main"}}
    )
    source = {"kind": REPOSITORIES.kind, "name": "fleet"}
    for folder in folders:
        create(KUSTOMIZATIONS, folder, {"path": f"./{folder}", "prune": False, "sourceRef": source})


class SimulatedFlux(Client):
    """A client of its own, since the dashboard's has no server-side apply."""

    def follow(self, checkout: Path) -> None:
        """Never returns."""
        while True:
            before = _revisions(checkout)
            time.sleep(SECONDS_BETWEEN_LOOKS)
            try:
                # A file that is being saved may lack fields, which an apply would remove.
                if _revisions(checkout) == before:
                    self.reconcile(checkout)
            except KubeError as error:
                log.warning("The simulated Flux cannot use its Kustomizations: %s", error)

    def reconcile(self, checkout: Path) -> None:
        """Applies each folder that has changed, or whose last apply failed."""
        revisions = _revisions(checkout)
        for kustomization in self.list(KUSTOMIZATIONS, keys.FLUX_HOME):
            revision, status = revisions.get(name(kustomization)), kustomization.get("status", {})
            ready: Object = next(iter(status.get("conditions", ())), {})
            is_applied = status.get("lastAppliedRevision") == revision and ready.get("status") == "True"
            if is_applied or get(kustomization, "spec.suspend"):
                continue
            try:
                self._apply(checkout / name(kustomization))
                outcome = ("True", "ReconciliationSucceeded", f"Applied revision: {revision}")
                status = {"lastAppliedRevision": revision}
            except Exception as error:  # Anything can be saved in the checkout.
                cause = " ".join(f"{type(error).__name__}: {error}".split())
                outcome, status = ("False", "ReconciliationFailed", cause), {}
            if outcome[2] != ready.get("message"):
                condition = dict(zip(("status", "reason", "message"), outcome, strict=True))
                condition |= {"type": "Ready", "lastTransitionTime": stamp(datetime.now(UTC))}
                self.patch(
                    KUSTOMIZATIONS,
                    keys.FLUX_HOME,
                    name(kustomization),
                    {"status": status | {"conditions": [condition]}},
                    field_manager=FIELD_MANAGER,
                )

    def _apply(self, folder: Path) -> None:
        (index,) = _documents(folder / "kustomization.yaml")
        if unknown := index.keys() - {"apiVersion", "kind", "resources"}:
            raise ValueError(f"the simulated Flux reads only resources, not {', '.join(sorted(unknown))}")
        objects = [obj for file_name in index["resources"] for obj in _documents(folder / file_name)]
        # Templates first, so that no pool names one that is not there yet.
        for obj in sorted(objects, key=lambda obj: not obj["kind"].endswith("Template")):
            owner = {keys.FLUX_NAME: folder.name, keys.FLUX_NAMESPACE: keys.FLUX_HOME}
            obj["metadata"]["labels"] = labels(obj) | owner
            group, _, version = obj["apiVersion"].rpartition("/")
            resource = Resource(group, version, obj["kind"], self.resource(group, obj["kind"]).plural)
            self._call(
                "PATCH",
                resource.path(obj["metadata"]["namespace"], name(obj)),
                query={"fieldManager": FIELD_MANAGER, "force": "true"},
                body=obj,
                headers=[("Content-Type", "application/apply-patch+yaml")],
                changes_things=True,
            )


def _documents(file: Path) -> list[Object]:
    with file.open() as opened:
        return [each for each in yaml.safe_load_all(opened) if each]


def _revisions(checkout: Path) -> dict[str, str]:
    """A digest of each folder's files."""
    contents: dict[str, bytes] = {}
    for file in sorted(checkout.glob("*/*.y*ml")):
        with suppress(OSError):  # An editor may be replacing it.
            contents[file.parent.name] = contents.get(file.parent.name, b"") + file.read_bytes()
    return {folder: f"main@sha256:{hashlib.sha256(each).hexdigest()}" for folder, each in contents.items()}


def _definition(resource: Resource) -> Object:
    schema = {"openAPIV3Schema": {"type": "object", **crds.ANYTHING}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{resource.group}"},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
