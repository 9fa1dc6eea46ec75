"""The guards that several actions share: which situation blocks which action, and which only warns.

Only what would hit the wrong machine, lose etcd quorum, do nothing or be undone at once is blocked.
"""

from collections.abc import Callable, Iterator
from datetime import datetime

from pools.actions.planning.action import Effect, GuardColumn
from pools.actions.planning.guards import (
    capacity,
    controllers,
    drains,
    other_writers,
    providers,
    replacement,
    state,
)
from pools.actions.planning.guards.concern import Concern
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import PoolSituation
from topology.graph.joined import PoolRecords

Rule = Callable[[PoolSituation, Effect], Concern | None]

# fmt: off
TABLE: dict[Rule, str] = {
    #                                   up    down  mark  remove replace rollout upgrade
    controllers.core_down:             "block block warn  block  block   block   block",
    controllers.provider_down:         "warn  warn  warn  warn   warn    warn    warn ",
    controllers.webhook_failing:       "block block block block  block   block   block",
    state.incomplete_read:             "block block block block  block   block   block",
    state.pool_deleting:               "block block block block  block   block   block",
    state.target_deleting:             "-     -     block block  block   -       -    ",
    state.paused:                      "block block warn  block  block   block   block",
    state.partly_paused:               "warn  warn  warn  warn   warn    warn    warn ",
    state.upgrade_pending:             "warn  warn  -     block  -       block   block",
    providers.unknown_provider:        "warn  warn  block block  block   block   block",
    providers.provider_failing:        "-     warn  -     warn   -       -       -    ",
    providers.edit_not_reached:        "-     -     -     -      warn    warn    warn ",
    providers.cloud_chooses:           "-     warn  -     -      -       -       -    ",
    providers.picks_again:             "-     -     -     -      -       -       warn ",
    providers.mark_ignored:            "-     -     block block  -       -       -    ",
    providers.instance_survives:       "-     -     -     -      block   -       -    ",
    providers.uneven_zones:            "block block -     -      -       -       -    ",
    replacement.template_missing:      "-     -     -     -      block   -       -    ",
    replacement.none_can_come:         "warn  -     warn  -      warn    warn    warn ",
    replacement.place_held:            "warn  -     -     -      -       -       -    ",
    other_writers.externally_managed:  "block block block block  warn    warn    warn ",
    other_writers.autoscaler:          "warn  warn  warn  warn   -       -       -    ",
    other_writers.not_adopted:         "-     -     -     -      warn    warn    warn ",
    other_writers.outside_bounds:      "block block -     block  -       -       -    ",
    state.sibling_marked:              "-     warn  warn  block  warn    warn    warn ",
    state.sibling_deleting:            "-     warn  warn  block  warn    warn    warn ",
    state.rollout_under_way:           "warn  warn  warn  block  warn    block   warn ",
    capacity.too_little_left:          "-     warn  warn  warn   warn    warn    warn ",
    capacity.zone_emptied:             "-     warn  warn  warn   warn    warn    warn ",
    capacity.quorum_lost:              "block block warn  block  block   block   block",
    capacity.quorum_unchecked:         "-     warn  warn  warn   warn    warn    warn ",
    capacity.control_plane_size:       "block block warn  block  block   block   block",
    drains.not_drained:                "-     warn  warn  warn   warn    warn    warn ",
    other_writers.gitops:              "warn  warn  -     warn   -       warn    warn ",
    other_writers.generated:           "warn  warn  -     warn   -       -       warn ",
    other_writers.unknown_manager:     "warn  warn  -     warn   -       warn    warn ",
    state.frozen:                      "warn  block block block  warn    block   block",
    state.frozen_and_working:          "-     -     -     -      block   -       -    ",
}
# fmt: on
_LEVELS = {rule: dict(zip(GuardColumn, row.split(), strict=True)) for rule, row in TABLE.items()}


def shared_guards(situation: PoolSituation, effect: Effect, *, warnings: bool = True) -> Iterator[Guard]:
    if effect.column is None:
        return
    wanted = ("block", "warn") if warnings else ("block",)
    for rule, levels in _LEVELS.items():
        level = levels[effect.column]
        if level in wanted and (concern := rule(situation, effect)):
            yield from blocking(concern) if level == "block" else warning(concern)


def holds(records: PoolRecords, now: datetime) -> list[Guard]:
    """Why the worker must not delete the next machine of a MachinePool now, if anything prevents it."""
    situation, effect = PoolSituation(records=records, now=now), Effect(GuardColumn.ROLLOUT)
    rules = (
        controllers.core_down,
        controllers.provider_down,
        controllers.webhook_failing,
        state.incomplete_read,
        state.pool_deleting,
        state.paused,
        state.frozen,
    )
    return blocking(*(rule(situation, effect) for rule in rules))


def blocking(*concerns: Concern | None) -> list[Guard]:
    return [
        Guard(each.code.value, "block", each.message, each.instead, str(each.offer), each.snippet, each.step)
        for each in filter(None, concerns)
    ]


def warning(*concerns: Concern | None) -> list[Guard]:
    """A warning can be acknowledged, so it offers no alternative."""
    return [
        Guard(each.code.value, "warn", each.message, snippet=each.snippet) for each in filter(None, concerns)
    ]
