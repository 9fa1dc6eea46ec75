"""A simulated MachineDeployment rolls as Cluster API's does since v1.12."""

import pytest

from capi_dashboard.demo import keys
from capi_dashboard.demo.conditions import is_true
from capi_dashboard.demo.objects import annotate, deleting, get, put
from capi_dashboard.demo.world import BRISK
from tests.support.simulation import ClusterBuilder, new_world, settle

VERSION = "spec.template.spec.version"
FIRST, SECOND, THIRD = "v1.33.5", "v1.33.6", "v1.33.7"


class Deployment:
    def __init__(self, replicas, surge=1, unavailable=0):
        self.world = new_world(pace=BRISK)
        self.pool = ClusterBuilder(self.world, "shop", version=FIRST).deployment("web", replicas)
        self.ready, self.total = [], []
        self.set("spec.rollout.strategy.rollingUpdate", {"maxSurge": surge, "maxUnavailable": unavailable})
        self.ready, self.total = [], []

    @property
    def machines(self):
        return self.world.all("Machine")

    def versions(self):
        return sorted(get(each, "spec.version") for each in self.machines)

    def set(self, path, value):
        with self.world.edit(self.pool) as edited:
            put(edited, path, value)
        settle(self.world, observe=self._observe)

    def annotate(self, obj, key, value=""):
        with self.world.edit(obj) as edited:
            annotate(edited, key, value)
        settle(self.world, observe=self._observe)

    def _observe(self, world):
        self.ready.append(sum(is_true(each, "Ready") and not deleting(each) for each in self.machines))
        self.total.append(len(self.machines))


@pytest.mark.parametrize(
    ("replicas", "surge", "unavailable", "fewest", "most"),
    [
        (1, 0, "25%", 0, 1),  # Both round to 0, so one may be unavailable.
        (3, "0%", "25%", 2, 3),
        (3, "25%", "25%", 3, 4),  # A surge rounds up, so none need be.
        (8, 0, "25%", 6, 8),
        (7, "30%", "30%", 5, 10),
        (2, 0, 5, 0, 2),
    ],
)
def test_it_rounds_a_surge_up_and_the_unavailable_down(replicas, surge, unavailable, fewest, most):
    web = Deployment(replicas, surge, unavailable)

    web.set(VERSION, SECOND)

    assert web.versions() == [SECOND] * replicas
    assert (min(web.ready), max(web.total)) == (fewest, most)


def test_a_second_attempt_clears_the_machines_of_the_first_before_any_that_work():
    web = Deployment(4, surge=1, unavailable=1)
    web.annotate(web.pool, keys.OUT_OF_QUOTA, "No vCPUs left")
    web.set(VERSION, SECOND)
    assert web.versions() == [FIRST] * 3 + [SECOND] * 2

    web.set(VERSION, THIRD)

    assert web.versions() == [FIRST] * 3 + [THIRD] * 2
    assert min(web.ready) == 3


def test_it_breaks_a_deadlock_one_machine_at_a_time():
    web = Deployment(4, surge=0, unavailable=2)
    web.annotate(web.pool, keys.OUT_OF_QUOTA, "No vCPUs left")
    for machine in web.machines[:2]:
        web.annotate(machine, keys.DEAD_NODE)

    web.set(VERSION, SECOND)
    assert web.versions() == [FIRST] * 3 + [SECOND]

    web.annotate(web.pool, keys.OUT_OF_QUOTA, None)
    assert web.versions() == [SECOND] * 4
    assert min(web.ready) == 2


def test_an_empty_old_set_stays_until_the_rollout_is_complete():
    web = Deployment(1, surge=0, unavailable=1)
    web.annotate(web.pool, keys.OUT_OF_QUOTA, "No vCPUs left")

    web.set(VERSION, SECOND)
    assert [get(each, "spec.replicas") for each in web.world.all("MachineSet")] == [0, 1]

    web.annotate(web.pool, keys.OUT_OF_QUOTA, None)
    assert [get(each, VERSION) for each in web.world.all("MachineSet")] == [SECOND]
