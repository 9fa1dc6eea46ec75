"""Gives the actions and rollouts of earlier releases the labels that the timeline kept for them."""

import json
from collections import defaultdict
from typing import Any

from django.db import migrations

CHUNK = 500


def copy_labels(apps: Any, schema_editor: Any) -> None:
    entries = apps.get_model("timeline", "HistoryEntry").objects.filter(machine=None)
    # The entry that is read last counts: an action's first, and a rollout's last.
    for app, noun, order in (("actions", "action", "-at"), ("rollouts", "rollout", "at")):
        rows = entries.filter(kind__startswith=f"{noun}-").order_by(order)
        labels_of = {
            data[noun]: json.dumps(labels, sort_keys=True, separators=(",", ":"))
            for data, labels in rows.values_list("data", "place__labels").iterator()
            if data and noun in data
        }
        ids_by_labels = defaultdict(list)
        for id, labels in labels_of.items():
            ids_by_labels[labels].append(id)
        stored = apps.get_model(app, noun).objects
        for labels, ids in ids_by_labels.items():
            for start in range(0, len(ids), CHUNK):
                stored.filter(pk__in=ids[start : start + CHUNK]).update(labels=labels)


class Migration(migrations.Migration):
    dependencies = [
        ("timeline", "0002_problems"),
        ("actions", "0006_labels_and_copied"),
        ("rollouts", "0002_labels"),
    ]

    operations = [migrations.RunPython(copy_labels, migrations.RunPython.noop)]
