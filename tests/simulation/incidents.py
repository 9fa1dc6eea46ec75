"""What happens to the fleet and to the dashboard. Each incident also puts its own end on the agenda."""

from capi_dashboard.demo import keys
from capi_dashboard.demo.objects import annotate, annotations, name
from tests.simulation.clock import HOUR, MINUTE
from tests.simulation.truth import has_ended, has_joined, is_dead

ERRORS = (
    "Operation could not be completed as it results in exceeding approved Total Regional Cores quota",
    "We currently do not have sufficient capacity in the Availability Zone you requested",
)
# Ranges of seconds, on both sides of every wait in the manual.
BRIEF, SHORT, MEDIUM, LONG = (2, 30), (30, 4 * MINUTE), (4 * MINUTE, 15 * MINUTE), (15 * MINUTE, 2 * HOUR)


def some_time(chance, *ranges):
    return chance.uniform(*chance.choice(ranges or (BRIEF, SHORT, SHORT, MEDIUM, MEDIUM, LONG)))


class Incidents:
    def __init__(self, stage):
        self._stage, self._chance, self._fleet = stage, stage.chance, stage.fleet
        self._after = stage.clock.after
        self._last_pool = None

    # Nodes.

    def death(self):
        pool = self._pool()
        for machine in self._living(pool)[:1]:
            self._kill(pool, machine)
            self._after(
                self._time(), self._chance.choice([self._revive] * 3 + [self._replace]), pool, machine
            )

    def deaths_in_one_pool(self):
        """They overlap by chance, so the pool may lose its quorum, or one Node come back as another dies."""
        pool, delay = self._pool(), 0
        for machine in self._living(pool)[: self._chance.randint(2, 4)]:
            self._after(delay, self._kill, pool, machine)
            self._after(delay + self._time(SHORT, MEDIUM, LONG), self._revive, pool, machine)
            delay += self._time(BRIEF, SHORT, MEDIUM)

    def repeated_death(self):
        pool = self._pool()
        self._repeat([(pool, each) for each in self._living(pool)[:1]], self._chance.randint(2, 4), spread=0)

    def mass_failure(self):
        pools = self._chance.sample(self._fleet.common_pools, self._chance.randint(3, 5))
        victims = [
            (pool, each) for pool in pools for each in self._living(pool)[: self._chance.randint(1, 2)]
        ]
        self._repeat(victims, self._chance.choice((1, 1, 3)), spread=self._chance.choice((0, 0, 90)))

    def _repeat(self, victims, times, spread):
        delay = 0
        for _ in range(times):
            lasts = spread + self._time(BRIEF, SHORT, SHORT, MEDIUM)
            for victim in victims:
                self._after(delay + self._chance.uniform(0, spread), self._kill, *victim)
                self._after(delay + lasts, self._revive, *victim)
            delay += lasts + self._time(BRIEF, SHORT, MEDIUM, MEDIUM)

    def _kill(self, pool, machine):
        found = self._fleet.world(pool).find("Machine", machine)
        if found and has_joined(found) and not is_dead(found) and not self._has_ended(pool, found):
            self._annotate(pool, found, keys.DEAD_NODE, "true", f"The Node of {machine} dies")

    def _revive(self, pool, machine):
        found = self._fleet.world(pool).find("Machine", machine)
        if found and is_dead(found) and not self._has_ended(pool, found):
            self._annotate(pool, found, keys.DEAD_NODE, None, f"The Node of {machine} recovers")

    def _has_ended(self, pool, machine):
        return has_ended(self._fleet.world(pool), machine)

    def _replace(self, pool, machine):
        found = self._fleet.world(pool).find("Machine", machine)
        if pool.control_plane:  # Deleting a member by hand could end the cluster.
            self._revive(pool, machine)
        elif found and is_dead(found):
            self._stage.tell(f"Someone deletes {machine}", pool)
            self._stage.world_to_change(pool).delete(found)

    # Pools.

    def scale(self):
        self._scale(self._pool(workers=True), self._chance.choice((-2, -1, 1, 2)))

    def pool_deletion(self):
        pool = self._pool(workers=True)
        if found := self._fleet.find(pool):
            self._stage.tell(f"Someone deletes {pool.name}", pool)
            self._stage.world_to_change(pool).delete(found)

    def quota_error(self):
        error, lasts = self._chance.choice(ERRORS), self._time(SHORT, MEDIUM, LONG)
        for pool in dict.fromkeys(self._pool(workers=True) for _ in range(self._chance.randint(1, 3))):
            self._after(self._chance.uniform(0, lasts / 2), self._run_out, pool, error)
            self._after(lasts, self._restore_quota, pool)

    def _run_out(self, pool, error):
        found = self._fleet.find(pool)
        if found and keys.OUT_OF_QUOTA not in annotations(found):
            sentence = f"The cloud refuses {pool.name} new instances (error {ERRORS.index(error) + 1})"
            self._annotate(pool, found, keys.OUT_OF_QUOTA, error, sentence)
            self._scale(pool, 1)

    def _restore_quota(self, pool):
        found = self._fleet.find(pool)
        if found and keys.OUT_OF_QUOTA in annotations(found):
            self._annotate(pool, found, keys.OUT_OF_QUOTA, None, f"The cloud serves {pool.name} again")

    def _scale(self, pool, step):
        if found := self._fleet.find(pool):
            with self._stage.world_to_change(pool).edit(found) as edited:
                edited["spec"]["replicas"] = replicas = min(max(found["spec"]["replicas"] + step, 0), 6)
            self._stage.tell(f"{pool.name} is scaled from {found['spec']['replicas']} to {replicas}", pool)

    # The dashboard. Rows that wait for the database outlast a worker only in Redis, so no worker stops then.

    def restart(self):
        self._stop_worker(1)

    def no_worker(self):
        self._stop_worker(self._time())

    def stale(self):
        stage = self._stage
        if stage.truth.stale.switch(stage.clock.now, True):
            stage.tell("The management cluster stops answering")
            stage.commit()
            self._after(self._time(), self._end, stage.truth.stale, "It answers again", stage.reconnect)

    def full_disk(self):
        stage = self._stage
        if stage.has_worker and stage.writable:
            stage.save()
            stage.truth.no_database.switch(stage.clock.now, True)
            stage.tell("The database cannot be written")
            self._after(self._time(), self._end, stage.truth.no_database, "It can again", stage.expect_news)

    def _stop_worker(self, seconds):
        stage = self._stage
        if stage.has_worker and stage.writable:
            stage.commit(0.25)
            stage.dashboard.stop()
            stage.truth.no_worker.switch(stage.clock.now, True)
            stage.tell("The worker stops")
            self._after(seconds, self._end, stage.truth.no_worker, "A worker starts", stage.start_worker)

    def _end(self, outage, sentence, resume):
        outage.switch(self._stage.clock.now, False)
        self._stage.tell(sentence)
        resume()

    # Choices.

    def _time(self, *ranges):
        return some_time(self._chance, *ranges)

    def _pool(self, workers=False):
        """Often the last one again, since faults that meet are the point."""
        pools = [each for each in self._fleet.common_pools if not (workers and each.control_plane)]
        if self._last_pool not in pools or self._chance.random() < 0.6:
            self._last_pool = self._chance.choice(pools)
        return self._last_pool

    def _living(self, pool):
        names = [name(each) for each in self._fleet.machines(pool) if has_joined(each) and not is_dead(each)]
        return self._chance.sample(names, len(names))

    def _annotate(self, pool, obj, key, value, sentence):
        self._stage.tell(sentence, pool)
        with self._stage.world_to_change(pool).edit(obj) as edited:
            annotate(edited, key, value)
