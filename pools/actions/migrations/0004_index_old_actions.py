import json
from collections.abc import Iterator
from typing import Any

from django.db import migrations

from pools.actions.log_search import folded_words, fragments_of

# The columns as they were then. The log has gained others since.
SEARCHED = ("keywords", "pool_name", "cluster", "namespace", "management", "author", "reason")


def index_old_actions(apps: Any, schema_editor: object) -> None:
    text_model = apps.get_model("actions", "SearchedText")
    fragment_model = apps.get_model("actions", "SearchFragment")
    actions = apps.get_model("actions", "Action").objects.prefetch_related("steps", "timeline")
    for action in actions.iterator(chunk_size=200):
        words = folded_words([*(getattr(action, name) for name in SEARCHED), *_later_words(action)])
        text_model.objects.create(action_id=action.pk, text=" ".join(words))
        fragment_model.objects.bulk_create(
            (fragment_model(action_id=action.pk, fragment=each) for each in fragments_of(words)),
            batch_size=5000,
        )


def _later_words(action: Any) -> Iterator[str]:
    """Who paused, resumed or cancelled a pool rollout and why, and the machines that it deleted."""
    for entry in action.timeline.all():
        if entry.by and entry.code in ("paused", "rolling", "cancelled"):
            yield from (entry.by, entry.message.partition(" Reason: ")[2])
    if replacement := json.loads(action.preview or "{}").get("replacement"):
        written = {
            json.loads(step.encoded_write)["uid"] for step in action.steps.all() if step.status == "done"
        }
        for machine in replacement["machines"]:
            if machine["uid"] in written:
                yield from (machine["name"], machine.get("node", ""))


class Migration(migrations.Migration):
    dependencies = [("actions", "0003_search_index")]

    operations = [migrations.RunPython(index_old_actions, migrations.RunPython.noop)]
