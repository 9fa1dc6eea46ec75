"""People who change what pools are made of, and their bounds."""

from itertools import count

from capi_dashboard.demo import classes, keys
from capi_dashboard.demo.objects import annotations, get, put
from tests.simulation.acting import specs
from tests.simulation.acting.fleet import images_of
from tests.simulation.acting.operators import in_topology
from tests.simulation.clock import date_of
from tests.simulation.incidents import LONG, MEDIUM, SHORT, some_time

TYPES = {"shop": ("Standard_D8s_v5", "Standard_E4s_v5"), "training": ("c7i.large", "m7i.large")}


class Changers:
    def __init__(self, stage, faults, operators):
        self._stage, self._chance, self._fleet = stage, stage.chance, stage.fleet
        self._faults, self._operators, self._after = faults, operators, stage.clock.after
        # Only field managers show an edit that sets the same values again, so each outside edit is unique.
        self._outside_maxima = count(20)

    def change(self, pool):
        chance, image = self._chance, self._chance.choice(images_of(pool))
        params = {"image": image}
        if pool.cluster in TYPES and chance.random() < 0.4:
            params = {"instance_type": chance.choice(TYPES[pool.cluster]), **chance.choice(({}, params))}
        elif in_topology(self._fleet, pool):
            variable = classes.CONTROL_PLANE_IMAGE if pool.control_plane else classes.WORKER_IMAGE
            params, whole = chance.choice(
                [
                    (params, False),
                    ({"variables": {variable: chance.choice((image, None))}}, False),
                    ({"variables": {variable: image}}, True),
                    ({"class": chance.choice(list(classes.MOUNTS))}, True),
                ]
            )
            self._operators.act("change", pool, whole_cluster=whole, **params)
            return
        self._operators.act("change", pool, **params)

    def change_twice_at_once(self, pool):
        """Both ask for the same copy."""
        image = self._chance.choice(images_of(pool)[1:])
        for _ in range(2):
            self._operators.act("change", pool, image=image)

    def change_and_regret(self, pool):
        """It is rolled back, and often made again."""
        image, delay = self._chance.choice(images_of(pool)[1:]), 0
        if self._chance.random() < 0.6:
            self._faults.no_quota(pool)
        steps = [("change", {"image": image}), ("rollback", {})]
        for verb, params in steps + steps[: self._chance.randint(0, 1)]:
            self._after(delay, lambda verb=verb, params=params: self._operators.act(verb, pool, **params))
            delay += some_time(self._chance, SHORT, MEDIUM, MEDIUM, LONG)

    def upgrade(self, pool):
        """A pinned image needs a successor."""
        image = {} if in_topology(self._fleet, pool) else {"image": self._chance.choice(images_of(pool))}
        self._operators.act("upgrade", pool, version=self._operators.version_for(pool), **image)

    def set_bounds(self, pool):
        self._operators.act("set-bounds", pool, **self.some_bounds())

    def bounds_and_another_edit(self, pool):
        """The second comes before the first one's time, or just after."""
        lasts = some_time(self._chance, MEDIUM, LONG)
        self._operators.act("set-bounds", pool, **self.some_bounds() | {"until": self.time_in(lasts)})
        edit = self._chance.choice(
            (self.edit_bounds, self.edit_bounds, self.set_bounds, self._operators.scale)
        )
        self._after(lasts * self._chance.uniform(0.2, 1.1), edit, pool)

    def edit_bounds(self, pool):
        """Someone else raises the maximum with kubectl."""
        world, most = self._stage.world_to_change(pool), next(self._outside_maxima)
        found, infra = self._fleet.find(pool), self._fleet.infra_pool(pool)
        if not found or not specs.bounds(world, found):
            return
        self._stage.tell(f"Someone sets the maximum of {pool.name} to {most}", pool)
        if specs.entry_of(world.cluster_of(found), found):
            with world.edit(world.cluster_of(found)) as cluster:
                specs.entry_of(cluster, found)["metadata"]["annotations"][keys.AUTOSCALER_MAX] = str(most)
        elif keys.AUTOSCALER_MAX in annotations(found):
            with world.edit(found) as edited:
                edited["metadata"]["annotations"][keys.AUTOSCALER_MAX] = str(most)
        else:
            with world.edit(infra) as edited:
                put(edited, "spec.scaling.maxSize" if get(infra, "spec.scaling") else "spec.maxSize", most)

    def some_bounds(self):
        bounds = {"min": self._chance.randint(1, 2), "max": self._chance.randint(7, 15)}
        until = self.time_in(some_time(self._chance, SHORT, MEDIUM, MEDIUM))
        return bounds | ({"until": until} if self._chance.random() < 0.7 else {})

    def time_in(self, seconds):
        return date_of(round(self._stage.clock.now + seconds)).isoformat()
