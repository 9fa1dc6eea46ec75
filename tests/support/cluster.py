"""A real API server with Cluster API's kinds, and the ways that tests arrange and inspect it."""

import contextlib
import functools
import itertools
import json

import yaml

from capi_dashboard.demo import crds, loading
from capi_dashboard.demo.kinds import CONTROL_PLANE, INFRASTRUCTURE, KINDS, Kind
from capi_dashboard.local.apiserver import private_api_server, write_kubeconfig
from capi_dashboard.local.errors import Refused
from tests.support.waiting import wait_for
from topology.kube.client import Client
from topology.kube.config import load_connections

UPSTREAM_FILES = {"v1beta2": "cluster-api-v1.14.yaml", "v1beta1": "cluster-api-v1.10.yaml"}
KINDS_BEYOND_THE_DEMO = [
    Kind("AzureManagedControlPlane", INFRASTRUCTURE, "v1beta1"),
    Kind("AzureManagedMachinePool", INFRASTRUCTURE, "v1beta1"),
    Kind("AzureASOManagedMachinePool", INFRASTRUCTURE, "v1beta1"),
    Kind("GCPMachinePool", INFRASTRUCTURE, "v1beta1"),
    Kind("GCPManagedMachinePool", INFRASTRUCTURE, "v1beta1"),
    Kind("ROSAMachinePool", INFRASTRUCTURE, "v1beta2"),
    Kind("ROSAControlPlane", CONTROL_PLANE, "v1beta2"),
]
RBAC = "/apis/rbac.authorization.k8s.io/v1"
_numbers = itertools.count(1)


class Cluster:
    """Its own reads and writes bypass the product's client, so that they can check it."""

    def __init__(self, server, api_version, upstream):
        self.server = server
        self.api_version = api_version
        self.upstream = upstream
        self.kubeconfig = server.kubeconfig
        self.url = server.url
        self.request = server.request
        self.start = server.start
        self.stop = server.stop
        self._resources = {
            kind: ("/api/v1", f"{kind.lower()}s") for kind in ("Node", "Pod", "Event", "Secret")
        }

    @functools.cached_property
    def client(self):
        return client_from(self.kubeconfig)

    def install(self, *definitions):
        """Add CRDs, each given whole or as a Kind."""
        definitions = [
            crds.definition(d, self.api_version) if isinstance(d, Kind) else d for d in definitions
        ]
        try:
            loading.install(self.server, definitions)
        except Refused as error:
            # Another test on the shared server has added it.
            if error.status != 409 or len(definitions) > 1:
                raise
        for spec in (definition["spec"] for definition in definitions):
            prefix = f"/apis/{spec['group']}/{spec['versions'][0]['name']}"
            self._resources[spec["names"]["kind"]] = (prefix, spec["names"]["plural"])

    def new_namespace(self):
        name = f"test-{next(_numbers)}"
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def load(self, objects):
        """Store custom objects as they are, UIDs, ages and status included. Nothing is validated."""
        loading.load(self.server, objects)

    def validate(self, obj):
        """Raise unless the server's schema accepts every field of a loaded object, status included."""
        meta = obj["metadata"]
        path = self.path(obj["kind"], meta["namespace"], meta["name"])
        stored = self.request("GET", path)["metadata"]
        query = "?dryRun=All&fieldValidation=Strict"
        if "status" in obj:
            self.request("PUT", f"{path}/status{query}", obj | {"metadata": stored})
        # As a new object, since an update is forgiven the invalid values that it leaves unchanged.
        namesake = obj | {"metadata": {"generateName": "validated-"}}
        self.request("POST", self.path(obj["kind"], meta["namespace"]) + query, namesake)

    def path(self, kind, namespace, name=None):
        prefix, plural = self._resources[kind]
        return "/".join(filter(None, [prefix, namespace and f"namespaces/{namespace}", plural, name]))

    def get(self, kind, namespace, name):
        """The object, or None."""
        try:
            return self.request("GET", self.path(kind, namespace, name))
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def warm_up(self):
        """A new server fills a kind's cache at the first request, and refuses watches until it is full."""

        def is_cached(kind):
            try:
                return self.request("GET", f"{self.path(kind, None)}?resourceVersion=0")
            except Refused as error:
                if error.status != 429:
                    raise
                return False

        wait_for(lambda: not [kind for kind in self._resources if not is_cached(kind)])

    def list(self, kind, namespace=None):
        return self.request("GET", self.path(kind, namespace))["items"]

    def create(self, obj):
        path = self.path(obj["kind"], obj["metadata"].get("namespace"))
        return self.request("POST", f"{path}?fieldValidation=Strict", obj)

    def patch(self, kind, namespace, name, changes, status=False):
        path = self.path(kind, namespace, name) + ("/status" if status else "")
        return self.request("PATCH", f"{path}?fieldValidation=Strict", changes)

    def delete(self, kind, namespace, name):
        return self.request("DELETE", self.path(kind, namespace, name))

    def user(self, name, rules=(), namespace=None, groups=()):
        """The kubeconfig of a user who is granted these RBAC rules, in one namespace or in all."""
        role = f"test-{next(_numbers)}"
        if rules:
            self.request("POST", f"{RBAC}/clusterroles", {"metadata": {"name": role}, "rules": list(rules)})
            binding = {
                "metadata": {"name": role},
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "User", "name": name}],
            }
            bindings = f"namespaces/{namespace}/rolebindings" if namespace else "clusterrolebindings"
            self.request("POST", f"{RBAC}/{bindings}", binding)
        return write_kubeconfig(self.server.folder / role, {"local": self.server.access(name, groups)})

    def audit_events(self):
        """What the server was asked, if it was started with `audit=True`."""
        return [json.loads(line) for line in self.server.audit_log.read_text().split("\n")[:-1]]


def client_from(kubeconfig):
    return Client(load_connections(str(kubeconfig), [])[0])


@contextlib.contextmanager
def running_cluster(api_version="v1beta2", upstream_crds=None, bare=False, audit=False, flags=()):
    """A server of one's own: with our CRDs, those in the folder `upstream_crds`, or (`bare`) none."""
    with private_api_server(audit=audit, flags=flags) as server:
        cluster = Cluster(server, api_version, upstream=bool(upstream_crds))
        if upstream_crds:
            for file in (UPSTREAM_FILES[api_version], "azure.yaml", "aws.yaml", "gcp.yaml"):
                documents = yaml.load_all((upstream_crds / file).read_text(), yaml.CSafeLoader)
                cluster.install(*filter(None, documents))
            planes = yaml.load_all((upstream_crds / "control-planes.yaml").read_text(), yaml.CSafeLoader)
            rke2 = next(crd for crd in planes if crd and crd["spec"]["names"]["kind"] == "RKE2ControlPlane")
            cluster.install(rke2, KINDS["RKE2Config"], KINDS["RKE2ConfigTemplate"])
        elif not bare:
            cluster.install(*KINDS.values(), *KINDS_BEYOND_THE_DEMO)
        yield cluster


def allowed_on(client, verb, resource, name, namespace=""):
    """As `client.allowed`, for one named object."""
    asked = {"verb": verb, "group": resource.group, "resource": resource.plural}
    spec = {"resourceAttributes": asked | {"namespace": namespace, "name": name}}
    reviews = client.resource("authorization.k8s.io", "SelfSubjectAccessReview")
    review = {"apiVersion": reviews.api_version, "kind": reviews.kind, "spec": spec}
    return client.create(reviews, None, review)["status"]["allowed"]
