"""Replaces a worker's watches: feeds each management cluster's real writer, on a thread each."""

import collections
import random
import sys
import threading
import time
from datetime import UTC, datetime

import msgspec

from capi_dashboard.commands import startup
from tests.benchmarks.churn import BROKEN_AT_ONCE, RATE, with_dead_node
from tests.benchmarks.fleet import clusters
from topology.mirror.leases import Lease
from topology.mirror.running import TICK
from topology.records import read

# This many Machines of each management cluster are kept as JSON, to be changed.
CHANGEABLE = 200


def feed(name, machines, rate, loading, unloaded):
    from pools.fleet.connections import management_names, redis_client
    from pools.worker.mirroring import writer_and_recorder
    from tests.support.recordings import is_mirrored

    chance, changeable = random.Random(name), []
    lease = Lease(redis_client(), name)
    writer, recorder = writer_and_recorder(lease)
    writer.sharing_with = len(management_names()) - 1

    def commit():
        writer.commit(datetime.now(UTC))

    with loading:
        for objects in clusters(machines):
            writer.apply(read(obj) for obj in objects if is_mirrored(obj))
            found = [obj for obj in objects if obj["kind"] == "Machine"]
            changeable += [
                msgspec.json.encode(obj) for obj in found if chance.random() < CHANGEABLE / machines
            ]
        assert lease.acquire()
        recorder.start(lease.redis)
        commit()
        unloaded.remove(name)

    broken, owed, last = collections.deque(), 0.0, time.monotonic()
    while True:
        started = time.monotonic()
        # Changes begin once all are loaded, since they would leave little time for loading.
        owed, last = 0 if unloaded else owed + (started - last) * rate, started
        while owed >= 1:
            owed -= 1
            if len(broken) >= BROKEN_AT_ONCE:
                writer.put(read(msgspec.json.decode(broken.popleft())))
            else:
                broken.append(chance.choice(changeable))
                writer.put(read(with_dead_node(msgspec.json.decode(broken[-1]))))
        commit()
        time.sleep(max(started + TICK - time.monotonic(), 0))


def main(machines):
    startup.django()
    from pools.fleet.connections import management_names

    names, loading, unloaded = management_names(), threading.Lock(), management_names()
    for name in names:
        threading.Thread(target=feed, args=(name, machines, RATE / len(names), loading, unloaded)).start()


if __name__ == "__main__":
    main(int(sys.argv[1]))
