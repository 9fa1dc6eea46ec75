"""How rollout history learns that someone started a rollout in the dashboard itself."""

from collections.abc import Callable
from typing import NamedTuple

from pools.rollouts.models import Rollout


class Starter(NamedTuple):
    action_id: str
    author: str


# The action log adds its own when Django starts. Each is called on the SQL writer's thread.
LOOKUPS: list[Callable[[Rollout], Starter | None]] = []


def find_starter(rollout: Rollout) -> Starter | None:
    return next(filter(None, (lookup(rollout) for lookup in LOOKUPS)), None)
