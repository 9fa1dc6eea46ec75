import threading
from datetime import UTC, datetime

import pytest

from tests.support.cluster import client_from
from tests.support.gateway import gateway_to
from tests.support.waiting import wait_for
from topology.kube import errors
from topology.kube.discovery import Resource

CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps")
CORE, INFRA = "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"


@pytest.fixture
def kube(api_server):
    return api_server.client


@pytest.fixture
def gateway(api_server, tmp_path):
    with gateway_to(api_server.kubeconfig, tmp_path) as running:
        yield running


def make(kube, namespace, name="a", **labels):
    return kube.create(
        CONFIG_MAPS, namespace, {"metadata": {"name": name, "labels": {"test": "yes", **labels}}}
    )


def test_lists_are_paged_and_filtered(kube, namespace):
    for name in "abcde":
        make(kube, namespace, name, vowel=str(name in "ae"))

    assert [len(page.items) for page in kube.pages(CONFIG_MAPS, namespace, size=2)] == [2, 2, 1]
    vowels = kube.list(CONFIG_MAPS, namespace, label_selector="vowel in (True)")
    assert [(item["kind"], item["metadata"]["name"]) for item in vowels] == [
        ("ConfigMap", "a"),
        ("ConfigMap", "e"),
    ]
    assert len(kube.list(CONFIG_MAPS, namespace, field_selector="metadata.name=b")) == 1


def test_a_watch_gives_changes_until_another_thread_stops_it(kube, namespace):
    version = next(kube.pages(CONFIG_MAPS, namespace)).resource_version
    make(kube, namespace)
    kube.patch(CONFIG_MAPS, namespace, "a", {"data": {"long": "x" * 600_000}})
    kube.delete(CONFIG_MAPS, namespace, "a")

    watch = kube.watch(CONFIG_MAPS, namespace, resource_version=version, seconds=3600)
    seen = []
    for event in watch:
        seen.append(event.type)
        if event.type == "DELETED":
            threading.Timer(0.05, watch.stop).start()
    assert seen == ["ADDED", "MODIFIED", "DELETED"]


def test_dry_runs_change_nothing_even_with_preconditions(kube, namespace):
    before = make(kube, namespace)

    assert kube.patch(CONFIG_MAPS, namespace, "a", {"data": {"k": "v"}}, dry_run=True)["data"] == {"k": "v"}
    kube.delete(CONFIG_MAPS, namespace, "a", uid=before["metadata"]["uid"], dry_run=True)
    kube.create(CONFIG_MAPS, namespace, {"metadata": {"name": "b"}}, dry_run=True)

    assert kube.list(CONFIG_MAPS, namespace) == [before]


def test_preconditions_protect_an_object_that_has_changed(kube, namespace):
    stale = make(kube, namespace)["metadata"]["resourceVersion"]
    kube.patch(CONFIG_MAPS, namespace, "a", ({"op": "add", "path": "/data", "value": {"k": "v", "x": "y"}},))
    changed = kube.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": None}})
    assert changed["data"] == {"k": "v"}
    assert {entry["manager"] for entry in changed["metadata"]["managedFields"]} == {"capi-dashboard"}

    with pytest.raises(errors.Conflict):
        kube.patch(CONFIG_MAPS, namespace, "a", {"metadata": {"resourceVersion": stale}})
    for precondition in ({"uid": "another"}, {"resource_version": stale}):
        with pytest.raises(errors.Conflict):
            kube.delete(CONFIG_MAPS, namespace, "a", **precondition)
    with pytest.raises(errors.Invalid):
        kube.delete(CONFIG_MAPS, namespace, "a", uid="")
    assert kube.get(CONFIG_MAPS, namespace, "a") == changed


@pytest.mark.parametrize("name", ["", ".", "..", "a/b"])
def test_an_impossible_name_never_reaches_the_collection(kube, namespace, name):
    make(kube, namespace)
    with pytest.raises(errors.Invalid):
        kube.delete(CONFIG_MAPS, namespace, name)
    assert len(kube.list(CONFIG_MAPS, namespace)) == 1


def test_an_unknown_field_is_refused_without_quoting_the_object(kube, namespace):
    kube.create(CONFIG_MAPS, namespace, {"metadata": {"name": "a"}, "data": {"k": "planted-secret"}})
    with pytest.raises(errors.Invalid, match='unknown field "dta"') as raised:
        kube.patch(CONFIG_MAPS, namespace, "a", {"dta": {}})
    assert "planted-secret" not in raised.value.message


def test_impersonation_carries_every_group_and_stays_out_of_the_shared_client(kube):
    reviews = kube.resource("authentication.k8s.io", "SelfSubjectReview")
    review = {"apiVersion": reviews.api_version, "kind": reviews.kind}
    other = kube.as_user("zoë", ["cn=ops,dc=example", "on-call"])

    assert other.create(reviews, None, review)["status"]["userInfo"] == {
        "username": "zoë",
        "groups": ["cn=ops,dc=example", "on-call", "system:authenticated"],
    }
    assert (kube.allowed("delete", CONFIG_MAPS), other.allowed("delete", CONFIG_MAPS)) == (True, False)
    with pytest.raises(errors.Forbidden):
        other.list(CONFIG_MAPS)
    writer = kube.as_user("zoë", writes_only=True)
    assert writer.list(CONFIG_MAPS)
    assert not writer.allowed("delete", CONFIG_MAPS)
    for name in ("", "a\r\nb"):
        with pytest.raises(errors.KubeError, match="cannot be impersonated"):
            kube.as_user(name)


def test_discovery_and_schemas_need_no_permission_to_read_crds(any_api_server):
    for kube in (any_api_server.client, client_from(any_api_server.user("nobody"))):
        deployments = kube.resource(CORE, "MachineDeployment")
        assert (deployments.plural, deployments.version) == ("machinedeployments", any_api_server.api_version)
        assert kube.cluster_api_version() == any_api_server.api_version
        assert kube.resource(INFRA, "AzureMachinePool").version == "v1beta1"
        assert kube.has_field(deployments, "spec.replicas")
        with pytest.raises(errors.NotInstalled, match="Teapot"):
            kube.resource(INFRA, "Teapot")
        if any_api_server.upstream:
            assert kube.has_field(deployments, "spec.rollout.after") == (deployments.version == "v1beta2")
            assert kube.has_field(deployments, ["spec", "template", "metadata", "labels", "any.key"])
            assert not kube.has_field(deployments, "spec.replicas.more")


def test_a_providers_version_is_the_one_that_its_contract_label_names(api_server):
    group = "versions.cluster.x-k8s.io"
    schema = {"openAPIV3Schema": {"type": "object"}}
    versions = [
        {"name": v, "served": True, "storage": v == "v1", "schema": schema} for v in ("v1", "v2", "v3")
    ]
    names = {"kind": "Versioned", "plural": "versioneds"}
    labels = {f"{CORE}/v1beta2": "v1_v2", f"{CORE}/v1beta1": "v3"}
    api_server.install(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"versioneds.{group}", "labels": labels},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions},
        }
    )
    wait_for(lambda: api_server.client.kinds(group))
    assert api_server.client.resource(group, "Versioned").version == "v2"


def test_the_servers_clock_is_an_aware_time(kube):
    assert datetime(2020, 1, 1, tzinfo=UTC) < kube.server_time()


@pytest.mark.parametrize("fault", ["lose reply", "drop", 504])
def test_a_write_with_no_clear_answer_is_sent_once(kube, gateway, namespace, fault):
    make(kube, namespace)
    gateway.fail(fault)
    with pytest.raises(errors.ReplyLost):
        client_from(gateway.kubeconfig).delete(CONFIG_MAPS, namespace, "a")
    assert [seen.method for seen in gateway.requests] == ["DELETE"]
    assert len(kube.list(CONFIG_MAPS, namespace)) == (0 if fault == "lose reply" else 1)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        (302, errors.Unreachable, "redirect, which we do not follow"),
        (429, errors.Throttled, "limiting our requests"),
        (200, errors.KubeError, "did not answer with a list"),
        ("silence", errors.TimedOut, "did not answer in time"),
    ],
)
def test_a_failed_read_is_named_and_repeated_only_if_the_server_asks(gateway, fault, error, message):
    gateway.fail(fault)
    kube = client_from(gateway.kubeconfig).with_timeout(1 if fault == "silence" else 30)
    with pytest.raises(error, match=message):
        kube.list(CONFIG_MAPS)
    assert len(wait_for(lambda: gateway.requests)) == (3 if fault == 429 else 1)


def test_a_write_to_a_closed_port_was_never_sent(api_server, tmp_path):
    with gateway_to(api_server.kubeconfig, tmp_path) as gateway:
        pass
    with pytest.raises(
        errors.Unreachable, match=f"{gateway.url}: connection refused. Check that it is running"
    ):
        client_from(gateway.kubeconfig).delete(CONFIG_MAPS, "default", "a")


def test_a_server_without_cluster_api_says_how_to_get_it(gateway):
    gateway.fail(404, where=CORE)
    with pytest.raises(errors.NotInstalled, match=r"--context.*clusterctl init"):
        client_from(gateway.kubeconfig).cluster_api_version()
