"""Moves the clock, the controllers and the dashboard on together, and skips idle time."""

import random

from capi_dashboard.demo.controllers.manager import run_once
from capi_dashboard.demo.kinds import API_VERSIONS
from tests.simulation.clock import HOUR, MINUTE, Clock, date_of, time_of
from tests.simulation.dashboard import Dashboard
from tests.simulation.fleet import Fleet
from tests.simulation.truth import Truth
from tests.simulation.watches import Watches

# 45 seconds without a commit would be a gap.
IDLE_COMMIT = 40
CONTROLLER_PASS, EVENT = 0.2, 0.02
# A real worker saves and announces every few seconds. That is most of the cost, so this one does it only
# this long after the latest change: often at first, and then just past each wait that the manual gives.
ROUNDS_AFTER = (4, 15, 40, 65, 90, 450, 700, 1100)
# Later rounds have nothing new to save.
SAVES_WITHIN = 30


class Stage:
    def __init__(self, seed, fleet=None, dashboard=Dashboard):
        self.chance = random.Random(seed)
        self.clock, self.fleet = Clock(), fleet or Fleet(seed)
        self.truth = Truth(self.fleet)
        self.api_version = self.chance.choice(API_VERSIONS)
        self.dashboard = dashboard(self.clock, self.api_version, self.expect_news)
        self.story = []  # (time, pool or "", sentence)
        self.rounds = []  # when the worker saved and announced
        # With a generator of their own, the acts stay the same if the number of events changes.
        self._watches = Watches(random.Random(f"watches {seed}"))
        self._rounds_due, self._wake_at = [], {}
        self._committed_at = self._changed_at = 0
        for cluster, world in self.fleet.worlds.items():
            self.truth.note(0, cluster)
            self._watches.note(cluster, world)
        self.start_worker()

    @property
    def has_worker(self):
        return self.clock.now not in self.truth.no_worker

    @property
    def writable(self):
        return self.clock.now not in self.truth.no_database

    @property
    def live(self):
        return self.has_worker and self.clock.now not in self.truth.stale

    def tell(self, sentence, pool=None):
        self.story.append((self.clock.now, pool.name if pool else "", sentence))

    def world_to_change(self, pool):
        """The pool's World, whose controllers will run next."""
        self._wake_at[pool.cluster] = self.clock.now
        world = self.fleet.world(pool)
        world.now = date_of(self.clock.now)
        return world

    def expect_news(self):
        now = self._changed_at = self.clock.now
        due = [now + seconds for seconds in ROUNDS_AFTER]
        # A run of changes must not put the next round off for ever.
        self._rounds_due = [min(due[:1] + self._rounds_due[:1]), *due[1:]]

    def start_worker(self):
        self.dashboard.start()
        self.reconnect()

    def reconnect(self):
        if self.live:
            self.dashboard.list_afresh(self._watches.listing())
        # A new worker takes a few commits to adopt the problems that were left open.
        for _ in range(3):
            self.commit(0.25)
        self.expect_news()

    def commit(self, after=0.0):
        self.clock.now += after
        self._committed_at = self.clock.now
        if self.has_worker:
            self.dashboard.commit(live=self.live)

    def save(self):
        self.commit(EVENT)
        if self.has_worker:
            self.dashboard.save(writable=self.writable)

    def play(self):
        """Until the agenda is empty and nothing is under way."""
        while True:
            steps = [
                (self.clock.next_act(), self.clock.act),
                (min(self._wake_at.values(), default=None), self._run_controllers),
                (self._rounds_due[0] if self._rounds_due else None, self._round),
            ]
            steps = [each for each in steps if each[0] is not None]
            if not steps:
                return
            time, step = min(steps, key=lambda each: each[0])
            if time > self._committed_at + IDLE_COMMIT:
                self.clock.now = max(self.clock.now, self._committed_at + IDLE_COMMIT)
                self.commit()
            else:
                self.clock.now = max(self.clock.now, time)
                step()

    def let_alarms_pass(self):
        """Findings about what keeps happening outlast the last fault, by three hours at most."""
        limit = self.clock.now + 4 * HOUR
        while self.clock.now < limit and any(each[-1][1] for each in self.dashboard.alarms.values() if each):
            self.clock.after(10 * MINUTE, self.commit)
            self.play()

    def _run_controllers(self):
        busy = [cluster for cluster, time in self._wake_at.items() if time <= self.clock.now]
        for cluster in busy:
            self._note(cluster)
        while busy:
            self.clock.now += CONTROLLER_PASS
            busy = [cluster for cluster in busy if self._pass(cluster)]
        self._deliver()

    def _deliver(self):
        if self.live:
            for obj, gone in self._watches.events():
                if self.dashboard.receive(obj, gone):
                    self.commit(EVENT)

    def _pass(self, cluster):
        world = self.fleet.worlds[cluster]
        world.now = date_of(self.clock.now)
        changed = run_once(world)
        self._wake_at.pop(cluster, None)
        if world.wake_at:
            self._wake_at[cluster] = time_of(world.wake_at)
        if changed:
            self._note(cluster)
        return changed

    def _note(self, cluster):
        self._watches.note(cluster, self.fleet.worlds[cluster])
        if self.truth.note(self.clock.now, cluster):
            self.expect_news()

    def _round(self):
        del self._rounds_due[0]
        if self.clock.now < self._changed_at + SAVES_WITHIN:
            self.save()
        if self.has_worker:
            self.dashboard.announce(writable=self.writable)
            self.rounds.append(self.clock.now)
