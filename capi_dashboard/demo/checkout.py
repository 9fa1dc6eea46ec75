"""Writes the manifests of the pools that Flux applies, as a team would keep them in Git."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import yaml

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import Object, clone, get, labels, name
from capi_dashboard.demo.versions import for_server
from capi_dashboard.demo.world import World


def write_checkout(checkout: Path, worlds: Iterable[World], api_version: str) -> list[str]:
    """Gives the folders that it wrote: one for each namespace that has such pools."""
    folders = []
    for world in worlds:
        if pools := [each for each in world.all("MachineDeployment") if keys.FLUX_NAME in labels(each)]:
            files = {f"{name(pool)}.yaml": _pool_file(world, pool, api_version) for pool in pools}
            index = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
            files["kustomization.yaml"] = _document(
                "The demo's simulated Flux applies these files when one changes.",
                index | {"resources": sorted(files)},
            )
            folder = checkout / world.namespace
            shutil.rmtree(folder, ignore_errors=True)  # It describes the last run's fleet.
            folder.mkdir(parents=True)
            for file_name, text in files.items():
                (folder / file_name).write_text(text)
            folders.append(world.namespace)
    return folders


def _pool_file(world: World, pool: Object, api_version: str) -> str:
    template = world.follow(get(pool, "spec.template.spec.infrastructureRef"))
    assert template
    documents = [
        _document(f"Workers of {pool['spec']['clusterName']}.", _manifest(pool, api_version)),
        _document("A template cannot change: a new image takes a copy.", _manifest(template, api_version)),
    ]
    return "---\n".join(documents)


def _manifest(obj: Object, api_version: str) -> Object:
    own_labels = {key: value for key, value in labels(obj).items() if not key.startswith(keys.FLUX)}
    metadata = {"name": name(obj), "namespace": obj["metadata"]["namespace"], "labels": own_labels}
    manifest = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    # A clone shares no value between two places, which YAML would write as an alias.
    return for_server(clone(manifest | {"spec": obj["spec"]}), api_version)


def _document(comment: str, content: Object) -> str:
    return f"# {comment}\n{yaml.safe_dump(content, sort_keys=False)}"
