"""Listens to the mirror's commits, and keeps the problems. No call here waits for SQL."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction

from pools.history.background_writer import BackgroundWriter
from pools.history.machines.rows import MAX_WAITING
from pools.history.models import RecordedUntil
from pools.history.problems import store
from pools.history.problems.detector import Observation, ProblemDetector
from pools.history.problems.repeats import recall
from topology.mirror.commit import Commit
from topology.records import Record, Ref

# This often, note what is still wrong, renew the pools' memory, and look for what another worker left open.
CHECK_IN_EVERY = timedelta(seconds=10)

# Gives the mirror records, and takes others away. It is called on the SQL thread.
_Apply = Callable[[Iterable[Record], Iterable[Ref]], None]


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

    def __init__(self, management: str, apply: _Apply) -> None:
        super().__init__(management)
        self._apply = apply
        self._recalled: set[Ref] = set()

    def empty(self) -> _Unsaved:
        return _Unsaved()

    def load(self) -> list[Observation]:
        if last := RecordedUntil.objects.filter(management=self.management).first():
            self._recall(last.at)
        return store.left_open(self.management)

    def save(self, batch: _Unsaved) -> None:
        with transaction.atomic():
            store.lock_problems()
            store.save_observations(batch.observations)
            if batch.check_in:
                store.still_seen(*batch.check_in)
        if batch.check_in:
            self._recall(batch.check_in[1])
            self.stored = store.left_open(self.management)

    def _recall(self, now: datetime) -> None:
        memories = recall(self.management, now)
        self._apply(memories, self._recalled)
        self._recalled = {each.ref for each in memories}


class ProblemRecorder:
    def __init__(self, management: str, apply: _Apply) -> None:
        self.writer = ProblemWriter(management, apply)
        self._follower = ProblemDetector(management)
        self._adopted: list[Observation] | None = None
        self._to_adopt: list[Observation] = []
        self._checked_in: datetime | None = None

    def start(self) -> None:
        self.writer.start()

    def stop(self) -> None:
        self.writer.stop()

    def on_commit(self, commit: Commit) -> None:
        # One commit late, so that the memory that was read with them has reached the summaries.
        self._follower.adopt(self._to_adopt)
        stored = self.writer.stored
        self._to_adopt, self._adopted = (stored or []) if stored is not self._adopted else [], stored
        batch = _Unsaved(self._follower.follow(commit))
        if commit.live and (self._checked_in is None or abs(commit.at - self._checked_in) >= CHECK_IN_EVERY):
            batch.check_in, self._checked_in = (self._follower.in_sight(), commit.at), commit.at
        if batch:
            self.writer.hand_over(batch)
