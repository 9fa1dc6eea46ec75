"""Edits of a MachinePool that replace no instance, and when each reached the template for new instances."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from pools.status.state.thresholds import SKEW
from pools.status.wording import listed, moment
from topology.graph.joined import PoolRecords
from topology.records import BootstrapConfig, PoolType, Ref, Value
from topology.records.settings import Settings, changed_paths, is_within, sealed

# A join token is renewed within this long, so a later renewal was not the first after an edit.
_RENEWED_WITHIN = timedelta(minutes=30)
# The pass that makes a version goes on to list the instances that were launched before it.
SAME_PASS = timedelta(seconds=10)
_NEVER = datetime.max.replace(tzinfo=UTC)


class Edit(Value, frozen=True):
    subject: Ref  # the bootstrap config, or the provider's pool
    at: datetime
    paths: tuple[str, ...] = ()  # not kept for a bootstrap config
    before: str = ""  # a digest of the settings that the older instances have
    reached: datetime | None = None  # instances that start from then on get it
    over: bool = False  # it was undone, or every instance has been replaced since
    undoes_from: datetime | None = None  # set if it undoes an edit that had reached the template by then

    @property
    def of_bootstrap(self) -> bool:
        return not self.paths

    def is_missing_from(self, created: datetime) -> bool:
        """Whether a machine that was created then lacks it."""
        return (self.undoes_from or created) <= created < (self.reached or _NEVER)


class TemplateVersion(Value, frozen=True):
    """The latest version of the template that the cloud starts instances from."""

    name: str
    at: datetime  # it existed by then
    witnessed: bool = False  # we saw it appear then


class EditHistory(Value, frozen=True):
    version: TemplateVersion | None = None
    machine: Edit | None = None
    bootstrap: Edit | None = None
    ignored: Edit | None = None  # one that the provider passes to no instance, so it outdates none
    config: str = ""  # the UID and API version of the bootstrap config that was last compared


NO_EDITS = EditHistory()


def open_edits(records: PoolRecords, history: EditHistory) -> list[Edit]:
    """Those that some instance may lack. The records may be newer than the history."""
    if records.pool.type is not PoolType.MACHINE_POOL:
        return []
    history = _caught_up(history, records, None)
    return [each for each in (history.bootstrap, history.machine) if each and not each.over]


def describe_edit(edit: Edit, records: PoolRecords) -> str:
    name, fields = f"{edit.subject.kind} {edit.subject.name}", listed(edit.paths)
    edited = f"{name} was edited on {moment(edit.at)}{f' ({fields})' if fields else ''}."
    if edit.reached:
        return f"{edited} That replaces no machine: only later ones get it."
    template = records.profile.instance_template if records.profile else "instance template"
    config = _config(records)
    when = (
        ", and normally does when the pool's join token is next renewed" if config and config.renewed else ""
    )
    return (
        f"{edited} That replaces no machine: only later ones get it, once it has reached the {template}. "
        f"It has not yet{when}."
    )


def followed_edits(
    history: EditHistory,
    records: PoolRecords,
    machine: Settings | None,
    bootstrap: Settings | None,
    now: datetime,
    witnessed: bool,
) -> EditHistory:
    """The history after one more look. `machine` and `bootstrap` are the settings at the last look."""
    infra, config = records.infra_pool, _config(records)
    if records.pool.type is not PoolType.MACHINE_POOL:
        return history
    if infra and machine is not None and (records.provider_ids or infra.ready):
        old, new = _for_later_instances(records, machine), _for_later_instances(records, infra.settings)
        if paths := changed_paths(old, new):
            edit = Edit(infra.ref, now, tuple(paths), sealed(old))
            history = replace(history, machine=_combined(history.machine, edit, sealed(new), records))
        old, new = _ignored(records, machine), _ignored(records, infra.settings)
        if paths := changed_paths(old, new):
            edit = Edit(infra.ref, now, tuple(paths), sealed(old))
            history = replace(history, ignored=_combined(history.ignored, edit, sealed(new), records))
    if config:
        seen = f"{config.uid} {config.meta.api_version}"
        if changed_paths(bootstrap, config.settings) and (at := _edited_at(config, history, seen, now)):
            edit = Edit(config.ref, at, before=sealed(bootstrap))
            edit = _combined(history.bootstrap, edit, sealed(config.settings), records)
            history = replace(history, bootstrap=edit)
        # Its controller has filled in the defaults by the time that there are instances.
        history = replace(history, config=seen if records.provider_ids or history.config else "")
    return _caught_up(history, records, now if witnessed else None)


def _edited_at(config: BootstrapConfig, history: EditHistory, seen: str, now: datetime) -> datetime | None:
    """When a config whose settings have changed was edited. None if that may have been no edit."""
    if config.edited and (history.bootstrap is None or config.edited > history.bootstrap.at):
        return config.edited
    # Nothing dates an edit that was made while no worker ran. Another API version only spells it otherwise.
    return now if history.config == seen else None


def all_replaced_since(history: EditHistory, began: datetime) -> EditHistory:
    """After a rollout that began then has finished."""

    def ended(edit: Edit | None) -> Edit | None:
        return replace(edit, over=True) if edit and edit.reached and edit.reached <= began else edit

    return replace(history, machine=ended(history.machine), bootstrap=ended(history.bootstrap))


def _config(records: PoolRecords) -> BootstrapConfig | None:
    return records.related.bootstrap_config(records.pool.template.bootstrap)


def _for_later_instances(records: PoolRecords, settings: Settings) -> Settings:
    if records.profile is None:
        return {}
    fields = records.profile.fields
    return {
        path: value
        for path, value in settings.items()
        if is_within(path, fields.later_on) and not is_within(path, (*fields.replaced_on, *fields.ignored_on))
    }


def _ignored(records: PoolRecords, settings: Settings) -> Settings:
    sections = records.profile.fields.ignored_on if records.profile else ()
    return {path: value for path, value in settings.items() if is_within(path, sections)}


def _combined(earlier: Edit | None, edit: Edit, settings: str, records: PoolRecords) -> Edit:
    """One edit that stands for both. `settings` is a digest of the settings after the later one."""
    if earlier is None or earlier.over or earlier.subject != edit.subject:
        return edit
    if earlier.reached is None:
        paths = tuple(sorted({*earlier.paths, *edit.paths}))
        undone = earlier.before == settings and not earlier.undoes_from
        return replace(edit, paths=paths, before=earlier.before, over=undone)
    if earlier.before == settings:
        return replace(edit, before="", undoes_from=earlier.reached)
    # If some machine lacks the earlier edit, undoing only the later one leaves it outdated.
    subjects = records.machines or records.nodes.values()
    applied = subjects and not any(
        earlier.is_missing_from(each.meta.created or earlier.at) for each in subjects
    )
    return edit if applied else replace(edit, before="")


def _caught_up(history: EditHistory, records: PoolRecords, now: datetime | None) -> EditHistory:
    """The history with the latest version and bootstrap edit, and with when each edit reached the template.

    `now` is None where what is new in the records may have happened long ago.
    """
    infra, config = records.infra_pool, _config(records)
    version, machine, bootstrap = history.version, history.machine, history.bootstrap
    if infra and infra.template_version and (version is None or version.name != infra.template_version):
        seen = now if version else None
        at = seen or infra.written or infra.meta.created or _NEVER
        version = TemplateVersion(infra.template_version, at, seen is not None)

    if bootstrap and bootstrap.subject != records.pool.template.bootstrap:
        bootstrap = None
    if config and config.edited and (bootstrap is None or config.edited > bootstrap.at):
        bootstrap = Edit(config.ref, config.edited)
    if bootstrap and not bootstrap.reached and config and (ready := _in_its_secret(bootstrap, config)):
        bootstrap = replace(bootstrap, reached=_time_reached(ready, version))
    if machine and not machine.reached:
        machine = replace(machine, reached=_time_reached(machine.at, version))
    return replace(history, version=version, machine=machine, bootstrap=bootstrap)


def _in_its_secret(edit: Edit, config: BootstrapConfig) -> datetime | None:
    """A config with a join token is written to its Secret again only when that token is renewed."""
    if config.renewed is None:
        return edit.at
    return min(config.renewed, edit.at + _RENEWED_WITHIN) if config.renewed > edit.at else None


def _time_reached(ready: datetime, version: TemplateVersion | None) -> datetime | None:
    """When a change that was there for the provider to take reached the template."""
    if version is None:
        return ready
    if version.at < ready - SKEW:
        return None
    return version.at + SAME_PASS if version.witnessed else ready
