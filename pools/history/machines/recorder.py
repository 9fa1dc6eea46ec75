"""Listens to the mirror's commits, and keeps the timeline. No call here waits for SQL."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from pools.history.background_writer import BackgroundWriter
from pools.history.machines import store
from pools.history.machines.detector import MachineDetector
from pools.history.machines.rows import Remembered, TimelineRows
from topology.mirror.commit import Commit

# With nothing else to store, record this often that the data is still live.
CHECK_IN_EVERY = timedelta(seconds=10)
# Commits kept until the database first answers. Past this, the earliest changes merge into a gap.
MAX_BACKLOG = 5000


class TimelineWriter(BackgroundWriter[Remembered, TimelineRows]):
    subject = "The timeline"

    def empty(self) -> TimelineRows:
        return TimelineRows()

    def load(self) -> Remembered:
        return store.load(self.management)

    def save(self, batch: TimelineRows) -> None:
        store.save(self.management, batch)


class TimelineRecorder:
    def __init__(self, management: str) -> None:
        self.writer = TimelineWriter(management)
        self._follower: MachineDetector | None = None
        self._backlog: list[Commit] = []
        self._checked_in: datetime | None = None

    def start(self) -> None:
        self.writer.start()

    def stop(self) -> None:
        self._catch_up()
        if self._follower:
            self.writer.hand_over(TimelineRows(until=self._follower.gaps.live_until))
        self.writer.stop()

    def on_commit(self, commit: Commit) -> None:
        self._backlog.append(commit)
        self._catch_up()
        if self._follower is None:
            self._shorten_backlog()

    def _catch_up(self) -> None:
        if self._follower is None and (remembered := self.writer.stored):
            self._follower = MachineDetector(self.writer.management, remembered)
            self.writer.stored = Remembered()  # so that what is gone can be freed
        while self._follower and self._backlog:
            commit = self._backlog.pop(0)
            rows = self._follower.follow(commit)
            due = self._checked_in is None or abs(commit.at - self._checked_in) >= CHECK_IN_EVERY
            if commit.live and (rows or due):
                rows.until = self._checked_in = commit.at
            if rows:
                self.writer.hand_over(rows)

    def _shorten_backlog(self) -> None:
        backlog = self._backlog
        if len(backlog) >= 3:
            earlier, idle, latest = backlog[-3:]
            unchanged = not (idle.pools or idle.clusters) and earlier.live == idle.live == latest.live
            if unchanged and latest.at - earlier.at < CHECK_IN_EVERY:
                backlog[-2:] = [replace(latest, rechecked=idle.rechecked | latest.rechecked)]
        if len(backlog) > MAX_BACKLOG:
            first, second = backlog[:2]
            backlog[:2] = [
                replace(second, pools=first.pools | second.pools, clusters=first.clusters | second.clusters)
            ]
