"""Listens to the mirror's commits, and keeps the problems. No call here waits for SQL."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction

from pools.background_writer import BackgroundWriter
from pools.timeline.problems import store
from pools.timeline.problems.following import Observation, ProblemFollower
from pools.timeline.recording.rows import MAX_WAITING
from topology.mirror.commit import Commit

# This often, note what is still wrong, and look for what another worker has left open.
CHECK_IN_EVERY = timedelta(seconds=30)


@dataclass
class _Unsaved:
    observations: list[Observation] = field(default_factory=list)
    check_in: tuple[set[int], datetime] | None = None

    def __bool__(self) -> bool:
        return bool(self.observations or self.check_in)

    def absorb(self, later: "_Unsaved") -> None:
        self.observations += later.observations
        del self.observations[:-MAX_WAITING]
        self.check_in = later.check_in or self.check_in


class ProblemWriter(BackgroundWriter[list[Observation], _Unsaved]):
    subject = "The problems"

    def empty(self) -> _Unsaved:
        return _Unsaved()

    def load(self) -> list[Observation]:
        return store.left_open(self.management)

    def save(self, batch: _Unsaved) -> None:
        with transaction.atomic():
            store.lock_problems()
            store.save_observations(batch.observations)
            if batch.check_in:
                store.still_seen(*batch.check_in)
        if batch.check_in:
            self.stored = self.load()


class ProblemRecorder:
    def __init__(self, management: str) -> None:
        self.writer = ProblemWriter(management)
        self._follower = ProblemFollower(management)
        self._adopted: list[Observation] | None = None
        self._checked_in: datetime | None = None

    def start(self) -> None:
        self.writer.start()

    def stop(self) -> None:
        self.writer.stop()

    def on_commit(self, commit: Commit) -> None:
        if (stored := self.writer.stored) is not self._adopted:
            self._adopted = stored
            self._follower.adopt(stored or ())
        batch = _Unsaved(self._follower.follow(commit))
        if commit.live and (self._checked_in is None or abs(commit.at - self._checked_in) >= CHECK_IN_EVERY):
            batch.check_in, self._checked_in = (self._follower.in_sight(), commit.at), commit.at
        if batch:
            self.writer.hand_over(batch)
