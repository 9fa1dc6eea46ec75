from datetime import UTC, datetime

import pytest

from capi_dashboard.demo.kinds import Kind
from pools.fleet import connections
from pools.status.summary import PoolSummary
from tests.support.chart import service_account
from tests.support.health import start_over
from tests.support.mirroring import everything_in
from tests.support.objects import CORE, INFRA, NOW, Fleet, ago, put, set_condition
from tests.support.recordings import PLANTED_SECRETS
from tests.support.related import address_claim, bootstrap_config, warning_event
from tests.support.standalone import etcd_cluster
from tests.support.status import status_at
from tests.support.waiting import wait_for
from topology.mirror import optional_feeds, pool_configs
from topology.mirror.writer import Writer
from topology.records import PoolKey, read
from topology.records.related_reading import read_bootstrap_config, read_warning


@pytest.fixture
def fleet(namespace):
    return Fleet(namespace=namespace)


def related_of(mirror, namespace):
    found = mirror.reader.pool("east", PoolKey(namespace, "machinepool", "workers"), int)
    return found.records.related if found else None


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(pool_configs, "READ_EVERY", 0.2)
    monkeypatch.setattr(pool_configs, "RETRY_AFTER", 0.2)


@pytest.mark.parametrize("charts_role", [False, pytest.param(True, marks=pytest.mark.server)])
def test_an_edit_is_seen_and_outlasts_a_restart_and_no_secret_is_stored(
    api_server, fleet, mirroring, redis, charts_role, quick_polls
):
    kubeconfig = service_account(api_server) if charts_role else None
    config = bootstrap_config(fleet, fleet.machine_pool())
    api_server.load([*fleet.objects, config])
    mirror = mirroring(api_server, fleet.namespace, kubeconfig=kubeconfig)

    def stored():
        related = related_of(mirror, fleet.namespace)
        return next(iter(related.bootstrap_configs.values()), None) if related else None

    def change(label, spec):
        # With a label, the field manager's time alone does not prove an edit.
        changes = {"metadata": {"labels": {"step": label}}, "spec": spec}
        api_server.patch("KubeadmConfig", fleet.namespace, "workers", changes)
        return wait_for(lambda: (record := stored()).meta.labels.get("step") == label and record)

    wait_for(stored)
    token = {"discovery": {"bootstrapToken": {"token": "ghijkl.0123456789ghijkl"}}}
    assert change("renewed", {"joinConfiguration": token}).edited is None
    edited = change("edited", {"preKubeadmCommands": ["login planted-secret --again"]}).edited
    assert abs((datetime.now(UTC) - edited).total_seconds()) < 120

    mirror.stop()
    mirror = mirroring(api_server, fleet.namespace, kubeconfig=kubeconfig)
    assert change("restarted", {}).edited == edited
    mirror.equals_a_fresh_list()
    assert not any(secret in everything_in(redis) for secret in (*PLANTED_SECRETS, "0123456789ghijkl"))


def test_claims_and_warnings_arrive_redacted_and_go(api_server, fleet, mirroring):
    machine = fleet.machines(fleet.machine_pool())[0]
    start_over(fleet, machine, hours=1)
    api_server.install(Kind("IPAddressClaim", f"ipam.{CORE}", "v1beta2"))
    api_server.load([*fleet.objects, address_claim(fleet, machine, "PoolExhausted")])
    api_server.create(warning_event(machine, "all is well", type="Normal", when=ago(seconds=1)))
    event = api_server.create(warning_event(machine, f"bad token {PLANTED_SECRETS[0]}", ago(minutes=5)))
    mirror = mirroring(api_server, fleet.namespace)
    related = wait_for(
        lambda: (c := related_of(mirror, fleet.namespace)) and c.warnings and c.waiting_claims and c
    )
    assert [each.message for each in related.warnings.values()] == ["bad token [redacted]"]
    assert related.waiting_claims["workers-0"].address_pool.name == "hall-2"

    api_server.delete("Event", fleet.namespace, event["metadata"]["name"])
    bound = {"status": {"addressRef": {"name": "given"}}}
    api_server.patch("IPAddressClaim", fleet.namespace, "workers-0-0", bound, status=True)
    wait_for(lambda: not list(related_of(mirror, fleet.namespace).records()))


def test_the_owners_of_standalone_machines_give_their_pools_a_size(api_server, fleet, mirroring):
    etcd = etcd_cluster(fleet)
    fleet.machine(fleet.add("racks.example.com", "Rack", "west", {"replicas": 2}), "west-0", {})
    api_server.install(Kind("EtcdadmCluster", f"etcdcluster.{CORE}", "v1beta1"))
    api_server.install(Kind("Rack", "racks.example.com", "v1beta2"))
    api_server.load(fleet.objects)
    mirror = mirroring(api_server, fleet.namespace)

    def size(key):
        found = mirror.reader.pool("east", key, int)
        return found and found.records.owner and (len(found.records.machines), found.records.pool.desired)

    wait_for(lambda: size(PoolKey(fleet.namespace, "rack", "west")) == (1, 2))
    wait_for(lambda: size(etcd) == (3, 3))
    for number in range(3):
        api_server.delete("Machine", fleet.namespace, f"lone-{number}")
    wait_for(lambda: size(etcd) == (0, 3))


def test_without_these_permissions_the_mirror_is_live_and_whole(api_server, fleet, mirroring):
    config = bootstrap_config(fleet, fleet.machine_pool())
    api_server.load([*fleet.objects, config])
    groups = [CORE, INFRA, f"addons.{CORE}", f"controlplane.{CORE}"]
    rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}
    mirror = mirroring(api_server, fleet.namespace, kubeconfig=api_server.user(fleet.namespace, [rule]))
    mirror.equals_a_fresh_list()
    assert list(related_of(mirror, fleet.namespace).records()) == []


def test_defaults_that_the_controller_fills_in_just_after_ready_are_no_edit(writing):
    fleet, writer = Fleet(), writing()
    feed, config = optional_feeds._OptionalFeed(writer), bootstrap_config(fleet, fleet.machine_pool())
    set_condition(config, "Ready", "True", since=datetime.now(UTC).isoformat())
    feed.put(read_bootstrap_config(config))
    put(config, "spec.joinConfiguration.nodeRegistration.imagePullPolicy", "IfNotPresent")
    feed.put(read_bootstrap_config(config))
    assert [each.edited for each in writer.records()] == [None]


def test_only_so_many_warnings_are_kept_and_the_newest_of_each(writing, monkeypatch):
    monkeypatch.setattr(optional_feeds, "MAX_KEPT", 2)
    fleet, writer = Fleet(), writing()
    feed = optional_feeds._OptionalFeed(writer)
    for machine in fleet.machines(fleet.deployment()):
        feed.put(read_warning(warning_event(machine, "new")))
        feed.put(read_warning(warning_event(machine, "old", ago(minutes=9))))
    kept = {each.name: each.message for each in writer.records()}
    assert kept == {read(fleet.find("Machine", f"web-a-{n}")).uid: "new" for n in (1, 2)}


def test_where_even_get_is_refused_the_pool_says_that_it_cannot_tell(
    api_server, fleet, mirror_of, quick_polls
):
    config = bootstrap_config(fleet, fleet.machine_pool())
    api_server.load([*fleet.objects, config])
    groups = [CORE, INFRA, f"addons.{CORE}", f"controlplane.{CORE}"]
    rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}
    mirror_of(api_server, fleet.namespace, kubeconfig=api_server.user(fleet.namespace, [rule]))

    def pool():
        return connections.mirror().pool(
            "local", PoolKey(fleet.namespace, "machinepool", "workers"), PoolSummary
        )

    (finding,) = wait_for(lambda: (found := pool()) and found.summary.findings)
    assert finding.code == "bootstrap-unread" and "cannot tell whether that was edited" in finding.message
    assert (pool().status.state, pool().summary.health) == ("live", "healthy")
    assert set(status_at(pool().records, NOW).members.up_to_date.values()) == {None}

    api_server.user(
        fleet.namespace, [{"apiGroups": [f"bootstrap.{CORE}"], "resources": ["*"], "verbs": ["get"]}]
    )
    wait_for(lambda: pool().records.related.bootstrap_configs and not pool().summary.findings)

    api_server.delete("KubeadmConfig", fleet.namespace, "workers")
    wait_for(lambda: not pool().records.related.bootstrap_configs)
    assert pool().records.unread_bootstrap is None


@pytest.mark.parametrize("charts_role", [False, pytest.param(True, marks=pytest.mark.server)])
def test_the_first_commit_has_the_owners_and_the_configs(
    api_server, fleet, mirroring, monkeypatch, charts_role
):
    etcd, config = etcd_cluster(fleet), bootstrap_config(fleet, fleet.machine_pool())
    api_server.install(Kind("EtcdadmCluster", f"etcdcluster.{CORE}", "v1beta1"))
    api_server.load([*fleet.objects, config])
    commits, commit = [], Writer.commit

    def noting(writer, *arguments, **options):
        index = writer.current_index()
        workers = index.pool(PoolKey(fleet.namespace, "machinepool", "workers"))
        commits.append((index.pool(etcd).owner is not None, len(workers.related.bootstrap_configs)))
        commit(writer, *arguments, **options)

    monkeypatch.setattr(Writer, "commit", noting)
    mirroring(api_server, fleet.namespace, kubeconfig=service_account(api_server) if charts_role else None)
    assert wait_for(lambda: commits)[0] == (True, 1)
