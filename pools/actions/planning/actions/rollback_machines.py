"""Which of a pool's machines a rollback replaces."""

from pools.actions.planning.situation import PoolSituation
from pools.status.state.provider_errors import provider_error_of
from pools.status.state.recipe import (
    recipe_of,
    replaces_nothing,
)


def replaces_none(situation: PoolSituation) -> bool:
    """Whether it only undoes an edit that replaced no instance."""
    records, found = situation.records, situation.rollback_target
    return bool(found and found.previous and replaces_nothing(records, found.previous, recipe_of(records)))


def replaces_all(situation: PoolSituation) -> bool:
    """A change that the provider failed to take up, such as a version with no image, has started nothing."""
    records, progress = situation.records, situation.progress
    if not (records.profile and records.profile.replaces_all) or replaces_none(situation):
        return False
    unstarted = progress.code == "pinned-image" or (
        progress.under_way and not progress.updated and provider_error_of(records, situation.clock)
    )
    return situation.behaviour.on_change == "replaces" and (
        not unstarted or _skips_a_started_change(situation)
    )


def _skips_a_started_change(situation: PoolSituation) -> bool:
    found = situation.rollback_target
    if not (found and found.skipped and found.previous and found.previous.until and found.taken_up_at):
        return False
    return found.taken_up_at >= found.previous.until


def outdated_by_it(situation: PoolSituation) -> tuple[str, ...]:
    """The machines made from the present settings. They seem up to date until the write is reconciled."""
    records, control = situation.records, situation.pool.control
    if (control and control.updates == "in-place") or replaces_none(situation):
        return ()
    everything = replaces_all(situation)
    current = {
        name for name, up_to_date in situation.up_to_date.items() if everything or up_to_date is not False
    }
    if not records.has_machines:
        return tuple(sorted(current))
    return tuple(each.uid for each in records.machines if each.name in current)
