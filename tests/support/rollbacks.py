"""A pool's history, followed with no worker, for rollbacks to go by."""

import copy
import dataclasses
from datetime import timedelta

from django.utils import timezone

from pools.actions.planning.actions.rollback_choices import rollback_target
from pools.actions.planning.build_plan import decide
from pools.actions.planning.fresh_reads import read_pool
from pools.fleet.connections import client_for, profiles
from pools.history.batch import HistoryBatch
from pools.history.rollouts.detector import RolloutDetector
from pools.history.rollouts.store import save
from pools.status.state.recipe import followed
from tests.support.objects import NOW
from tests.support.planning import request_for, situation_of
from tests.support.status import observed
from topology.records import PoolKey


class Watched:
    """A pool whose history is followed as the worker would."""

    def __init__(self, fleet, pool):
        self.fleet, self.pool, self.history, self.now = fleet, pool, None, NOW
        self.look()

    def look(self):
        self.now += timedelta(minutes=1)
        self.history = followed(self.history, self.fleet.records(self.pool), self.now)

    def plan(self):
        self.look()
        request = request_for("rollback", self.pool)
        situation = situation_of(self.fleet.objects, request)
        names = {(raw["kind"], raw["metadata"]["name"]) for raw in self.fleet.objects}
        found = rollback_target(situation.records, self.history, lambda ref: (ref.kind, ref.name) in names)
        return decide(request, dataclasses.replace(situation, rollback_target=found))


def new_template(fleet, pool, name, **spec):
    raw = copy.deepcopy(fleet.infra(pool))
    raw["metadata"]["name"], raw["spec"] = name, {"template": {"spec": spec}}
    fleet.objects.append(raw)
    pool["spec"]["template"]["spec"]["infrastructureRef"] = pool["spec"]["template"]["spec"][
        "infrastructureRef"
    ] | {"name": name}


def remember(scene, detector=None):
    """Stores the pool as the worker would on seeing it."""
    key = PoolKey(scene.namespace, scene.kind.lower(), scene.name)
    records, now = read_pool(client_for("local"), key, profiles()), timezone.now()
    detector = detector or RolloutDetector.meet("local", records)
    observed(detector, records, now)
    save("local", HistoryBatch(known={key: (now, detector.known)}))
    return detector
