"""A rollback's own guards."""

from collections.abc import Iterator

from pools.actions.planning.action import Effect
from pools.actions.planning.actions import rollback_values as values
from pools.actions.planning.actions import rollout, upgrade
from pools.actions.planning.actions.rollback_choices import TO
from pools.actions.planning.actions.rollback_machines import replaces_none
from pools.actions.planning.guards.codes import Code, block, warn
from pools.actions.planning.guards.replacement import cannot_join
from pools.actions.planning.guards.table import warning
from pools.actions.planning.plan import Guard
from pools.actions.planning.situation import PoolSituation, RollbackTarget
from pools.status.state.recipe import (
    Recipe,
    bootstrap_changes,
    recipe_of,
)
from pools.status.state.up_to_date import is_managed, runs
from pools.status.wording import listed, moment
from topology.graph.joined import PoolRecords
from topology.records import Ref
from topology.records.settings import is_within
from topology.records.versions import parse_version

_BY_HAND = "Set the earlier values where this pool is defined."


def check(situation: PoolSituation, _: Effect) -> Iterator[Guard]:
    if situation.rollback_target is None:
        return  # Buttons are decided without the pool's history.
    records, previous = situation.records, situation.rollback_target.previous
    if previous is None:
        yield _nothing_to_return_to(situation)
        return
    if previous.version != situation.pool.version:
        yield from _check_version(situation, previous.version)
    if _needs_new_machines(situation, previous.version):
        yield from warning(cannot_join(situation, previous.version))
    for ref, exists in situation.rollback_target.templates.items():
        if exists is False:
            message = f"The previous template, {ref.kind} {ref.name}, has been deleted."
            yield block(Code.TEMPLATE_GONE, message, "Create it again under that name, and then roll back.")
        elif exists is None:
            yield warn(Code.TEMPLATE_GONE, f"The dashboard may not check that {ref.kind} {ref.name} exists.")
    if edited := situation.rollback_target.edited:
        message = (
            f"The template {previous.template_name} is not what it was when this pool used it: "
            f"{listed(edited, 5)} changed since. New machines get it as it is now."
        )
        yield warn(Code.TEMPLATE_CHANGED, message)
    yield from _check_choice(situation.rollback_target, previous)
    stays = bootstrap_that_stays(situation, previous)
    restored = values.restoring(situation, previous)
    if restored.lost:
        yield block(Code.NO_PREVIOUS, restored.lost, restored.instead or _BY_HAND)
    elif not restored.values and previous.version == situation.pool.version:
        message = f"These settings differ in nothing that the dashboard can put back. {stays}"
        yield block(Code.NO_CHANGE, message.strip(), _BY_HAND)
    yield from _one_way(records, restored.values)
    if stays:
        yield warn(
            Code.BOOTSTRAP_STAYS, stays, "If the fault is there, put it right where the pool is defined."
        )
    yield from rollout.on_delete(situation)
    if situation.behaviour.on_change == "new-only" or replaces_none(situation):
        message = (
            "The provider will not replace the running machines: only new ones get the earlier settings."
        )
        yield warn(Code.ONLY_NEW_MACHINES, message, "Replace its instances afterwards.")
    if previous.version != situation.pool.version and _image_stays(records, previous):
        message = (
            f"The pinned image, {records.hardware.image}, stays. It must be able to run {previous.version}."
        )
        yield warn(Code.PINNED_IMAGE, message)


def _one_way(records: PoolRecords, edits: dict[Ref, values.Values]) -> Iterator[Guard]:
    of_infra = edits.get(records.infra_pool.ref, {}) if records.infra_pool else {}
    for field in records.editable("image"):
        if field.steps not in of_infra:
            continue
        one_way = field.editing.one_way or ""
        if field.editing.sticks and of_infra[field.steps] is None:
            message = f"Without {field.path}, the pool stays on the image that it has. {one_way}".strip()
            yield block(Code.PROVIDER_IGNORES, message, "Change it to an image that works.", offer="change")
        elif one_way:
            yield warn(Code.DOWNGRADE, f"The cloud may refuse this. {one_way}")


def _nothing_to_return_to(situation: PoolSituation) -> Guard:
    name = situation.pool.name
    if wanted := situation.params.get(TO.name):
        message = (
            f"{wanted} is not among the earlier settings of {name}. The pool may be back on them already."
        )
        return block(Code.NO_PREVIOUS, message, "Choose again.")
    message = (
        f"What {name} was made from before is not known: "
        "the dashboard has seen no change to it, and nothing in the cluster shows one."
    )
    return block(Code.NO_PREVIOUS, message, _BY_HAND)


def _check_choice(found: RollbackTarget, previous: Recipe) -> Iterator[Guard]:
    if found.after_rollback:
        effect = "goes to other settings than it did" if found.skipped else "applies again what it undid"
        yield warn(Code.REDOES_CHANGE, f"The latest change was itself a rollback. This {effect}.")
    if previous.ran is False:
        better = any(each.ran for each in found.offered.values())
        instead = "Other earlier settings did run one." if better else ""
        yield warn(Code.NEVER_READY, "No ready machine was seen on these settings.", instead)


def bootstrap_that_stays(situation: PoolSituation, previous: Recipe) -> str:
    """Says which bootstrap settings a rollback leaves, though they may not be what they were."""
    records, now, ref = situation.records, recipe_of(situation.records), situation.pool.template.bootstrap
    if unread := [
        path
        for path in now.listed_paths
        if path not in previous.listed_paths and any(is_within(each, [path]) for each in now.bootstrap or ())
    ]:
        return (
            f"History does not say what was in {listed(unread, 5)} then. The rollback changes nothing there."
        )
    if ref is None or previous.bootstrap_name != ref.name:
        return ""
    name, left = (
        f"{ref.kind} {ref.name}",
        "The rollback leaves it as it is, and new machines get it that way.",
    )
    if paths := bootstrap_changes(previous, now):
        return f"{name} has been edited since ({listed(paths)}). {left}"
    if not records.infra_pool or None not in (previous.bootstrap, now.bootstrap):
        return ""
    if edit := next((each for each in situation.edits if each.of_bootstrap), None):
        return f"{name} was edited on {moment(edit.at)}. {left}"
    return ""


def _image_stays(records: PoolRecords, previous: Recipe) -> bool:
    now, path = recipe_of(records), records.hardware.pinned_field
    same = (
        previous.machine is None or now.machine is None or previous.machine.get(path) == now.machine.get(path)
    )
    return upgrade.image_holds_version(records) and previous.template_name == now.template_name and same


def _check_version(situation: PoolSituation, version: str) -> Iterator[Guard]:
    records, pool = situation.records, situation.pool
    wanted, present = parse_version(version), parse_version(pool.version)
    forward = "Fix what is wrong, or upgrade to a later version."
    if pool.topology_owned:
        message = f"It ran {version} before, and a topology's version cannot go back from {pool.version}."
        yield block(Code.DOWNGRADE, message, forward)
    elif not (wanted and present):
        yield block(
            Code.NO_PREVIOUS, "Its earlier version cannot be compared with its present one.", _BY_HAND
        )
    elif is_managed(records) and wanted.order < present.order:
        message = f"A managed service does not go back from {pool.version} to {version}."
        yield block(Code.DOWNGRADE, message, forward)
    else:
        yield from upgrade.misspelt(pool, version)
        yield from upgrade.skew_guards(situation, version)


def _needs_new_machines(situation: PoolSituation, version: str) -> bool:
    members = situation.status.members.by_key
    kept = [
        key
        for key, each in members.items()
        if each.up_to_date is False and runs(each.traits.version, version)
    ]
    return len(situation.ready.intersection(kept)) < (situation.replicas or 0)
