"""Occurrences become faults, and their lists of levels become earlier states."""

import json
from datetime import datetime
from secrets import randbits
from typing import Any

from django.db import migrations, models

LEVELS = ["failed", "degraded", "unknown", "notice"]
CHUNK = 500


def keep_states(apps: Any, schema_editor: Any) -> None:
    faults = apps.get_model("timeline", "Fault")
    faults.objects.update(valid_from=models.F("opened_at"), listed_at=models.F("raised_at"))
    faults.objects.exclude(acknowledged_at=None).update(acknowledged_rank=models.F("worst_rank"))
    ids = list(faults.objects.values_list("id", flat=True))
    for start in range(0, len(ids), CHUNK):
        for row in faults.objects.filter(id__in=ids[start : start + CHUNK]):
            states = _states(row)
            if len(states) > 1:
                faults.objects.bulk_create(faults(**each | {"id": randbits(63)}) for each in states[:-1])
                faults(**states[-1]).save()


def _states(row: Any) -> list[dict[str, Any]]:
    """Oldest first. A new one begins with each change of level, each reopening, and the acknowledgement."""
    levels = [(datetime.fromisoformat(at), level) for at, level in row.levels]
    shown = [(at, level) for at, level in levels if level]
    starts = {row.valid_from, *(at for at, _ in shown[1:]), row.acknowledged_at or row.valid_from}
    times = sorted(at for at in starts if at >= row.valid_from)
    states = []
    for start, end in zip(times, [*times[1:], None], strict=True):
        so_far = [level for at, level in shown if at <= start] or [level for _, level in shown[:1]]
        state = {each.attname: getattr(row, each.attname) for each in row._meta.fields}
        state |= {"valid_from": start, "valid_until": end}
        state["worst_rank"] = min(map(LEVELS.index, so_far), default=row.worst_rank)
        if end:
            sighting = json.loads(bytes(row.encoded))
            sighting["finding"]["level"] = so_far[-1] if so_far else sighting["finding"]["level"]
            closed_at = next((at for at, level in levels if not level and start <= at <= end), None)
            state |= {"encoded": json.dumps(sighting).encode(), "closed_at": closed_at, "closed_after": None}
            state["ending"] = "recovered" if closed_at else ""
        if row.acknowledged_at and start < row.acknowledged_at:
            state |= {"acknowledged_at": None, "acknowledged_rank": None, "silenced_until": None}
            state |= {"acknowledged_by": "", "note": ""}
        states.append(state)
    return states


class Migration(migrations.Migration):
    dependencies = [("timeline", "0003_label_the_past")]

    operations = [
        # The table keeps its name.
        migrations.AlterModelTable("occurrence", "timeline_occurrence"),
        migrations.RenameModel("Occurrence", "Fault"),
        migrations.RemoveIndex("fault", "timeline_oc_closed__86a4e1_idx"),
        migrations.AddField("fault", "valid_from", models.DateTimeField(null=True)),
        migrations.AddField("fault", "valid_until", models.DateTimeField(null=True)),
        migrations.AddField("fault", "reworded", models.BinaryField(null=True)),
        migrations.AddField("fault", "moved_from", models.JSONField(default=list)),
        migrations.AddField("fault", "likeness", models.BigIntegerField(default=0)),
        migrations.AddField("fault", "onset", models.DateTimeField(null=True)),
        migrations.AddField("fault", "in_burst", models.BooleanField(default=False)),
        migrations.AddField("fault", "listed_at", models.DateTimeField(null=True)),
        migrations.AddField("fault", "acknowledged_rank", models.SmallIntegerField(null=True)),
        migrations.AddField("fault", "end_sent_to", models.JSONField(default=list)),
        migrations.RunPython(keep_states),
        migrations.AlterField("fault", "valid_from", models.DateTimeField()),
        migrations.AlterField("fault", "listed_at", models.DateTimeField()),
        migrations.RemoveField("fault", "levels"),
        migrations.RemoveField("fault", "most_machines"),
        migrations.AddIndex(
            "fault", models.Index(fields=["valid_until", "closed_at"], name="current_faults")
        ),
        migrations.AddIndex("fault", models.Index(fields=["onset"], name="fault_onsets")),
    ]
