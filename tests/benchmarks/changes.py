"""What one change costs the worker, in a small pool and a large one. It runs the real writer and recorder."""

import itertools
import json
import sys
import time
import uuid
from datetime import UTC, datetime
from statistics import median

import msgspec
from django.core.management import call_command

from capi_dashboard.commands import startup
from tests.benchmarks.churn import with_dead_node
from tests.benchmarks.dashboard import ROOT, new_site
from tests.benchmarks.fleet import LARGE, SMALL, clusters
from tests.support import commands
from topology.mirror.leases import Lease
from topology.mirror.reader import MirrorReader
from topology.mirror.status import Report
from topology.records import read

MACHINES = 10_000
ROUNDS, CHANGES_IN_A_ROUND = 7, 20
AT_MOST = 3
# History's transaction costs the same for any pool, so the mirror's thread is also shown alone.
COSTS = {"process": "{:.1f} ms".format, "mirror's thread": "{:.1f} ms".format, "to Redis": "{:,.0f} B".format}


def measure(report):
    report.begin(f"One change, among {MACHINES:,} machines")
    with new_site() as site:
        program = [sys.executable, "-m", "tests.benchmarks.changes"]
        figures = json.loads(commands.output("", program=program, cwd=ROOT, **site.settings).splitlines()[-1])
    for name, (small, large) in figures["changes"].items():
        for (what, shown), few, many in zip(COSTS.items(), small, large, strict=True):
            figure = f"{shown(few)} among 25, {shown(many)} among 1,000; {many / few:.1f} times"
            met = None if what == "mirror's thread" else many <= AT_MOST * few
            report.add(f"{name}: {what}", figure, f"at most {AT_MOST} times", met)
    after, whole = figures["deletion"]
    figure = f"{after:,} bytes; the whole tables are {whole:,}"
    report.add("A reader, after a pool is deleted", figure, "no whole table", after < whole / 100)


class Bench:
    def __init__(self):
        from pools.fleet.connections import redis_client
        from pools.worker.mirroring import writer_and_recorder
        from tests.support.recordings import is_mirrored

        self.redis, self.objects = redis_client(), {LARGE: [], SMALL: []}
        lease = Lease(self.redis, "local")
        self.writer, self.recorder = writer_and_recorder(lease)
        for objects in clusters(MACHINES):
            self.writer.apply(read(each) for each in objects if is_mirrored(each))
            for pool, kept in self.objects.items():
                kept += (each for each in objects if each["metadata"]["name"].startswith(pool.name))
        assert lease.acquire()
        self.recorder.start(self.redis)
        self.settle()

    def commit(self):
        self.writer.commit(datetime.now(UTC), Report(), contact_age=0)

    def settle(self):
        """Until history is saved, and no pool waits to be judged again."""
        while True:
            before = time.process_time()
            self.commit()
            time.sleep(1.5)  # longer than history rests
            if time.process_time() - before < 0.02:
                return

    def of(self, pool, kind):
        return [each for each in self.objects[pool] if each["kind"] == kind]

    def cost(self, changes):
        """The COSTS of each change."""
        from pools.history.recorder import LONGEST_REST

        changes = [list(each) for each in itertools.islice(changes, CHANGES_IN_A_ROUND)]
        received, spent = self.redis.info("stats")["total_net_input_bytes"], time.process_time()
        own = time.thread_time()
        for records, removed in changes:
            self.writer.apply(records, removed)
            self.commit()
            time.sleep(0.02)
        time.sleep(LONGEST_REST + 0.2)  # for history's thread, whose time counts too
        spent, own = time.process_time() - spent, time.thread_time() - own
        received = self.redis.info("stats")["total_net_input_bytes"] - received
        return [each / len(changes) for each in (1000 * spent, 1000 * own, received)]

    def compare(self, changes_of):
        """The two pools take turns, so that a slow moment of the machine falls on both."""
        changes = [changes_of(pool) for pool in (SMALL, LARGE)]
        rounds = [[self.cost(each) for each in changes] for _ in range(ROUNDS)]
        return [
            [median(each[size][what] for each in rounds) for what in range(len(COSTS))] for size in (0, 1)
        ]

    def node_dies_or_returns(self, pool):
        for machine in itertools.cycle(self.of(pool, "Machine")[:25]):
            yield [read(with_dead_node(copied(machine)))], ()
            yield [read(machine)], ()

    def comes_or_goes(self, pool):
        machine = self.of(pool, "Machine")[0]
        for number in itertools.count():
            new = copied(machine)
            new["metadata"] |= {"name": f"{pool.name}-new-{number}", "uid": str(uuid.uuid4())}
            yield [read(new)], ()
            yield (), [read(new).ref]

    def start_rollouts(self):
        for pool in self.objects:
            (raw,) = self.of(pool, "MachinePool")
            raw["spec"]["template"]["spec"]["version"] = "v1.35.0"
            self.writer.put(read(raw))
        self.settle()

    def fetched_after_a_deletion(self):
        from pools.status.machine_rows import RowBucket
        from pools.status.summary import ClusterSummary, PoolSummary

        def fetched():
            sent = self.redis.info("stats")["total_net_output_bytes"]
            reader.summaries(PoolSummary, ClusterSummary), reader.machines(RowBucket)
            return self.redis.info("stats")["total_net_output_bytes"] - sent

        reader = MirrorReader(self.redis, ["local"])
        whole = fetched()
        self.writer.apply(removed=[read(each).ref for each in self.objects[SMALL]])
        self.commit()
        return fetched(), whole


def copied(raw):
    return msgspec.json.decode(msgspec.json.encode(raw))


def main():
    startup.django()
    call_command("migrate", verbosity=0)
    bench = Bench()
    changes = {"Node dies or returns": bench.compare(bench.node_dies_or_returns)}
    changes["Machine comes or goes"] = bench.compare(bench.comes_or_goes)
    bench.start_rollouts()
    changes["The same in a rollout"] = bench.compare(bench.node_dies_or_returns)
    print(json.dumps({"changes": changes, "deletion": bench.fetched_after_a_deletion()}))


if __name__ == "__main__":
    main()
