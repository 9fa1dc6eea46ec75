"""What a campaign is asked to do, and the checks on that request."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from pools.access.roles import Role
from pools.actions.planning.plan import BadRequest
from pools.actions.planning.request import MAX_MACHINES, parse_request
from pools.campaigns.new_values import NewBounds, NewValues, checked_bounds, checked_values
from pools.campaigns.timing import Repeat, checked_repeat, parse_start
from pools.campaigns.windows import StartWindow, checked_window
from pools.fleet.errors import InputError
from pools.fleet.selector import parse_selector
from topology.documents import as_declared
from topology.records.versions import parse_version
from topology.text import safe_text

MAX_WAVES = 20
MAX_CHOSEN = 1000
MAX_SOAK = 30 * 86400

ChangeKind = Literal["versions", "set", "bounds", "rollout", "replace"]
_KINDS: tuple[ChangeKind, ...] = get_args(ChangeKind)


class ChosenMachine(Struct, frozen=True, forbid_unknown_fields=True):
    name: str  # or its Node's name, or its provider ID
    namespace: str = ""
    management: str = ""
    uid: str | UnsetType = UNSET  # if given, a successor with the same name is not meant


class FleetChange(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    versions: Annotated[tuple[str, ...], Meta(max_length=50)] = ()
    next_minor: bool | None = None  # None: only if no selected cluster is on a listed minor
    # The pool's new image or template, found by the pool's name or by its present one.
    images: dict[str, str] = {}
    templates: dict[str, str] = {}

    set: NewValues | None = None
    bounds: NewBounds | None = None

    rollout: bool = False
    older_than_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None

    replace: Annotated[tuple[str | ChosenMachine, ...], Meta(max_length=MAX_CHOSEN)] = ()
    per_pool: Annotated[int, Meta(ge=1, le=MAX_MACHINES)] = 1

    @property
    def kind(self) -> ChangeKind:
        return next((kind for kind in _KINDS if getattr(self, kind)), "replace")

    @property
    def role(self) -> Role:
        return Role.ON_CALL if self.kind == "replace" else Role.OPERATOR


class Wave(Struct, frozen=True, forbid_unknown_fields=True):
    selector: str
    concurrency: Annotated[int, Meta(ge=1, le=100)] = 1  # steps at a time
    soak_seconds: Annotated[int, Meta(ge=0, le=MAX_SOAK)] = 0
    approval: bool = False
    canary: Annotated[int, Meta(ge=0, le=1000)] = 0  # clusters that go, and soak, before the rest
    window: StartWindow | None = None  # instead of the campaign's
    name: Annotated[str, Meta(max_length=60)] = ""


class Intent(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    change: FleetChange
    waves: Annotated[tuple[Wave, ...], Meta(max_length=MAX_WAVES)] = ()
    window: StartWindow | None = None
    # Only these, each MANAGEMENT/NAMESPACE/NAME. Empty if the request had no list.
    clusters: Annotated[tuple[str, ...], Meta(max_length=MAX_CHOSEN)] = ()
    not_before: datetime | None = None
    repeat: Repeat | None = None

    def next_run(self, now: datetime) -> datetime | None:
        """The one after the run that confirming now would start."""
        return self.repeat.next_after(max(now, self.not_before or now)) if self.repeat else None


_OPTIONS = {
    "versions": ("next_minor", "images", "templates"),
    "rollout": ("older_than_days",),
    "replace": ("per_pool",),
}


def parse_intent(given: object, now: datetime) -> Intent:
    """From decoded JSON or YAML, or from a form's text. Raises InputError, which names the cause."""
    if isinstance(given, Mapping) and given.get("not_before") is not None:
        given = {**given, "not_before": parse_start(given["not_before"], now)}
    try:
        intent = msgspec.convert(as_declared(given, Intent), Intent, strict=False)
        msgspec.json.encode(intent)
    except (msgspec.ValidationError, ValueError) as error:
        pairs = (
            ". Give old and new values, as in {image: {OLD: NEW}}." if "`$.change.set." in str(error) else ""
        )
        raise InputError(str(error).replace("`$.", "`")[:300] + pairs) from None
    name = " ".join(intent.name.split())
    if not (0 < len(name) <= 100 and safe_text(name) == name):
        raise InputError("name: give 1 to 100 printable characters.")
    change = _checked_change(intent.change, now)
    _refuse_empty(given, intent, change)
    if not (intent.waves or intent.clusters or change.replace):
        raise InputError("waves: give at least one. An empty selector takes every cluster.")
    clusters = tuple(each.strip() for each in intent.clusters)
    if wrong := [each for each in clusters if each.count("/") != 2]:
        raise InputError(f"clusters: {wrong[0][:80]!r} is not MANAGEMENT/NAMESPACE/NAME.")
    window = checked_window(intent.window, now) if intent.window else None
    waves = (
        replace(
            wave,
            selector=parse_selector(wave.selector).text,
            window=checked_window(wave.window, now) if wave.window else window,
        )
        for wave in intent.waves or (Wave(""),)
    )
    if intent.repeat and change.kind != "rollout":
        raise InputError(f"repeat: only a rollout can repeat, and this is a change of {change.kind}.")
    until = change.bounds and change.bounds.until
    if until and intent.not_before and datetime.fromisoformat(until) <= intent.not_before:
        raise InputError("change: the old bounds would return (until) before it starts (not_before).")
    repeat = checked_repeat(intent.repeat, now) if intent.repeat else None
    return Intent(name, change, tuple(waves), window, clusters, intent.not_before, repeat)


def _refuse_empty(given: object, intent: Intent, change: FleetChange) -> None:
    """A script's search that found nothing must not widen the campaign to everything."""
    assert isinstance(given, Mapping)
    if "clusters" in given and not intent.clusters:
        raise InputError(
            "clusters: the list is empty. Name at least one, or leave it out to go by the waves."
        )
    if "replace" in given["change"] and not change.replace:
        raise InputError(f"change: replace names no machine. Leave it out for a change of {change.kind}.")
    for number, wave in enumerate(intent.waves, 1):
        if wave.selector and not parse_selector(wave.selector):
            raise InputError(f'waves: the selector of wave {number} is blank. For all that remain, give "".')


def build_of(version: str) -> str:
    """Whose build it is: rke2r for v1.34.1+rke2r1, and nothing for v1.34.1."""
    return re.sub(r"[\d.]+$", "", version.partition("+")[2])


def _checked_change(change: FleetChange, now: datetime) -> FleetChange:
    change = replace(change, replace=tuple(dict.fromkeys(filter(None, map(_chosen, change.replace)))))
    if sum(bool(getattr(change, kind)) for kind in _KINDS) != 1:
        raise InputError("change: give exactly one of versions, set, bounds, rollout and replace.")
    blank = FleetChange()
    for kind, options in _OPTIONS.items():
        for option in options:
            if kind != change.kind and getattr(change, option) != getattr(blank, option):
                raise InputError(f"change: {option} goes with {kind}, not with {change.kind}.")
    versions = tuple(dict.fromkeys(_upgrade_param("version", each) for each in change.versions))
    lines: dict[object, str] = {}
    for version in versions:
        parsed = parse_version(version)
        assert parsed
        if (first := lines.setdefault((parsed[:2], build_of(version)), version)) != version:
            raise InputError(f"change: {first} and {version} are of one minor version. Give one for each.")
    return replace(
        change,
        versions=versions,
        set=change.set and checked_values(change.set),
        bounds=change.bounds and checked_bounds(change.bounds, now),
        images={old.strip(): _upgrade_param("image", new) for old, new in change.images.items()},
        templates={old.strip(): _upgrade_param("template", new) for old, new in change.templates.items()},
    )


def _upgrade_param(name: str, value: str) -> str:
    """Checked as the upgrade action will check it."""
    try:
        params = {"version": "v1.0.0", name: value.strip() or "?"}
        return str(parse_request("upgrade", "", "default", "machinepool", ["any"], params).params[name])
    except BadRequest as error:
        raise InputError(f"change: {error}") from None


def _chosen(given: str | ChosenMachine) -> ChosenMachine | None:
    """Text is NAME, NAMESPACE/NAME, MANAGEMENT/NAMESPACE/NAME or a provider ID."""
    if isinstance(given, ChosenMachine):
        return given
    text = given.strip()
    if "://" in text or text.count("/") > 2:
        return ChosenMachine(text)
    return ChosenMachine(*reversed(text.split("/"))) if text else None
