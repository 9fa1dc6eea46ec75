"""The Helm chart, rendered by Helm and applied to a real API server."""

import json
import subprocess
from pathlib import Path

import yaml

from capi_dashboard.local.apiserver import write_kubeconfig
from capi_dashboard.local.programs import find_program

CHART = Path(__file__).parents[2] / "deploy/helm/capi-dashboard"
NAME = "capi-dashboard"
REQUIRED = {"image": {"repository": "registry.example.com/capi-dashboard"}, "secretName": "settings"}
RBAC_KINDS = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "RoleBinding")


def render(namespace="dashboard", chart=CHART, **values):
    command = [find_program("helm"), "template", NAME, chart, "--namespace", namespace, "--values", "-"]
    result = subprocess.run(command, input=json.dumps(REQUIRED | values), capture_output=True, text=True)
    if result.returncode:
        raise ValueError(result.stderr)
    return [document for document in yaml.safe_load_all(result.stdout) if document]


def apply(cluster, namespace, objects, dry_run=False):
    for obj in objects:
        root = "/api" if obj["apiVersion"] == "v1" else "/apis"
        where = obj["metadata"].get("namespace", namespace)
        scope = "" if obj["kind"].startswith("Cluster") else f"/namespaces/{where}"
        plural = obj["kind"].lower() + ("es" if obj["kind"].endswith("s") else "s")
        plural = plural.replace("policys", "policies")
        query = "fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        cluster.request("POST", f"{root}/{obj['apiVersion']}{scope}/{plural}?{query}", obj)


def service_account(cluster, **values):
    """Installs the chart's RBAC in a new namespace. Gives a kubeconfig with the ServiceAccount's token."""
    namespace = cluster.new_namespace()
    apply(cluster, namespace, [obj for obj in render(namespace, **values) if obj["kind"] in RBAC_KINDS])
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{NAME}/token"
    token = cluster.request("POST", path, {"spec": {"expirationSeconds": 7200}})["status"]["token"]
    access = cluster.server.access() | {"user": {"token": token}}
    return write_kubeconfig(cluster.server.folder / f"{namespace}-account", {"local": access})
