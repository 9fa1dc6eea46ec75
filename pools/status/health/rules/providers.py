"""Findings about a MachinePool's provider: its errors, and a group that it has let run empty."""

from collections.abc import Iterator

from pools.status.health.facts import Facts
from pools.status.health.findings import Finding
from pools.status.state.provider_errors import provider_error_of
from pools.status.state.quoting import capital, gist, named, says
from pools.status.state.reachability import is_starting


def provider_error(facts: Facts) -> Iterator[Finding]:
    infra = facts.records.infra_pool
    if infra and (error := provider_error_of(facts.records, facts.clock)):
        who = "The provider, in a Warning Event," if error.from_event else "The provider"
        yield Finding(
            "provider-error",
            "degraded",
            f"{says(who, error.words)} It may not be able to scale or update this pool.",
            # Each retry has a new request ID, and so moves the condition's time.
            facts.clock.began("provider-error", reported=error.since).since,
            infra.ref,
            "Fix what the provider reports, such as a quota or a permission. Check that the error clears.",
            headline=capital(gist(error.words)),
        )


def provider_not_ready(facts: Facts) -> Iterator[Finding]:
    """Such a provider looks the same at work as when the cloud refuses, so only time tells them apart."""
    pool, infra, profile = facts.pool, facts.records.infra_pool, facts.records.profile
    if not (infra and profile and profile.errors_on) or infra.ready or pool.deleting or facts.halted:
        return
    # A rollout has a stall of its own, and the provider is never ready until its cluster answers.
    if facts.replacing or facts.lost or is_starting(facts.records.cluster):
        return
    copied = pool.condition("InfrastructureReady")
    reported = copied.since if copied and copied.status == "False" else None
    start = facts.clock.began("provider-not-ready", reported=reported, not_before=infra.written)
    yield Finding(
        "provider-not-ready",
        "degraded" if facts.overdue(start.waits_from, facts.limits.rollout) else "notice",
        f"{named(infra)} is not ready, and gives no reason. The cloud is still at work on it or has refused "
        "a change, and its list of instances is not kept up to date meanwhile.",
        start.since,
        infra.ref,
        f"Read the conditions of its {profile.errors_on}.",
        headline="Provider is not ready",
    )


def none_left(facts: Facts) -> Iterator[Finding]:
    """A cloud that ends every instance leaves no broken Machine to tell of it."""
    pool, clock = facts.pool, facts.clock
    if not (facts.records.infra_pool and facts.records.has_machines) or pool.deleting:
        return
    wanted = clock.changed("several-wanted", (pool.desired or 0) > 1)
    emptied = clock.changed("none-working", facts.presumed_ready == 0 and not facts.unready_working)
    if facts.presumed_ready != 0 or facts.unready_working or (pool.desired or 0) < 2:
        return
    if facts.troubled:
        clock.began("none-ready")  # Another rule says so for now, and we carry on once those have gone.
        return
    clock.cannot_tell("none-ready")
    # A pool that is new, or has just been scaled up, had none to lose.
    lost = emptied is not None and not (wanted and wanted >= emptied)
    if lost and (("none-ready", None) in clock.starts or facts.overdue(emptied, facts.limits.settle)):
        yield Finding(
            "none-ready",
            "failed",
            f"The pool has lost every ready machine, and wants {pool.desired}.",
            emptied,
            facts.records.infra_pool.ref,
            "Read the group's activity in the cloud, for what ended its instances and why none has joined.",
            headline="No machine is ready",
        )
