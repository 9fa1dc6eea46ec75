import contextlib
import itertools
import random
import re
from datetime import timedelta

import pytest
from redis import RedisError

from tests.support.objects import NOW, Fleet, set_condition
from topology.graph.index import Index
from topology.mirror import batch
from topology.mirror.keys import Keys
from topology.mirror.leases import Lease, LeaseLost
from topology.mirror.reader import MirrorReader
from topology.mirror.status import Report
from topology.mirror.store import stored_records
from topology.mirror.topics import CHANGES, STATES, holder_topic
from topology.records import ClusterKey, PoolKey, read

WEB = PoolKey("default", "machinedeployment", "web")
WORKERS = PoolKey("default", "machinepool", "workers")
SHOP = ClusterKey("default", "shop")


@pytest.fixture
def fleet():
    fleet = Fleet()
    fleet.control_plane()
    fleet.deployment("web", 3)
    fleet.machine_pool("workers", replicas=2)
    return fleet


def counts(reader):
    return {key.name: count for key, count in reader.summaries(int)[0].pools.items()}


def written_by(redis, action):
    """The commands that Redis ran on pools' records meanwhile."""
    with redis.monitor() as monitor:
        action()
        redis.echo("done")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO done")
        return [c for c in commands if c.startswith(("HSET", "HDEL", "DEL")) and ":records:" in c.split()[1]]


def contents(redis, name):
    """All that is stored for a management cluster, bar its bookkeeping."""
    prefix = Keys(name).meta.removesuffix("meta").encode()
    return {
        key.removeprefix(prefix): sorted(redis.zrange(key, 0, -1))
        if b"journal" in key
        else redis.hgetall(key)
        for key in redis.keys(prefix + b"*")
        if not key.endswith((b":meta", b":lease", b":revisions", b":removed"))
    }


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


@contextlib.contextmanager
def in_parts(monkeypatch, part_bytes, between):
    """Calls `between` with the number of each part that has been written, except the last."""
    commit, numbers = batch.Batch.commit, itertools.count()

    def commit_and_call(self, lease, **options):
        done = commit(self, lease, **options)
        if done and "contact_age" not in options:
            between(next(numbers))
        return done

    with monkeypatch.context() as patch:
        patch.setattr(batch, "PART_BYTES", part_bytes)
        patch.setattr(batch.Batch, "commit", commit_and_call)
        yield


def other_records():
    """Unlike `fleet`, one pool is smaller, one is gone, one is new, and every record differs."""
    other = Fleet()
    other.control_plane()
    other.deployment("web", 1)
    other.deployment("new", 3)
    for raw in other.objects:
        raw["metadata"]["resourceVersion"] = "77"
    return [read(raw) for raw in other.objects]


def hold_only(writer, records):
    writer.apply(records, [each.ref for each in writer.records()])
    return writer


def all_that_is_read(reader):
    pools = reader.summaries(int)[0].pools
    found = {key: reader.pool("east", key, int) for key in pools}
    details = {key: each and (each.records, each.buckets) for key, each in found.items()}
    return pools, reader.machines(str)[0][1], details


def assert_as_a_fresh_start(redis, reader, writing, records):
    redis.delete(*redis.keys("*:west:*"), "none")
    hold_only(writing(name="west"), records).commit(NOW)
    assert contents(redis, "east") == contents(redis, "west")
    assert reader.status("east").state == "live"
    assert all_that_is_read(reader) == all_that_is_read(MirrorReader(redis, ["east"]))


@pytest.mark.parametrize("part_bytes", [1, 6000])
@pytest.mark.parametrize("occasion", ["first", "relist", "takeover"])
def test_a_commit_in_parts_is_not_live_until_its_last(
    redis, reader, writing, fleet, monkeypatch, occasion, part_bytes
):
    writer = writing() if occasion == "first" else writing(fleet)
    writer, states, records = writing() if occasion == "takeover" else writer, [], other_records()

    def look(_):
        all_that_is_read(reader), all_that_is_read(MirrorReader(redis, ["east"]))
        states.append(reader.status("east").state)

    with in_parts(monkeypatch, part_bytes, look):
        hold_only(writer, records).commit(NOW)
    assert set(states) == {"syncing" if occasion == "first" else "stale"}
    assert_as_a_fresh_start(redis, reader, writing, records)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("fault", ["dies", "dies and the last writer wakes", "flush", "rollback", "lease"])
def test_a_fault_after_any_part_of_a_commit_comes_out_right(
    redis, reader, writing, fleet, monkeypatch, fault, first
):
    earlier = [read(raw) for raw in fleet.objects]
    for last_part in itertools.count(step=2):
        redis.flushdb()
        frozen = hold_only(writing(), earlier) if first else writing(fleet)
        writer, records, struck, replica = writing(), other_records(), [], {}

        def strike(number, last_part=last_part, struck=struck, replica=replica):
            if number == last_part:
                replica |= {key: redis.dump(key) for key in redis.keys("*")}
            elif number == last_part + 1:
                struck.append(all_that_is_read(reader))
                if fault.startswith("dies"):
                    raise RedisError
                if fault == "lease":
                    redis.set(Keys("east").lease, "another")
                    return
                redis.flushdb()
                for key, value in replica.items() if fault == "rollback" else ():
                    redis.restore(key, 0, value)

        with in_parts(monkeypatch, 1, strike), contextlib.suppress(RedisError, LeaseLost):
            hold_only(writer, records).commit(NOW)
        if not struck:
            break
        assert reader.status("east").state != "live"
        assert not (first and list(stored_records(redis, "east")))
        if fault in ("dies", "lease"):
            writer, records = hold_only(writing(), earlier), earlier
        elif fault.startswith("dies"):
            writer.lease.release()
            writer, records = frozen, earlier
            assert writer.lease.acquire()
            writer.commit(NOW, Report(namespaces=("news",)))
        writer.commit(NOW)
        assert_as_a_fresh_start(redis, reader, writing, records)
    assert last_part > 10


def test_no_script_is_much_larger_than_a_part_even_for_one_large_pool(redis, writing, monkeypatch):
    fleet, sizes, run = Fleet(), [], redis.eval
    fleet.deployment("web", 2100)
    monkeypatch.setattr(batch, "PART_BYTES", 300_000)

    def measured(*words):
        sizes.append(sum(len(each) for each in words if not isinstance(each, int)))
        return run(*words)

    monkeypatch.setattr(redis, "eval", measured)
    writing(fleet)
    assert max(sizes) < 310_000 < sum(sizes) / 3


def test_a_successor_announces_what_an_unfinished_commit_wrote(redis, reader, writing, fleet, monkeypatch):
    writer, records = writing(fleet), other_records()
    before, commit = reader.revision_in("east", ["default"]), batch.Batch.commit

    def all_but_the_last(self, lease, **options):
        return "contact_age" not in options and commit(self, lease, **options)

    with monkeypatch.context() as patch:
        patch.setattr(batch, "PART_BYTES", 1)
        patch.setattr(batch.Batch, "commit", all_but_the_last)
        hold_only(writer, records).commit(NOW)
    with redis.pubsub() as listener:
        listener.subscribe(CHANGES)
        assert listener.get_message(timeout=30)["type"] == "subscribe"
        hold_only(writing(), records).commit(NOW)
        assert holder_topic("east", WEB) in listener.get_message(timeout=30)["data"].decode().split()
    assert reader.revision_in("east", ["default"]) > before


def test_each_change_of_state_is_announced_though_no_data_changes(redis, writing, fleet, monkeypatch):
    writer = writing(fleet)

    def announces(write):
        with redis.pubsub() as listener:
            listener.subscribe(CHANGES)
            assert listener.get_message(timeout=30)["type"] == "subscribe"
            write()
            redis.publish(CHANGES, "end")
            heard = iter(lambda: listener.get_message(timeout=30)["data"].decode(), "end")
            return STATES in " ".join(heard).split()

    assert announces(lambda: writer.commit(NOW, Report("Unreachable")))
    assert announces(lambda: writer.commit(NOW))
    assert not announces(lambda: hold_only(writer, other_records()).commit(NOW))
    monkeypatch.setattr(batch, "PART_BYTES", 1)
    assert announces(lambda: hold_only(writer, [read(raw) for raw in fleet.objects]).commit(NOW))
