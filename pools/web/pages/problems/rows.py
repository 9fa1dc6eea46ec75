"""What a list shows of one problem, on Problems and under "Needs attention"."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from pools.fleet.contents import Fleet, not_live
from pools.fleet.problems import Reach, controller_sightings, group_by_cause, sightings_of
from pools.fleet.view import FleetView
from pools.history.problems import queries
from pools.history.problems.acknowledging import may_acknowledge
from pools.history.problems.detector import key_of
from pools.history.problems.models import Occurrence
from pools.history.problems.problem import Problem
from pools.status.wording import counted, listed
from pools.web.links import best_url, controllers_url, sighting_url
from pools.web.pages.problems.next_steps import NextStep, advised_action
from topology.names import shorten


@dataclass(frozen=True)
class ProblemRow:
    view: FleetView
    problem: Problem
    not_live: Sequence[str] = ()

    @property
    def as_last_seen(self) -> bool:
        problem = self.problem
        unseen = (each.out_of_sight or each.sighting.management in self.not_live for each in problem.current)
        return problem.is_open and not problem.past and all(unseen)

    @property
    def is_current(self) -> bool:
        return self.problem.is_open and not self.problem.past

    @property
    def partly_acknowledged(self) -> bool:
        return not self.problem.acknowledged

    @property
    def may_acknowledge(self) -> bool:
        return self.is_current and any(
            may_acknowledge(self.view.principal, each) for each in self.problem.current
        )

    @cached_property
    def next_step(self) -> NextStep:
        """An action, where one is the usual remedy and the reader may take it. Otherwise what is at fault."""
        reach = self.problem.reach
        lead, subject = reach.lead, reach.lead.finding.subject
        if lead.finding.code == "controller-down":
            return NextStep("See the controllers", controllers_url(lead.management))
        if len(reach.sightings) > 1:
            return NextStep(f"Start with {shorten(lead.name, 24)}", sighting_url(lead))
        if (
            lead.holder
            and not self.as_last_seen
            and (advised := advised_action(self.view, lead.management, lead.holder, lead.finding))
        ):
            return advised
        if subject and lead.finding.machines <= 1 and subject.kind not in (lead.kind, "Node"):
            return NextStep(f"Open the {subject.kind}", best_url(lead.management, subject, lead.holder))
        return NextStep(f"Open the {'pool' if reach.pools else 'cluster'}", sighting_url(lead))


class AttentionRow(NamedTuple):
    reach: Reach
    as_last_seen: bool
    problem_id: str  # empty until it is stored
    acknowledgement: Occurrence | None


def attention_rows(view: FleetView, fleet: Fleet, *, filtered: bool) -> list[AttentionRow]:
    """From the same summaries as the totals beside it. Only the acknowledgements come from SQL."""
    sightings = [each for row in fleet.pools for each in sightings_of(row.management, row.summary)]
    sightings += (each for row in fleet.clusters for each in sightings_of(row.management, row.summary))
    if not filtered and view.selector.matches({}):
        found = (
            each
            for status in fleet.statuses
            for each in controller_sightings(status.name, status.controllers)
        )
        sightings += (each for each in found if view.can_see(each.management, each.namespace))
    if not sightings:
        return []
    stored = {
        row.key: row for row in queries.occurrences(view).filter(closed_at=None).defer("encoded", "levels")
    }
    stale, rows = not_live(fleet.statuses), []
    for reach in group_by_cause(sightings):
        known = [stored.get(key_of(each)) for each in reach.sightings]
        quiet = all(each and each.is_quiet(view.now) for each in known)
        as_last_seen = all(each.management in stale for each in reach.sightings)
        rows.append(
            AttentionRow(
                reach, as_last_seen, known[0].problem if known[0] else "", known[0] if quiet else None
            )
        )
    return sorted(rows, key=lambda row: row.acknowledgement is not None)


def attention_totals(rows: list[AttentionRow]) -> dict[str, object]:
    """Counts the problems, and the pools, clusters and controllers that have one of their own."""
    sightings = (each for row in rows for each in row.reach.sightings)
    places = {(each.management, each.holder or each.what): each for each in sightings}.values()
    nouns = Counter("pool" if each.is_pool else "cluster" if each.holder else "controller" for each in places)
    where = listed([counted(nouns[noun], noun) for noun in ("pool", "cluster", "controller") if nouns[noun]])
    return {"clusters": nouns["cluster"], "sentence": f"{counted(len(rows), 'problem')} in {where}."}
