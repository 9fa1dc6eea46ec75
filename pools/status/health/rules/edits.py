"""Findings about edits of a MachinePool that reach no running instance, or that we cannot see."""

from collections.abc import Iterator
from datetime import timedelta

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.edits import describe_edit
from pools.status.wording import counted, listed, moment

# Without Machines or Nodes nothing shows when the last old instance has gone.
_UNCHECKED_NOTICE = timedelta(days=7)


def unapplied_edits(facts: Facts) -> Iterator[Finding]:
    """Where there are Machines, the old ones are outdated and the rollout says so."""
    records = facts.records
    if records.has_machines or not facts.total or facts.pool.deleting:
        return
    for edit in facts.members.edits:
        if edit.reached is None:
            who = "New instances still start with"
        elif records.nodes_visible:
            old = sum(edit.is_missing_from(each.meta.created or edit.at) for each in records.nodes.values())
            who = f"{old:,} of {counted(facts.total, 'instance')} started earlier, with" if old else ""
        else:
            recent = not facts.clock.lasted(edit.reached, _UNCHECKED_NOTICE.total_seconds())
            who = "Instances that started earlier have" if recent and not edit.undoes_from else ""
        if who:
            yield Finding(
                "bootstrap-edited" if edit.of_bootstrap else "infrastructure-edited",
                "notice",
                f"{describe_edit(edit, records)} {who} the older configuration.",
                edit.at,
                edit.subject,
                "Start a rollout, if the change should reach them."
                if edit.reached or not edit.of_bootstrap
                else "Wait until it has, and then start a rollout if the change should reach them.",
                headline="Old configuration remains",
            )


def unread_bootstrap(facts: Facts) -> Iterator[Finding]:
    unread, config = facts.records.unread_bootstrap, facts.pool.template.bootstrap
    if unread and config and facts.total and not facts.pool.deleting:
        verb = "may not" if unread.reason == "forbidden" else "cannot"
        yield Finding(
            "bootstrap-unread",
            "notice",
            f"The dashboard {verb} read {config.kind} {config.name}, so it cannot tell whether that was "
            "edited. Its machines may have an older configuration.",
            None,
            facts.pool.ref,
            "Run capi-dashboard doctor, which prints any permission to grant.",
            headline="Cannot tell if its bootstrap config changed",
        )


def ignored_edit(facts: Facts) -> Iterator[Finding]:
    edit = facts.members.ignored_edit
    if edit and not edit.over and not facts.clock.lasted(edit.at, _UNCHECKED_NOTICE.total_seconds()):
        yield Finding(
            "edit-ignored",
            "notice",
            f"{edit.subject.kind} {edit.subject.name} was edited on {moment(edit.at)} "
            f"({listed(edit.paths)}). The provider never applies that, so no machine has it or will get it.",
            edit.at,
            edit.subject,
            "Undo the edit, or create a new pool with that setting.",
            headline="An edit that does nothing",
        )
