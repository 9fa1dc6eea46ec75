"""Plays a recording to the real writer and recorder, and keeps every status that they commit."""

from datetime import datetime, timedelta

from tests.support.recordings import record_of
from tests.support.timeline import Worker

TICK = timedelta(seconds=0.25)


class Played:
    def __init__(self):
        self.statuses = []  # of every pool, in order
        self.cluster_findings = []
        self.checkpoints = {}  # by name, the status of each pool then
        self.now = {}  # by the pool's name

    def note(self, commit):
        for key, change in commit.pools.items():
            if change.after:
                self.statuses.append(change.after.status)
                self.now[key.name] = change.after.status
            else:
                self.now.pop(key.name, None)
        for change in commit.clusters.values():
            self.cluster_findings += change.after.summary.findings if change.after else ()


def replay(lines, restart_every=None, linger=30):
    """Commits as the mirror would: at most four times a second, and at least every few seconds."""
    played, listed, started = Played(), False, None
    worker = _worker(played)
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        now = datetime.fromisoformat(line["at"])
        if "object" in line and (record := record_of(line["object"])):
            worker.writer.remove(record.ref) if line["type"] == "DELETED" else worker.writer.put(record)
        first, listed = not listed, listed or line.get("checkpoint") == "listed"
        next_at = datetime.fromisoformat(following["at"]) if following else now + timedelta(seconds=linger)
        if not listed or not (first or "checkpoint" in line or next_at - worker.now >= TICK):
            continue
        started = started or now
        if restart_every and now - started > restart_every:
            records, started = worker.store().writer.records(), now
            worker = _worker(played)
            worker.writer.apply(records)
        worker.commit(now)
        if "checkpoint" in line:
            played.checkpoints[line["checkpoint"]] = played.now.copy()
        while next_at - worker.now > timedelta(seconds=10):
            worker.wait(10)
    worker.store()
    return played


def _worker(played):
    worker = Worker(database=False).store()
    worker.writer.listeners.append(played.note)
    return worker
