"""What happens to a problem, for whoever must act on it exactly once."""

from datetime import datetime
from typing import Literal

from django.dispatch import Signal
from msgspec import Struct

from pools.fleet.problems import Sighting
from pools.history.location import Location

TransitionKind = Literal["opened", "reopened", "worsened", "regrouped", "closed"]


class ProblemTransition(Struct, frozen=True, kw_only=True):
    """Of one problem in one place. 150 pools with one cause give 150 of these, with one `problem`."""

    key: int  # unique to this transition
    kind: TransitionKind
    at: datetime  # when we saw it
    problem: str  # the ID in /problems/ID
    occurrence_id: int
    location: Location  # with the labels that a selector matches
    sighting: Sighting
    opened_at: datetime
    ending: str = ""  # an Ending, if it closed
    quiet: bool = False  # it is acknowledged or silenced; never so when it opens or worsens
    former_problem: str = ""  # if it was regrouped, as when a zone turns out to be the cause


# Sent with `transitions`, oldest first, inside the transaction that saves them, and under a lock that all
# workers share. What a receiver writes to SQL is thus written exactly once. If it raises, all is tried again.
# It must not use the network.
problems_changed = Signal()
