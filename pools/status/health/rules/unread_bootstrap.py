"""The finding for a MachinePool whose bootstrap config we cannot read."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding


def unread_bootstrap(facts: Facts) -> Iterator[Finding]:
    unread, config = facts.records.unread_bootstrap, facts.pool.template.bootstrap
    if unread and config and facts.total and not facts.pool.deleting:
        verb = "may not" if unread.reason == "forbidden" else "cannot"
        yield Finding(
            "bootstrap-unread",
            "notice",
            f"The dashboard {verb} read {config.kind} {config.name}, so it cannot tell whether that was "
            "edited. Machines that count as up to date may have an older configuration.",
            None,
            facts.pool.ref,
            "Run capi-dashboard doctor, which prints any permission to grant.",
            headline="Cannot tell if its bootstrap config changed",
        )
