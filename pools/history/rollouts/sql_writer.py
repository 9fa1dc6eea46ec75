"""Stores rollout history in the background."""

from pools.history.background_writer import BackgroundWriter
from pools.history.rollouts import store
from pools.history.rollouts.store import Stored, UnsavedRows


class SqlWriter(BackgroundWriter[Stored, UnsavedRows]):
    subject = "Rollout history"

    def empty(self) -> UnsavedRows:
        return UnsavedRows()

    def load(self) -> Stored:
        return store.load(self.management)

    def save(self, batch: UnsavedRows) -> None:
        store.save(self.management, batch)
