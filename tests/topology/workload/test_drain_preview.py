import socket

import pytest

from capi_dashboard.local.errors import Refused
from tests.support.workload import READER, add_budget, add_node, add_pod, put_secret, reader_access, verbs_of
from topology.workload.client import WorkloadUnreadable
from topology.workload.preview import Victim, read_drains
from topology.workload.sources import Sources


class Scene:
    """One Node and one namespace in the workload cluster, read through the shipped role."""

    def __init__(self, management, namespace, workload):
        self.management, self.management_namespace, self.workload = management, namespace, workload
        self.namespace = self.node = workload.new_namespace()
        add_node(workload, self.node)
        put_secret(management, namespace, "shop", reader_access(workload))

    def pod(self, name, app="", **options):
        add_pod(self.workload, self.namespace, name, self.node, **{"labels": {"app": app}, **options})

    def budget(self, name, app=None, **options):
        selector = options.pop("selector", {"matchLabels": {"app": app or name}})
        add_budget(self.workload, self.namespace, name, selector, **options)

    def rule(self, name, behavior, order=None, **spec):
        drain = {"behavior": behavior} | ({"order": order} if order else {})
        rule = {
            "apiVersion": "cluster.x-k8s.io/v1beta2",
            "kind": "MachineDrainRule",
            "spec": {"drain": drain, **spec},
        }
        self.management.create(rule | {"metadata": {"namespace": self.management_namespace, "name": name}})

    def read(self, seconds=60, **victim):
        sources = Sources(lambda: self.management.client, secrets=True)
        victims = [Victim(**{"node": self.node, "labels": {"pool": "gpu"}, **victim})]
        (found,) = read_drains(sources, self.management_namespace, "shop", {"env": "prod"}, victims, seconds)
        return found and found.pods

    def fates(self, **victim):
        return {pod.name: pod.fate for pod in self.read(**victim)}

    def evict(self, name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.workload.request(
                "POST", self.workload.path("Pod", self.namespace, name) + "/eviction", eviction
            )
        except Refused as refusal:
            assert refusal.status in (429, 500)
            return False
        return True


@pytest.fixture
def scene(api_server, namespace, workload):
    return Scene(api_server, namespace, workload)


def assert_evictions_agree(scene, expected):
    foreseen = scene.read()
    assert {pod.name: pod.fate for pod in foreseen} == expected
    assert [scene.evict(pod.name) for pod in foreseen] == [pod.fate == "evicted" for pod in foreseen]


def test_the_preview_agrees_with_the_eviction_api(scene):
    scene.budget("tight", healthy=2, needed=2)
    scene.budget("roomy", healthy=3, needed=2)
    scene.budget("short", healthy=1, needed=2)
    scene.budget("lenient", healthy=1, needed=2, unhealthyPodEvictionPolicy="AlwaysAllow")
    scene.budget("fresh", healthy=3, needed=1, observed=0)
    scene.budget("one", app="twice", healthy=9, needed=1)
    either = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["twice"]}]}
    scene.budget("other", selector=either, healthy=9, needed=1)
    scene.budget("nothing", selector=None, healthy=0, needed=1)
    add_budget(scene.workload, scene.workload.new_namespace(), "elsewhere", {}, healthy=0, needed=1)
    cases = {
        "free": ("evicted", {}),
        "tight": ("blocked", {}),
        "tight-unready": ("evicted", {"ready": False}),
        "tight-pending": ("evicted", {"phase": "Pending"}),
        "tight-finished": ("evicted", {"phase": "Succeeded"}),
        "roomy-1": ("evicted", {}),
        "roomy-2": ("queued", {}),
        "short-unready": ("blocked", {"ready": False}),
        "lenient": ("blocked", {}),
        "lenient-unready": ("evicted", {"ready": False}),
        "fresh": ("blocked", {}),
        "twice": ("blocked", {}),
    }
    for name, (_, options) in cases.items():
        scene.pod(name, app=name.partition("-")[0], **options)
    assert_evictions_agree(scene, {name: fate for name, (fate, _) in cases.items()})
    assert verbs_of(scene.workload, READER) <= {"get", "list", "watch"}
    assert "list" in verbs_of(scene.workload, READER)


def test_an_empty_selector_guards_the_whole_namespace(scene):
    scene.budget("all", selector={}, healthy=1, needed=1)
    scene.pod("any")
    scene.pod("leaving")
    scene.workload.delete("Pod", scene.namespace, "leaving")
    assert_evictions_agree(scene, {"any": "blocked", "leaving": "evicted"})


def test_pods_that_cluster_api_leaves_alone_are_not_evicted(scene):
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "c"}]}}
    daemon_set = {
        "metadata": {"name": "logs"},
        "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": template},
    }
    scene.workload.request("POST", f"/apis/apps/v1/namespaces/{scene.namespace}/daemonsets", daemon_set)
    scene.pod("daemon", owner=("DaemonSet", "logs"))
    scene.pod("finished-daemon", owner=("DaemonSet", "logs"), phase="Failed")
    scene.pod("orphaned-daemon", owner=("DaemonSet", "gone"))
    scene.pod("static", owner=None, annotations={"kubernetes.io/config.mirror": "x"})
    scene.pod("labelled", labels={"cluster.x-k8s.io/drain": "Skip"})
    scene.pod("job", labels={"cluster.x-k8s.io/drain": "wait-completed"})
    add_pod(scene.workload, scene.namespace, "on-another-node", "another")
    assert scene.fates() == {
        "daemon": "skipped",
        "finished-daemon": "evicted",
        "orphaned-daemon": "evicted",
        "static": "skipped",
        "labelled": "skipped",
        "job": "awaited",
    }


def test_the_first_matching_drain_rule_by_name_decides(scene):
    def pods(app, **more):
        return [{"selector": {"matchLabels": {"app": app}}, **more}]

    here = {"matchLabels": {"kubernetes.io/metadata.name": scene.namespace}}
    ours = {"selector": {"matchLabels": {"pool": "gpu"}}, "clusterSelector": {"matchLabels": {"env": "prod"}}}
    scene.rule(
        "a-other-cluster", "Skip", machines=[ours | {"clusterSelector": {"matchLabels": {"env": "dev"}}}]
    )
    scene.rule("a-other-namespace", "Skip", pods=[{"namespaceSelector": {"matchLabels": {"team": "x"}}}])
    scene.rule("c-shadowed", "Skip", pods=pods("storage"))
    scene.rule("b-last", "Drain", 100, pods=pods("storage"))
    scene.rule("d-skip", "Skip", pods=pods("agent", namespaceSelector=here), machines=[ours])
    scene.rule("e-wait", "WaitCompleted", pods=pods("batch"))
    for app in ("agent", "batch", "storage", "web"):
        scene.pod(app, app)
    assert list(scene.fates().items()) == [
        ("agent", "skipped"),
        ("batch", "awaited"),
        ("web", "evicted"),
        ("storage", "evicted"),
    ]
    assert scene.fates(labels={})["agent"] == "evicted"


def test_pods_that_would_lose_something_are_flagged(scene):
    scratch = [{"name": "scratch", "emptyDir": {}}]
    scene.pod("bare", owner=None)
    scene.pod("cache", volumes=scratch)
    scene.pod("done", owner=None, volumes=scratch, phase="Succeeded")
    flags = {pod.name: (pod.no_controller, pod.local_storage) for pod in scene.read()}
    assert flags == {"bare": (True, False), "cache": (False, True), "done": (False, False)}


def test_no_budget_protects_a_machine_that_is_not_drained(scene):
    scene.budget("tight", healthy=1, needed=1)
    scene.pod("tight", "tight")
    assert scene.fates(drained=False) == {"tight": "killed"}


def test_deleted_pods_do_not_hold_an_unreachable_node(scene):
    scene.pod("leaving")
    scene.workload.delete("Pod", scene.namespace, "leaving")
    lost = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    scene.workload.patch("Node", None, scene.node, lost, status=True)
    assert scene.fates() == {"leaving": "skipped"}


def test_a_node_that_is_gone_has_no_drain(scene):
    assert scene.read(node="gone") is None


def test_a_silent_cluster_is_given_up_on(scene):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        access = {
            "cluster": {"server": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            "user": {"token": "t"},
        }
        put_secret(scene.management, scene.management_namespace, "shop", access)
        with pytest.raises(WorkloadUnreadable, match="did not answer"):
            scene.read(seconds=0.5)


def test_a_missing_permission_is_named(scene):
    put_secret(
        scene.management, scene.management_namespace, "shop", scene.workload.server.access("nobody", [])
    )
    with pytest.raises(WorkloadUnreadable, match="may not list Nodes"):
        scene.read()
