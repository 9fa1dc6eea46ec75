"""Checkouts of a GitOps repository, and changes as the API lists them."""

import os
import subprocess
from textwrap import dedent

import msgspec
import yaml

from capi_dashboard.checkout.applying import apply_change
from capi_dashboard.checkout.changes import WaitingChange
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.locating import Locator
from capi_dashboard.checkout.repository import find_repository
from capi_dashboard.local.programs import find_program

REPOSITORY = "https://git.example.com/acme/fleet.git"
CORE, AWS = "cluster.x-k8s.io/v1beta2", "infrastructure.cluster.x-k8s.io/v1beta2"
REFERENCE = "spec.template.spec.infrastructureRef.name"

POOL = f"""\
apiVersion: {CORE}
kind: MachineDeployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 3  # enough for Fridays
  template:
    spec:
      version: v1.33.1
      infrastructureRef:
        kind: AWSMachineTemplate
        name: web-1
"""
TEMPLATE = f"""\
apiVersion: {AWS}
kind: AWSMachineTemplate
metadata:
  name: web-1
  namespace: shop
spec:
  template:
    spec:
      # Hardened by the platform team.
      ami:
        id: "ami-old"
      instanceType: m5.large
"""


def write(folder, files, *, remote=REPOSITORY):
    """A dict is written as YAML."""
    git = {".git/config": f'[remote "origin"]\n\turl = {remote}\n', ".git/HEAD": "ref: refs/heads/main\n"}
    for name, content in ((git if remote else {}) | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = yaml.safe_dump(content, sort_keys=False) if isinstance(content, dict) else content
        (folder / name).write_bytes(text if isinstance(text, bytes) else dedent(text).encode())


def contents(folder):
    files = (each for each in sorted(folder.rglob("*")) if each.is_file())
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def field(path, before, after):
    return {"steps": path.split(".") if isinstance(path, str) else path, "before": before, "after": after}


def edit(*changes, kind="MachineDeployment", name="web", namespace="shop", copy_of=""):
    api_version = AWS if kind.startswith("AWS") else CORE
    identity = {"api_version": api_version, "kind": kind, "namespace": namespace, "name": name}
    return identity | {"copy_of": copy_of, "changes": list(changes)}


def change(*edits, path="./prod", repository=REPOSITORY, revision="main", **others):
    return {
        "id": "1",
        "url": "https://capi.example.com/actions/1",
        "title": "Change web",
        "reason": "CHG-1042",
        "author": "ada",
        "management": "local",
        "namespace": "shop",
        "due": True,
        "hold": "",
        "applied_by": {"tool": "Flux", "kind": "Kustomization", "name": "flux-system/prod"},
        "source": {"repository": repository, "path": path, "revision": revision, "trouble": ""},
        "edits": list(edits),
    } | others


def scale(before=3, after=5, name="web", namespace="shop", **options):
    return change(edit(field("spec.replicas", before, after), name=name, namespace=namespace), **options)


def new_image(pool="web", template="web-1", copy="", **options):
    copy = copy or f"{pool}-0a1b2c3d"
    image = field("spec.template.spec.ami.id", "ami-old", "ami-new")
    return change(
        edit(image, kind="AWSMachineTemplate", name=copy, copy_of=template),
        edit(field(REFERENCE, template, copy), name=pool),
        **options,
    )


def apply(folder, listed, *, managements=()):
    """The names of the files that changed."""
    repository = find_repository(folder)
    checkout = Checkout(folder, repository.top)
    locator = Locator(checkout, repository, list(managements))
    files = apply_change(checkout, locator, msgspec.convert(listed, WaitingChange), dry_run=False)
    return [checkout.name(each.file) for each in files]


def kustomize(folder):
    """What the real Kustomize makes of it, by kind, namespace and name."""
    command = [find_program("kubectl"), "kustomize", "--load-restrictor=LoadRestrictionsNone", folder]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"KUBECONFIG": os.devnull}
    )
    assert result.returncode == 0, result.stderr
    objects = yaml.safe_load_all(result.stdout)
    return {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in objects
    }


def flux_kustomization(name="prod", path="./prod", **spec):
    metadata = {"name": name, "namespace": "flux-system"}
    identity = {"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata}
    return identity | {"spec": {"path": path} | spec}
