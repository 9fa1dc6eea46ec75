"""Plans of rollbacks, from a history that is followed with no worker."""

import copy
import dataclasses
from datetime import timedelta

from pools.actions.planning.actions.rollback_choices import rollback_target
from pools.actions.planning.build_plan import decide
from pools.status.state.recipe import followed
from tests.support.objects import NOW
from tests.support.planning import request_for, situation_of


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
