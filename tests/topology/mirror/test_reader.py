import pytest
from redis import Redis, RedisError
from redis.connection import AbstractConnection

from tests.support.objects import NOW, Fleet
from topology.mirror import copies, status
from topology.mirror import reader as reader_module
from topology.mirror.reader import MirrorReader
from topology.mirror.status import Report
from topology.records import ClusterKey, PoolKey, read

WEB = PoolKey("default", "machinedeployment", "web")
SHOP = ClusterKey("default", "shop")


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    fleet.deployment("web", 2)
    return fleet


def test_a_first_list_is_syncing_and_a_failed_one_unreachable(reader, writing):
    writer = writing()
    writer.announce(Report(syncing=True))
    assert reader.status("east").state == "syncing"

    writer.announce(Report("Connection refused.", syncing=True))
    found = reader.status("east")
    assert (found.state, found.message, found.last_contact) == ("unreachable", "Connection refused.", None)


def test_earlier_data_stays_and_is_stale_while_a_successor_lists(reader, writing, fleet):
    writing(fleet)
    live = reader.status("east")
    writing().announce(Report(syncing=True))

    (east, _) = reader.summaries(int)
    assert (live.state, east.status.state) == ("live", "stale")
    assert (east.status.last_contact, east.pools[WEB]) == (live.last_contact, 2)


def test_stale_data_carries_its_cause_and_its_age(reader, writing, fleet):
    writer = writing(fleet)
    contact = reader.status("east").last_contact
    writer.commit(NOW, Report("No answer."), contact_age=3600)

    found = reader.pool("east", WEB, int).status
    assert (found.state, found.message) == ("stale", "No answer.")
    assert round((contact - found.last_contact).total_seconds() / 3600) == 1


def test_the_reader_notices_for_itself_that_the_worker_is_gone(reader, writing, fleet, monkeypatch):
    writing(fleet)
    monkeypatch.setattr(status, "WORKER_SILENT_AFTER", -1)
    found = reader.status("east")
    assert found.state == "stale"
    assert "worker" in found.message


def test_a_worker_that_shuts_down_leaves_stale_data_at_once(reader, writing, fleet):
    writing(fleet).resign()
    assert reader.status("east").state == "stale"


def test_a_flushed_redis_is_not_an_empty_fleet(redis, reader, writing, fleet, monkeypatch):
    writing(fleet)
    before = reader.summaries(int)[0]
    assert reader.pool("east", WEB, int)
    redis.flushall()

    after = reader.summaries(int)[0]
    assert (after.status.state, after.status.has_data, after.pools) == ("syncing", False, {})
    assert reader.pool("east", WEB, int) is None
    monkeypatch.setattr(reader_module, "WAIT_FOR_WORKER", 0)
    assert reader.status("east").state == "unreachable"
    writing(fleet)
    assert reader.status("east").revision > before.status.revision


def test_an_unreachable_redis_raises(tmp_path):
    reader = MirrorReader(Redis.from_url(f"unix://{tmp_path}/absent"), ["east"])
    with pytest.raises(RedisError):
        reader.summaries(int)


def test_a_pools_summary_can_be_had_alone(reader, writing, fleet):
    writing(fleet)
    found, summary = reader.pool_summary("east", WEB, int)
    assert (found.state, summary) == ("live", 2)
    assert reader.pool_summary("west", WEB, int) is None


def test_a_cluster_comes_with_its_pools(reader, writing, fleet):
    writing(fleet)
    found = reader.cluster("east", SHOP, int, int)
    assert (found.summary, found.records) == (2, fleet.cluster_records())
    assert [(pool.records.key.name, pool.summary) for pool in found.pools] == [("control", 3), ("web", 2)]


def test_objects_are_located_in_their_pool_or_else_their_cluster(reader, writing, fleet):
    fleet.machine(fleet.cluster, "stray", {})
    writer = writing(fleet)

    assert reader.locate("east", "default", "DockerMachine", "web-a-0") == WEB
    assert reader.locate("east", "default", "machineset", "web-a") == WEB
    assert reader.locate("east", "default", "kubeadmcontrolplane", "control").name == "control"
    assert reader.locate("east", "default", "cluster", "shop") == SHOP
    assert reader.locate("east", "default", "machine", "stray") == PoolKey("default", "machines", "shop")
    writer.remove(read(fleet.find("MachineDeployment", "web")).ref)
    writer.commit(NOW)
    assert reader.locate("east", "default", "machine", "web-a-0") == SHOP
    assert reader.locate("east", "default", "machinedeployment", "web") is None


def test_a_class_that_no_cluster_uses_is_listed(reader, writing, fleet):
    fleet.add("cluster.x-k8s.io", "ClusterClass", "unused")
    writing(fleet)
    assert [each.name for each in reader.classes("east")] == ["unused"]


def test_a_management_that_is_no_longer_configured_is_not_served(reader, writing, fleet):
    writing(fleet, name="retired")
    assert reader.status("retired") is None
    assert reader.pool("retired", WEB, int) is None
    assert reader.cluster("retired", SHOP, int, int) is None
    assert reader.locate("retired", "default", "cluster", "shop") is None


def test_decoded_pools_are_kept_up_to_a_limit(redis, writing, fleet, monkeypatch):
    writing(fleet)
    monkeypatch.setattr(copies, "MAX_RECORDS_KEPT", 12)
    reader = MirrorReader(redis, ["east"])
    first = reader.pool("east", WEB, int).records
    assert reader.pool("east", WEB, int).records is first

    reader.pool("east", PoolKey("default", "kubeadmcontrolplane", "control"), int)
    assert reader.pool("east", WEB, int).records is not first


def test_round_trips_do_not_grow_with_the_fleet(redis, writing, fleet, monkeypatch):
    names = [f"m{number}" for number in range(12)]
    for name in names:
        writing(fleet, name=name)
    reader, sent = MirrorReader(redis, names), []
    send = AbstractConnection.send_packed_command
    monkeypatch.setattr(AbstractConnection, "send_packed_command", lambda *a, **k: sent.append(send(*a, **k)))

    def trips(call, *arguments):
        sent.clear()
        assert call(*arguments)
        return len(sent)

    assert trips(reader.statuses) == 1
    assert trips(reader.summaries, int, int) == 1
    assert trips(reader.machines, str) == 1
    assert trips(reader.pool, "m3", WEB, int) == 1
    assert trips(reader.pool_summary, "m3", WEB, int) == 1
    assert trips(reader.cluster, "m3", SHOP, int, int) == 2


def test_a_reader_that_has_missed_most_of_a_table_reads_it_whole(redis, reader, writing, fleet):
    writer = writing(fleet)
    assert len(reader.summaries(int)[0].pools) == 2
    for number in range(201):
        fleet.deployment(f"added-{number}", 0)
    writer.apply(map(read, fleet.objects))
    writer.commit(NOW)
    assert reader.summaries(int)[0].pools == MirrorReader(redis, ["east"]).summaries(int)[0].pools
    assert len(reader.summaries(int)[0].pools) == 203
