"""Turns what was typed into the document that `parse_intent` checks, and an intent back into fields."""

import re
from typing import Any

from django import forms
from msgspec import Struct, inspect

from pools.campaigns.intent import MAX_SOAK, ChosenMachine, FleetChange, Intent, Wave
from pools.fleet.selector import SelectorError, parse_selector
from pools.status.wording import duration
from pools.web.pages.campaigns.timing_fields import TimingFields, timing_fields
from pools.web.pages.campaigns.value_rows import ValueRowsField, as_values, rows_of
from pools.web.selection import Tick
from topology.text import without_invisible

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
_PAIR = re.compile(r"(\S+?)\s*(?:=>?|->|→|\s)\s*(\S+)")
_DAILY = re.compile(r"(\d+) (\d+) \* \* (\*|[a-z,]+)")
_AS_TYPED = {"autocomplete": "off", "autocapitalize": "off", "spellcheck": "false"}


def _text(label: str, help_text: str = "", *, rows: int = 0, **attrs: str) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, **_AS_TYPED}) if rows else forms.TextInput(_AS_TYPED | attrs)
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def _number(label: str, owner: type[Struct], name: str) -> forms.IntegerField:
    """With the default and the limits of that field of the intent."""
    info = inspect.type_info(owner)
    assert isinstance(info, inspect.StructType)
    field = next(each for each in info.fields if each.name == name)
    assert isinstance(field.type, inspect.IntType)
    limits = field.type
    return forms.IntegerField(
        label=label, initial=field.default, min_value=limits.ge, max_value=limits.le, required=False
    )


def _time(label: str) -> forms.TimeField:
    return forms.TimeField(label=label, required=False, widget=forms.TimeInput({"type": "time"}))


def _checked_selector(text: str) -> str:
    try:
        return parse_selector(text).text
    except SelectorError as error:
        raise forms.ValidationError(error.message) from None


def _entries(text: str) -> list[str]:
    return re.findall(r"[^\s,;\"']+", without_invisible(text))


def _machines(text: str, ticks: str) -> list[object]:
    ticked = {"/".join(tick[:3]): tick._asdict() for tick in map(Tick.parse, ticks.split())}
    return [ticked.get(entry, entry) for entry in _entries(text)]


def _pairs(text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        if not (found := _PAIR.fullmatch(line)):
            raise forms.ValidationError(f"Write each line as OLD = NEW, which {line[:80]!r} is not.")
        if pairs.setdefault(found[1], found[2]) != found[2]:
            raise forms.ValidationError(f"{found[1][:80]} is given two replacements.")
    return pairs


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


class WaveForm(forms.Form):
    name = forms.CharField(label="Name", required=False, max_length=60)
    selector = _text("Labels", placeholder="All that remain")
    concurrency = _number("Steps at a time", Wave, "concurrency")
    canary = _number("Canary clusters", Wave, "canary")
    soak = forms.FloatField(label="Soak", initial=0, min_value=0, max_value=MAX_SOAK, required=False)
    soak_unit = forms.ChoiceField(
        choices=[(unit, unit) for unit in _UNITS],
        initial="minutes",
        widget=forms.Select({"aria-label": "Unit of the soak"}),
    )
    approval = forms.BooleanField(label="Needs approval", required=False)

    def clean_selector(self) -> str:
        return _checked_selector(self.cleaned_data["selector"])

    def clean(self) -> None:
        if self._soak_seconds() > MAX_SOAK:
            self.add_error("soak", f"A soak can last {duration(MAX_SOAK)} at most.")

    def as_document(self, labels: str) -> dict[str, object]:
        data = self.cleaned_data
        return _given(
            **{name: data[name] for name in ("name", "concurrency", "canary", "approval")},
            selector=",".join(filter(None, (labels, data["selector"]))),
            soak_seconds=self._soak_seconds(),
        )

    def _soak_seconds(self) -> int:
        data = self.cleaned_data
        soak: float = data.get("soak") or 0
        return round(soak * _UNITS.get(data.get("soak_unit", ""), 0))


class CampaignForm(TimingFields):
    name = forms.CharField(label="Name", max_length=100, widget=forms.TextInput({"autocomplete": "off"}))
    kind = forms.ChoiceField(
        choices=[
            ("versions", "Upgrade"),
            ("set", "Change values"),
            ("bounds", "Set bounds"),
            ("rollout", "Roll out"),
            ("replace", "Replace machines"),
        ],
        initial="versions",
        widget=forms.RadioSelect,
    )
    versions = _text(
        "Versions", "One for each minor version, such as v1.33.9, v1.34.2", list="known-versions"
    )
    next_minor = forms.NullBooleanField(
        label="Move a cluster to the next minor version",
        required=False,
        widget=forms.Select(
            choices=[
                ("", "Only if none is on a listed one"),
                ("True", "Yes, if that one is listed"),
                ("False", "Never"),
            ]
        ),
    )
    images = _text("New images", "For MachinePools. A line each: its image or name = the new image", rows=2)
    templates = _text("New templates", "For other pools: its template or name = the new template", rows=2)
    values = ValueRowsField(required=False)
    min = forms.IntegerField(label="Minimum", min_value=0, required=False)
    max = forms.IntegerField(label="Maximum", min_value=0, required=False)
    until = forms.CharField(label="Old bounds return at", required=False)
    older_than_days = forms.FloatField(
        label="Only pools with a machine older than", help_text="In days", min_value=0, required=False
    )
    machines = _text("Machines", "Up to 1,000 machine names, Node names or provider IDs", rows=6)
    # The lines that came from ticks, each with its machine's UID.
    ticks = forms.CharField(required=False, widget=forms.HiddenInput)
    per_pool = _number("At a time in each pool", FleetChange, "per_pool")

    labels = _text("Only with these labels", "Applies to every wave", placeholder="Any")
    clusters = _text("Only these clusters", "MANAGEMENT/NAMESPACE/NAME, a line each. Empty for any.", rows=2)

    days = forms.MultipleChoiceField(
        choices=[(day, day.capitalize()) for day in _DAYS],
        initial=_DAYS,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    opens = _time("From")
    closes = _time("Until")
    time_zone = _text(
        "Time zone", "Of the window, and of repeats", placeholder="Europe/Berlin", list="time-zones"
    )

    def clean_labels(self) -> str:
        return _checked_selector(self.cleaned_data["labels"])

    def clean_clusters(self) -> list[str] | None:
        text = self.cleaned_data["clusters"]
        if text and not _entries(text):
            raise forms.ValidationError("This names no cluster. Name at least one, or clear it for any.")
        return _entries(text) or None

    def clean(self) -> None:
        data = self.cleaned_data
        if data.get("kind") == "versions":
            for name in ("images", "templates"):
                try:
                    data[name] = _pairs(data.get(name, ""))
                except forms.ValidationError as error:
                    self.add_error(name, error)
        if data.get("kind") == "set":
            try:
                data["set"] = as_values(data.get("values", ()))
            except forms.ValidationError as error:
                self.add_error("values", error)
        if data.get("kind") == "bounds" and (data.get("min", 0), data.get("max", 0)) == (None, None):
            self.add_error("max", "Give a minimum, a maximum or both.")
        needed = {"versions": ["versions"], "replace": ["machines"]}.get(data.get("kind", ""), [])
        if data.get("opens") or data.get("closes"):
            needed += ["days", "opens", "closes", "time_zone"]
        if self.repeats:
            needed += ["repeat_time", "time_zone"]
        for name in needed:
            if not data.get(name) and name not in self.errors:
                self.add_error(name, "Tick at least one day." if name == "days" else "Fill this in.")

    def as_document(self, waves: list[WaveForm]) -> dict[str, object]:
        data = self.cleaned_data
        changes = {
            "versions": _given(
                versions=[each for each in _entries(data["versions"]) if each != "and"],
                **{name: data[name] for name in ("next_minor", "images", "templates")},
            ),
            "set": {"set": data.get("set")},
            "bounds": {"bounds": _given(min=data["min"], max=data["max"], until=data["until"] or None)},
            "rollout": _given(rollout=True, older_than_days=data["older_than_days"] or None),
            "replace": _given(replace=_machines(data["machines"], data["ticks"]), per_pool=data["per_pool"]),
        }
        opens, closes = data["opens"], data["closes"]
        window = opens and {
            "opens": f"{opens.minute} {opens.hour} * * {','.join(data['days'])}",
            "closes": f"{closes.minute} {closes.hour} * * *",
            "time_zone": data["time_zone"],
        }
        return _given(
            name=data["name"],
            change=changes[data["kind"]],
            clusters=data["clusters"],
            waves=[wave.as_document(data["labels"]) for wave in waves],
            window=window,
            **self.timing_document(),
        )


def window_fields(opens: str, closes: str) -> dict[str, Any] | None:
    """None for cron schedules that say more than days of the week and two times."""
    start, end = _DAILY.fullmatch(opens), _DAILY.fullmatch(closes)
    if not (start and end and end[3] == "*"):
        return None
    days = _DAYS if start[3] == "*" else start[3].split(",")
    times = {"opens": f"{start[2]:0>2}:{start[1]:0>2}", "closes": f"{end[2]:0>2}:{end[1]:0>2}"}
    return {"days": days, **times} if set(days) <= set(_DAYS) else None


def fields_of(intent: Intent) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
    """The form's values and each wave's. None if the form cannot hold all of it."""
    change, window = intent.change, intent.window
    times = window_fields(window.opens, window.closes) if window else {}
    timing = timing_fields(intent)
    if times is None or timing is None or any(wave.window != window for wave in intent.waves):
        return None
    fields = times | {
        "name": intent.name,
        "kind": change.kind,
        "versions": ", ".join(change.versions),
        "next_minor": "" if change.next_minor is None else str(change.next_minor),
        "images": "\n".join(map(" = ".join, change.images.items())),
        "templates": "\n".join(map(" = ".join, change.templates.items())),
        "values": rows_of(change.set),
        **(change.bounds.params if change.bounds else {}),
        "older_than_days": change.older_than_days,
        "machines": "\n".join(map(_machine_line, change.replace)),
        "ticks": " ".join(
            f"{_machine_line(each)}/{each.uid}"
            for each in change.replace
            if isinstance(each, ChosenMachine) and each.uid
        ),
        "per_pool": change.per_pool,
        "clusters": "\n".join(intent.clusters),
        "time_zone": window.time_zone if window else "",
    }
    return fields | timing, list(map(_wave_fields, intent.waves))


def _machine_line(machine: str | ChosenMachine) -> str:
    if isinstance(machine, str):
        return machine
    return f"{machine.management}/{machine.namespace}/{machine.name}".lstrip("/")


def _wave_fields(wave: Wave) -> dict[str, Any]:
    seconds = wave.soak_seconds
    unit = next((each for each in reversed(_UNITS) if seconds and seconds % _UNITS[each] == 0), "minutes")
    same = {name: getattr(wave, name) for name in ("name", "selector", "concurrency", "canary", "approval")}
    return same | {"soak": seconds // _UNITS[unit], "soak_unit": unit}
