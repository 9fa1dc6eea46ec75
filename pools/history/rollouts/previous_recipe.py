"""Reads from history what a pool's machines were made from before its latest change."""

import msgspec
from msgspec.structs import replace

from pools.history.rollouts.known import Known
from pools.history.rollouts.models import KnownPool, Rollout
from pools.status.state.recipe import Recipe, RecipeHistory, followed, recipe_of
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
    history = replace(followed(known.recipes, records, None), edits=known.edits)
    if history.previous or not (created and known.target.same_machines(target_of(records))):
        return history
    rollouts = Rollout.objects.filter(**where, witnessed=True, started_at__gte=created)
    latest = rollouts.order_by("-started_at").first()
    return replace(history, previous=_from_names(latest, records) if latest else None)


def _from_names(rollout: Rollout, records: PoolRecords) -> Recipe | None:
    """Release 0.1.0 kept the names of templates and the version without its suffix, and no fields."""
    origin, target, now = rollout.record.origin, target_of(records), recipe_of(records)
    if origin.same_machines(target):
        return None
    if records.pool.type is PoolType.MACHINE_POOL and origin.template != target.template:
        return None
    version = now.version if same_version(origin.version, now.version) else origin.version
    if version != now.version and now.version.lstrip("v") != target.version.lstrip("v"):
        return None
    return Recipe(version, origin.template_name, origin.bootstrap, now.zone)
