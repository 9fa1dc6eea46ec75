"""Findings about changes that someone made, and that do not do what they seem to."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.quoting import bounded
from pools.status.wording import counted
from topology.records import keys


def false_marks(facts: Facts) -> Iterator[Finding]:
    machines = [each for each in facts.members.notable_machines if each.false_marks and not each.deleting]
    if machines:
        first, more = machines[0], len(machines) - 1
        others = f" The same goes for {counted(more, 'more machine')}." if more else ""
        yield Finding(
            "false-mark",
            "notice",
            f"Machine {first.name} has the {first.false_marks[0]}, which looks like a mark for deletion and "
            f"is none. Cluster API ignores it, so a scale-down may take another machine.{others}",
            None,
            first.ref,
            f"Mark the machine if it should go: the annotation is {keys.MARK}. Remove the other one.",
            bounded(f"{each.name}: {', '.join(each.false_marks)}" for each in machines) if more else (),
            "A mark that does nothing",
        )
