"""Released functions and classes that the product no longer uses, as thin wrappers over what it does use."""

from datetime import datetime

from pools.rollouts.recording.recorder import RolloutRecorder
from pools.summary import PoolSummary
from topology.graph.joined import PoolRecords


class Tracker(RolloutRecorder):
    """Records history as it summarises, for programs that call it without a writer."""

    def summarise(self, records: PoolRecords, now: datetime) -> PoolSummary:
        summary = super().summarise(records, now) if self._live else self.summarise_stale(records, now)
        self.note(records, summary, now)
        return summary
