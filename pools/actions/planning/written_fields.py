"""Who else applies the very fields that a plan writes, and the commit that would do the same.

Guards predict this from records, before there are any writes. Here the writes settle it.
"""

from msgspec.structs import replace

from pools.actions.planning.git_change import Untranslatable, as_fragments, changes_for_git, manifest_edits
from pools.actions.planning.guards.codes import Code, warn
from pools.actions.planning.guards.other_writers import is_for_git
from pools.actions.planning.plan import Change, GitChange, Guard, Plan, Write
from pools.actions.planning.situation import Situation
from topology.records import GitOps, fields, keys
from topology.records.managers import is_by_hand, is_foreign_applier
from topology.records.manifests import Manifest, managers_at, manifest_behind
from topology.records.raw import Raw, text

_PAUSES = (fields.PAUSED, fields.annotation(keys.PAUSED))


def with_commit(plan: Plan, situation: Situation) -> Plan:
    """Sets who applies the plan's fields, the `gitops` warning, and the commit if one can do it all."""
    parts = _parts_in_git(plan, situation)
    if not parts:
        return _with_warning(replace(plan, applied_by=None), None)
    owner = parts[-1][0]
    message = " ".join(
        tool.applies(f"{write.ref.kind} {write.ref.name}") for tool, write in parts if not write.original
    )
    plan, guard = replace(plan, applied_by=owner), warn(Code.GITOPS, message)
    try:
        edits = manifest_edits((write for _, write in parts), situation)
    except Untranslatable as error:
        instead = "For it to last, work out the change in that version, and commit it."
        return _with_warning(plan, replace(guard, message=f"{message} {error}", instead=instead))
    if why_not := _why_no_commit(plan, parts, situation):
        guard = replace(
            guard, message=f"{message} {why_not}", instead="For it to last, commit this change too."
        )
    else:
        guard = replace(guard, instead="Commit this change instead.")
        plan = replace(plan, commit=GitChange(owner, edits))
    return _with_warning(plan, replace(guard, snippet=as_fragments(edits)))


def _with_warning(plan: Plan, guard: Guard | None) -> Plan:
    """It takes the place of the predicted one."""
    guards = [guard if each.code == Code.GITOPS else each for each in plan.guards]
    return replace(plan, guards=tuple(filter(None, guards if is_for_git(plan.guards) else [*guards, guard])))


def _parts_in_git(plan: Plan, situation: Situation) -> list[tuple[GitOps, Write]]:
    """Each write with only those of its changes that belong in a manifest."""
    parts = []
    for write in (each for each in plan.writes if each.verb == "patch"):
        raw = situation.raw.get(write.ref, {})
        if manifest := manifest_behind(raw):
            changes = tuple(each for each in changes_for_git(write) if _belongs(each, manifest, raw, plan))
            parts += [(manifest.owner, replace(write, changes=changes))] if changes else []
    # A new template goes beside the pool that is to use it.
    copies = [
        (owner, copy)
        for owner, write in parts
        for copy in plan.writes
        if copy.original and any(each.after == copy.ref.name for each in write.changes)
    ]
    return [*copies, *parts]


def _belongs(change: Change, manifest: Manifest, raw: Raw, plan: Plan) -> bool:
    """A manifest may gain any field, except those that manifests leave to others on purpose."""
    steps, has = change.steps, manifest.has(change.steps)
    if steps in _PAUSES:
        return bool(has)
    if steps[:3] == ("spec", "topology", "workers") and manifest.has(steps[:5]) is False:
        return False  # Someone else has added the entry.
    if steps[-1] == "replicas":
        if has is None:
            return is_for_git(plan.guards)
        # An edit by hand takes the field from the tool until its next sync.
        by_hand = any(is_by_hand(text(each, "manager")) for each in managers_at(raw, steps))
        return has or (by_hand and not manifest.copy)
    return change.after is not None or has is not False


def _why_no_commit(plan: Plan, parts: list[tuple[GitOps, Write]], situation: Situation) -> str:
    if any(write.ref.kind == "Machine" for write in plan.writes) or plan.replacement:
        return "A commit cannot choose the machines that go."
    if plan.returns:
        return "A commit cannot bring the old values back later."
    if len({owner for owner, _ in parts}) > 1:
        return "They are applied separately, so one commit may not change both."
    in_git = {write.ref: write.changes for _, write in parts}
    for write in plan.writes:
        raw, what = situation.raw.get(write.ref, {}), f"{write.ref.kind} {write.ref.name}"
        for change in changes_for_git(write):
            if change not in in_git.get(write.ref, ()):
                return f"Git does not hold {change.path} of {what}, so a commit cannot do all of this."
            if keeper := _keeper(change, raw):
                return f"The field manager “{keeper}” also sets {change.path}, so a commit cannot remove it."
    return ""


def _keeper(change: Change, raw: Raw) -> str:
    """Server-side apply removes a field only when its last manager lets go of it."""
    manifest = manifest_behind(raw) if change.after is None and change.steps != fields.PAUSED else None
    if not (manifest and manifest.is_applied_by_server):
        return ""
    managers = (text(each, "manager") for each in managers_at(raw, change.steps))
    return next((each for each in managers if not manifest.owner.is_manager(each)), "")


def with_other_appliers(plan: Plan, situation: Situation) -> Plan:
    """Records know the managers of only the usual fields, and of only the pool's own objects."""
    if any(each.code in (Code.GENERATED, Code.OTHER_WRITER) for each in plan.guards):
        return plan
    for write in plan.writes:
        raw = situation.raw.get(write.ref, {})
        for change in changes_for_git(write):
            for entry in managers_at(raw, change.steps):
                if is_foreign_applier(entry, raw, situation.catalog):
                    message = (
                        f"The field manager “{text(entry, 'manager')}” applies {change.path} of "
                        f"{write.ref.kind} {write.ref.name}. Its next apply may undo an edit, or fail on it."
                    )
                    return replace(plan, guards=(*plan.guards, warn(Code.OTHER_WRITER, message)))
    return plan
