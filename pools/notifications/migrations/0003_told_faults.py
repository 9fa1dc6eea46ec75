"""Each route remembers the faults that it was told of, and no longer their number."""

import json
from typing import Any

from django.db import migrations, models


def list_faults(apps: Any, schema_editor: Any) -> None:
    faults = apps.get_model("timeline", "Fault").objects.filter(valid_until=None)
    for problem in list(apps.get_model("webhooks", "FollowedProblem").objects.all()):
        heard = {
            route: {
                "at": told["at"],
                "level": told["level"],
                "faults": dict.fromkeys(told["occurrences"], told["level"]),
            }
            for route, told in json.loads(problem.told).items()
        }
        passed = faults.filter(problem_id=problem.pk, closed_at__gte=problem.closed_since)
        problem.told, problem.passed = json.dumps(heard), list(passed.values_list("id", flat=True))
        problem.save()


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0002_routes"), ("timeline", "0004_faults")]

    operations = [
        migrations.AddField("followedproblem", "passed", models.JSONField(default=list)),
        migrations.RunPython(list_faults),
        migrations.RemoveField("followedproblem", "closed_since"),
    ]
