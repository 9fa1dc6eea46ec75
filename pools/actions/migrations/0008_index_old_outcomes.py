from itertools import islice
from typing import Any

from django.db import migrations

from pools.actions.log_search import folded_words, fragments_of

_STILL_REPORTING = ("executing", "verifying", "rolling", "paused")


def index_old_outcomes(apps: Any, schema_editor: Any) -> None:
    action_model, text_model = (apps.get_model("actions", name) for name in ("Action", "SearchedText"))
    ended = action_model.objects.exclude(state__in=_STILL_REPORTING).exclude(outcome="").order_by()
    rows = ended.values_list("pk", "outcome").iterator(chunk_size=500)
    connection = schema_editor.connection
    while batch := {pk: folded_words([outcome]) for pk, outcome in islice(rows, 500)}:
        for pk, text in text_model.objects.filter(action__in=batch).values_list("action", "text"):
            known = set(text.split())
            batch[pk] = [word for word in batch[pk] if word not in known]
        text_model.objects.bulk_create(
            text_model(action_id=pk, text=" ".join(words)) for pk, words in batch.items() if words
        )
        keys = {pk: action_model._meta.pk.get_db_prep_value(pk, connection) for pk in batch}
        # A long log has millions of these rows, for which models are too slow.
        with connection.cursor() as cursor:
            cursor.executemany(
                "INSERT INTO actions_searchfragment (action_id, fragment) VALUES (%s, %s)",
                [(keys[pk], piece) for pk, words in batch.items() for piece in fragments_of(words)],
            )


class Migration(migrations.Migration):
    dependencies = [("actions", "0007_action_setback")]

    operations = [migrations.RunPython(index_old_outcomes, migrations.RunPython.noop)]
