"""A Stage that also runs the worker's passes, and keeps the ledger."""

import contextlib
import random
from math import inf

from tests.simulation.acting.fleet import fleet_for
from tests.simulation.acting.ledger import CONTROLLERS, DASHBOARD, OUTSIDER, Ledger
from tests.simulation.acting.product import ActingDashboard
from tests.simulation.clock import HOUR, date_of
from tests.simulation.stage import EVENT, Stage

# A real worker looks every few seconds. This one looks soon after each change, and otherwise this often.
IDLE_PASS = 90
# The chance that it looks between two passes of the controllers, when they have half reacted.
HASTY_PASS = 0.1
LONGEST_STORY = 6 * HOUR


class ActingStage(Stage):
    def __init__(self, seed, clusters, of_changes):
        super().__init__(seed, fleet_for(seed, clusters, of_changes), ActingDashboard)
        self.of_changes = of_changes
        self.write_faults = []  # for a script: the next writes' errors, each with whether the write lands
        self.ledger = Ledger(self.fleet)
        self.watchers = []  # called after each pass of the worker
        self._worker_chance, self._work_at = random.Random(f"worker {seed}"), inf
        for cluster in self.fleet.worlds:
            self.ledger.note(0, cluster, CONTROLLERS)

    @contextlib.contextmanager
    def written_by_dashboard(self, cluster):
        self.ledger.note(self.clock.now, cluster, OUTSIDER)
        self.clock.now += EVENT
        world = self.world_to_change(next(each for each in self.fleet.pools if each.cluster == cluster))
        world.editor = "capi-dashboard"
        yield world
        del world.editor
        self.ledger.note(self.clock.now, cluster, DASHBOARD)

    def expect_work(self, within=15):
        if self._work_at > self.clock.now + within and self.clock.now < LONGEST_STORY:
            delay = self._worker_chance.uniform(within / 10, within)
            self._work_at = self.clock.now + delay
            self.clock.after(delay, self._work_if_expected, self._work_at)

    def _work_if_expected(self, time):
        if time == self._work_at:
            self._work_at = inf
            self._work()
            if self.dashboard.has_work():
                self.expect_work(2 * IDLE_PASS)

    def _work(self):
        if self.has_worker and self.dashboard.has_work():
            self.save()
            self.dashboard.work()
            for watcher in self.watchers:
                watcher()

    def _run_controllers(self):
        super()._run_controllers()
        self.expect_work()

    def _pass(self, cluster):
        self.fleet.worlds[cluster].now = date_of(self.clock.now)
        self.ledger.note(self.clock.now, cluster, OUTSIDER)
        changed = super()._pass(cluster)
        self.ledger.note(self.clock.now, cluster, CONTROLLERS)
        if changed and self._worker_chance.random() < HASTY_PASS:
            self._work()
        return changed

    def _deliver(self):
        """In fewer commits than a story of faults makes, since a rollout has many events."""
        if self.live:
            for obj, gone in self._watches.events():
                self.dashboard.receive(obj, gone)
            self.commit(EVENT)

    def _round(self):
        """Nobody reads the messages here."""
        del self._rounds_due[0]
