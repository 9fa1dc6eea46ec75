"""Looks up a pasted list. Each entry is matched exactly, ambiguous, already gone or not found."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pools.fleet.errors import InputError
from pools.fleet.mentions import mentions_in
from pools.fleet.naming import ExactHits, Naming, machines_named
from pools.fleet.pasted import PastedEntry, PastedList
from pools.fleet.search import Hit
from pools.fleet.view import FleetView
from pools.history.models import MachineLife
from pools.history.search import departed_exactly, held
from pools.status.machine_rows import MachineRow

_UNPAIRED = (
    "This is a Node of a pool whose Nodes are not read, so its instance is not known. Use its instance ID."
)
_REUSED = "A machine that is gone had this too. Check the dates."


class ExactMatch(NamedTuple):
    entry: str
    machine: MachineRow
    caution: str = ""


class AmbiguousEntry(NamedTuple):
    entry: str
    reason: str
    candidates: list[MachineRow]


class GoneEntry(NamedTuple):
    entry: str
    life: MachineLife  # the last machine that it named


@dataclass
class LookupResult:
    matches: list[ExactMatch] = field(default_factory=list)  # each machine once
    ambiguous: list[AmbiguousEntry] = field(default_factory=list)
    gone: list[GoneEntry] = field(default_factory=list)
    not_found: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # words of a header, or of the sentences around a list
    repeats: int = 0  # entries that name a machine which is matched already

    @property
    def entries(self) -> int:
        return len(self.matches) + self.repeats + len(self.ambiguous) + len(self.gone) + len(self.not_found)

    @property
    def is_a_list(self) -> bool:
        """Not so for an alert, which may name its one machine several times among other words."""
        missing = [each for each in self.not_found if any(m.looks_like_a_machine for m in mentions_in(each))]
        return len(self.matches) + len(self.ambiguous) + len(self.gone) + len(missing) > 1


def look_up(view: FleetView, text: str) -> LookupResult:
    """Within the caller's scope, whatever the selector. Raises InputError for no text, or too much."""
    if not text.strip():
        raise InputError("Paste at least one name, address or ID.")
    pasted = PastedList(text)
    exact = view.exact_hits(pasted.terms)
    entries, skipped = pasted.entries(exact)
    departed = departed_exactly(view, [each for entry in entries for each in entry.mentions])
    living, result, matched = _Living(view), LookupResult(skipped=skipped), set()
    for entry in entries:
        match _judge(entry, exact, living, departed):
            case ExactMatch() as found if found.machine.id in matched:
                result.repeats += 1
            case ExactMatch() as found:
                matched.add(found.machine.id)
                result.matches.append(found)
            case AmbiguousEntry() as ambiguous:
                result.ambiguous.append(ambiguous)
            case GoneEntry() as gone:
                result.gone.append(gone)
            case None:
                result.not_found.append(entry.text)
    return result


class _Living:
    """Finds the row of a search hit."""

    def __init__(self, view: FleetView) -> None:
        homes = ((rows.buckets[0].home, rows) for rows in view.machine_rows)
        self._pools = {
            (home.management, home.pool_key or (home.namespace, home.cluster)): rows for home, rows in homes
        }
        self._named: dict[object, dict[str, MachineRow]] = {}

    def of(self, hit: Hit) -> MachineRow | None:
        key = hit.management, hit.pool or (hit.namespace, hit.cluster)
        if key not in self._named and key in self._pools:
            machines = self._pools[key].matching()
            # Search calls an instance with no Node what its cloud's console does.
            self._named[key] = {each.instance_id: each for each in machines if not each.uid}
            self._named[key] |= {each.name: each for each in machines}
        return self._named.get(key, {}).get(hit.name)


def _judge(
    entry: PastedEntry, exact: ExactHits, living: _Living, departed: dict[str, list[MachineLife]]
) -> ExactMatch | AmbiguousEntry | GoneEntry | None:
    naming = machines_named(entry.mentions, exact)
    earlier = {each: lives for each in entry.mentions if (lives := held(each, departed))}
    if not naming.hits or (naming.doubt and any(each.within for each in earlier)):
        surest = min(earlier, key=lambda each: each.is_address, default=None)
        return GoneEntry(entry.text, earlier[surest][0]) if surest else None
    machines = [machine for machine in map(living.of, naming.hits) if machine]
    others = [each.text for each in earlier if each not in naming.by and not each.is_address]
    if reason := _ambiguity(naming, machines, others):
        return AmbiguousEntry(entry.text, reason, machines)
    reused = all(each in earlier for each in naming.by)
    return ExactMatch(entry.text, machines[0], _REUSED if reused else "")


def _ambiguity(naming: Naming, machines: list[MachineRow], gone: list[str]) -> str:
    if len(naming.hits) > 1:
        if len(naming.by) > 1:
            return "It names more than one machine."
        return f"{len(naming.hits):,} machines have it. Write its cluster first, as in cluster/name."
    if not machines:
        return _UNPAIRED
    return naming.doubt or (f"It also names {gone[0]}, which is gone." if gone else "")
