import random
import re
from datetime import timedelta

import pytest

from tests.support.mirroring import contents
from tests.support.objects import NOW, Fleet, set_condition
from topology.graph.index import Index
from topology.mirror import batch
from topology.mirror.keys import Keys
from topology.mirror.leases import Lease, LeaseLost
from topology.mirror.reader import MirrorReader
from topology.mirror.status import Report
from topology.records import ClusterKey, PoolKey, read

WEB = PoolKey("default", "machinedeployment", "web")
WORKERS = PoolKey("default", "machinepool", "workers")
SHOP = ClusterKey("default", "shop")


def counts(reader):
    return {key.name: count for key, count in reader.summaries(int)[0].pools.items()}


def written_by(redis, action):
    """The commands that Redis ran on pools' records meanwhile."""
    with redis.monitor() as monitor:
        action()
        redis.echo("done")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO done")
        return [c for c in commands if c.startswith(("HSET", "HDEL", "DEL")) and ":records:" in c.split()[1]]


def test_a_change_writes_only_that_record(redis, reader, writing, fleet):
    writer = writing(fleet)
    others = reader.pool("east", WORKERS, int).revision
    machine = fleet.find("Machine", "web-a-1")
    set_condition(machine, "NodeReady", "False")
    writer.apply(map(read, fleet.objects))

    (command,) = written_by(redis, lambda: writer.commit(NOW))

    assert re.findall(r"\w+/[\w-]+/default/", command) == ["Machine/web-a-1/default/"]
    assert reader.pool("east", WEB, int).records.machine("web-a-1").is_false("NodeReady")
    assert reader.pool("east", WORKERS, int).revision == others


def test_with_no_change_the_revision_stays_the_same(reader, writing, fleet):
    writer = writing(fleet)
    before = reader.status("east").revision
    writer.commit(NOW + timedelta(minutes=1))
    assert reader.status("east").revision == before


def test_summaries_are_redone_when_their_time_comes_but_not_on_stale_data(reader, writing, fleet):
    writer = writing(fleet, summarise=lambda records, now: (now - NOW).seconds, every=10)

    writer.commit(NOW + timedelta(seconds=9))
    assert set(counts(reader).values()) == {0}
    writer.commit(NOW + timedelta(seconds=10))
    assert set(counts(reader).values()) == {10}
    writer.commit(NOW + timedelta(seconds=30), Report(problem="No answer."))
    assert set(counts(reader).values()) == {10}


def test_writers_that_share_a_process_divide_the_time_for_judging_all_again(
    reader, writing, fleet, monkeypatch
):
    spent = [0.0]

    def summarise(records, now):
        spent[0] += 0.01
        return (now - NOW).seconds

    writer = writing(fleet, summarise=summarise)
    writer.sharing_with = 19
    monkeypatch.setattr("topology.mirror.writer.JUDGE_AGAIN_BUDGET", 0.1)
    writer.judge_again(list(reader.summaries(int)[0].pools))
    monkeypatch.setattr("time.thread_time", lambda: spent[0])
    for redone in (1, 2, 3):
        writer.commit(NOW + timedelta(seconds=10))
        assert list(counts(reader).values()).count(10) == redone


def test_listeners_get_each_commits_changes_after_it_is_in_redis(redis, reader, writing, fleet):
    writer, heard = writing(fleet), []
    writer.listeners += [lambda commit: 1 / 0, lambda commit: heard.append((commit, counts(reader)))]

    writer.remove(read(fleet.find("Machine", "workers-0")).ref)
    redis.flushdb()
    writer.commit(NOW)
    assert heard == []
    writer.commit(NOW + timedelta(seconds=1))
    writer.judge_again(None)
    writer.commit(NOW + timedelta(seconds=2))
    writer.commit(NOW + timedelta(seconds=3), Report(problem="No answer."))

    (changed, in_redis), (quiet, _), (stale, _) = heard
    workers = changed.pools[WORKERS]
    assert (workers.before.summary, workers.after.summary, in_redis["workers"]) == (2, 1, 1)
    assert [len(each.records.machines) for each in (workers.before, workers.after)] == [2, 1]
    assert (changed.at, changed.live, len(changed.clusters)) == (NOW + timedelta(seconds=1), True, 1)
    assert (quiet.pools, quiet.clusters, len(quiet.rechecked)) == ({}, {}, 3)
    assert (stale.live, stale.pools) == (False, {})


def test_a_successor_commits_the_difference(redis, reader, writing, fleet):
    writing(fleet)
    gone = fleet.find("MachinePool", "workers")
    fleet.objects = [raw for raw in fleet.objects if not raw["metadata"]["name"].startswith("workers")]
    successor, changes = writing(), []
    successor.listeners.append(changes.append)
    successor.apply(map(read, fleet.objects))

    commands = written_by(redis, lambda: successor.commit(NOW))

    assert not [command for command in commands if "machinedeployment" in command.split()[1]]
    assert counts(reader) == {"control": 3, "web": 3}
    assert changes[0].pools[read(gone).key].after is None
    writing(fleet, name="west")
    assert contents(redis, "east") == contents(redis, "west")


def test_a_writer_that_lost_its_lease_unawares_writes_nothing(redis, writing, fleet, monkeypatch):
    frozen = writing(fleet)
    monkeypatch.setattr(frozen.lease, "keep", lambda: None)
    writing(fleet)
    before = contents(redis, "east"), redis.hgetall(Keys("east").meta)

    frozen.remove(read(fleet.find("Machine", "web-a-0")).ref)
    with pytest.raises(LeaseLost):
        frozen.commit(NOW)
    frozen.resign()

    assert (contents(redis, "east"), redis.hgetall(Keys("east").meta)) == before
    assert not Lease(redis, "east").acquire()


def test_a_writer_that_gets_its_lease_back_undoes_what_was_written_meanwhile(reader, writing, fleet):
    first = writing(fleet)
    other = Fleet("other")
    other.deployment("stranger")
    writing(other).resign()
    assert first.lease.acquire()

    first.remove(read(fleet.find("Machine", "web-a-0")).ref)
    first.commit(NOW)
    assert counts(reader) == {"stranger": 3}
    first.commit(NOW)
    assert counts(reader) == {"control": 3, "web": 2, "workers": 2}


def test_a_pool_that_cannot_be_summarised_is_reported_and_the_rest_carry_on(reader, writing, fleet):
    def summarise(records, now):
        return 6 // (len(records.machines) - 1)

    writer = writing(fleet, summarise=summarise)
    machine = read(fleet.find("Machine", "workers-0"))
    writer.remove(machine.ref)
    writer.commit(NOW)

    assert counts(reader) == {"control": 3, "web": 3}
    assert [record.name for record in reader.status("east").unreadable] == ["workers"]
    writer.put(machine)
    writer.commit(NOW)
    assert (counts(reader)["workers"], reader.status("east").unreadable) == (6, ())


def test_an_unreadable_object_is_reported_until_it_is_mended(reader, writing, fleet):
    machine = fleet.find("Machine", "web-a-0")
    status, machine["status"] = machine["status"], "nonsense"
    writer = writing(fleet)
    assert [record.name for record in reader.status("east").unreadable] == ["web-a-0"]
    assert counts(reader)["web"] == 2

    writer.put(read(machine | {"status": status}))
    writer.commit(NOW)
    assert (counts(reader)["web"], reader.status("east").unreadable) == (3, ())


def test_a_pool_larger_than_one_redis_command_is_stored_and_emptied(reader, writing):
    fleet = Fleet()
    fleet.deployment("web", 2100)
    writer = writing(fleet)
    assert len(reader.pool("east", WEB, int).records.machines) == 2100

    writer.apply(removed=[record.ref for record in writer.records() if record.kind.endswith("Machine")])
    writer.commit(NOW)
    assert reader.pool("east", WEB, int).records.machines == ()


@pytest.mark.parametrize(("seed", "part_bytes"), [(0, 10**6), (1, 10**6), (2, 10**6), (3, 10**6), (4, 900)])
def test_any_history_of_changes_ends_as_a_fresh_start_would(
    redis, reader, writing, fleet, monkeypatch, seed, part_bytes
):
    """Objects come and go in any order, across flushes and takeovers, under a reader that keeps copies."""
    monkeypatch.setattr(batch, "PART_BYTES", part_bytes)
    fleet.add("cluster.x-k8s.io", "ClusterClass", "standard")
    dice, records = random.Random(seed), [read(raw) for raw in fleet.objects]
    writer, present = writing(), {}
    for _ in range(40):
        for record in dice.sample(records, 5):
            if present.pop(record.ref, None) and dice.random() < 0.6:
                writer.remove(record.ref)
            else:
                present[record.ref] = record
                writer.put(record)
        if dice.random() < 0.1:
            writer = writing()
            writer.apply(present.values())
        writer.commit(NOW)
        if dice.random() < 0.1:
            redis.flushall()
            writer.commit(NOW, Report(namespaces=("news",)))
            writer.commit(NOW)

        fresh = writing(name="west")
        redis.delete(*(key for key in redis.keys("*:west:*") if b"lease" not in key), "none")
        fresh.apply(present.values())
        fresh.commit(NOW)
        assert contents(redis, "east") == contents(redis, "west")
        kept, uncached = reader.summaries(int, int)[0], MirrorReader(redis, ["east"]).summaries(int, int)[0]
        assert reader.machines(str)[0][1] == MirrorReader(redis, ["east"]).machines(str)[0][1]
        assert (list(kept.pools.items()), kept.clusters) == (list(uncached.pools.items()), uncached.clusters)
        index = Index(present.values())
        for key in (WEB, WORKERS):
            assert getattr(reader.pool("east", key, int), "records", None) == index.pool(key)
        assert getattr(reader.cluster("east", SHOP, int, int), "records", None) == index.cluster(SHOP)


def test_a_change_while_stale_is_judged_at_the_last_live_time_and_again_afterwards(reader, writing, fleet):
    writer = writing(fleet, summarise=lambda records, now: (now - NOW).seconds + 1)
    writer.remove(read(fleet.find("Machine", "web-a-0")).ref)
    writer.commit(NOW + timedelta(seconds=30), Report(problem="No answer."))
    assert counts(reader) == {"control": 1, "web": 1, "workers": 1}
    writer.commit(NOW + timedelta(seconds=40))
    assert counts(reader) == {"control": 1, "web": 41, "workers": 1}


def test_a_clock_that_is_set_back_has_everything_judged_again(reader, writing, fleet):
    writer = writing(fleet, summarise=lambda records, now: now.hour)
    writer.commit(NOW - timedelta(hours=1))
    assert set(counts(reader).values()) == {NOW.hour - 1}


def test_a_new_resource_version_alone_is_stored_and_changes_nothing_shown(reader, writing, fleet):
    writer, machine = writing(fleet), fleet.find("Machine", "web-a-1")
    before = reader.pool("east", WEB, int).revision
    machine["metadata"]["resourceVersion"] = "2"
    writer.put(read(machine))
    writer.commit(NOW)
    found = reader.pool("east", WEB, int)
    assert (found.revision, found.records.machine("web-a-1").meta.resource_version) == (before, "2")
    set_condition(machine, "NodeReady", "False")
    writer.put(read(machine))
    writer.commit(NOW)
    assert reader.pool("east", WEB, int).revision != before


def delete_pool(writer, fleet, name):
    writer.apply(removed=[read(raw).ref for raw in fleet.objects if raw["metadata"]["name"].startswith(name)])
    writer.commit(NOW)


def test_after_a_pool_is_deleted_a_reader_keeps_what_it_has_of_the_others(reader, writing, fleet):
    writer = writing(fleet, summarise=lambda records, now: [len(records.machines)])
    summary, rows = reader.summaries(list)[0].pools[WEB], reader.machines(str)[0][1][WEB]
    delete_pool(writer, fleet, "workers")
    summaries, machines = reader.summaries(list)[0].pools, reader.machines(str)[0][1]
    assert WORKERS not in summaries and WORKERS not in machines
    assert summaries[WEB] is summary and machines[WEB] is rows


def test_a_reader_that_missed_more_deletions_than_are_kept_misses_none(reader, writing, fleet, monkeypatch):
    for module in ("store", "copies"):
        monkeypatch.setattr(f"topology.mirror.{module}.MAX_REMOVALS", 1)
    writer = writing(fleet)
    assert len(counts(reader)) == 3
    delete_pool(writer, fleet, "workers")
    delete_pool(writer, fleet, "web")
    assert counts(reader) == {"control": 3}
