"""Reads from history what a pool's machines were made from before."""

from itertools import pairwise, takewhile

import msgspec
from msgspec.structs import replace

from pools.history.rollouts.known import Known
from pools.history.rollouts.models import KnownPool, Rollout
from pools.history.rollouts.rollout_record import Outcome, RolloutRecord
from pools.status.state.recipe import (
    REMEMBERED,
    Recipe,
    RecipeHistory,
    followed,
    is_another,
    recipe_of,
    starts_from,
)
from pools.status.state.target import target_of
from topology.graph.joined import PoolRecords
from topology.records import PoolType
from topology.records.versions import same_version


def recipe_history(management: str, records: PoolRecords) -> RecipeHistory:
    """`records` may be newer than what is stored, which then has not yet seen the latest change."""
    where = {"management": management, **records.key._asdict()}
    row, created = KnownPool.objects.filter(**where).first(), records.pool.meta.created
    known = msgspec.json.decode(bytes(row.detail), type=Known) if row else None
    if known is None or known.uid != records.pool.uid:
        return followed(None, records, None)
    history = replace(followed(known.recipes, records, None), edits=known.edits, old_ids=known.old_ids)
    behind = not (history.past or known.target.same_machines(target_of(records)))
    if behind or not created or (history.past and all(each.ran is not None for each in history.past)):
        return history
    rollouts = Rollout.objects.filter(**where, witnessed=True, started_at__gte=created)
    return _with_rollouts(
        history, [each.record for each in rollouts.order_by("-started_at")[:REMEMBERED]], records
    )


def _with_rollouts(
    history: RecipeHistory, rollouts: list[RolloutRecord], records: PoolRecords
) -> RecipeHistory:
    """Earlier releases kept two recipes at most, and not whether they ran. Their rollouts tell more."""
    past = list(history.past)
    if rollouts and (before := rollouts[0].before) and _ran(rollouts[0]) is False:
        # One rollout stays open through any number of edits to a control plane's bootstrap settings.
        tried = list(takewhile(lambda each: is_another(records, each, before), past))
        past = [*(replace(each, ran=False) for each in tried), *(past[len(tried) :] or [before])]
    for rollout, led_here in pairwise([*rollouts, None]):
        assert rollout
        ran = _ran(led_here) if led_here and led_here.origin != rollout.origin else None
        origins = [place for place, each in enumerate(past) if _is_origin(each, rollout)]
        if len(origins) == 1 and past[origins[0]].ran is None:
            past[origins[0]] = replace(past[origins[0]], ran=ran)
        elif not origins and (named := _from_names(rollout, records)):
            past.append(replace(named, ran=ran))
    return history.with_past(past)


def _ran(rollout: RolloutRecord) -> bool | None:
    """Whether it brought a ready machine."""
    if rollout.outcome is Outcome.FINISHED or any(each.new for each in rollout.samples):
        return True
    return None if rollout.progress.updated is None else False


def _is_origin(recipe: Recipe, rollout: RolloutRecord) -> bool:
    origin = rollout.origin
    if (recipe.template_name, recipe.bootstrap_name) != (origin.template_name, origin.bootstrap):
        return False
    if origin.version and not same_version(recipe.version, origin.version):
        return False
    return rollout.diff is None or starts_from(rollout.diff, recipe)


def _from_names(rollout: RolloutRecord, records: PoolRecords) -> Recipe | None:
    """Release 0.1.0 kept the names of templates and the version without its suffix, and no fields."""
    origin, target, now = rollout.origin, target_of(records), recipe_of(records)
    if origin.same_machines(target):
        return None
    if records.pool.type is PoolType.MACHINE_POOL and origin.template != target.template:
        return None
    version = now.version if same_version(origin.version, now.version) else origin.version
    if version != now.version and now.version.lstrip("v") != target.version.lstrip("v"):
        return None
    return Recipe(version, origin.template_name, origin.bootstrap, now.zone)
