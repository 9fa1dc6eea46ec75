"""What the rollout detector stores about a pool, so that the next process can carry on."""

from datetime import datetime

from msgspec import Struct

from pools.status.state.edits import NO_EDITS, EditHistory
from pools.status.state.recipe import Recipe, RecipeHistory
from pools.status.state.target import PoolTarget, SuspectedImage
from topology.records import PoolKey


class Known(Struct, kw_only=True):
    key: PoolKey
    uid: str
    target: PoolTarget
    ids: tuple[str, ...]  # of its machines or instances
    rollouts: int = 0
    origin: PoolTarget | None = None
    changed_at: datetime | None = None
    old_ids: frozenset[str] = frozenset()
    paces: list[float] = []
    recipes: RecipeHistory | None = None
    unrolled: Recipe | None = None  # the recipe before a change that no rollout has taken up yet
    # The machines, instances and Nodes from before the latest recipe, until that has run a ready machine.
    forerunners: frozenset[str] = frozenset()
    # These are as in RolloutMemory.
    edits: EditHistory = NO_EDITS
    replaces_all: bool = False
    new_image: bool = False
    suspected_image: SuspectedImage | None = None
