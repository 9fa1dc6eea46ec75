"""A large commit is written in parts, and readers must never take one part for the whole."""

import contextlib
import itertools

import pytest
from redis import RedisError

from tests.support.mirroring import contents
from tests.support.objects import NOW, Fleet
from topology.mirror import batch
from topology.mirror.keys import Keys
from topology.mirror.leases import LeaseLost
from topology.mirror.reader import MirrorReader
from topology.mirror.status import Report
from topology.mirror.store import stored_records
from topology.mirror.topics import CHANGES, STATES, holder_topic
from topology.records import PoolKey, read

WEB = PoolKey("default", "machinedeployment", "web")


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
