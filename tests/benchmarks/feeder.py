"""Replaces a worker's watches: feeds each management cluster's real writer, on a thread each.

Its arguments are the machines in each, a folder for the benchmark's signals, and this process's names.
"""

import collections
import random
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from capi_dashboard.commands import startup
from tests.benchmarks.churn import BROKEN_AT_ONCE, RATE, with_dead_node
from tests.benchmarks.fleet import clusters, pool_of
from topology.mirror.leases import Lease
from topology.mirror.running import TICK
from topology.mirror.status import Report
from topology.records import read

# This many Machines of each management cluster are kept as JSON, to be changed.
CHANGEABLE = 200
# Once the file "deletion" holds a time, a Machine of this pool has been deleting since then.
TIMED_POOL = pool_of(1, "batch")


def feed(name, machines, rate, loading, sharing_with, folder):
    from pools.fleet.connections import redis_client
    from pools.worker.mirroring import writer_and_recorder
    from tests.support.recordings import is_mirrored

    chance, changeable, doomed = random.Random(name), [], []
    lease = Lease(redis_client(), name)
    writer, recorder = writer_and_recorder(lease)
    writer.sharing_with = sharing_with

    def commit():
        writer.commit(datetime.now(UTC), Report(), contact_age=0)

    with loading:
        for objects in clusters(machines):
            writer.apply(read(obj) for obj in objects if is_mirrored(obj))
            found = [obj for obj in objects if obj["kind"] == "Machine"]
            doomed += (obj for obj in found if obj["metadata"]["name"].startswith(TIMED_POOL.name))
            found = [obj for obj in found if obj["metadata"]["namespace"] != TIMED_POOL.namespace]
            changeable += [
                msgspec.json.encode(obj) for obj in found if chance.random() < CHANGEABLE / machines
            ]
        assert lease.acquire()
        recorder.start(lease.redis)
        commit()

    broken, owed, last = collections.deque(), 0.0, time.monotonic()
    deletion_file, changing = folder / "deletion", False
    while True:
        started = time.monotonic()
        # Changes begin once all are loaded, since they would leave little time for loading.
        changing = changing or (folder / "loaded").exists()
        owed, last = owed + (started - last) * rate * changing, started
        while owed >= 1:
            owed -= 1
            if len(broken) >= BROKEN_AT_ONCE:
                writer.put(read(msgspec.json.decode(broken.popleft())))
            else:
                broken.append(chance.choice(changeable))
                writer.put(read(with_dead_node(msgspec.json.decode(broken[-1]))))
        if doomed and deletion_file.exists():
            doomed[0]["metadata"]["deletionTimestamp"] = deletion_file.read_text()
            writer.put(read(doomed[0]))
            doomed.clear()
        commit()
        time.sleep(max(started + TICK - time.monotonic(), 0))


def main(machines, folder, names):
    startup.django()
    from pools.fleet.connections import management_names

    rate, loading = RATE / len(management_names()), threading.Lock()
    for name in names:
        threading.Thread(target=feed, args=(name, machines, rate, loading, len(names) - 1, folder)).start()


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
