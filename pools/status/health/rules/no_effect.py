"""Findings about changes that someone made, and that do not do what they seem to."""

from collections.abc import Iterator
from datetime import timedelta

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.quoting import bounded, named
from pools.status.state.up_to_date import edited_bootstrap
from pools.status.wording import counted, moment
from topology.records import keys

# Without Machines or Nodes nothing shows when the last old instance has gone.
_UNCHECKED_NOTICE = timedelta(days=7)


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


def bootstrap_edit(facts: Facts) -> Iterator[Finding]:
    """Where there are Machines, the old ones are outdated and the rollout says so."""
    records, config = facts.records, edited_bootstrap(facts.records)
    if records.has_machines or not (config and config.edited and facts.total) or facts.pool.deleting:
        return
    if records.nodes_visible:
        old = sum((node.meta.created or config.edited) < config.edited for node in records.nodes.values())
        who = f"{old:,} of {counted(facts.total, 'instance')} started before then, with" if old else ""
    else:
        recent = not facts.clock.lasted(config.edited, _UNCHECKED_NOTICE.total_seconds())
        who = "Instances that started before then have" if recent else ""
    if who:
        yield Finding(
            "bootstrap-edited",
            "notice",
            f"{named(config)} was edited on {moment(config.edited)}. {who} the older configuration.",
            config.edited,
            config.ref,
            "Start a rollout, if the change should reach them.",
            headline="Old configuration remains",
        )
