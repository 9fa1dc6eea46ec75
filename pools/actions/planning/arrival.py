"""Finds out whether the change that a plan left to a commit has reached the cluster."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from pools.actions.planning.git_change import changes_for_git
from pools.actions.planning.plan import Change, Plan, Write
from pools.status.wording import listed
from topology.kube.client import Client
from topology.kube.errors import NotFound
from topology.records import GitOps, Ref, fields
from topology.records.managers import is_by_hand
from topology.records.manifests import managers_at
from topology.records.raw import Raw, get, items, text, time
from topology.records.versions import same_version


class Arrival(NamedTuple):
    state: Literal["absent", "partial", "by-hand", "arrived", "other", "gone"]
    message: str = ""
    writes: tuple[Write, ...] = ()  # once it has arrived: the plan's, as they were really made
    at: datetime | None = None  # None if no field manager says when


def look_for_commit(client: Client, plan: Plan) -> Arrival:
    """Raises KubeError."""
    writes = [replace(each, changes=changes_for_git(each)) for each in plan.writes]
    patched = {each.ref: _read(client, each.ref) for each in writes if each.verb == "patch"}
    for write in writes:
        if write.verb == "patch" and get(patched[write.ref], "metadata.uid") != write.uid:
            return Arrival("gone", f"{write.ref.kind} {write.ref.name} was deleted in the meantime.")
    for copy in [each for each in writes if each.verb == "create"]:
        writes = _as_named_in_git(copy, writes, patched)

    wanted = [(write, each) for write in writes if write.verb == "patch" for each in write.changes]
    wanted = [(write, each) for write, each in wanted if each.before != each.after]
    missing = []
    for write, change in wanted:
        value = fields.value_at(patched[write.ref], change.steps)
        if value == change.before:
            missing.append(f"{change.path} on {write.ref.kind} {write.ref.name}")
        elif not _is_wanted(change, value):
            return _other_value(write, change, value)
    if len(missing) == len(wanted):
        return Arrival("absent")

    for copy in (each for each in writes if each.verb == "create"):
        if not (raw := _read(client, copy.ref)):
            missing.append(f"{copy.ref.kind} {copy.ref.name}")
            continue
        for change in copy.changes:
            if not _is_wanted(change, value := fields.value_at(raw, change.steps)):
                return _other_value(copy, change, value)
    if missing:
        return Arrival("partial", f"Part of it has arrived. Still missing: {listed(missing)}.")
    entries = []
    for write, change in wanted:
        owners = managers_at(patched[write.ref], change.steps)
        if plan.commit and _is_edit(owners, patched[write.ref], plan.commit.owner):
            return _edited(write, change, owners)
        entries += owners
    return _arrived(tuple(writes), entries)


def _read(client: Client, ref: Ref) -> Raw:
    try:
        return client.get(client.resource(ref.group, ref.kind), ref.namespace, ref.name)
    except NotFound:
        return {}


def _as_named_in_git(copy: Write, writes: list[Write], patched: dict[Ref, Raw]) -> list[Write]:
    """Whoever commits a new template may give it another name. Its values are what counts."""
    for write in (each for each in writes if each.verb == "patch"):
        for pointer in (each for each in write.changes if each.after == copy.ref.name):
            name = fields.value_at(patched[write.ref], pointer.steps)
            if isinstance(name, str) and name and name != pointer.before:
                changes = tuple(
                    replace(each, after=name) if each is pointer else each for each in write.changes
                )
                renamed = {
                    copy.ref: replace(copy, ref=replace(copy.ref, name=name)),
                    write.ref: replace(write, changes=changes),
                }
                return [renamed.get(each.ref, each) for each in writes]
    return writes


def _is_wanted(change: Change, value: object) -> bool:
    """Webhooks fill in defaults, and some drop a version's patch number."""
    if change.steps[-1] == "version" and isinstance(value, str) and isinstance(change.after, str):
        return value == change.after or same_version(value, change.after)
    return fields.holds(change.after, value) or (value is False and change.after is None)


def _other_value(write: Write, change: Change, value: object) -> Arrival:
    # Text is not quoted, since only the planned values are known to hold no secret.
    now = f"is now {value}, and not {change.after}" if isinstance(value, int) else "has another value"
    return Arrival("other", f"{change.path} on {write.ref.kind} {write.ref.name} {now}.")


def _is_edit(owners: list[Raw], raw: Raw, tool: GitOps) -> bool:
    """Whether a field's value came from no manifest. `kubectl apply` is taken to apply the one in Git."""

    def applies(entry: Raw) -> bool:
        manager, is_apply = text(entry, "manager"), text(entry, "operation") == "Apply"
        return is_apply or tool.is_manager(manager) or manager == "kubectl-client-side-apply"

    if not owners or any(map(applies, owners)):
        return False
    # If nothing seems to apply the object, an unknown manager may be the tool under another name.
    is_applied = any(map(applies, items(raw, "metadata.managedFields")))
    return is_applied or all(is_by_hand(text(each, "manager")) for each in owners)


def _edited(write: Write, change: Change, owners: list[Raw]) -> Arrival:
    return Arrival(
        "by-hand",
        f"{change.path} on {write.ref.kind} {write.ref.name} has the new value, but it was set by "
        f"{_names(owners)}, so a sync may undo it. If Git has it too, apply it from there.",
    )


def _arrived(writes: tuple[Write, ...], entries: list[Raw]) -> Arrival:
    by = f", written by {_names(entries)}" if entries else ""
    at = max(filter(None, (time(each, "time") for each in entries)), default=None)
    return Arrival("arrived", f"The change has arrived{by}.", writes, at)


def _names(entries: list[Raw]) -> str:
    return listed(sorted({text(each, "manager") for each in entries}))
