"""The form's fields for when a campaign starts, and when it repeats."""

from datetime import time
from typing import Any

from django import forms
from django.utils import timezone

from pools.campaigns.intent import Intent
from pools.campaigns.timing import DEFAULT_CAP, MAX_CAP, REPEAT_DAYS, parse_start
from pools.fleet.errors import InputError


class TimingFields(forms.Form):
    """A repeat goes by the form's one time zone, as the window does."""

    not_before = forms.CharField(label="Start no sooner than", required=False)
    repeat_days = forms.ChoiceField(
        label="Repeat",
        choices=[("", "Never"), *((key, text[0].upper() + text[1:]) for key, text in REPEAT_DAYS.items())],
        required=False,
    )
    repeat_time = forms.TimeField(
        label="At", initial="02:00", required=False, widget=forms.TimeInput({"type": "time"})
    )
    max_machines = forms.IntegerField(
        label="Most machines in a run", initial=DEFAULT_CAP, min_value=1, max_value=MAX_CAP, required=False
    )

    def clean_not_before(self) -> str:
        text: str = self.cleaned_data["not_before"]
        try:
            return text and parse_start(text, timezone.now()).isoformat()
        except InputError as error:
            cause = error.message.removeprefix("not_before: ")
            raise forms.ValidationError(cause[0].upper() + cause[1:]) from None

    @property
    def repeats(self) -> bool:
        """The fields are hidden for other kinds of change, and keep what was typed in them."""
        return self.cleaned_data.get("kind") == "rollout" and bool(self.cleaned_data.get("repeat_days"))

    def timing_document(self) -> dict[str, object]:
        data = self.cleaned_data
        document: dict[str, object] = {"not_before": data["not_before"] or None}
        if self.repeats:
            at: time = data["repeat_time"]
            document["repeat"] = {
                "schedule": f"{at.minute} {at.hour} {data['repeat_days']}",
                "time_zone": data["time_zone"],
                "max_machines": data["max_machines"] or DEFAULT_CAP,
            }
        return document


def timing_fields(intent: Intent) -> dict[str, Any] | None:
    """None if the form cannot hold them."""
    fields: dict[str, Any] = {"not_before": intent.not_before.isoformat() if intent.not_before else ""}
    if not (repeat := intent.repeat):
        return fields
    if not (plain := repeat.days_and_time) or (intent.window and intent.window.time_zone != repeat.time_zone):
        return None
    same = {"time_zone": repeat.time_zone, "max_machines": repeat.max_machines}
    return fields | same | {"repeat_days": plain[0], "repeat_time": plain[1]}
