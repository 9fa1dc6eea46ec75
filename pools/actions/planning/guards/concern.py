"""The result of a guard that objects. `table.py` decides whether it blocks an action or only warns."""

from enum import StrEnum

from msgspec import Struct

from pools.actions.planning.guards.codes import Code
from pools.actions.planning.plan import PoolStep


class Suggestion(StrEnum):
    """The actions that a guard may offer in place of the one that it stops."""

    REPLACE = "replace"
    SET_BOUNDS = "set-bounds"
    SKIP_DRAIN = "skip-drain"


class Concern(Struct, frozen=True):
    code: Code
    message: str
    instead: str = ""  # what to do instead, shown only where it blocks
    offer: str = ""
    snippet: str = ""  # commands to copy
    step: PoolStep | None = None
