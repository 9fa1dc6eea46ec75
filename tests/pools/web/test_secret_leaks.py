"""Plants a secret in every known place on a real API server, uses the dashboard, and looks for it."""

import copy
import html
import logging
import re

import pytest
from django.apps import apps
from django.core import serializers

from capi_dashboard.demo import crds
from capi_dashboard.demo.kinds import Kind
from pools.fleet.connections import redis_client
from tests.support.cluster import running_cluster
from tests.support.mirroring import everything_in
from tests.support.objects import CORE, Fleet, put, ref_to
from tests.support.pages import crawl
from tests.support.people import bearer, signed_in
from tests.support.planted import PLACES, SECRET

pytestmark = pytest.mark.server
LISTED_VALUE = "harmless-value"


def merged(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    return old + new if isinstance(old, list) else copy.deepcopy(new)


def object_of(fleet, kind):
    """One object of the kind, wired in so that a page leads to it."""
    name = kind.lower()
    if found := next((raw for raw in fleet.objects if raw["kind"] == kind), None):
        return found
    if kind.endswith("MachinePool"):
        return fleet.infra(fleet.machine_pool(name, kind, replicas=0))
    if kind.endswith("Machine"):
        return fleet.infra(fleet.machines(fleet.deployment(name, 1, kind))[0])
    if kind.endswith("ControlPlane"):
        return fleet.add(f"controlplane.{CORE}", kind, name)
    config = fleet.add(f"bootstrap.{CORE}", kind, name)
    put(fleet.deployment(name, 0), "spec.template.spec.bootstrap.configRef", ref_to(config))
    return config


def planted_fleet(namespace):
    fleet = Fleet(namespace=namespace)
    fleet.control_plane(replicas=1)
    fleet.machine_pool(replicas=1)
    fleet.deployment(replicas=1)
    fleet.add(CORE, "ClusterClass", "standard")
    put(fleet.cluster, "spec.topology.classRef.name", "standard")
    for kind, path, value in PLACES:
        raw, planted = object_of(fleet, kind), {}
        put(planted, path, value)
        raw |= merged(raw, planted)
    # A pool of the topology, with a variable that is listed beside those that are not.
    topology, shown = fleet.cluster["spec"]["topology"], {"name": "shown", "value": LISTED_VALUE}
    topology["variables"].append(shown)
    entry = topology["workers"]["machineDeployments"][0]
    entry["name"] = "web"
    entry["variables"]["overrides"].append(shown)
    labels = {"topology.cluster.x-k8s.io/owned": "", "topology.cluster.x-k8s.io/deployment-name": "web"}
    fleet.find("MachineDeployment", "web")["metadata"]["labels"] |= labels
    return fleet


def accepting_anything(group, kind):
    definition = crds.definition(Kind(kind, group), "v1beta2")
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = schema
    return definition


def test_a_secret_is_in_no_page_reply_log_redis_value_or_row(mirror_of, caplog, settings):
    settings.CLUSTER_VARIABLES = ["shown"]
    caplog.set_level(logging.DEBUG)
    with running_cluster(bare=True) as server:
        namespace = server.new_namespace()
        fleet = planted_fleet(namespace)
        kinds = {(raw["apiVersion"].partition("/")[0], raw["kind"]) for raw in fleet.objects}
        server.install(*(accepting_anything(*kind) for kind in kinds))
        server.load(fleet.objects)
        planted_kinds = {kind for kind, _, _ in PLACES}
        assert all(SECRET in str(server.list(kind, namespace)) for kind in planted_kinds)
        mirror = mirror_of(server, namespace).catch_up()

        admin, headers = signed_in("admin"), bearer("admin")
        shown = crawl(admin)
        fetches = re.findall(r'hx-get="([^"]*show=[^"]*)"', "".join(shown.values()))
        shown |= {url: admin.get(html.unescape(url)).content.decode() for url in set(fetches)}
        assert planted_kinds <= set(re.findall(r"^kind: (\w+)", "".join(shown.values()), re.MULTILINE))

        def api(path, body=None):
            send = admin.get if body is None else admin.post
            options = {} if body is None else {"content_type": "application/json"}
            response = send(f"/api/v1/{path}", body, headers=headers, **options)
            assert response.status_code == 200, response.content
            shown[path] = response.content.decode()
            return response.json()

        for path in ("/", "/clusters", "/classes", "/machines"):
            shown |= {url: admin.get(url).content.decode() for url in (path, f"{path}?format=csv")}
        pages = (f"/clusters/local/{namespace}/shop", f"/pools/local/{namespace}/machinedeployment/web")
        assert all(LISTED_VALUE in shown[each] for each in pages)
        assert LISTED_VALUE in str(api("clusters")) and api("classes")["count"] == 1
        assert api(f"search?q={SECRET}")["count"] == 0
        for pool in api("pools")["items"]:
            for part in ("machines", "graph"):
                api(f"pools/local/{namespace}/{pool['kind']}/{pool['name']}/{part}")
        for kind, name in (("machinepool", "workers"), ("kubeadmcontrolplane", "control")):
            target = {"management": "local", "namespace": namespace, "kind": kind, "name": name}
            plan = api("actions", {"action": "scale", "target": target, "params": {"replicas": 3}})
            warnings = [guard["code"] for guard in plan["guards"]]
            api(f"actions/{plan['id']}/confirm", {"reason": "Load", "confirm": name, "acknowledge": warnings})
            shown[plan["url"]] = admin.get(plan["url"]).content.decode()
        shown["log export"] = admin.get("/activity.csv").getvalue().decode()
        server.delete("Machine", namespace, "web-a-0")
        mirror.catch_up()
        mirror.stop()

    shown["logs"] = caplog.text
    shown["Redis"] = everything_in(redis_client())
    shown |= {
        model.__name__: serializers.serialize("json", model.objects.all()) for model in apps.get_models()
    }
    # The serializer gives binary columns in Base64, in which a secret would go unnoticed.
    for model in apps.get_app_config("timeline").get_models():
        values = (value for row in model.objects.values_list() for value in row)
        shown[model.__name__] = repr(
            [bytes(each) if isinstance(each, memoryview) else each for each in values]
        )
    assert "web-a-0" in shown["MachineAlias"] and "template" in shown["LastSeen"]
    assert "Load" in shown["Action"] and "workers" in shown["Redis"]
    assert [where for where, text in shown.items() if SECRET in text] == []
